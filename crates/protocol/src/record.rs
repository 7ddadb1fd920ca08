//! The records of a tenant's log. Their JSON is what is stored and hashed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::admin::Agent;
use crate::{Annotations, ApprovalLink, Code, Impact, ImpactSource, Number, Object, Observed, Outcome, Verdict};

words! {
    RecordKind { Decision = "decision", Outcome = "outcome", Act = "act" }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DecisionRecord {
    pub kind: RecordKind,
    /// The record's place in the log, from 0.
    pub seq: u64,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub time: Timestamp,
    pub decision_id: Uuid,
    pub agent: String,
    /// The agent as it was registered at that moment.
    pub registration: Agent,
    pub action: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// As they were sent, but for what `withheld` names.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: Object,
    /// The declared facts.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub facts: Object,
    /// With `rewrite`: the arguments that the verdict is bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub rewritten: Option<Object>,
    /// The values that are not whole here, because they hold a secret or are too long.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Annotations::is_empty")]
    pub annotations: Annotations,
    pub verdict: Verdict,
    pub code: Code,
    pub reason: String,
    pub rule: Option<String>,
    pub policy_version: i32,
    pub impact: Impact,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_context: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalLink>,
    /// The totals before this call, by meter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, f64>))]
    pub meters: BTreeMap<String, Number>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charges: Vec<Charge>,
    /// Filled in from the outcome's own record when a decision is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Charge {
    pub meter: String,
    /// Names the total: a keyed hash of the meter's `per` values.
    pub key: String,
    #[cfg_attr(feature = "openapi", schema(value_type = f64))]
    pub amount: Number,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutcomeRecord {
    pub kind: RecordKind,
    pub seq: u64,
    pub time: Timestamp,
    pub decision_id: Uuid,
    pub agent: String,
    pub outcome: Outcome,
    /// What was given back, as negative amounts, and the tokens that were added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charges: Vec<Charge>,
}

/// Something that an admin or the operator did.
#[derive(Debug, Serialize, Deserialize)]
pub struct ActRecord<D> {
    pub kind: RecordKind,
    pub seq: u64,
    pub time: Timestamp,
    /// Such as `agent.create`.
    pub act: String,
    /// The id of the key that was used, or `operator`.
    pub by: String,
    pub detail: D,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` to get the next page. Null on the last one.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
pub struct DecisionFilter {
    pub agent: Option<String>,
    pub session: Option<String>,
    pub action: Option<String>,
    pub resource: Option<String>,
    pub verdict: Option<Verdict>,
    pub code: Option<Code>,
    pub rule: Option<String>,
    /// The verdict that enforcing would have given.
    pub observed: Option<Verdict>,
    /// Where the call's impact came from.
    pub source: Option<ImpactSource>,
    /// Decided at this time or later.
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>, format = DateTime))]
    pub since: Option<Timestamp>,
    /// Decided before this time.
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>, format = DateTime))]
    pub until: Option<Timestamp>,
    /// From 1 to 1,000; 50 by default.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}
