use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::secrets::names_a_credential;
use crate::{Json, JsonError, Limits, Object, User, quoted};

const CONTEXT_KEYS: &str =
    "parameters, metrics, resource, scope, facts, session, goal, tokens, user_token, annotations and local";

/// One tool call, as an interceptor describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub action: String,
    pub resource: Option<String>,
    pub parameters: Object,
    pub facts: Object,
    pub session: Option<String>,
    pub goal: Option<String>,
    /// What the interceptor counted for this call.
    pub tokens: Option<u64>,
    pub annotations: Annotations,
    /// An identity provider's token for the person that the agent acts for.
    pub user_token: Option<String>,
    /// The caller verifies the verdict itself, and passes it to nobody. No other verifier takes such a verdict, so the
    /// caller can give it back if the tool is never started.
    pub local: bool,
    /// What the service makes of `user_token`. It is never sent, and never read from a request.
    pub user: Option<Arc<User>>,
    /// The claims of the token that the agent signed in with, if it used no key. The service sets them.
    pub agent_claims: Option<Arc<User>>,
    /// The caller can only run the call as it is, so a `rewrite` lets nothing through. The service sets it for AuthZEN.
    pub takes_no_rewrite: bool,
}

/// What a tool says of itself, in MCP's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Annotations {
    #[serde(rename = "readOnlyHint", default, skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    #[serde(rename = "destructiveHint", default, skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    #[serde(rename = "openWorldHint", default, skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("{0}")]
    Shape(String),
}

impl Call {
    /// Reads the body of `/resolve`.
    pub fn parse(body: &[u8], limits: &Limits) -> Result<Self, CallError> {
        Self::from_json(Json::parse(body, limits.nesting)?, limits)
    }

