//! A policy's test file: calls with their expected verdicts, alone or in sequences with a clock and approvals.

mod read;
mod run;

use std::sync::Arc;
use std::time::Duration;

use assent_protocol::admin::Agent;
use assent_protocol::{ApprovalStatus, Call, Code, Object, Outcome, Verdict};
use jiff::Timestamp;

pub use run::{Failure, SuiteResult};

pub struct Suite {
    /// The policy's file, relative to this one, if it is named.
    pub policy: Option<String>,
    start: Timestamp,
    tests: Vec<Test>,
}

/// Starts with empty meters and no approvals.
struct Test {
    name: String,
    /// Each with its line.
    steps: Vec<(usize, Step)>,
}

enum Step {
    Call {
        agent: Arc<Agent>,
        call: Arc<Call>,
        repeat: u64,
        expect: Expectation,
    },
    Wait(Duration),
    /// Of the latest approval.
    Settle(ApprovalStatus),
    /// Of the latest call.
    Report(Outcome),
}

struct Expectation {
    verdict: Verdict,
    code: Option<Code>,
    rule: Option<String>,
    params: Option<Object>,
}
