//! The front for clients of streamable HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::ask::Link;
use super::message::{INVALID_REQUEST, Message};
use super::mirror::SESSION_ID;
use super::relay::Relay;
use super::reply::{Body, Reply};
use super::request::Request;
use super::sessions::Sessions;
use super::upstream::{Remote, Target, Upstream, has_type};
use super::{guard, sse};

const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

struct Front {
    relay: Arc<Relay>,
    back: Back,
    token: Option<String>,
}

enum Back {
    Sessions(Sessions),
    Remote(Arc<Remote>),
}

/// Serves `/mcp` until `stopping` is cancelled. With a `token`, clients have to send it.
pub async fn serve(
    relay: Arc<Relay>,
    target: Target,
    listener: TcpListener,
    token: Option<String>,
    stopping: CancellationToken,
) {
    let back = match target {
        Target::Program(program) => Back::Sessions(Sessions::new(program)),
        Target::Remote(remote) => Back::Remote(remote),
    };
    let (front, mut sweeps) = (Arc::new(Front { relay, back, token }), tokio::time::interval(SWEEP_EVERY));
    let sessions = if let Back::Sessions(sessions) = &front.back { Some(sessions) } else { None };
    loop {
        tokio::select! {
            () = stopping.cancelled() => break,
            _ = sweeps.tick() => sessions.into_iter().for_each(Sessions::sweep),
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(tokio::spawn(stopping.clone().run_until_cancelled_owned(converse(stream, front.clone())))),
                // Most likely no file descriptor is left, and one will be soon.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
    tokio::join!(futures_util::future::OptionFuture::from(sessions.map(Sessions::close)), front.relay.gate.finish());
}

async fn converse(stream: TcpStream, front: Arc<Front>) {
    stream.set_nodelay(true).ok();
    let service = service_fn(|request| async { Ok::<_, Infallible>(respond(front.answer(request).await)) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}

impl Front {
    async fn answer(&self, request: hyper::Request<Incoming>) -> Reply {
        let (parts, body) = request.into_parts();
        if let Err((status, why)) = guard::check(&parts.headers, self.token.as_deref(), &self.relay.config.origins) {
            return rejection(status, why);
        }
        match parts.method {
            _ if parts.uri.path().trim_end_matches('/') != "/mcp" => {
                rejection(StatusCode::NOT_FOUND, "The gateway is at /mcp.")
            }
            Method::POST => match self.read(&parts.headers, body).await {
                Ok(request) => self.post(parts.headers, request).await,
                Err(rejection) => rejection,
            },
            Method::GET | Method::DELETE => self.manage(parts.method, parts.headers).await,
            _ => rejection(StatusCode::METHOD_NOT_ALLOWED, "The gateway takes POST, GET and DELETE."),
        }
    }

    async fn read(&self, headers: &HeaderMap, body: Incoming) -> Result<Request, Reply> {
        let limit = self.relay.config.message_bytes;
        let bytes = match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
            _ if !has_type(headers, "application/json") => {
                return Err(rejection(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send application/json."));
            }
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(_)) => {
                return Err(rejection(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    &format!("Send a whole message of at most {} MiB.", limit >> 20),
                ));
            }
            Err(_) => return Err(rejection(StatusCode::REQUEST_TIMEOUT, "The message took too long to arrive.")),
        };
        if headers.get_all(SESSION_ID).iter().count() > 1 {
            return Err(rejection(StatusCode::BAD_REQUEST, "Send one Mcp-Session-Id."));
        }
        Request::read(bytes.into()).map_err(|error| Reply::one(StatusCode::BAD_REQUEST, error))
    }

    async fn post(&self, mut headers: HeaderMap, request: Request) -> Reply {
        if request.stateless_version().is_some() {
            headers.remove(SESSION_ID);
        }
        match &self.back {
            Back::Sessions(sessions) => sessions.post(&self.relay, headers, request).await,
            Back::Remote(remote) => self.relay.answer(link(remote, headers), request).await,
        }
    }

    async fn manage(&self, method: Method, headers: HeaderMap) -> Reply {
        let remote = match &self.back {
            Back::Sessions(sessions) => return sessions.manage(&self.relay, method, headers).await,
            Back::Remote(remote) => remote,
        };
        let link = link(remote, headers.clone());
        if method == Method::DELETE && link.session.is_some() {
            self.relay.flights.cancel_session(&link);
        }
        match remote.exchange(method, &headers, None).await {
            Ok(reply) => self.relay.unprompted(link, reply).await,
            Err(failure) => failure.reply(None),
        }
    }
}

fn link(remote: &Arc<Remote>, headers: HeaderMap) -> Link {
    let session = headers.get(SESSION_ID).map(|session| String::from_utf8_lossy(session.as_bytes()).into_owned());
    Link { upstream: Upstream::Remote(remote.clone()), headers: Some(headers), session }
}

fn rejection(status: StatusCode, why: &str) -> Reply {
    Reply::one(status, Message::error(None, INVALID_REQUEST, why))
}

fn respond(Reply { status, mut headers, body }: Reply) -> Response<UnsyncBoxBody<Bytes, Infallible>> {
    let (media_type, body) = match body {
        Body::Empty => (None, Full::default().boxed_unsync()),
        Body::One(message) => (Some("application/json"), Full::from(message.text).boxed_unsync()),
        Body::Events(events) => {
            let frames = events.map(|event| Ok(Frame::data(sse::write(event).into())));
            (Some("text/event-stream"), StreamBody::new(frames).boxed_unsync())
        }
    };
    let owed = [
        (CONTENT_TYPE, media_type),
        (CACHE_CONTROL, Some("no-store")),
        (WWW_AUTHENTICATE, (status == StatusCode::UNAUTHORIZED).then_some("Bearer")),
        (ALLOW, (status == StatusCode::METHOD_NOT_ALLOWED && !headers.contains_key(ALLOW)).then_some("POST")),
    ];
    headers.extend(owed.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_static(value?)))));
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}