    /// A call from its parts, read as the service would read it under the default limits.
    pub fn of<'a>(action: &str, context: impl IntoIterator<Item = (&'a str, Option<Json>)>) -> Result<Self, CallError> {
        Self::within(action, context, &Limits::DEFAULT)
    }

    pub fn within<'a>(
        action: &str,
        context: impl IntoIterator<Item = (&'a str, Option<Json>)>,
        limits: &Limits,
    ) -> Result<Self, CallError> {
        let context = Json::object(context.into_iter().filter_map(|(key, value)| Some((key, value?))));
        Self::from_json(Json::object([("action_type", action.into()), ("context", context)]), limits)
    }

    /// Reads the body of `/resolve/all`.
    pub fn parse_all(body: &[u8], limits: &Limits) -> Result<Vec<Self>, CallError> {
        let mut body = Keys::of("the body", Json::parse(body, limits.nesting + 2)?)?;
        let calls = body.take("calls");
        body.finish("calls")?;
        let one =
            |(place, call)| Self::from_json(call, limits).or_else(|why| shape(format!("in `calls[{place}]`, {why}")));
        match calls {
            Some(Json::Array(calls)) if (1..=Limits::CALLS).contains(&calls.len()) => {
                calls.into_iter().enumerate().map(one).collect()
            }
            _ => shape(format!("`calls` is a list of 1 to {} calls", Limits::CALLS)),
        }
    }

    pub fn from_json(body: Json, limits: &Limits) -> Result<Self, CallError> {
        let mut body = Keys::of("the body", body)?;
        let (action, context) = (body.take("action_type"), body.take("context"));
        body.finish("action_type and context")?;
        let Some(action) = action.filter(|action| action.as_str() != Some("")) else {
            return shape("`action_type` is required, and names the action".into());
        };

        let mut context = Keys::of("`context`", context.unwrap_or(Json::Object(Object::new())))?;
        let mut call = Self {
            action: text("`action_type`", action, limits.action_bytes)?,
            parameters: match (context.object("parameters")?, context.object("metrics")?) {
                (Some(_), Some(_)) => return shape("send the arguments as `parameters` or `metrics`, not both".into()),
                (parameters, metrics) => parameters.or(metrics).unwrap_or_default(),
            },
            facts: context.object("facts")?.unwrap_or_default(),
            session: context.take("session").map(|v| text("`session`", v, limits.session_bytes)).transpose()?,
            goal: context.take("goal").map(|v| text("`goal`", v, limits.session_bytes)).transpose()?,
            annotations: context.take("annotations").map(Annotations::from_json).transpose()?.unwrap_or_default(),
            tokens: context.take("tokens").map(count).transpose()?,
            user_token: context.take("user_token").map(|v| text("`user_token`", v, Limits::TOKEN_BYTES)).transpose()?,
            local: context.flag("local")?.unwrap_or_default(),
            user: None,
            agent_claims: None,
            takes_no_rewrite: false,
            resource: None,
        };
        let (resource, scope) = (context.take("resource"), context.object("scope")?.unwrap_or_default());
        context.finish(CONTEXT_KEYS)?;

        let resource = match resource {
            Some(resource) => call.add_facts(scope).map(|()| Some(resource))?,
            None => only_value(scope)?,
        };
        call.resource = resource.map(|v| text("the resource", as_resource(v), limits.resource_bytes)).transpose()?;
        Ok(call)
    }

    /// Equal for two calls only if they say the same.
    pub fn canonical(&self) -> String {
        let Self { action, resource, parameters, facts, session, goal, tokens, annotations, user_token, user, .. } =
            self;
        let user = user.as_ref().map(|user| [&user.issuer, &user.sub]);
        let names = serde_json::json!([action, resource, session, goal, tokens, annotations, user_token, user]);
        let [parameters, facts] = [parameters, facts].map(|values| Json::Object(values.clone()).canonical());
        let local = if self.local { "local" } else { "" };
        format!("{names}{parameters}{facts}{local}")
    }

    /// A resource as text: a string, or an integer's digits.
    pub fn resource_of(value: Json) -> Option<String> {
        if let Json::String(text) = as_resource(value) { Some(text) } else { None }
    }

    fn add_facts(&mut self, scope: Object) -> Result<(), CallError> {
        if let Some(name) = scope.keys().find(|name| self.facts.contains_key(name)) {
            return shape(format!("{} is in both `scope` and `facts`", quoted(name)));
        }
        self.facts.extend(scope);
        Ok(())
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Body<'a> {
            action_type: &'a str,
            context: Context<'a>,
        }
        #[derive(Serialize)]
        struct Context<'a> {
            resource: &'a Option<String>,
            parameters: &'a Object,
            facts: &'a Object,
            session: &'a Option<String>,
            goal: &'a Option<String>,
            tokens: &'a Option<u64>,
            annotations: &'a Annotations,
            #[serde(skip_serializing_if = "Option::is_none")]
            user_token: &'a Option<String>,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            local: bool,
        }
        let Self { action, resource, parameters, facts, session, goal, tokens, annotations, user_token, .. } = self;
        Body {
            action_type: action,
            context: Context {
                resource,
                parameters,
                facts,
                session,
                goal,
                tokens,
                annotations,
                user_token,
                local: self.local,
            },
        }
        .serialize(serializer)
    }
}

impl Annotations {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn from_json(value: Json) -> Result<Self, CallError> {
        let mut keys = Keys::of("`annotations`", value)?;
        let annotations = Self {
            read_only: keys.flag("readOnlyHint")?,
            destructive: keys.flag("destructiveHint")?,
            open_world: keys.flag("openWorldHint")?,
        };
        // MCP's other two annotations say nothing about risk.
        keys.flag("idempotentHint")?;
        keys.take("title");
        keys.finish("readOnlyHint, destructiveHint, openWorldHint, idempotentHint and title")?;
        Ok(annotations)
    }
}

/// An object whose known keys are taken out one by one.
struct Keys {
    name: &'static str,
    left: Object,
}

impl Keys {
    fn of(name: &'static str, value: Json) -> Result<Self, CallError> {
        match value {
            Json::Object(left) => Ok(Self { name, left }),
            other => shape(format!("{name} must be an object, not {}", other.kind())),
        }
    }

