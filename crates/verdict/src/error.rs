/// Why a verdict does not let the tool run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    pub failure: Failure,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    MalformedToken,
    UnknownKid,
    BadSignature,
    Expired,
    NotYetValid,
    OutcomeNotAllowed,
    BindingMismatch,
    ActorMismatch,
    Replayed,
    JwksFetchFailed,
    RedeemFailed,
}

impl Failure {
    pub fn code(self) -> &'static str {
        match self {
            Self::MalformedToken => "malformed_token",
            Self::UnknownKid => "unknown_kid",
            Self::BadSignature => "bad_signature",
            Self::Expired => "expired",
            Self::NotYetValid => "not_yet_valid",
            Self::OutcomeNotAllowed => "outcome_not_allowed",
            Self::BindingMismatch => "binding_mismatch",
            Self::ActorMismatch => "actor_mismatch",
            Self::Replayed => "replayed",
            Self::JwksFetchFailed => "jwks_fetch_failed",
            Self::RedeemFailed => "redeem_failed",
        }
    }

    pub fn because(self, message: impl Into<String>) -> VerifyError {
        VerifyError { failure: self, message: message.into() }
    }
}
