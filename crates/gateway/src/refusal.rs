use std::fmt;

use assent_client::Error;
use assent_protocol::Code;
use hyper::StatusCode;
use uuid::Uuid;

use crate::note;

const ASK_AN_OPERATOR: &str = "Tell the user that the gateway's operator has to look at it.";
const TRY_LATER: &str = "Try again in a moment, and tell the user if it goes on.";
const BAD_TOKEN: &str = "invalid_user_token";
const MEND_THE_CALL: &str = "Correct the call and try again.";

/// Why a call did not run, in words for a model. It shows no rule, condition or internal error.
#[derive(Debug)]
pub struct Refusal {
    pub code: String,
    pub reason: String,
    pub decision_id: Option<Uuid>,
    next: String,
}

impl Refusal {
    /// The call cannot be put to the service as it is.
    pub fn invalid(reason: String) -> Self {
        Self::new("invalid_context", reason, MEND_THE_CALL)
    }

    /// Something that the gateway relies on did not answer.
    pub fn passing(code: &str, reason: &str) -> Self {
        Self::new(code, reason.into(), TRY_LATER)
    }

    /// Nothing that a model does will help.
    pub fn lasting(code: &str, reason: &str) -> Self {
        Self::new(code, reason.into(), ASK_AN_OPERATOR)
    }

    pub(crate) fn unfit() -> Self {
        Self::lasting("binding_mismatch", "The policy's changes to this call do not fit the tool.")
    }

    /// With what the lookups had to say put first, as that is the likely cause.
    pub fn after(self, reasons: &[&str]) -> Self {
        Self { reason: [reasons, &[&self.reason]].concat().join(" "), ..self }
    }

    fn new(code: &str, reason: String, next: &str) -> Self {
        Self { code: code.into(), reason, decision_id: None, next: next.into() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if !matches!(error, Error::Refused(_)) {
            note(format_args!("a call was refused: {error}"));
        }
        let code = error.code();
        match &error {
            Error::Refused(decision) => {
                let next = match (decision.code, &decision.approval) {
                    (Code::ApprovalRequired, Some(link)) => {
                        &format!("A person can approve it at {} . Once they have, make the same call again.", link.url)
                    }
                    (Code::MissingContext | Code::InvalidContext, _) => MEND_THE_CALL,
                    (Code::EvaluationError, _) => ASK_AN_OPERATOR,
                    _ => "Do not repeat it or work around it. Tell the user why it was refused.",
                };
                Self { decision_id: decision.decision_id, ..Self::new(code, decision.reason.clone(), next) }
            }
            Error::Unverified(_) => Self::lasting(code, "The policy service's verdict on this call did not verify."),
            Error::Problem(problem) if matches!(problem.status, 400 | 413) => {
                Self::new(code, problem.detail.clone(), MEND_THE_CALL)
            }
            Error::Problem(_) if code == BAD_TOKEN => {
                Self::new(code, "The user's token is not valid.".into(), "Ask the user to sign in again.")
            }
            Error::Problem(problem) if problem.status == 429 => Self::passing(code, "This agent is calling too fast."),
            Error::Problem(problem) if problem.status < 500 => {
                Self::lasting(code, "The policy service does not accept this gateway's key.")
            }
            _ => Self::passing("service_unreachable", "The policy service could not be reached."),
        }
    }
}

/// Why a request over HTTP is not forwarded.
pub(crate) struct Rejection {
    pub status: StatusCode,
    pub code: String,
    pub detail: String,
    pub decision_id: Option<Uuid>,
}

impl Rejection {
    pub fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        Self { status, code: code.into(), detail: detail.into(), decision_id: None }
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        let status = if refusal.code == BAD_TOKEN { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN };
        Self { status, detail: refusal.to_string(), code: refusal.code, decision_id: refusal.decision_id }
    }
}

/// From the reason why a request has no single reading.
impl From<String> for Rejection {
    fn from(why: String) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "unreadable_request", why)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Refused: {} The call did not run. {}", self.reason, self.next)?;
        self.decision_id.iter().try_for_each(|id| write!(f, " (Decision {id})"))
    }
}
