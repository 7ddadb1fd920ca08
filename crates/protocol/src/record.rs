//! The records of a tenant's log. Their JSON is what is stored and hashed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::admin::Agent;
use crate::{
    Annotations, ApprovalLink, Ask, Code, Decision, Impact, ImpactSource, Json, Number, Object, Observed, Outcome,
    Verdict, Word,
};

words! {
    RecordKind { Decision = "decision", Outcome = "outcome", Act = "act" }
}

/// Each starts with its `kind` and its `seq`.
pub enum Record {
    Decision(Box<DecisionRecord>),
    Outcome(OutcomeRecord),
    Act(ActRecord<Json>),
}

impl Record {
    /// From its stored bytes, or its line in an export.
    pub fn parse(bytes: &[u8]) -> Result<Self, serde_json::Error> {
        match bytes {
            _ if bytes.starts_with(br#"{"kind":"decision""#) => serde_json::from_slice(bytes).map(Self::Decision),
            _ if bytes.starts_with(br#"{"kind":"outcome""#) => serde_json::from_slice(bytes).map(Self::Outcome),
            _ => serde_json::from_slice(bytes).map(Self::Act),
        }
    }

    pub fn time(&self) -> Timestamp {
        match self {
            Self::Decision(decision) => decision.time,
            Self::Outcome(outcome) => outcome.time,
            Self::Act(act) => act.time,
        }
    }

    pub fn into_decision(self) -> Option<DecisionRecord> {
        if let Self::Decision(decision) = self { Some(*decision) } else { None }
    }
}

/// What a decision can be found by.
pub type FilterValues<'a> = [Option<Cow<'a, str>>; 11];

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
    /// The subject of `user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<crate::User>,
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
    /// The values that are not whole here, because they hold a secret or are too long: `params.password`, `resource`.
    /// `facts` alone means that undeclared facts were dropped.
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
    /// The verdict was good only for its caller, who could give it back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    /// The caller could not take a `rewrite`, so that verdict let nothing through.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_no_rewrite: bool,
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
    /// The reasons for which the call needed a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asked_by: Vec<Ask>,
    /// It was refused as one of several, and its totals count calls before it that have no record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub group_refused: bool,
    /// The totals before this call, by meter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, f64>))]
    pub meters: BTreeMap<String, Number>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charges: Vec<Charge>,
    /// What the shadow policy made of the call, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Shadowed>,
    /// The charges to the shadow's own meters that an outcome can change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shadow_charges: Vec<Charge>,
    /// Filled in from the outcome's own record when a decision is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

impl DecisionRecord {
    /// What the policy made of the call, whatever the mode.
    pub fn judged(&self) -> Observed {
        self.observed.clone().unwrap_or_else(|| Observed {
            verdict: self.verdict,
            code: self.code,
            rule: self.rule.clone(),
        })
    }

    /// Whether the tool was given leave to run.
    pub fn went_through(&self) -> bool {
        self.verdict == Verdict::Allow || self.verdict == Verdict::Rewrite && !self.takes_no_rewrite
    }

    /// The answer that was given, but for its token. Rewritten arguments are as they are recorded.
    pub fn answer(self) -> Decision {
        Decision {
            decision_id: Some(self.decision_id),
            verdict: self.verdict,
            code: self.code,
            reason: self.reason,
            rule: self.rule,
            policy_version: self.policy_version,
            impact: self.impact,
            parameters: self.rewritten,
            approval: self.approval,
            required_context: self.required_context,
            observed: self.observed,
            signed_verdict: None,
        }
    }

    /// In the order of [`DecisionFilter::values`].
    pub fn values(&self) -> FilterValues<'_> {
        [
            Some(self.agent.as_str().into()),
            self.session.as_deref().map(Cow::from),
            Some(self.action.as_str().into()),
            self.resource.as_deref().map(Cow::from),
            Some(self.verdict.as_str().into()),
            Some(self.code.as_str().into()),
            self.rule.as_deref().or_else(|| self.observed.as_ref()?.rule.as_deref()).map(Cow::from),
            self.observed.as_ref().map(|observed| observed.verdict.as_str().into()),
            Some(self.impact.source.as_str().into()),
            self.shadow.as_ref().map(|shadow| shadow.version.to_string().into()),
            self.on_behalf_of.as_deref().map(Cow::from),
        ]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Shadowed {
    pub version: i32,
    pub verdict: Verdict,
    pub code: Code,
    pub rule: Option<String>,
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
    /// The subject of the user that the call was for.
    pub user: Option<String>,
    pub session: Option<String>,
    pub action: Option<String>,
    pub resource: Option<String>,
    pub verdict: Option<Verdict>,
    #[serde(default, deserialize_with = "crate::words::known")]
    pub code: Option<Code>,
    pub rule: Option<String>,
    /// The verdict that enforcing would have given.
    pub observed: Option<Verdict>,
    /// Where the call's impact came from.
    #[serde(default, deserialize_with = "crate::words::known")]
    pub source: Option<ImpactSource>,
    /// The version of a shadow policy that judged the call differently.
    pub shadow: Option<i32>,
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

impl DecisionFilter {
    pub fn values(&self) -> FilterValues<'_> {
        [
            self.agent.as_deref().map(Cow::from),
            self.session.as_deref().map(Cow::from),
            self.action.as_deref().map(Cow::from),
            self.resource.as_deref().map(Cow::from),
            self.verdict.map(|verdict| verdict.as_str().into()),
            self.code.map(|code| code.as_str().into()),
            self.rule.as_deref().map(Cow::from),
            self.observed.map(|verdict| verdict.as_str().into()),
            self.source.map(|source| source.as_str().into()),
            self.shadow.map(|version| version.to_string().into()),
            self.user.as_deref().map(Cow::from),
        ]
    }

    pub fn matches(&self, record: &DecisionRecord) -> bool {
        self.values().into_iter().zip(record.values()).all(|(wanted, found)| wanted.is_none() || wanted == found)
            && self.since.is_none_or(|since| since <= record.time)
            && self.until.is_none_or(|until| record.time < until)
    }
}
