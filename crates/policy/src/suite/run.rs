use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use assent_protocol::{Decision, Explanation, Json, RuleResult};

use super::{Expectation, Step, Suite, Test};
use crate::{Policy, Sandbox, Setting};

pub struct SuiteResult {
    pub passed: usize,
    pub failures: Vec<Failure>,
    /// The policy's rules that no call matched.
    pub uncovered: Vec<String>,
}

#[derive(serde::Serialize)]
pub struct Failure {
    pub test: String,
    pub line: usize,
    pub message: String,
    pub explanation: Option<Explanation>,
}

impl Suite {
    pub fn run(&self, policy: &Arc<Policy>) -> SuiteResult {
        let mut matched = HashSet::new();
        let failures: Vec<_> = self.tests.iter().filter_map(|test| self.failure(test, policy, &mut matched)).collect();
        let uncovered = policy.rule_ids().filter(|id| !matched.contains(*id)).map(str::to_owned).collect();
        SuiteResult { passed: self.tests.len() - failures.len(), failures, uncovered }
    }

    fn failure(&self, test: &Test, policy: &Arc<Policy>, matched: &mut HashSet<String>) -> Option<Failure> {
        let (mut sandbox, mut now, mut approval, mut receipt) = (Sandbox::default(), self.start, None, None);
        for (line, step) in &test.steps {
            let failure = |message: &str, explanation| {
                Some(Failure { test: test.name.clone(), line: *line, message: message.into(), explanation })
            };
            match step {
                Step::Wait(time) => now = now.saturating_add(*time).unwrap_or(now),
                Step::Settle(status) => {
                    if !approval.is_some_and(|id| sandbox.settle(id, *status, now)) {
                        return failure("no approval is pending", None);
                    }
                }
                Step::Report(outcome) => match receipt.take() {
                    Some(receipt) => sandbox.report(policy, receipt, outcome, now),
                    None => return failure("an outcome has to follow a call that went through", None),
                },
                Step::Call { agent, call, repeat, expect } => {
                    let setting = Setting::enforcing(agent.clone());
                    for round in 1..=*repeat {
                        let prepared = policy.prepare(call.clone(), &setting, now);
                        let explanation = sandbox.explain(&prepared);
                        matched.extend(
                            explanation
                                .rules
                                .iter()
                                .filter(|rule| rule.result == RuleResult::Matched)
                                .map(|rule| rule.id.clone()),
                        );
                        let (decision, charged) = sandbox.resolve(&prepared);
                        if let Some(difference) = expect.difference(&decision) {
                            let which = if *repeat > 1 { format!("call {round} of {repeat}: ") } else { String::new() };
                            return failure(&format!("{which}{difference}"), Some(explanation));
                        }
                        approval = decision.approval.map(|link| link.id).or(approval);
                        receipt = decision.verdict.permits().then_some(charged);
                        now = now.saturating_add(Duration::from_micros(1)).unwrap_or(now);
                    }
                }
            }
        }
        None
    }
}

impl Expectation {
    fn difference(&self, got: &Decision) -> Option<String> {
        let params =
            |params: &Option<_>| params.clone().map_or("unchanged".into(), |params| Json::Object(params).to_string());
        let (wanted, found) = match self {
            Self { verdict, .. } if *verdict != got.verdict => (verdict.to_string(), got.verdict.to_string()),
            Self { code: Some(code), .. } if *code != got.code => (format!("the code {code}"), got.code.to_string()),
            Self { rule: Some(rule), .. } if self.rule != got.rule => {
                (format!("the rule {rule}"), got.rule.clone().unwrap_or("none".into()))
            }
            Self { params: Some(_), .. } if self.params != got.parameters => {
                (format!("the arguments {}", params(&self.params)), params(&got.parameters))
            }
            _ => return None,
        };
        Some(format!("expected {wanted}, got {found}"))
    }
}
