use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{ApprovalLink, Impact, Object};

words! {
    Verdict { Allow = "allow", Rewrite = "rewrite", Escalate = "escalate", Deny = "deny" }
}

impl Verdict {
    /// Whether the tool may run.
    pub fn permits(self) -> bool {
        matches!(self, Self::Allow | Self::Rewrite)
    }
}

open_words! {
    /// Why a call got its verdict.
    Code {
        Allowed = "allowed",
        Rewritten = "rewritten",
        Approved = "approved",
        ApprovalRequired = "approval_required",
        ApprovalRejected = "approval_rejected",
        RuleDenied = "rule_denied",
        NoMatchingRule = "no_matching_rule",
        UnknownAction = "unknown_action",
        MissingContext = "missing_context",
        InvalidContext = "invalid_context",
        EvaluationError = "evaluation_error",
        BudgetExceeded = "budget_exceeded",
        RoleRequired = "role_required",
        OutOfScope = "out_of_scope",
        GoalMismatch = "goal_mismatch",
        Paused = "paused",
    }
}

/// The answer to a call. A refusal is a decision too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Decision {
    /// Names the record. Only `/resolve` makes one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision_id: Option<Uuid>,
    pub verdict: Verdict,
    pub code: Code,
    pub reason: String,
    /// The rule or meter that decided, if one did.
    pub rule: Option<String>,
    pub policy_version: i32,
    pub impact: Impact,
    /// With `rewrite` and nothing else: the arguments to run the tool with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub parameters: Option<Object>,
    /// The approval that the call waits for, used or was refused by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalLink>,
    /// With `missing_context`: everything that the call has to add.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_context: Vec<String>,
    /// In observe mode: what enforcing would have answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
    /// The token to verify before running the tool. Only `/resolve` signs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_verdict: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Decisions {
    /// One for each call, in order, if all go through. Otherwise, only those of the calls that do not.
    pub decisions: Vec<Decision>,
}

impl Decision {
    /// What the policy made of the call, whatever the mode.
    pub fn judged(&self) -> Observed {
        self.observed.clone().unwrap_or_else(|| Observed {
            verdict: self.verdict,
            code: self.code,
            rule: self.rule.clone(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Observed {
    pub verdict: Verdict,
    pub code: Code,
    pub rule: Option<String>,
}

/// A decision, and what each rule for the action made of the call.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Explanation {
    #[serde(flatten)]
    pub decision: Decision,
    pub rules: Vec<RuleTrace>,
}

/// By hand, as `flatten` would lose the digits of large numbers.
impl<'de> Deserialize<'de> for Explanation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Rules {
            rules: Vec<RuleTrace>,
        }
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let Rules { rules } = serde_json::from_str(raw.get()).map_err(D::Error::custom)?;
        Ok(Self { decision: serde_json::from_str(raw.get()).map_err(D::Error::custom)?, rules })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RuleTrace {
    pub id: String,
    pub effect: Verdict,
    pub result: RuleResult,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The values that the condition read, by name. Secrets are masked.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub values: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

words! {
    RuleResult {
        Matched = "matched",
        NotMatched = "not_matched",
        /// The agent has none of the rule's roles.
        OtherRoles = "other_roles",
        Failed = "failed",
        /// The call was refused before this rule's turn.
        NotReached = "not_reached",
        /// Of a past call: its record lacks a value that the rule reads.
        Unknown = "unknown",
    }
}

/// What happened when the tool ran.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Outcome {
    /// Whether the tool is known to have done its work.
    pub ok: bool,
    /// It is not known whether the tool did its work, as after a time-out. No charge is given back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_run: bool,
    /// The tool was never started. A `local` call gets its charges and its approval back. Any other counts as failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_run: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ms: Option<f64>,
    /// The size of the tool's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

impl Outcome {
    pub const OK: Self = Self { ok: true, may_have_run: false, not_run: false, ms: None, tokens: None };
    pub const FAILED: Self = Self { ok: false, ..Self::OK };
    pub const MAY_HAVE_RUN: Self = Self { may_have_run: true, ..Self::FAILED };
    pub const NOT_RUN: Self = Self { not_run: true, ..Self::FAILED };

    /// How the call ended, in a word or three.
    pub fn describe(&self) -> &'static str {
        match self {
            Self { ok: true, .. } => "ok",
            Self { not_run: true, .. } => "not run",
            Self { may_have_run: true, .. } => "may have run",
            _ => "failed",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Redeem {
    pub token: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Redeemed {
    pub decision_id: Uuid,
}
