//! What admins and the operator send and get back.

use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use crate::{Diagnostic, Number, Object, Verb};

words! {
    Mode { Enforce = "enforce", Observe = "observe" }
}

words! {
    /// What a person's or a program's key may do. Agents have keys of their own.
    Role { Admin = "admin", Approver = "approver", Auditor = "auditor", Enforcer = "enforcer" }
}

words! {
    SigningKeyState {
        /// Published in advance, so that verifiers know it before it signs.
        Next = "next",
        Current = "current",
        /// Published until the tokens that it signed have expired.
        Retired = "retired",
        Revoked = "revoked",
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    /// Up to 63 lower-case letters, digits and inner hyphens.
    pub slug: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AdminKey {
    pub slug: String,
    /// Shown only this once.
    pub admin_key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tenant {
    pub slug: String,
    pub mode: Mode,
    pub paused: bool,
    /// How long a verdict lives, in seconds.
    pub verdict_ttl: i32,
    /// 0 until a policy is stored.
    pub policy_version: i32,
    /// The version of the policy that runs beside it, if one does.
    pub shadow_version: Option<i32>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct TenantChange {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(minimum = 1, maximum = 3600))]
    pub verdict_ttl: Option<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Agent {
    /// Up to 128 letters, digits and `. _ : @ -`, starting with a letter or digit.
    pub id: String,
    #[serde(default)]
    pub roles: Vec<String>,
    /// Globs of the only actions that it may call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Vec<String>>,
    /// The only verbs that its calls may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verbs: Option<Vec<Verb>>,
    /// Read by conditions as `agent.attributes`.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub attributes: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Requests a second, on each replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1))]
    pub rate_limit: Option<NonZeroU32>,
    /// With `subject`: a token of this issuer, by its name in the policy, stands for the agent's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(default)]
    pub paused: bool,
}

/// An absent key changes nothing, and null lifts a restriction.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct AgentChange {
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<String>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Option<Vec<String>>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub verbs: Option<Option<Vec<Verb>>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub attributes: Option<Object>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub goal: Option<Option<String>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1))]
    pub rate_limit: Option<Option<NonZeroU32>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub issuer: Option<Option<String>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub subject: Option<Option<String>>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
}

impl AgentChange {
    pub fn apply(self, agent: Agent) -> Agent {
        Agent {
            id: agent.id,
            roles: self.roles.unwrap_or(agent.roles),
            scopes: self.scopes.unwrap_or(agent.scopes),
            verbs: self.verbs.unwrap_or(agent.verbs),
            attributes: self.attributes.unwrap_or(agent.attributes),
            goal: self.goal.unwrap_or(agent.goal),
            rate_limit: self.rate_limit.unwrap_or(agent.rate_limit),
            issuer: self.issuer.unwrap_or(agent.issuer),
            subject: self.subject.unwrap_or(agent.subject),
            paused: self.paused.unwrap_or(agent.paused),
        }
    }
}

fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct IssuedKey {
    /// The agent's id, or the key's.
    pub id: String,
    /// Shown only this once.
    pub api_key: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: String,
    pub role: Role,
    /// The person who holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Key {
    pub id: Uuid,
    pub name: String,
    pub role: Role,
    pub subject: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub expires_at: Option<Timestamp>,
    pub revoked: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ConsoleLink {
    /// Whoever opens it first is signed in.
    pub url: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub expires_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SigningKey {
    pub kid: String,
    pub state: SigningKeyState,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Published {
    pub version: i32,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PolicyVersion {
    pub version: i32,
    /// How it came about: `upload`, `restore 3`, `add rule x`, `replace rule x` or `delete rule x`.
    pub change: String,
    /// The id of the key that made it.
    pub by: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    pub sha256: String,
}

/// One running total of a meter.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Total {
    pub key: String,
    /// The `per` values that it is kept for. Secrets are masked.
    pub per: Vec<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = f64))]
    pub total: Number,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Meter {
    pub id: String,
    pub per: Vec<String>,
    /// In seconds. Null is for ever.
    pub window: Option<u64>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<f64>))]
    pub max: Option<Number>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// The total to reset. Without it, all of the meter's are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

words! {
    Event {
        ApprovalRequested = "approval.requested",
        ApprovalApproved = "approval.approved",
        ApprovalRejected = "approval.rejected",
        DecisionDenied = "decision.denied",
    }
}

words! {
    WebhookFormat { Json = "json", Slack = "slack" }
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub url: String,
    /// All of them by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
    /// `json` by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<WebhookFormat>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Webhook {
    pub id: Uuid,
    /// The scheme, host and port. The rest of the URL often is a credential, and is never shown.
    pub origin: String,
    pub events: Vec<Event>,
    pub format: WebhookFormat,
    /// Verifies deliveries. Shown only when the webhook is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

words! {
    DeliveryStatus { Pending = "pending", Delivered = "delivered", Failed = "failed" }
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Delivery {
    /// Sent as `webhook-id`, the same on every attempt.
    pub id: String,
    pub event: Event,
    pub status: DeliveryStatus,
    pub attempts: i32,
    /// What came of the last attempt.
    pub result: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub next_attempt_at: Option<Timestamp>,
}

/// Where a list goes on, and how much of it to return.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// From 1 to 1,000; 50 by default.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}
