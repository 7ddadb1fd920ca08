//! The one rule for whether a tool that failed may have done its work. If it may have, its charge has to stay.

use assent_protocol::Outcome;
use serde::Deserialize;

/// The JSON-RPC codes that MCP's libraries give a closed connection, a time-out and a crash.
const LOST_ANSWER_CODES: [i64; 3] = [-32000, -32001, -32603];
/// MCP's Python library reports an unexpected exception in these words and the tool's name, without its cause.
const UNEXPLAINED: &str = "Error executing tool ";

/// Parts of the names of errors that leave the work in doubt, in lower case.
const DOUBTFUL_KINDS: &[&str] = &[
    // The answer was lost, or cannot be read.
    "timeout",
    "timedout",
    "timelimit",
    "deadline",
    "connection",
    "disconnect",
    "transport",
    "incomplete",
    "badstatus",
    "protocolerror",
    "chunkedencoding",
    "decod",
    "sslerror",
    "eoferror",
    "brokenexecutor",
    "workerlost",
    // The run was stopped, or paused to be taken up again.
    "cancel",
    "abort",
    "interrupt",
    "bubbleup",
    "suspend",
    "deferred",
    "approvalrequired",
    "elicitation",
];

/// The same for an error's message, as words in lower case.
const DOUBTFUL_PHRASES: &[&str] = &[
    "timeout",
    "time out",
    "timed out",
    "timedout",
    "deadline",
    "hang up",
    "hung up",
    "broken pipe",
    "epipe",
    "econnreset",
    "econnaborted",
    "connection reset",
    "connection closed",
    "connection lost",
    "connection aborted",
    "connection error",
    "connection terminated",
    "closed the connection",
    "lost connection",
    "socket closed",
    "side closed",
    "disconnected",
    "premature close",
    "unexpected eof",
    "unexpected end",
    "empty reply",
    "no response",
    "fetch failed",
    "network error",
    "was aborted",
    "request aborted",
    "context canceled",
    "request cancel",
    "bad gateway",
    "service unavailable",
    "server error",
    "not valid json",
    "expecting value",
    "internal error",
    "reset before headers",
    "transport is closing",
    "forcibly closed",
    "typeerror terminated",
];

/// The words after which a number in a message is an HTTP status.
const BEFORE_A_STATUS: &[&str] =
    &["http", "status", "statuscode", "code", "error", "returned", "responded", "answered", "with", "got"];

/// What an interceptor knows about a tool's failure. Each fills in what its protocol tells.
#[derive(Debug, Default, Deserialize)]
pub struct ToolError {
    /// The names of the error's classes, and of those of its causes.
    pub kinds: Vec<String>,
    /// HTTP statuses and JSON-RPC codes.
    pub codes: Vec<i64>,
    /// The error's message, and those of its causes.
    pub message: String,
    /// Whether the tool was stopped from outside, as by a signal.
    pub was_interrupted: bool,
}

impl ToolError {
    /// The error of a server that answered with this HTTP status.
    pub fn of_status(status: u16) -> Self {
        Self { codes: vec![status.into()], ..Self::default() }
    }

    /// The outcome to report: a plain failure, or one after which the tool may have run.
    pub fn outcome(&self) -> Outcome {
        let may_have_run = self.was_interrupted
            || self.codes.iter().copied().any(is_doubtful_code)
            || self.kinds.iter().any(|kind| is_doubtful_kind(kind))
            || is_doubtful_message(&self.message)
            || is_unexplained(&self.message);
        if may_have_run { Outcome::MAY_HAVE_RUN } else { Outcome::FAILED }
    }
}

/// Proxies say 408 and 499 when they have stopped waiting for the server behind them.
fn is_doubtful_code(code: i64) -> bool {
    matches!(code, 408 | 499 | 500..=999) || LOST_ANSWER_CODES.contains(&code)
}

fn is_doubtful_kind(kind: &str) -> bool {
    let lower = kind.to_ascii_lowercase();
    DOUBTFUL_KINDS.iter().any(|part| lower.contains(part)) || kind.contains("SSL") || kind.contains("EOF")
}

fn is_unexplained(message: &str) -> bool {
    let after_name = |rest: &'_ str| rest.chars().find(|c| !c.is_alphanumeric() && !"_-./".contains(*c));
    message.split_once(UNEXPLAINED).is_some_and(|(_, rest)| after_name(rest) != Some(':'))
}

fn is_doubtful_message(message: &str) -> bool {
    let message = ["HTTP/1.1", "HTTP/1.0", "HTTP/2"]
        .iter()
        .fold(message.to_owned(), |text, version| text.replace(version, "HTTP"));
    let words: Vec<_> = message.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let names_a_status = words.array_windows().any(|[before, number]| {
        BEFORE_A_STATUS.iter().any(|word| word.eq_ignore_ascii_case(before))
            && number.parse().is_ok_and(is_doubtful_code)
    });
    // A server may pass on an exception's name, as in `httpx.ReadTimeout` or `ConnectionResetError`.
    let names_a_kind = words.iter().any(|word| *word == "EOF" || word.ends_with("Error") && is_doubtful_kind(word));
    let text = words.join(" ").to_ascii_lowercase();
    names_a_status || names_a_kind || DOUBTFUL_PHRASES.iter().any(|phrase| text.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_have_run(message: &str) -> bool {
        ToolError { message: message.into(), ..ToolError::default() }.outcome().may_have_run
    }

    #[test]
    fn a_lost_answer_or_a_servers_error_leaves_the_work_in_doubt() {
        for message in [
            "socket hang up",
            "502 Bad Gateway",
            "Request failed with status code 503",
            "HTTP 504",
            "read ECONNRESET",
            "Error executing tool pay: RemoteProtocolError",
            "Timed-out after 30 s",
            "Error executing tool pay",
            r#"Post "https://api.test/pay": EOF"#,
            r#"{"statusCode":503}"#,
            "HTTP/1.1 500",
        ] {
            assert!(may_have_run(message), "{message}");
        }
    }

    #[test]
    fn a_plain_refusal_does_not() {
        for message in [
            "Insufficient funds",
            "Order 502 is cancelled already",
            "The amount 500 is too high",
            "HTTP 404",
            "Error executing tool pay: no funds",
        ] {
            assert!(!may_have_run(message), "{message}");
        }
    }
}
