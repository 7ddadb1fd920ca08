//! One message's way to the upstream.

use std::sync::Arc;

use assent_protocol::Json;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;

use super::ask::Link;
use super::catalogue::Catalogue;
use super::flights::Flights;
use super::judge::{Cleared, Stop};
use super::message::{CANCELLED, HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, Message};
use super::mirror;
use super::reply::{Body, Reply};
use super::request::Request;
use super::upstream::Failure;
use super::watch::{Awaited, Watch};
use crate::config::Config;
use crate::recent::Recent;
use crate::{Gate, Refusal, is_turned_away, note};

pub struct Relay {
    pub(super) name: String,
    pub(super) config: Config,
    pub(super) gate: Gate,
    pub(super) catalogue: Catalogue,
    pub(super) flights: Flights,
    /// Calls whose server asked for input.
    pub(super) rounds: Recent<Cleared>,
    /// Calls whose stream ended early. Their response may come on another.
    pub(super) adrift: Recent<Cleared>,
}

impl Relay {
    /// `name` is the server's, and starts its tools' actions.
    pub fn new(name: String, config: Config, gate: Gate) -> Arc<Self> {
        let (catalogue, flights, rounds, adrift) = Default::default();
        Arc::new(Self { name, config, gate, catalogue, flights, rounds, adrift })
    }

    pub(super) async fn answer(self: &Arc<Self>, link: Link, request: Request) -> Reply {
        let Some(id) = request.message.request_id().cloned() else {
            if let Some(id) = request.params.get("requestId").filter(|_| request.message.is(CANCELLED)) {
                self.flights.cancel(&link, id);
            }
            return self.forward(&link, request).await.0;
        };
        // Over HTTP, a stateless client cancels by hanging up, and its ids mean nothing to any other.
        let is_nameless = link.session.is_none() && request.stateless_version().is_some();
        let name = if is_nameless { Json::String(crate::random_name()) } else { id.clone() };
        let Some(flight) = self.flights.begin(&link, &name) else {
            let error = Message::error(Some(&id), INVALID_REQUEST, "A request with this id is still in progress.");
            return Reply::one(StatusCode::OK, error);
        };
        let (method, cancelled) = (request.method().to_owned(), flight.cancelled.clone());
        // Biased, so that a call which is cancelled and approved at once does not run.
        let (reply, cleared) = tokio::select! {
            biased;
            () = cancelled.cancelled() => return Reply::events(stream::empty().boxed()),
            forwarded = self.forward(&link, request) => forwarded,
        };
        let watch = Watch { relay: self.clone(), link, awaited: Some(Awaited { flight, method, cleared }) };
        match watch.over(reply).await {
            Reply { status, headers, body: Body::Events(events) } => {
                Reply { status, headers, body: Body::Events(events.take_until(cancelled.cancelled_owned()).boxed()) }
            }
            whole => whole,
        }
    }

    /// For what a server sends outside any request.
    pub(super) async fn unprompted(self: &Arc<Self>, link: Link, reply: Reply) -> Reply {
        Watch { relay: self.clone(), link, awaited: None }.over(reply).await
    }

    async fn forward(&self, link: &Link, mut request: Request) -> (Reply, Option<Cleared>) {
        let tool = match request.text("name").filter(|_| request.message.is("tools/call")) {
            Some(name) => self.catalogue.find(name, link, request.stateless_version(), &self.config).await,
            None => Ok(None),
        };
        let (id, tool) = match tool {
            Ok(tool) => (request.message.request_id().cloned(), tool),
            Err(failure) => return (stopped(&request, failure.into()), None),
        };
        let headers = link.headers.as_ref().filter(|_| id.is_some());
        if let Some(header) = headers.and_then(|headers| mirror::mismatch(headers, &request, tool.as_deref())) {
            let error =
                Message::error(id.as_ref(), HEADER_MISMATCH, &format!("The header {header} does not match the body."));
            return (Reply::one(StatusCode::BAD_REQUEST, error), None);
        }
        let cleared = match self.judge(link, &mut request, tool.as_deref()).await {
            Ok(cleared) => cleared,
            Err(stop) => return (stopped(&request, stop), None),
        };
        let (was_turned_away, reply) = match link.send(request, tool.as_deref()).await {
            Ok(reply) if reply.status.is_success() => return (reply, cleared),
            Ok(reply) => (is_turned_away(reply.status), reply),
            Err(failure) => (failure.is_harmless(), failure.reply(id.as_ref())),
        };
        // After any other failure the tool may have run, so there is no outcome to report.
        if let Some(cleared) = cleared.filter(|_| was_turned_away) {
            self.gate.release(cleared.clearance).await;
        }
        (reply, None)
    }
}

fn stopped(request: &Request, stop: Stop) -> Reply {
    let Some(id) = request.message.request_id() else { return Reply::accepted() };
    let refusal = match stop {
        Stop::Refused(refusal) => refusal,
        Stop::Malformed(why) => return Reply::one(StatusCode::OK, Message::error(Some(id), INVALID_PARAMS, &why)),
        // The client has to hear that its session is over.
        Stop::Failed(failure @ Failure::Status(StatusCode::NOT_FOUND)) => return failure.reply(Some(id)),
        Stop::Failed(failure) => {
            note(format_args!("a call was refused: {failure}"));
            Refusal::passing("lookup_failed", "The server did not tell what is needed to judge this call.")
        }
    };
    // A client that asked for a task expects a handle as its result.
    let as_result = request.message.is("tools/call") && !request.params.contains_key("task");
    Reply::one(StatusCode::OK, Message::refusal(id, &refusal, as_result))
}
