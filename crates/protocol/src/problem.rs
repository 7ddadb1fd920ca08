use serde::{Deserialize, Serialize};

/// An error, as RFC 9457 describes it.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[error("{detail} ({status} {code})")]
pub struct Problem {
    pub status: u16,
    pub title: String,
    /// Stable, for programs to act on.
    pub code: String,
    pub detail: String,
    /// With `invalid_policy`: everything that is wrong with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Diagnostic>,
    /// With `log_tampered`: the record that is wrong, where that can be known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<u64>,
}

/// A fault in a policy or test file, and where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// How many characters are at fault.
    pub length: usize,
    pub suggestion: String,
}

words! {
    Severity { Error = "error", Warning = "warning" }
}
