//! The JSON Schema that editors complete from. Loading checks much more than a schema can say.

use assent_protocol::{BlastRadius, Externality, Reversibility, Verb, Verdict, Word};
use serde_json::{Value, json};

use crate::load::TYPES;

pub fn schema() -> Value {
    let types: Vec<_> = TYPES.iter().map(|(name, _)| name).collect();
    let (field, fields) = (json!({"$ref": "#/$defs/field"}), json!({"$ref": "#/$defs/fields"}));
    let names = |about: &str| json!({"description": about, "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}, "minItems": 1}]});
    let text = |about: &str| json!({"type": "string", "description": about});
    let number = |about: &str| json!({"type": "number", "description": about});
    let flag = |about: &str| json!({"type": "boolean", "description": about});
    let cel = |about: &str| json!({"type": ["string", "boolean", "number"], "description": about});
    let object = |required: &[&str], properties| json!({"type": ["object", "null"], "required": required, "properties": properties, "additionalProperties": false});
    let map = |about: &str, of: &str| json!({"type": ["object", "null"], "description": about, "additionalProperties": {"$ref": format!("#/$defs/{of}")}});
    let list = |about: &str, of: &str| json!({"type": ["array", "null"], "description": about, "items": {"$ref": format!("#/$defs/{of}")}});
    let approvers = names("The names of the only keys that may approve.");
    let self_approval = flag("Whether the user that a call is for may approve it.");

    let policy = json!({
        "fallback": {"enum": ["deny", "escalate", "risk"], "description": "For actions that no allow or escalate rule names."},
        "roles": map("Every agent also has the role `default`.", "role"),
        "systems": map("A system is an action's name up to the first dot.", "system"),
        "goals": map("With a goal, actions outside it are denied.", "goal"),
        "protected": names("Globs of resources and ids that set `risk.protected`."),
        "agent_attributes": fields,
        "issuers": map("OpenID Connect providers, whose tokens name users and agents.", "issuer"),
        "actions": map("By name or glob.", "action"),
        "rules": list("Deny beats escalate, and escalate beats allow, in any order.", "rule"),
        "meters": list("Running totals: budgets, rate caps and history.", "meter"),
    });
    let definitions = json!({
        "role": object(&[], json!({"inherits": {"type": "array", "items": {"type": "string"}}})),
        "system": object(&[], json!({
            "environment": text("`production` by default."),
            "roles": names("An agent needs one of them to call this system."),
            "trust_annotations": flag("Whether a tool's own hints may make it look safer."),
        })),
        "goal": object(&["actions"], json!({"actions": names("Names or globs.")})),
        "issuer": object(&["url", "audience"], json!({
            "url": text("The `iss` of its tokens."),
            "audience": names("A token's `aud` has to hold one of them."),
            "roles": text("The claim whose values count as roles."),
            "claims": fields,
        })),
        "action": object(&[], json!({
            "params": fields,
            "facts": fields,
            "open": flag("Whether arguments that are not declared are accepted."),
            "risk": {"$ref": "#/$defs/risk"},
        })),
        "risk": object(&["verb"], json!({
            "verb": {"enum": Verb::WORDS},
            "reversibility": {"enum": Reversibility::WORDS},
            "blast_radius": {"enum": BlastRadius::WORDS},
            "externality": {"enum": Externality::WORDS},
            "authority": flag("It changes permissions, credentials or deployed code."),
            "protected": flag("It always touches something protected."),
        })),
        "fields": map("Fields by name.", "field"),
        "field": {"anyOf": [{"enum": types}, {"$ref": "#/$defs/declaration"}]},
        "declaration": object(&["type"], json!({
            "type": {"enum": types},
            "optional": flag("A condition has to test it with has() first."),
            "secret": flag("Keeps the value out of tokens and records."),
            "min": number("For number and integer."),
            "max": number("For number and integer."),
            "pattern": text("For string: a regular expression."),
            "max_length": number("For string: in characters."),
            "values": names("For enum."),
            "base": text("For path: the folder that relative paths start from."),
            "of": field,
            "fields": fields,
            "open": flag("For object: whether fields that are not declared are accepted."),
        })),
        "rule": object(&["id", "action", "effect"], json!({
            "id": text("Reported with each decision that it makes."),
            "action": names("Names or globs."),
            "roles": names("It applies only to agents with one of them."),
            "when": cel("A CEL condition."),
            "effect": {"enum": Verdict::WORDS},
            "reason": text("Shown to the agent and to approvers."),
            "rewrite": {"anyOf": [{"$ref": "#/$defs/rewrite"}, list("Applied in order.", "rewrite")]},
            "approvers": approvers,
            "self_approval": self_approval,
        })),
        "rewrite": object(&[], json!({
            "remove": text("An optional parameter to drop."),
            "cap": text("A number to lower to `max`."),
            "mask": text("A string to replace with stars."),
            "default": text("An optional parameter to give `value` when it is absent."),
            "set": text("A parameter to give `value`."),
            "max": number("For cap."),
            "value": {"description": "For default and set."},
        })),
        "meter": object(&["id"], json!({
            "id": text("Conditions read the total as meters.ID."),
            "action": names("The actions that it counts; all by default."),
            "when": cel("A CEL condition for the calls that it counts."),
            "add": cel("A CEL amount; 1 by default."),
            "per": {"type": ["array", "string"], "items": {"type": "string"}, "description": "CEL values that key the total; [agent.id] by default."},
            "window": {"type": "string", "pattern": "^[0-9]+[smhd]$", "description": "Rolling; for ever by default."},
            "max": number("The most that the total may reach."),
            "effect": {"enum": ["deny", "escalate"], "description": "For a call that would pass `max`."},
            "reason": text("Shown to the agent and to approvers."),
            "release": {"enum": ["not_run", "on_error", "never"], "description": "Whether a failed tool's charge is given back."},
            "approvers": approvers,
            "self_approval": self_approval,
        })),
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Assent policy",
        "type": ["object", "null"],
        "properties": policy,
        "additionalProperties": false,
        "$defs": definitions,
    })
}
