use std::sync::Arc;

use assent_protocol::{CallError, JsonError, Problem};
use assent_store::{Error, Refusal};
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A request that gets a problem for an answer.
pub struct Failure {
    pub problem: Box<Problem>,
    cause: Option<Cause>,
}

/// What went wrong inside the service. It goes to the log, and not to the caller.
#[derive(Clone)]
pub struct Cause(pub Arc<str>);

/// Marks the answer to a request that met stored data which is not as Assent wrote it.
#[derive(Clone)]
pub struct Altered;

impl Failure {
    pub fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self {
            problem: Problem {
                status: status.as_u16(),
                title,
                code: code.into(),
                detail: detail.into(),
                errors: Vec::new(),
                record: None,
            }
            .into(),
            cause: None,
        }
    }

    pub fn bad_request(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, detail)
    }

    pub fn internal(cause: impl Into<Arc<str>>) -> Self {
        let failure = Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal_error",
            "The service failed. Its log has the cause.",
        );
        Self { cause: Some(Cause(cause.into())), ..failure }
    }

    fn unavailable(code: &str, detail: &str, cause: Arc<str>) -> Self {
        Self { cause: Some(Cause(cause)), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(cause) => {
                Self::unavailable("database_unavailable", "The database cannot be reached. Try again.", cause)
            }
            Error::Corrupt(cause) => Self::unavailable(
                "integrity_failure",
                "Stored data failed its check. The service's log has the cause.",
                cause,
            ),
            Error::Data(cause) => Self::internal(cause),
            Error::Tampered(error) => {
                let mut failure = Self::new(StatusCode::CONFLICT, "log_tampered", error.message);
                failure.problem.record = error.record;
                failure
            }
            Error::InvalidPolicy(errors) => {
                let first = errors
                    .first()
                    .map(|first| format!(" At line {}, column {}: {}.", first.line, first.column, first.message));
                let detail = format!("The policy was refused, and the running one stays.{}", first.unwrap_or_default());
                let mut failure = Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_policy", detail);
                failure.problem.errors = errors;
                failure
            }
            Error::Refused { kind, code, detail } => {
                let status = match kind {
                    Refusal::Malformed => StatusCode::BAD_REQUEST,
                    Refusal::Unauthorized => StatusCode::UNAUTHORIZED,
                    Refusal::Forbidden => StatusCode::FORBIDDEN,
                    Refusal::NotFound => StatusCode::NOT_FOUND,
                    Refusal::Conflict => StatusCode::CONFLICT,
                    Refusal::Outdated => StatusCode::PRECONDITION_FAILED,
                    Refusal::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
                    Refusal::TooFast => StatusCode::TOO_MANY_REQUESTS,
                    Refusal::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
                };
                Self::new(status, code, detail)
            }
        }
    }
}

impl From<JsonError> for Failure {
    fn from(error: JsonError) -> Self {
        let code = match error {
            JsonError::DuplicateKey(_) => "duplicate_key",
            JsonError::TooDeep(_) => "too_deep",
            JsonError::Syntax(_) | JsonError::OutOfRange(_) => "invalid_json",
        };
        Self::bad_request(code, error.to_string())
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Json(error) => error.into(),
            CallError::Shape(detail) => Self::bad_request("invalid_request", detail),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let is_altered = matches!(&*self.problem.code, "integrity_failure" | "log_tampered");
        let mut response =
            (status, [(CONTENT_TYPE, "application/problem+json")], axum::Json(self.problem)).into_response();
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, HeaderValue::from_static("1")))
            }
            // The rest of the body is never read, so a client must not send its next request after it.
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => {
                Some((CONNECTION, HeaderValue::from_static("close")))
            }
            _ => None,
        });
        is_altered.then(|| response.extensions_mut().insert(Altered));
        self.cause.and_then(|cause| response.extensions_mut().insert(cause));
        response
    }
}
