//! The JSON Schema that editors complete from. Loading checks more than a schema can say.

use serde_json::{Value, json};

pub fn schema() -> Value {
    let of = |kind: &str, about: &str| json!({"type": kind, "description": about});
    let duration = |about: &str| json!({"type": "string", "pattern": "^[0-9]+[smhd]$", "description": about});
    let map =
        |about: &str, of: Value| json!({"type": ["object", "null"], "description": about, "additionalProperties": of});
    let closed = |properties: Value| json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false});
    let lookup = json!({"type": "object", "required": ["tool"], "additionalProperties": false, "properties": {
        "tool": of("string", "One of the server's own read tools."),
        "args": map("Its arguments, with places such as {params.id}.", json!(true)),
        "each": {"type": ["string", "array"], "description": "A list. The tool is called for each {item} of it."},
        "pick": of("string", "The part of the result to keep, such as items.0.price."),
        "sum": of("boolean", "With each: whether to add up the answers."),
        "cache": duration("How long an answer is kept; not at all by default."),
        "reason": of("string", "Told to the model if the lookup finds nothing and the call is refused."),
    }});
    let fact = json!({"anyOf": [{"type": ["string", "number", "boolean", "array"]}, lookup]});
    let tool = closed(json!({
        "pass": of("boolean", "Whether it runs unjudged and unrecorded."),
        "action": of("string", "NAME.TOOL by default."),
        "resource": of("string", "The argument that is bound as the resource."),
        "rename": map("The policy's name for each argument.", json!({"type": "string"})),
        "clears": of("boolean", "Whether a PATCH may clear fields with nulls, which rules take for absent."),
        "facts": map("Found in order, before the call is judged.", fact),
    }));
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Assent gateway config",
        "allOf": [closed(json!({
            "session": of("string", "Names the conversation, from {meta.NAME} or {header.NAME}."),
            "unlisted": {"enum": ["judge", "pass"], "description": "For tools that have no entry."},
            "approval_wait": duration("How long a call is held for a person; 45s by default."),
            "service_timeout": duration("How long each of three tries waits for the service; 7s by default."),
            "message_mib": {"type": "integer", "minimum": 1, "maximum": 2048, "description": "The largest message; 64 by default."},
            "token_env": of("string", "The variable that holds the bearer token which clients must send."),
            "auth": of("string", "The policy's issuer whose tokens people must send."),
            "audience": of("string", "Which of that issuer's audiences stands for this gateway."),
            "origins": {"type": ["array", "null"], "items": {"type": "string"}, "description": "Origins accepted beside loopback."},
            "tools": map("By name or glob.", tool),
            "pins": map("Written by `assent tools audit --pin`.", json!({"type": "string", "pattern": "^sha256:[0-9a-fA-F]{64}$"})),
        }))],
    })
}

#[cfg(test)]
mod tests {
    use crate::config::load::{CONFIG, LOOKUP, TOOL};

    #[test]
    fn the_schema_has_the_keys_that_loading_takes() {
        let config = &super::schema()["allOf"][0]["properties"];
        let tool = &config["tools"]["additionalProperties"]["properties"];
        let lookup = &tool["facts"]["additionalProperties"]["anyOf"][1]["properties"];
        for (properties, keys) in [(config, CONFIG), (tool, TOOL), (lookup, LOOKUP)] {
            assert_eq!(properties.as_object().unwrap().len(), keys.len());
            assert!(keys.iter().all(|key| properties.get(key).is_some()));
        }
    }
}
