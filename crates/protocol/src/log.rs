//! Reading and proving a tenant's log.

use serde::{Deserialize, Serialize};

/// The log as it is now.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LogState {
    /// The public key of its checkpoints, as a C2SP verifier key.
    pub key: String,
    /// The first record that has not been pruned.
    pub first: u64,
    pub size: u64,
    /// With `at`: the first record from that time or later.
    pub seq: Option<u64>,
    /// The evaluation steps that this service gives a decision, which a replay of its log needs.
    pub step_limit: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
pub struct EntriesQuery {
    /// The first record; by default, the oldest that is kept.
    pub start: Option<u64>,
    /// The record to stop before. An answer may stop sooner, and holds at least one.
    pub end: Option<u64>,
    /// Also check what is stored beside these records: search filters, outcomes' links and policies' texts.
    #[serde(default)]
    pub audit: bool,
}

/// RFC 6962 hashes, in base64.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Proof {
    pub hashes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Prune {
    /// The archive holds the records from `first`, and before `end`.
    pub first: u64,
    pub end: u64,
    /// The root that verifying the archive arrived at, in base64.
    pub root: String,
    /// Of the archive's file, in hex.
    pub sha256: String,
}
