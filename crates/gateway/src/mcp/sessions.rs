//! What an HTTP server has to do, done for one on standard input and output.
//!
//! Such a server knows one client, so each session gets a process. Stateless clients share one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_protocol::Json;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use hyper::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::ask::Link;
use super::message::{HEADER_MISMATCH, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Message, UNKNOWN_METHOD};
use super::mirror::{PROTOCOL_VERSION, SESSION_ID};
use super::relay::Relay;
use super::reply::{Body, Event, Reply};
use super::request::{CAPABILITIES, Request};
use super::upstream::{BACKLOG, Child, Program, Upstream};
use crate::guard::User;

const MOST_SESSIONS: usize = 64;
const IDLE_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// A reply that takes longer becomes a stream, as clients wait only so long for its first byte.
const FIRST_BYTE: Duration = Duration::from_secs(5);
const HANDSHAKE_VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

pub struct Sessions {
    program: Program,
    /// With when each was last used.
    open: Mutex<HashMap<String, (Arc<Child>, Instant)>>,
    shared: Mutex<Option<Arc<Child>>>,
}

/// A status, a JSON-RPC code and their explanation.
type Rejection = (StatusCode, i64, String);

impl Sessions {
    pub fn new(program: Program) -> Self {
        Self { program, open: Mutex::default(), shared: Mutex::default() }
    }

    pub async fn post(
        &self,
        relay: &Arc<Relay>,
        headers: HeaderMap,
        user: Option<Arc<User>>,
        request: Request,
    ) -> Reply {
        let (id, opens) = (request.message.request_id().cloned(), request.message.is("initialize"));
        let (child, session) = match self.child_for(&headers, &request) {
            Ok(found) => found,
            Err((status, code, why)) => return Reply::one(status, Message::error(id.as_ref(), code, &why)),
        };
        let link = Link { upstream: Upstream::Child(child), headers: Some(headers), session: session.clone(), user };
        let mut reply = settle(relay.answer(link, request).await, session.is_none()).await;
        if let Some(session) = session.filter(|_| opens) {
            if matches!(&reply.body, Body::One(response) if response.get(&["error"]).is_some()) {
                self.end(&session);
            } else {
                reply.headers.extend(session.parse().ok().map(|session| (SESSION_ID, session)));
            }
        }
        reply
    }

    /// GET opens a session's stream, and DELETE ends the session.
    pub async fn manage(
        &self,
        relay: &Arc<Relay>,
        method: Method,
        headers: HeaderMap,
        user: Option<Arc<User>>,
    ) -> Reply {
        if !headers.contains_key(SESSION_ID) {
            return Reply::new(StatusCode::METHOD_NOT_ALLOWED, Body::Empty);
        }
        let (child, session) = match self.find(&headers) {
            Ok(found) => found,
            Err((status, code, why)) => return Reply::one(status, Message::error(None, code, &why)),
        };
        let link =
            Link { upstream: Upstream::Child(child.clone()), headers: None, session: Some(session.clone()), user };
        if method == Method::DELETE {
            relay.flights.cancel_session(&link);
            self.end(&session);
            return Reply::new(StatusCode::OK, Body::Empty);
        }
        let (sender, mut events) = mpsc::channel(BACKLOG);
        child.listen(sender);
        let greeting = stream::iter([Event { lines: vec![": open".into()], message: None }]);
        let events = greeting.chain(stream::poll_fn(move |context| events.poll_recv(context)));
        relay.unprompted(link, Reply::events(events.boxed())).await
    }

    /// Ends the sessions that their clients have left without a word.
    pub fn sweep(&self) {
        let mut open = self.open.lock();
        let left =
            open.extract_if(|_, (child, used)| child.is_closed() || used.elapsed() > IDLE_LIFETIME && child.is_idle());
        left.for_each(|(_, (child, _))| stop(child));
    }

    pub async fn close(&self) {
        let children: Vec<_> =
            self.open.lock().drain().map(|(_, (child, _))| child).chain(self.shared.lock().take()).collect();
        join_all(children.iter().map(|child| child.stop())).await;
    }

