//! One message's way to the upstream.

use std::sync::Arc;

use assent_client::ToolError;
use assent_protocol::{Json, Outcome};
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
use super::tasks::Tasks;
use super::upstream::Failure;
use super::watch::{Awaited, Watch};
use crate::config::Config;
use crate::recent::Recent;
use crate::{Gate, Refusal, note};

pub struct Relay {
    pub(super) name: String,
    pub(super) config: Config,
    pub(super) gate: Gate,
    pub(super) catalogue: Catalogue,
    pub(super) flights: Flights,
    pub(super) tasks: Tasks,
    /// Calls whose server asked for input.
    pub(super) rounds: Recent<Cleared>,
    /// Calls whose stream ended early. Their response may come on another.
    pub(super) adrift: Recent<Cleared>,
}

impl Relay {
    /// `name` is the server's, and starts its tools' actions.
    pub fn new(name: String, config: Config, gate: Gate) -> Arc<Self> {
        Arc::new(Self {
            name,
            config,
            gate,
            catalogue: Catalogue::default(),
            flights: Flights::default(),
            tasks: Tasks::default(),
            rounds: Recent::default(),
            adrift: Recent::default(),
        })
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
        if !self.tasks.admit(link, &request) {
            return (stopped(&request, Stop::Malformed("There is no such task.".into())), None);
        }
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
        let mut cleared = match self.judge(link, &mut request, tool.as_deref()).await {
            Ok(cleared) => cleared,
            Err(stop) => return (stopped(&request, stop), None),
        };
        if let Some(cleared) = &mut cleared {
            cleared.clearance.start();
        }
        let (outcome, reply) = match link.send(request, tool.as_deref()).await {
            Ok(reply) if reply.status.is_success() => return (reply, cleared),
            Ok(reply) => (ToolError::of_status(reply.status.as_u16()).outcome(), reply),
            Err(failure) => (failure.outcome(), failure.reply(id.as_ref())),
        };
        match cleared {
            Some(cleared) if outcome == Outcome::NOT_RUN => cleared.release().await,
            Some(cleared) => drop(cleared.clearance.end(outcome, 0).recorded().await),
            None => {}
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
