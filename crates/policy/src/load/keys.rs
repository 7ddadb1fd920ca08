//! The keys that each part of a policy takes.

pub const POLICY: &[&str] = &[
    "fallback",
    "roles",
    "systems",
    "goals",
    "protected",
    "agent_attributes",
    "issuers",
    "actions",
    "rules",
    "meters",
];
pub const ROLE: &[&str] = &["inherits"];
pub const SYSTEM: &[&str] = &["environment", "roles", "trust_annotations"];
pub const GOAL: &[&str] = &["actions"];
pub const ISSUER: &[&str] = &["url", "audience", "roles", "claims"];
pub const ACTION: &[&str] = &["params", "facts", "open", "risk"];
pub const RISK: &[&str] = &["verb", "reversibility", "blast_radius", "externality", "authority", "protected"];
pub const FIELD: &[&str] =
    &["type", "optional", "secret", "min", "max", "pattern", "max_length", "values", "base", "of", "fields", "open"];
pub const RULE: &[&str] =
    &["id", "action", "roles", "when", "effect", "reason", "rewrite", "approvers", "self_approval"];
pub const REWRITE: &[&str] = &["remove", "cap", "mask", "default", "set", "max", "value"];
pub const METER: &[&str] = &[
    "id",
    "action",
    "when",
    "add",
    "per",
    "window",
    "max",
    "effect",
    "reason",
    "release",
    "approvers",
    "self_approval",
];
