//! One message's way to the upstream, and its reply's way back.

use std::sync::Arc;
use std::time::Duration;

use assent_protocol::{Json, Offer};
use futures_util::{StreamExt, stream};
use hyper::StatusCode;

use super::ask::Link;
use super::catalogue::{Catalogue, Tool};
use super::flights::{self, Flight, Flights};
use super::judge::{Cleared, Stop};
use super::message::{CANCELLED, HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, Message};
use super::reply::{Body, Reply};
use super::request::Request;
use super::upstream::Failure;
use super::{mirror, raw};
use crate::config::Config;
use crate::facts::Facts;
use crate::recent::Recent;
use crate::{Gate, Refusal, note};

/// How long a call is remembered while its client gathers input for it, or reconnects.
const INTERRUPTION: Duration = Duration::from_secs(15 * 60);

pub struct Relay {
    pub(super) name: String,
    pub(super) config: Config,
    pub(super) gate: Gate,
    pub(super) facts: Facts,
    pub(super) catalogue: Catalogue,
    pub(super) flights: Flights,
    /// Calls whose server asked for input.
    pub(super) rounds: Recent<Cleared>,
    /// Calls whose stream ended early. Their response may come on another.
    adrift: Recent<Cleared>,
}

/// Looks at each message of one reply.
struct Watch {
    relay: Arc<Relay>,
    link: Link,
    /// `None` on a stream that belongs to no request, and once the response has come.
    awaited: Option<Awaited>,
}

struct Awaited {
    flight: Flight,
    method: String,
    cleared: Option<Cleared>,
}

impl Relay {
    /// `name` is the server's, and starts its tools' actions.
    pub fn new(name: String, config: Config, gate: Gate) -> Arc<Self> {
        let (facts, catalogue, flights, rounds, adrift) = Default::default();
        Arc::new(Self { name, config, gate, facts, catalogue, flights, rounds, adrift })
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
        let (reply, was_turned_away) = match link.send(request, tool.as_deref()).await {
            Ok(reply) if !reply.status.is_client_error() => return (reply, cleared),
            Ok(reply) => (reply, true),
            Err(failure) => (failure.reply(id.as_ref()), failure.is_harmless()),
        };
        // After any other failure the tool may have run, so there is no outcome to report.
        if let Some(cleared) = cleared.filter(|_| was_turned_away) {
            self.gate.report(cleared.clearance, false, 0).await;
        }
        (reply, None)
    }

    async fn settle(&self, cleared: Cleared, response: &Message) {
        let result = raw::get(&response.text, &["result"]);
        let fields = result.and_then(raw::fields).unwrap_or_default();
        let field = |key| fields.get(key).and_then(|text| raw::value(text, &[]));
        match field("resultType").as_ref().and_then(Json::as_str) {
            Some("input_required") => {
                self.rounds.keep(&cleared.round(field("requestState").as_ref()), cleared, INTERRUPTION)
            }
            // A task's handle is no outcome.
            Some("task") => {}
            None if fields.contains_key("task") => {}
            _ => {
                let ok = result.is_some() && field("isError") != Some(Json::Bool(true));
                self.gate.report(cleared.clearance, ok, result.map_or(0, str::len)).await;
            }
        }
    }

    /// Leaves out the tools that could only be refused. That spares the model, and is no barrier: each call is judged.
    async fn filter(&self, response: &mut Message) {
        let Some(listed) = raw::get(&response.text, &["result", "tools"]).and_then(raw::items) else { return };
        let tools: Vec<_> =
            listed.iter().map(|text| Some(self.catalogue.learn(Tool::read(text)?, &self.config))).collect();
        let offer = |tool: &Option<Arc<Tool>>| {
            let tool = tool.as_ref()?;
            Some(Offer { action: self.config.mapping(&self.name, &tool.name)?.action, annotations: tool.annotations })
        };
        let offers: Vec<_> = tools.iter().map(offer).collect();
        let prospects = self.gate.prospects(offers.iter().flatten().cloned().collect()).await;
        let mut prospects = prospects
            .inspect_err(|error| note(format_args!("no tool is hidden: {error}")))
            .unwrap_or_default()
            .into_iter();
        let mut kept = Vec::new();
        for ((text, tool), offer) in listed.iter().zip(&tools).zip(&offers) {
            let is_possible = offer.as_ref().and_then(|_| prospects.next()).is_none_or(|prospect| prospect.possible);
            if is_possible && !tool.as_ref().is_some_and(|tool| self.catalogue.has_changed(&tool.name)) {
                kept.push(*text);
            }
        }
        if kept.len() < listed.len() {
            let kept = format!("[{}]", kept.join(","));
            response.set(&["result", "tools"], &kept);
        }
    }
}

impl Watch {
    async fn over(mut self, mut reply: Reply) -> Reply {
        match &mut reply.body {
            Body::Empty => {}
            Body::One(message) => self.see(message).await,
            Body::Events(events) => {
                let events = std::mem::replace(events, stream::empty().boxed());
                let watched = stream::unfold((self, events), |(mut watch, mut events)| async {
                    let mut event = events.next().await?;
                    if let Some(message) = &mut event.message {
                        watch.see(message).await;
                    }
                    Some((event, (watch, events)))
                });
                reply.body = Body::Events(watched.boxed());
            }
        }
        reply
    }

    async fn see(&mut self, message: &mut Message) {
        let relay = &self.relay;
        if message.is("notifications/tools/list_changed") {
            relay.catalogue.forget();
        }
        if message.method.is_some() {
            return;
        }
        let (method, cleared) = match self.awaited.take() {
            Some(Awaited { method, cleared, .. }) => (Some(method), cleared),
            None => (None, message.id.as_ref().and_then(|id| relay.adrift.take(&flights::key(&self.link, id)))),
        };
        // A resumed stream does not say what its response answers.
        if method.as_deref().map_or(cleared.is_none(), |method| method == "tools/list") {
            relay.filter(message).await;
        }
        // What depends on this agent's policy must not be served to another from a cache.
        if matches!(method.as_deref(), Some("tools/list" | "resources/read"))
            && raw::get(&message.text, &["result", "cacheScope"]).is_some()
        {
            message.set(&["result", "cacheScope"], "\"private\"");
        }
        if let Some(cleared) = cleared.filter(|_| !message.is_ours) {
            relay.settle(cleared, message).await;
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(Awaited { flight, cleared: Some(cleared), .. }) = self.awaited.take()
            && self.link.session.is_some()
            && !flight.cancelled.is_cancelled()
        {
            self.relay.adrift.keep(&flight.key, cleared, INTERRUPTION);
        }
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