    fn child_for(&self, headers: &HeaderMap, request: &Request) -> Result<(Arc<Child>, Option<String>), Rejection> {
        let version = headers.get(PROTOCOL_VERSION).map(|version| version.to_str().unwrap_or_default());
        let names_a_later_version = version.is_some_and(|version| !HANDSHAKE_VERSIONS.contains(&version));
        let start = |is_shared| {
            Child::start(&self.program, is_shared)
                .map_err(|failure| (StatusCode::BAD_GATEWAY, INTERNAL_ERROR, failure.to_string()))
        };
        if request.stateless_version().is_some() || names_a_later_version && !request.message.is("initialize") {
            let is_whole = request.stateless_version().is_some()
                && request.meta().is_some_and(|meta| meta.contains_key(CAPABILITIES));
            if !is_whole && (request.message.id.is_some() || headers.contains_key(SESSION_ID)) {
                let why =
                    "Without a handshake, `_meta` has to give the protocol version and the client's capabilities.";
                return Err((StatusCode::BAD_REQUEST, INVALID_PARAMS, why.into()));
            }
            let mut shared = self.shared.lock();
            let child = shared.take().filter(|child| !child.is_closed()).map_or_else(|| start(true), Ok)?;
            return Ok((shared.insert(child).clone(), None));
        }
        if !request.message.is("initialize") {
            return self.find(headers).map(|(child, session)| (child, Some(session)));
        }
        let mut open = self.open.lock();
        if open.len() >= MOST_SESSIONS {
            let idle = open.iter().filter(|(_, (child, _))| child.is_idle()).min_by_key(|(_, (_, used))| *used);
            let full =
                || (StatusCode::SERVICE_UNAVAILABLE, INTERNAL_ERROR, format!("{MOST_SESSIONS} sessions are in use."));
            let oldest = idle.map(|(session, _)| session.clone()).ok_or_else(full)?;
            open.remove(&oldest).into_iter().for_each(|(child, _)| stop(child));
        }
        let (child, session) = (start(false)?, crate::random_name());
        open.insert(session.clone(), (child.clone(), Instant::now()));
        Ok((child, Some(session)))
    }

    fn find(&self, headers: &HeaderMap) -> Result<(Arc<Child>, String), Rejection> {
        let missing =
            || (StatusCode::BAD_REQUEST, INVALID_REQUEST, "Send `initialize` first, then its Mcp-Session-Id.".into());
        let session = headers.get(SESSION_ID).ok_or_else(missing)?.to_str().unwrap_or_default();
        match self.open.lock().get_mut(session).filter(|(child, _)| !child.is_closed()) {
            Some((child, used)) => {
                *used = Instant::now();
                Ok((child.clone(), session.into()))
            }
            None => {
                Err((StatusCode::NOT_FOUND, INVALID_REQUEST, "This session has ended. Send `initialize` again.".into()))
            }
        }
    }

    fn end(&self, session: &str) {
        self.open.lock().remove(session).into_iter().for_each(|(child, _)| stop(child));
    }
}

fn stop(child: Arc<Child>) {
    tokio::spawn(async move { child.stop().await });
}

/// A response that comes alone is sent as JSON. Only then can a stateless error have the status that it calls for.
async fn settle(reply: Reply, is_stateless: bool) -> Reply {
    let Body::Events(mut events) = reply.body else { return reply };
    let response = match tokio::time::timeout(FIRST_BYTE, events.next()).await {
        Ok(Some(Event { message: Some(response), .. })) if response.method.is_none() => response,
        Ok(None) => return Reply::events(stream::empty().boxed()),
        Ok(first) => return Reply::events(stream::iter(first).chain(events).boxed()),
        Err(_) => return Reply::events(events),
    };
    let code = if let Some(Json::Number(code)) = is_stateless.then(|| response.get(&["error", "code"])).flatten() {
        code.as_i64()
    } else {
        None
    };
    let status = match code {
        Some(UNKNOWN_METHOD) => StatusCode::NOT_FOUND,
        Some(-32022..=HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    };
    Reply::one(status, response)
}
