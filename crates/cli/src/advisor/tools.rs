use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use assent_protocol::admin::Agent;
use assent_protocol::{Call, Explanation, Json, Object, Severity, Word, quoted};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::copy::{Copy, Source};

const NO_POLICY: &str = "there is no policy yet: pass `policy`, or call load_policy_file";

pub struct Advisor {
    copy: Option<Copy>,
    roles: Vec<String>,
}

pub fn list() -> Value {
    let policy = json!({
        "anyOf": [{"type": "object"}, {"type": "string"}],
        "description": "A policy to use in place of the loaded one: an object, YAML or JSON text, or a file's path.",
    });
    let call = json!({
        "action": {"type": "string", "description": "The action, such as refund.execute."},
        "payload": {"type": "object", "description": "The arguments that the tool would get."},
        "resource": {"type": "string", "description": "What is acted on."},
        "facts": {"type": "object"},
        "session": {"type": "string"},
        "goal": {"type": "string"},
        "roles": {"type": "array", "items": {"type": "string"}, "description": "The agent's roles."},
        "attributes": {"type": "object", "description": "The agent's attributes."},
        "policy": policy,
    });
    let tool = |name: &str, description: &str, properties: &Value, required: &[&str]| {
        json!({
            "name": name, "description": description, "annotations": {"readOnlyHint": name != "load_policy_file", "openWorldHint": false},
            "inputSchema": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
        })
    };
    json!([
        tool(
            "evaluate_policy",
            "Ask whether the policy allows a tool call, before making it. Meters count from zero.",
            &call,
            &["action"]
        ),
        tool(
            "explain_policy",
            "As evaluate_policy, with each rule's result and the values that it read.",
            &call,
            &["action"]
        ),
        tool(
            "validate_policy",
            "List a policy's errors and warnings, each with its line and a suggestion.",
            &json!({"policy": policy}),
            &[]
        ),
        tool(
            "load_policy_file",
            "Advise on this policy file from now on. The policy that is enforced does not change.",
            &json!({"path": {"type": "string"}}),
            &["path"],
        ),
    ])
}

impl Advisor {
    pub fn new(policy: Option<PathBuf>, roles: Vec<String>) -> Result<Self> {
        Ok(Self { copy: policy.map(|path| Copy::open(&path)).transpose()?, roles })
    }

    /// `None` if there is no such tool.
    pub fn call(&mut self, name: &str, mut arguments: Object) -> Option<Result<Object>> {
        arguments.retain(|value| *value != Json::Null);
        let given = arguments.remove("policy");
        Some(match name {
            "evaluate_policy" => self.judge(given, arguments, false),
            "explain_policy" => self.judge(given, arguments, true),
            "validate_policy" => self.validate(given),
            "load_policy_file" => self.load(arguments.remove("path").or(given)),
            _ => return None,
        })
    }

    fn judge(&mut self, given: Option<Json>, mut arguments: Object, with_rules: bool) -> Result<Object> {
        let (policy, warning) = match given {
            Some(given) => (Source::of(&given)?.load()?, None),
            None => self.copy.as_mut().context(NO_POLICY)?.current(),
        };
        let mut take = |name: &str| arguments.remove(name);
        let roles = take("roles")
            .map(|roles| serde_json::from_str(&roles.to_string()))
            .transpose()
            .context("`roles` is a list of names")?;
        let attributes = take("attributes")
            .map(|given| given.as_object().cloned().context("`attributes` is an object"))
            .transpose()?;
        let agent = Agent {
            id: "agent".into(),
            roles: roles.unwrap_or_else(|| self.roles.clone()),
            attributes: attributes.unwrap_or_default(),
            ..Agent::default()
        };
        let (action, parameters) = (take("action"), take("payload"));
        let context = ["resource", "facts", "session", "goal"].map(|key| (key, take(key)));
        if let Some(unknown) = arguments.keys().next() {
            bail!("unknown argument {}: a tool's own arguments go in `payload`", quoted(unknown));
        }
        let action = action.as_ref().and_then(Json::as_str).context("`action` is required")?;
        let call = Call::of(action, context.into_iter().chain([("parameters", parameters)]))?;

        let warnings: Vec<_> = warning.into_iter().chain(policy.unknown_roles(&agent.roles)).collect();
        let Explanation { decision, rules } = policy.explain(call, agent, Timestamp::now());
        let answer = [
            ("effect", Some(decision.verdict.as_str().into())),
            ("rule", Some(decision.rule.map_or(Json::Null, Json::String))),
            ("allowed", Some(Json::Bool(decision.verdict.permits()))),
            ("reason", Some(Json::String(decision.reason))),
            ("code", Some(decision.code.as_str().into())),
            ("parameters", decision.parameters.map(Json::Object)),
            ("warning", (!warnings.is_empty()).then(|| Json::String(warnings.join("\n")))),
            ("impact", with_rules.then(|| Json::of(&decision.impact)).transpose()?),
            ("rules", with_rules.then(|| Json::of(&rules)).transpose()?),
        ];
        Ok(answer.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect())
    }

    fn validate(&self, given: Option<Json>) -> Result<Object> {
        let source =
            given.map_or_else(|| self.copy.as_ref().context(NO_POLICY)?.source(), |given| Source::of(&given))?;
        let found = source.check().map_or_else(|errors| errors, |(_, warnings)| warnings);
        let (errors, warnings): (Vec<_>, Vec<_>) = found.iter().partition(|one| one.severity == Severity::Error);
        object(json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings}))
    }

    fn load(&mut self, path: Option<Json>) -> Result<Object> {
        let path = path.as_ref().and_then(Json::as_str).context("`path` is required")?;
        let (policy, _) = self.copy.insert(Copy::open(path.as_ref())?).current();
        object(json!({"loaded": path, "rules": policy.rule_ids().len()}))
    }
}

fn object(value: Value) -> Result<Object> {
    Ok(serde_json::from_str(&value.to_string())?)
}
