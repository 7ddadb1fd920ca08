//! Turning an MCP request into a call, and its verdict into the request that is forwarded.

use std::collections::BTreeMap;

use assent_protocol::{Call, Json, Object, Offer, Outcome};
use hyper::HeaderMap;

use super::ask::Link;
use super::catalogue::Tool;
use super::raw;
use super::relay::Relay;
use super::request::Request;
use super::upstream::Failure;
use crate::config::{Mapping, Scope};
use crate::{Clearance, Refusal};

/// The requests that pass unjudged. They list, describe or follow up, and start no work.
const HOUSEKEEPING: &[&str] = &[
    "initialize",
    "server/discover",
    "ping",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/subscribe",
    "resources/unsubscribe",
    "subscriptions/listen",
    "completion/complete",
    "logging/setLevel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
    "tasks/cancel",
];

/// A call that may run.
pub struct Cleared {
    pub clearance: Clearance,
    call: Call,
    /// Equal for the rounds of one call.
    identity: String,
    /// Whether an earlier round has reached the tool.
    is_continued: bool,
}

/// Why a request is not forwarded.
pub enum Stop {
    Refused(Refusal),
    Malformed(String),
    /// The upstream did not give what judging needs.
    Failed(Failure),
}

/// What a request asks for, in its method's own terms.
struct Subject<'a> {
    mapping: Mapping<'a>,
    resource: Option<String>,
    arguments: Object,
    /// Whether the arguments are under `arguments`, or are the `params` themselves.
    is_nested: bool,
}

impl Relay {
    /// `None` if the request passes unjudged. A rewrite changes it in place.
    pub(super) async fn judge(
        &self,
        link: &Link,
        request: &mut Request,
        tool: Option<&Tool>,
    ) -> Result<Option<Cleared>, Stop> {
        let Some(subject) = self.subject(request, tool)? else { return Ok(None) };
        let no_headers = HeaderMap::new();
        let headers = link.headers.as_ref().unwrap_or(&no_headers);
        let scope = Scope { params: &subject.arguments, meta: request.meta(), headers, facts: None, item: None };
        let mut call = subject.mapping.call(&subject.arguments)?;
        call.resource = call.resource.or(subject.resource.clone());
        call.annotations = tool.map(|tool| tool.annotations).unwrap_or_default();
        call.session = self.config.session_of(scope, link.session.as_deref());
        let identity = format!("{:?}{}", (link.party(), request.method(), request.text("name")), call.canonical());

        // The server is not shown the verdict.
        call.local = true;
        call.user_token = link.user.as_ref().map(|user| user.token().into());

        let cleared = match self.continued(&identity, request).await? {
            Some(cleared) => Cleared { is_continued: true, ..cleared },
            None => {
                let (version, asker) = (request.stateless_version(), format!("{:?}", (link.party(), &call.session)));
                let ask = |tool, arguments| self.look_up(link, tool, arguments, version);
                let clearance = self.gate.clear(&mut call, &subject.mapping.facts, scope, &asker, ask).await?;
                Cleared { clearance, call, identity, is_continued: false }
            }
        };
        match self.make_ready(link, request, tool, &subject, &cleared).await {
            Ok(()) => Ok(Some(cleared)),
            Err(stop) => {
                cleared.release().await;
                Err(stop)
            }
        }
    }

    /// Makes the request the one that was cleared, if it can still be forwarded.
    async fn make_ready(
        &self,
        link: &Link,
        request: &mut Request,
        tool: Option<&Tool>,
        subject: &Subject<'_>,
        cleared: &Cleared,
    ) -> Result<(), Stop> {
        // The tool may have changed while the call was held.
        if let Some(name) = tool.map(|tool| &tool.name).filter(|name| self.config.pins.contains_key(*name)) {
            let now = self.catalogue.find(name, link, request.stateless_version(), &self.config).await?;
            self.check_pin(name, now.as_deref())?;
        }
        if let Some(arguments) = subject.mapping.rewritten(&subject.arguments, &cleared.call, &cleared.clearance)? {
            rewrite(request, subject, arguments)?;
        }
        Ok(())
    }

