//! The front for clients of streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::ask::Link;
use super::message::{INVALID_REQUEST, Message};
use super::mirror::SESSION_ID;
use super::relay::Relay;
use super::reply::{Body, Reply};
use super::request::Request;
use super::sessions::Sessions;
use super::sse;
use super::upstream::{Remote, Target, Upstream};
use crate::guard::{Access, Guard, User};
use crate::listen::{self, Response};
use crate::refusal::Rejection;
use crate::seal::Seal;

const SWEEP_EVERY: Duration = Duration::from_secs(60);

struct Front {
    relay: Arc<Relay>,
    back: Back,
    guard: Guard,
    /// On each session's id, so that it works only for the user who was given it.
    seal: Seal,
}

enum Back {
    Sessions(Sessions),
    Remote(Arc<Remote>),
}

/// Serves `/mcp` until `stopping` is cancelled.
pub async fn serve(
    relay: Arc<Relay>,
    target: Target,
    listener: TcpListener,
    access: Access,
    stopping: CancellationToken,
) {
    let back = match target {
        Target::Program(program) => Back::Sessions(Sessions::new(program)),
        Target::Remote(remote) => Back::Remote(remote),
    };
    let guard = Guard::new(access, &relay.config.origins, "/mcp");
    let front = Arc::new(Front { relay, back, guard, seal: Seal::new() });
    let sessions = if let Back::Sessions(sessions) = &front.back { Some(sessions) } else { None };
    let (serving, mut sweeps) = (front.clone(), tokio::time::interval(SWEEP_EVERY));
    let mut accepting =
        std::pin::pin!(listen::accept(listener, stopping, move |request| serving.clone().receive(request)));
    loop {
        tokio::select! {
            () = &mut accepting => break,
            _ = sweeps.tick() => sessions.into_iter().for_each(Sessions::sweep),
        }
    }
    if let Some(sessions) = sessions {
        sessions.close().await;
    }
    front.relay.gate.finish().await;
}

impl Front {
    async fn receive(self: Arc<Self>, request: hyper::Request<Incoming>) -> Response {
        let (parts, body) = request.into_parts();
        let headers = parts.headers.clone();
        let response = self.admit(parts, body).await;
        self.guard.challenge(&headers, response.unwrap_or_else(|why| respond(rejection(why.status, &why.detail))))
    }

    async fn admit(&self, mut parts: Parts, body: Incoming) -> Result<Response, Rejection> {
        if let Some(metadata) = self.guard.metadata(&parts, &self.relay.gate).await {
            return metadata;
        }
        let Some(user) = self.guard.admit(&parts.headers, &self.relay.gate).await? else {
            return Ok(respond(self.answer(parts, body, None).await));
        };
        let unknown =
            || Rejection::new(StatusCode::NOT_FOUND, "not_found", "No such session. Send `initialize` again.");
        if let Some(sent) = parts.headers.remove(SESSION_ID) {
            let id = sent.to_str().ok().and_then(|sent| self.seal.open(sent, user.sub())?.parse().ok());
            parts.headers.insert(SESSION_ID, id.ok_or_else(unknown)?);
        }
        let mut reply = self.answer(parts, body, Some(user.clone())).await;
        let id = reply.headers.remove(SESSION_ID);
        let sealed = id.and_then(|id| self.seal.close(id.to_str().ok()?, user.sub()).parse().ok());
        reply.headers.extend(sealed.map(|sealed| (SESSION_ID, sealed)));
        Ok(respond(reply))
    }

    async fn answer(&self, parts: Parts, body: Incoming, user: Option<Arc<User>>) -> Reply {
        match parts.method {
            _ if parts.uri.path().trim_end_matches('/') != "/mcp" => {
                rejection(StatusCode::NOT_FOUND, "The gateway is at /mcp.")
            }
            Method::POST => match self.read(&parts.headers, body).await {
                Ok(request) => self.post(parts.headers, user, request).await,
                Err(rejection) => rejection,
            },
            Method::GET | Method::DELETE => self.manage(parts.method, parts.headers, user).await,
            _ => rejection(StatusCode::METHOD_NOT_ALLOWED, "The gateway takes POST, GET and DELETE."),
        }
    }

    async fn read(&self, headers: &HeaderMap, body: Incoming) -> Result<Request, Reply> {
        let bytes = listen::whole(body, self.relay.config.message_bytes).await;
        if listen::media_type(headers) != "application/json" {
            return Err(rejection(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send application/json."));
        }
        let bytes = bytes.map_err(|why| rejection(why.status, &why.detail))?;
        if headers.get_all(SESSION_ID).iter().count() > 1 {
            return Err(rejection(StatusCode::BAD_REQUEST, "Send one Mcp-Session-Id."));
        }
        Request::read(bytes.into()).map_err(|error| Reply::one(StatusCode::BAD_REQUEST, error))
    }

    async fn post(&self, mut headers: HeaderMap, user: Option<Arc<User>>, request: Request) -> Reply {
        if request.stateless_version().is_some() {
            headers.remove(SESSION_ID);
        }
        match &self.back {
            Back::Sessions(sessions) => sessions.post(&self.relay, headers, user, request).await,
            Back::Remote(remote) => self.relay.answer(link(remote, headers, user), request).await,
        }
    }

    async fn manage(&self, method: Method, headers: HeaderMap, user: Option<Arc<User>>) -> Reply {
        let remote = match &self.back {
            Back::Sessions(sessions) => return sessions.manage(&self.relay, method, headers, user).await,
            Back::Remote(remote) => remote,
        };
        let link = link(remote, headers.clone(), user);
        // Without a session, nothing says whose stream it would be.
        if link.user.is_some() && link.session.is_none() {
            return Reply::new(StatusCode::METHOD_NOT_ALLOWED, Body::Empty);
        }
        if method == Method::DELETE && link.session.is_some() {
            self.relay.flights.cancel_session(&link);
        }
        match remote.exchange(method, &headers, None).await {
            Ok(reply) => self.relay.unprompted(link, reply).await,
            Err(failure) => failure.reply(None),
        }
    }
}

fn link(remote: &Arc<Remote>, headers: HeaderMap, user: Option<Arc<User>>) -> Link {
    let session = headers.get(SESSION_ID).map(|session| String::from_utf8_lossy(session.as_bytes()).into_owned());
    Link { upstream: Upstream::Remote(remote.clone()), headers: Some(headers), session, user }
}

fn rejection(status: StatusCode, why: &str) -> Reply {
    Reply::one(status, Message::error(None, INVALID_REQUEST, why))
}

fn respond(Reply { status, mut headers, body }: Reply) -> Response {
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
        (ALLOW, (status == StatusCode::METHOD_NOT_ALLOWED && !headers.contains_key(ALLOW)).then_some("POST")),
    ];
    headers.extend(owed.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_static(value?)))));
    let mut response = Response::new(body.map_err(|never: std::convert::Infallible| match never {}).boxed_unsync());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}
