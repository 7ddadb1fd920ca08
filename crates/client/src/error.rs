use assent_protocol::{Decision, Problem, Word};
use assent_verdict::VerifyError;

use crate::http::root_cause;

/// Whatever it is, the tool must not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A URL or a key cannot be used.
    #[error("{0}")]
    Setup(String),
    /// No answer came, or none that the service would give.
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Problem(Box<Problem>),
    /// The call was denied, or still waits for a person.
    #[error("{}", .0.reason)]
    Refused(Box<Decision>),
    #[error(transparent)]
    Unverified(#[from] VerifyError),
}

impl Error {
    pub fn code(&self) -> &str {
        match self {
            Self::Setup(_) => "invalid_setup",
            Self::Unreachable(_) => "service_unreachable",
            Self::Problem(problem) => &problem.code,
            Self::Refused(decision) => decision.code.as_str(),
            Self::Unverified(error) => error.failure.code(),
        }
    }

    /// Whether the same request may succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || matches!(self, Self::Problem(problem) if problem.status == 503)
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let origin = error.url().map_or("the service".into(), |url| url.origin().ascii_serialization());
        Self::Unreachable(format!("could not reach {origin}: {}", root_cause(&error)))
    }
}