    fn subject(&self, request: &Request, tool: Option<&Tool>) -> Result<Option<Subject<'_>>, Stop> {
        let (method, message) = (request.method(), &request.message);
        let is_notification = message.id.is_none() && method.starts_with("notifications/");
        if message.method.is_none() || is_notification || HOUSEKEEPING.contains(&method) {
            return Ok(None);
        }
        let text = |key| request.text(key).ok_or_else(|| Stop::Malformed(format!("`params.{key}` must be a string.")));
        let own_name = Mapping { action: format!("{}.{}", self.name, method.replace('/', ".")), ..Mapping::default() };
        let (mapping, resource) = match method {
            "tools/call" => {
                let name = text("name")?;
                self.check_pin(name, tool)?;
                let Some(mapping) = self.config.mapping(&self.name, name) else { return Ok(None) };
                (mapping, None)
            }
            "prompts/get" => (own_name, Some(text("name")?.to_owned())),
            "resources/read" => (own_name, Some(text("uri")?.to_owned())),
            _ => (own_name, None),
        };
        let is_nested = matches!(method, "tools/call" | "prompts/get");
        let arguments = match request.params.get("arguments") {
            _ if !is_nested => {
                let is_protocol = |key: &str| {
                    matches!(key, "_meta")
                        || resource.is_some() && matches!(key, "uri" | "inputResponses" | "requestState")
                };
                request
                    .params
                    .iter()
                    .filter(|(key, _)| !is_protocol(key))
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect()
            }
            None | Some(Json::Null) => Object::new(),
            Some(Json::Object(arguments)) => arguments.clone(),
            Some(_) => return Err(Stop::Malformed("`params.arguments` must be an object.".into())),
        };
        Ok(Some(Subject { mapping, resource, arguments, is_nested }))
    }

    fn check_pin(&self, name: &str, tool: Option<&Tool>) -> Result<(), Stop> {
        if self.catalogue.has_changed(name) || tool.is_none() && self.config.pins.contains_key(name) {
            return Err(Refusal::lasting("definition_changed", "This tool is not the one that was pinned.").into());
        }
        Ok(())
    }

    /// The clearance of the call that this request goes on with, if the gateway saw the server ask for that.
    async fn continued(&self, identity: &str, request: &Request) -> Result<Option<Cleared>, Refusal> {
        let state = request.params.get("requestState");
        if state.is_none() && !request.params.contains_key("inputResponses") {
            return Ok(None);
        }
        let Some(cleared) = self.rounds.take(&round(identity, state)) else { return Ok(None) };
        Ok(self.gate.still_holds(&cleared.clearance, &cleared.call).await?.then_some(cleared))
    }

    /// `None` if the tool failed.
    async fn look_up(
        &self,
        link: &Link,
        name: &str,
        arguments: Json,
        version: Option<&str>,
    ) -> Result<Option<Json>, Stop> {
        let tool = self.catalogue.find(name, link, version, &self.config).await?;
        if self.catalogue.has_changed(name) {
            return Err(Failure::Broken(format!("`{name}` is not the tool that was pinned")).into());
        }
        let annotations = tool.as_ref().map(|tool| tool.annotations).unwrap_or_default();
        if !self.gate.only_reads(&Offer { action: self.config.action_of(&self.name, name), annotations }).await? {
            return Err(Refusal::lasting("lookup_failed", "A lookup that this call needs may not be made.").into());
        }
        let params = Object::from([("name".into(), name.into()), ("arguments".into(), arguments)]);
        let response = link.ask("tools/call", params, version, tool.as_deref()).await?;
        let Some(Json::Object(mut result)) = response.get(&["result"]) else {
            return Err(Failure::Declined(response.get(&["error", "message"]).unwrap_or_default().to_string()).into());
        };
        if result.get("isError") == Some(&Json::Bool(true)) {
            return Ok(None);
        }
        let content = if let Some(Json::Array(content)) = result.remove("content") { content } else { Vec::new() };
        let texts: Vec<_> = content.iter().filter_map(|part| part.as_object()?.get("text")?.as_str()).collect();
        let text = (!texts.is_empty()).then(|| texts.join("\n"));
        let structured = result.remove("structuredContent").filter(|content| *content != Json::Null);
        Ok(structured.or_else(|| text.map(|text| raw::value(&text, &[]).unwrap_or(Json::String(text)))))
    }
}

impl Cleared {
    /// Ends a call whose latest round did not reach the tool.
    pub async fn release(self) {
        let report =
            if self.is_continued { self.clearance.end(Outcome::MAY_HAVE_RUN, 0) } else { self.clearance.release() };
        report.recorded().await.ok();
    }

    /// What the next round is kept under.
    pub fn round(&self, state: Option<&Json>) -> String {
        round(&self.identity, state)
    }
}

fn round(identity: &str, state: Option<&Json>) -> String {
    format!("{identity}{}", state.unwrap_or(&Json::Null))
}

/// Arguments that the policy left alone keep their place and spelling.
fn rewrite(request: &mut Request, subject: &Subject, arguments: Object) -> Result<(), Refusal> {
    let path: &[_] = if subject.is_nested { &["params", "arguments"] } else { &["params"] };
    let written = raw::get(&request.message.text, path).and_then(raw::fields).unwrap_or_default();
    if subject.is_nested {
        request.params.insert("arguments".into(), Json::Object(arguments.clone()));
    }
    let (mut fields, mut left) = (Vec::new(), BTreeMap::from_iter(&arguments));
    for (name, text) in &written {
        match (subject.arguments.get(name), left.remove(name)) {
            (Some(old), Some(new)) if old != new => fields.push((name.as_str(), new.to_string())),
            (Some(_), None) => {}
            (None, Some(_)) => {
                return Err(Refusal::lasting("binding_mismatch", "The policy's changes do not fit this request."));
            }
            _ => fields.push((name.as_str(), (*text).to_owned())),
        }
    }
    fields.extend(left.into_iter().map(|(name, value)| (name.as_str(), value.to_string())));
    let changed = raw::object(fields.into_iter());
    request.message.set(path, &changed);
    Ok(())
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
