use assent_protocol::{Decision, Problem, Word};
use assent_verdict::VerifyError;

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
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Unreachable(format!(
            "could not reach {origin}: {}",
            causes.last().map(ToString::to_string).unwrap_or_default()
        ))
    }
}
