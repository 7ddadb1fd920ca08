//! A decision has one time. Rewrites and meters' keys are worked out before a call has its place in the log, so they
//! have to be the same at the time of that place.

use std::borrow::Cow;

use assent_protocol::Verdict;
use jiff::Timestamp;

use crate::cel::{Evaluator, Fault, Program, Root, Value};
use crate::prepare::Prepared;
use crate::roles::admits;

impl Prepared {
    /// The time of the decision: what every condition reads as `now`, and what totals and approvals are read at.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Makes `now` the time of the decision. False, and nothing changes, if the call has to be prepared again for it.
    #[must_use]
    pub fn move_to(&mut self, now: Timestamp) -> bool {
        let before = self.timed_results(self.now);
        let is_conclusive = !before.iter().any(|result| matches!(result, Err(Fault::OutOfSteps(_))));
        let is_same = is_conclusive && before == self.timed_results(now);
        if is_same {
            self.now = now;
        }
        is_same
    }

    /// What those rewrite conditions and `per` values that read the clock give at `now`.
    fn timed_results(&self, now: Timestamp) -> Vec<Result<Value, Fault>> {
        let policy = self.policy();
        let mut results = Vec::new();
        if let Some(inputs) = &self.before_rewrites {
            let mut evaluator = Evaluator::without_meters(inputs, now, self.steps);
            for (_, rule) in policy.rules_at(&self.rules).filter(|(_, rule)| rule.effect == Verdict::Rewrite) {
                if rule.when.as_ref().is_some_and(reads_the_clock) && admits(rule.roles.as_deref(), &inputs.roles) {
                    results.push(rule.matches(&mut evaluator).map(Value::Bool));
                }
            }
        }
        let mut evaluator = Evaluator::without_meters(&self.inputs, now, self.steps);
        for per in self.needed_meters().flat_map(|meter| &meter.per).filter(|per| reads_the_clock(per)) {
            results.push(evaluator.run(per).map(Cow::into_owned));
        }
        results
    }
}

fn reads_the_clock(program: &Program) -> bool {
    program.reads.iter().any(|read| read.root == Root::Now)
}
