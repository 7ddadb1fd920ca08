use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Impact, Number, Object};

words! {
    ApprovalStatus {
        Pending = "pending",
        /// The next identical call goes through.
        Approved = "approved",
        Rejected = "rejected",
        /// Approved, and the call has gone through.
        Used = "used",
        Expired = "expired",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ApprovalLink {
    pub id: Uuid,
    /// Where a person decides. Records leave it out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub expires_at: Timestamp,
}

/// A call that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Approval {
    pub id: Uuid,
    pub status: ApprovalStatus,
    pub url: String,
    pub agent: String,
    /// The subject of the user that the call is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    pub action: String,
    pub resource: Option<String>,
    /// Whole, and as they would run. Secrets are masked.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: Object,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub facts: Object,
    pub session: Option<String>,
    pub reason: String,
    pub asked_by: Vec<Ask>,
    pub impact: Impact,
    /// The totals before this call, by meter.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, f64>))]
    pub meters: BTreeMap<String, Number>,
    /// The decision that opened it.
    pub decision_id: Uuid,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub expires_at: Timestamp,
    pub settled: Option<Settlement>,
}

/// One reason for which a call needs a person.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Ask {
    pub kind: AskKind,
    pub id: String,
    /// The names of the only keys that may approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Vec<String>>,
    /// Whether the user that the call is for may approve.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub self_approval: bool,
}

words! {
    AskKind { Rule = "rule", Meter = "meter", Fallback = "fallback" }
}

/// Who approved or rejected.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Settlement {
    /// The name of their key.
    pub by: String,
    /// The id of their key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Uuid>,
    pub note: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ApprovalNote {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
pub struct ApprovalFilter {
    pub status: Option<ApprovalStatus>,
    /// From 1 to 1,000; 50 by default.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}
