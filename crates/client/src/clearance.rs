//! Leave to run a call, and the duty to say how it ended.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use assent_protocol::{Decision, Object, Outcome};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::reporter::{Report, Reporter};

/// Leave to run one call, once. Only a verdict that verified makes one.
pub struct Permit {
    pub(crate) decision: Decision,
    pub(crate) id: Uuid,
    pub(crate) arguments: Object,
}

/// A [`Permit`] that always ends in an outcome.
///
/// Call [`Self::start`] just before the tool runs, and [`Self::end`] after it. A clearance that is dropped before its
/// start reports that the call did not run, which gives a `local` call its charges and its approval back. One that is
/// dropped later reports that the call may have run.
pub struct Clearance {
    pub(crate) permit: Permit,
    pub(crate) owed: OwedOutcome,
}

/// The outcome that a decision is owed from the moment that the service has charged it, even before it is verified.
pub(crate) struct OwedOutcome {
    decision: Uuid,
    reporter: Arc<Reporter>,
    runtime: Handle,
    started: Option<Instant>,
    is_settled: bool,
}

impl Permit {
    pub fn decision_id(&self) -> Uuid {
        self.id
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// What the tool has to be run with. A rewrite rule may have changed them.
    pub fn arguments(&self) -> &Object {
        &self.arguments
    }

    /// The signed verdict.
    pub fn token(&self) -> &str {
        self.decision.signed_verdict.as_deref().unwrap_or_default()
    }
}

impl Clearance {
    /// From now on the tool may have run.
    pub fn start(&mut self) {
        self.owed.started.get_or_insert_with(Instant::now);
    }

    /// Reports how the call ended, with the time since its start. After a failure, take `outcome` from a
    /// [`crate::ToolError`].
    pub fn end(mut self, outcome: Outcome, result_bytes: usize) -> Report {
        let ms = self.owed.started.map(|started| started.elapsed().as_micros() as f64 / 1000.0);
        self.owed.settle(Outcome { ms, tokens: Some(result_bytes.div_ceil(4) as u64), ..outcome })
    }

    /// Reports that the call certainly did not reach its tool.
    pub fn release(mut self) -> Report {
        self.owed.settle(Outcome::NOT_RUN)
    }

    /// Leaves the outcome to the caller.
    pub(crate) fn into_permit(mut self) -> Permit {
        self.owed.is_settled = true;
        self.permit
    }
}

impl Deref for Clearance {
    type Target = Permit;

    fn deref(&self) -> &Permit {
        &self.permit
    }
}

impl OwedOutcome {
    /// `None` for a decision that lets nothing through.
    pub fn of(decision: &Decision, reporter: &Arc<Reporter>) -> Option<Self> {
        let id = decision.decision_id.filter(|_| decision.verdict.permits())?;
        Some(Self {
            decision: id,
            reporter: reporter.clone(),
            runtime: Handle::current(),
            started: None,
            is_settled: false,
        })
    }

    pub fn settle(&mut self, outcome: Outcome) -> Report {
        self.is_settled = true;
        self.reporter.clone().send(self.decision, outcome, &self.runtime)
    }
}

impl Drop for OwedOutcome {
    fn drop(&mut self) {
        if !self.is_settled {
            self.settle(if self.started.is_some() { Outcome::MAY_HAVE_RUN } else { Outcome::NOT_RUN });
        }
    }
}
