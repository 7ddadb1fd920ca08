//! A server on streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use assent_client::http;
use assent_protocol::Json;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, ALLOW, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, Method};
use reqwest::{Response, Url};

use super::Failure;
use crate::listen::media_type;
use crate::mcp::message::Message;
use crate::mcp::reply::{Body, Event, Reply};
use crate::mcp::sse;

const LAST_EVENT_ID: &str = "last-event-id";

pub struct Remote {
    http: reqwest::Client,
    url: Url,
    /// The gateway's own credentials for it. A client's never go upstream.
    headers: HeaderMap,
    message_bytes: usize,
}

/// Where a stream had come to, and when to take it up again.
pub struct Bookmark {
    last: Option<HeaderValue>,
    pause: Duration,
}

impl Remote {
    pub fn new(url: Url, headers: HeaderMap, message_bytes: usize) -> Result<Arc<Self>, assent_client::Error> {
        Ok(Arc::new(Self { http: http::client(&url)?, url, headers, message_bytes }))
    }

    pub(crate) async fn post(&self, message: Bytes, headers: &HeaderMap) -> Result<Reply, Failure> {
        self.exchange(Method::POST, headers, Some(message)).await
    }

    pub(crate) async fn exchange(
        &self,
        method: Method,
        headers: &HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Reply, Failure> {
        let mut sent = only(headers, &[LAST_EVENT_ID, "traceparent", "tracestate"]);
        sent.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        sent.extend(self.headers.clone());
        let mut request = self.http.request(method, self.url.clone()).headers(sent);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body);
        }
        let response = request.send().await.map_err(failure)?;
        let (status, headers) = (response.status(), only(response.headers(), &[ALLOW.as_str(), RETRY_AFTER.as_str()]));
        if status.is_redirection() || matches!(status.as_u16(), 401 | 403) {
            return Err(Failure::Status(status));
        }
        if status.is_success() && media_type(response.headers()) == "text/event-stream" {
            return Ok(Reply { status, headers, body: Body::Events(events(response, self.message_bytes)) });
        }
        let bytes = http::body(response, self.message_bytes).await.map_err(failure)?;
        let bytes = bytes.ok_or(Failure::TooLarge(self.message_bytes))?;
        // An error page can be JSON with an `error` too.
        let is_rpc = |message: &Message| status.is_success() || message.get(&["jsonrpc"]).is_some();
        let message = Message::read(sse::text(bytes)).ok().filter(is_rpc);
        Ok(Reply { status, headers, body: message.map_or(Body::Empty, Body::One) })
    }

    /// The stream of a session's other messages, or the rest of one that broke off.
    pub(crate) async fn open(&self, mut headers: HeaderMap, bookmark: &Bookmark) -> Option<BoxStream<'static, Event>> {
        headers.extend(bookmark.last.clone().map(|last| (HeaderName::from_static(LAST_EVENT_ID), last)));
        if let Body::Events(events) = self.exchange(Method::GET, &headers, None).await.ok()?.body {
            Some(events)
        } else {
            None
        }
    }

    /// Follows a reply to its response across early closes, as a client would. It always ends in a response.
    pub(crate) fn resuming(
        self: Arc<Self>,
        events: BoxStream<'static, Event>,
        id: Json,
        headers: HeaderMap,
    ) -> BoxStream<'static, Event> {
        let start = Some((self, events, id, headers, Bookmark::default()));
        let followed = stream::unfold(start, |state| async {
            let (remote, mut events, id, headers, mut bookmark) = state?;
            loop {
                if let Some(event) = events.next().await {
                    bookmark.pass(&event);
                    let is_last = event.message.as_ref().is_some_and(|message| message.answers(&id));
                    return Some((event, (!is_last).then_some((remote, events, id, headers, bookmark))));
                }
                if bookmark.last.is_some() {
                    bookmark.wait().await;
                    if let Some(rest) = remote.open(headers.clone(), &bookmark).await {
                        events = rest;
                        continue;
                    }
                }
                return Some((Failure::Ended.error(Some(&id)).into(), None));
            }
        });
        followed.boxed()
    }
}

impl Bookmark {
    pub fn pass(&mut self, event: &Event) {
        self.last = event.field("id").and_then(|id| id.parse().ok()).or(self.last.take());
        self.pause = event.field("retry").and_then(|ms| ms.parse().ok()).map_or(self.pause, Duration::from_millis);
    }

    pub async fn wait(&self) {
        tokio::time::sleep(self.pause.clamp(Duration::from_millis(50), Duration::from_secs(30))).await;
    }
}

impl Default for Bookmark {
    fn default() -> Self {
        Self { last: None, pause: Duration::from_secs(1) }
    }
}

/// MCP's own headers, and those that are named.
fn only(headers: &HeaderMap, also: &[&str]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-") || also.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn events(response: Response, limit: usize) -> BoxStream<'static, Event> {
    let events = stream::unfold((response, sse::Reader::default()), move |(mut response, mut reader)| async move {
        while reader.ready.is_empty() {
            if reader.waiting > limit {
                crate::note(Failure::TooLarge(limit));
                return None;
            }
            reader.feed(&response.chunk().await.ok()??);
        }
        Some((reader.ready.pop_front()?, (response, reader)))
    });
    events.boxed()
}

/// Without the URL, which may hold a secret.
fn failure(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = http::root_cause(&error);
    if error.is_connect() { Failure::Unreachable(cause) } else { Failure::Broken(cause) }
}
