//! A reply's way back: outcomes are reported, and lists of tools are filtered.

use std::sync::Arc;
use std::time::Duration;

use assent_client::ToolError;
use assent_protocol::{Json, Offer, Outcome};
use futures_util::{StreamExt, stream};

use super::ask::Link;
use super::catalogue::Tool;
use super::flights::{self, Flight};
use super::judge::Cleared;
use super::message::Message;
use super::raw;
use super::relay::Relay;
use super::reply::{Body, Reply};
use crate::note;

/// How long a call is remembered while its client gathers input for it, or reconnects.
const INTERRUPTION: Duration = Duration::from_secs(15 * 60);

/// Looks at each message of one reply.
pub struct Watch {
    pub relay: Arc<Relay>,
    pub link: Link,
    /// `None` on a stream that belongs to no request, and once the response has come.
    pub awaited: Option<Awaited>,
}

pub struct Awaited {
    pub flight: Flight,
    pub method: String,
    pub cleared: Option<Cleared>,
}

impl Watch {
    pub async fn over(mut self, mut reply: Reply) -> Reply {
        match &mut reply.body {
            Body::Empty => {}
            Body::One(message) => self.see(message).await,
            Body::Events(events) => {
                let events = std::mem::replace(events, stream::empty().boxed());
                let watched = stream::unfold((self, events), |(mut watch, mut events)| async {
                    let mut event = events.next().await?;
                    event.message.take_if(|message| !watch.relay.tasks.may_see(&watch.link, message));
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
        relay.tasks.see_response(&self.link, method.as_deref(), message);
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

impl Relay {
    async fn settle(&self, cleared: Cleared, response: &Message) {
        let result = raw::get(&response.text, &["result"]);
        let fields = result.and_then(raw::fields).unwrap_or_default();
        let field = |key| fields.get(key).and_then(|text| raw::value(text, &[]));
        match field("resultType").as_ref().and_then(Json::as_str) {
            Some("input_required") => {
                self.rounds.keep(&cleared.round(field("requestState").as_ref()), cleared, INTERRUPTION)
            }
            // A task's handle does not say how the task will end.
            Some("task") => drop(cleared.clearance.end(Outcome::MAY_HAVE_RUN, 0)),
            None if fields.contains_key("task") => drop(cleared.clearance.end(Outcome::MAY_HAVE_RUN, 0)),
            _ if result.is_some() && field("isError") != Some(Json::Bool(true)) => {
                drop(cleared.clearance.end(Outcome::OK, result.map_or(0, str::len)));
            }
            // A failure is waited for, so that a retry finds its charge given back.
            _ => {
                drop(cleared.clearance.end(tool_error(response).outcome(), result.map_or(0, str::len)).recorded().await)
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

/// What a JSON-RPC error, or a result with `isError`, tells about the failure.
fn tool_error(response: &Message) -> ToolError {
    let code = raw::get(&response.text, &["error", "code"]).and_then(|code| code.parse().ok());
    let told = ["error", "result"].into_iter().find_map(|key| raw::get(&response.text, &[key])).unwrap_or_default();
    ToolError { codes: Vec::from_iter(code), message: told.replace("\\n", " "), ..ToolError::default() }
}
