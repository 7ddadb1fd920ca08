//! What an HTTP client has to do, done for a client that has no headers: the session, its stream and its renewal.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use hyper::body::Bytes;
use hyper::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::remote::Bookmark;
use super::{Failure, Remote};
use crate::PATIENCE;
use crate::mcp::message::{CANCELLED, Message};
use crate::mcp::mirror::{PROTOCOL_VERSION, SESSION_ID};
use crate::mcp::reply::{Body, Event, Reply};
use crate::mcp::request::Request;

const INITIALIZED: &str = "notifications/initialized";
const FAREWELL: Duration = Duration::from_millis(500);

pub struct Bridge {
    remote: Arc<Remote>,
    unprompted: mpsc::Sender<Event>,
    session: Mutex<Session>,
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Session {
    /// The client's `initialize`, once the server has accepted it.
    greeting: Option<Message>,
    headers: HeaderMap,
    listening: Option<DropGuard>,
}

impl Bridge {
    pub fn new(remote: Arc<Remote>, unprompted: mpsc::Sender<Event>) -> Arc<Self> {
        Arc::new(Self { remote, unprompted, session: Mutex::default(), renewing: Default::default() })
    }

    pub async fn send(&self, request: Request, mirrored: HeaderMap) -> Result<Reply, Failure> {
        let (is_stateless, message) = (request.stateless_version().is_some(), request.message);
        if message.is("initialize") {
            let response = tokio::time::timeout(PATIENCE, self.greet(message)).await.map_err(|_| Failure::Silent)?;
            return Ok(Reply::one(StatusCode::OK, response?));
        }
        // With no handshake, closing the request's stream was the cancellation.
        if message.is(CANCELLED) && self.session.lock().greeting.is_none() {
            return Ok(Reply::accepted());
        }
        let (id, is_initialized) = (message.request_id().cloned(), message.is(INITIALIZED));
        let (text, mut headers) = (Bytes::from(message.text), if is_stateless { mirrored } else { self.headers() });
        let mut reply = self.remote.post(text.clone(), &headers).await?;
        // The server has not read a message that it answers so, which makes sending it again safe.
        if reply.status == StatusCode::NOT_FOUND && headers.contains_key(SESSION_ID) {
            headers = self.renew(&headers).await?;
            reply = self.remote.post(text, &headers).await?;
        }
        if is_initialized {
            self.listen();
        }
        let Some(id) = id else { return Ok(Reply::accepted()) };
        match reply.body {
            Body::Events(events) => Ok(Reply::events(self.remote.clone().resuming(events, id, headers))),
            Body::One(mut response) if response.method.is_none() => {
                response.set_id(&id);
                Ok(Reply::one(reply.status, response))
            }
            _ => Err(Failure::Status(reply.status)),
        }
    }

    pub async fn close(&self) {
        let Session { headers, .. } = std::mem::take(&mut *self.session.lock());
        if headers.contains_key(SESSION_ID) {
            tokio::time::timeout(FAREWELL, self.remote.exchange(Method::DELETE, &headers, None)).await.ok();
        }
    }

    fn headers(&self) -> HeaderMap {
        self.session.lock().headers.clone()
    }

    /// Returns the server's response.
    async fn greet(&self, greeting: Message) -> Result<Message, Failure> {
        let reply = self.remote.post(greeting.text.clone().into(), &HeaderMap::new()).await?;
        let mut headers: HeaderMap =
            reply.headers.get(SESSION_ID).map(|id| (SESSION_ID, id.clone())).into_iter().collect();
        let mut events = reply.body.into_events();
        while let Some(event) = events.next().await {
            let Some(mut response) = event.message.filter(|message| message.method.is_none()) else { continue };
            response.set_id(&greeting.id.clone().unwrap_or_default());
            if let Some(version) =
                response.get(&["result", "protocolVersion"]).and_then(|version| version.as_str()?.parse().ok())
            {
                headers.insert(PROTOCOL_VERSION, version);
                *self.session.lock() = Session { greeting: Some(greeting), headers, listening: None };
            }
            return Ok(response);
        }
        Err(Failure::Status(reply.status))
    }

    async fn renew(&self, expired: &HeaderMap) -> Result<HeaderMap, Failure> {
        let _renewing = self.renewing.lock().await;
        let greeting = self.session.lock().greeting.clone();
        if let Some(greeting) = greeting.filter(|_| self.headers() == *expired) {
            self.greet(greeting).await?;
            let initialized = Message::new(None, INITIALIZED, assent_protocol::Json::object([]));
            self.remote.post(initialized.text.into(), &self.headers()).await?;
            self.listen();
        }
        Ok(self.headers())
    }

    fn listen(&self) {
        let (remote, unprompted, headers) = (self.remote.clone(), self.unprompted.clone(), self.headers());
        let over = CancellationToken::new();
        self.session.lock().listening = Some(over.clone().drop_guard());
        tokio::spawn(over.run_until_cancelled_owned(async move {
            let mut bookmark = Bookmark::default();
            while let Some(mut events) = remote.open(headers.clone(), &bookmark).await {
                while let Some(event) = events.next().await {
                    bookmark.pass(&event);
                    unprompted.send(event).await.ok();
                }
                bookmark.wait().await;
            }
        }));
    }
}