    fn take(&mut self, key: &str) -> Option<Json> {
        self.left.remove(key).filter(|value| *value != Json::Null)
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>, CallError> {
        match self.take(key) {
            None => Ok(None),
            Some(Json::Bool(flag)) => Ok(Some(flag)),
            Some(other) => shape(format!("`{key}` must be a boolean, not {}", other.kind())),
        }
    }

    fn object(&mut self, key: &str) -> Result<Option<Object>, CallError> {
        match self.take(key) {
            None => Ok(None),
            Some(Json::Object(object)) => Ok(Some(object)),
            Some(other) => shape(format!("`{key}` must be an object, not {}", other.kind())),
        }
    }

    fn finish(self, known: &str) -> Result<(), CallError> {
        if self.left.is_empty() {
            return Ok(());
        }
        let unknown: Vec<_> = self.left.keys().take(10).map(|key| quoted(key)).collect();
        shape(format!("unknown key {} in {}, which takes {known}", unknown.join(", "), self.name))
    }
}

fn only_value(scope: Object) -> Result<Option<Json>, CallError> {
    let has_several = scope.len() > 1;
    match scope.into_iter().next() {
        Some(_) if has_several => {
            shape("`scope` has several entries, so the resource is unclear: name it in `resource`".into())
        }
        Some((name, _)) if names_a_credential(&name) => shape(format!(
            "{} in `scope` is a credential, and a resource is recorded as it is: send it in `parameters`",
            quoted(&name)
        )),
        entry => Ok(entry.map(|(_, value)| value)),
    }
}

fn as_resource(value: Json) -> Json {
    match value {
        Json::Number(number) if !number.as_str().contains(['.', 'e', 'E']) => number.as_str().into(),
        other => other,
    }
}

fn text(name: &str, value: Json, limit: usize) -> Result<String, CallError> {
    match value {
        Json::String(text) if text.len() <= limit => Ok(text),
        Json::String(text) => shape(format!("{name} has {} bytes, and the limit is {limit}", text.len())),
        other => shape(format!("{name} must be a string, not {}", other.kind())),
    }
}

fn count(value: Json) -> Result<u64, CallError> {
    let whole = if let Json::Number(number) = value { number.canonical().parse().ok() } else { None };
    whole.map_or_else(|| shape("`tokens` must be a whole number, 0 or more".into()), Ok)
}

fn shape<T>(message: String) -> Result<T, CallError> {
    Err(CallError::Shape(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(context: &str) -> Result<Call, String> {
        let body = format!(r#"{{"action_type": "a", "context": {context}}}"#);
        Call::parse(body.as_bytes(), &Limits::DEFAULT).map_err(|error| error.to_string())
    }

    #[test]
    fn scope_and_metrics_are_other_names_for_resource_and_parameters() {
        let plain = call(r#"{"resource": "7", "parameters": {"n": 1}}"#).unwrap();
        assert_eq!(call(r#"{"scope": {"tx": 7}, "metrics": {"n": 1}}"#).unwrap(), plain);
        assert_eq!(call(r#"{"scope": {}}"#).unwrap().resource, None);
    }

    #[test]
    fn beside_a_resource_the_scope_is_facts() {
        assert_eq!(
            call(r#"{"resource": "r", "scope": {"a": 1}, "facts": {"b": 2}}"#),
            call(r#"{"resource": "r", "facts": {"a": 1, "b": 2}}"#)
        );
    }

    #[test]
    fn a_call_reads_back_as_it_was_written() {
        let sent = call(r#"{"resource": "r", "session": "s", "annotations": {"readOnlyHint": true}}"#).unwrap();
        assert_eq!(Call::parse(&serde_json::to_vec(&sent).unwrap(), &Limits::DEFAULT).unwrap(), sent);
    }

    #[test]
    fn an_unclear_call_is_refused_with_its_cause() {
        for (context, cause) in [
            (r#"{"parameters": {}, "metrics": {}}"#, "not both"),
            (r#"{"scope": {"a": 1, "b": 2}}"#, "several entries"),
            (r#"{"scope": {"api_key": "k"}}"#, "is a credential"),
            (r#"{"scope": {"tx": null}}"#, "not null"),
            (r#"{"resource": 1.5}"#, "must be a string"),
            (r#"{"resource": "r", "scope": {"a": 1}, "facts": {"a": 1}}"#, "in both"),
            (r#"{"paramters": {}}"#, "unknown key `paramters`"),
            (r#"{"user": {"sub": "u"}}"#, "unknown key `user`"),
            (r#"{"parameters": []}"#, "not a list"),
        ] {
            assert!(call(context).unwrap_err().contains(cause), "{context}");
        }
    }
}
