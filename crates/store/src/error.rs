use std::sync::Arc;

use assent_protocol::Diagnostic;
use assent_verdict::LogError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The cause is for the operator. A write that fails so may or may not have been committed.
    #[error("{0}")]
    Unavailable(Arc<str>),
    /// The database refused a row for what it holds, so others may succeed without it.
    #[error("the database refused the data: {0}")]
    Data(Arc<str>),
    /// What is stored is not what Assent wrote, or the master key is another.
    #[error("{0}")]
    Corrupt(Arc<str>),
    #[error("{detail}")]
    Refused { kind: Refusal, code: &'static str, detail: String },
    #[error("the policy has errors")]
    InvalidPolicy(Vec<Diagnostic>),
    #[error(transparent)]
    Tampered(#[from] LogError),
}

/// Why a request cannot be granted, as far as the caller is concerned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Malformed,
    Unauthorized,
    Forbidden,
    NotFound,
    Conflict,
    Outdated,
    Invalid,
    TooFast,
    Overloaded,
}

impl Refusal {
    pub fn because(self, code: &'static str, detail: impl Into<String>) -> Error {
        Error::Refused { kind: self, code, detail: detail.into() }
    }
}

impl Error {
    pub fn unauthorized() -> Self {
        Refusal::Unauthorized.because("unauthorized", "The key is wrong, revoked or expired.")
    }

    pub fn invalid_user(why: &str) -> Self {
        Refusal::Unauthorized.because("invalid_user_token", format!("The user's token is refused: {why}."))
    }

    pub fn not_found(what: &str) -> Self {
        Refusal::NotFound.because("not_found", format!("There is no such {what}."))
    }

    pub fn overloaded(why: &str) -> Self {
        Refusal::Overloaded.because("overloaded", format!("{why} Try again."))
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Refusal::Invalid.because("invalid_value", detail)
    }

    pub(crate) fn corrupt(what: &str) -> Self {
        Self::Corrupt(format!("{what} in the database cannot be read").into())
    }

    pub(crate) fn timed_out() -> Self {
        Self::Unavailable("the database did not answer in time".into())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // SQLSTATE classes: data exception, integrity constraint violation, program limit exceeded.
        let class = error.as_database_error().and_then(|error| error.code());
        let is_data = class.is_some_and(|code| ["22", "23", "54"].iter().any(|class| code.starts_with(class)));
        if is_data { Self::Data(error.to_string().into()) } else { Self::Unavailable(error.to_string().into()) }
    }
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::corrupt("some JSON")
    }
}

impl From<assent_protocol::UnknownWord> for Error {
    fn from(_: assent_protocol::UnknownWord) -> Self {
        Self::corrupt("a word")
    }
}

impl From<jiff::Error> for Error {
    fn from(_: jiff::Error) -> Self {
        Self::corrupt("a time")
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Unavailable(error.to_string().into())
    }
}
