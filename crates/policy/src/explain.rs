use std::collections::HashMap;
use std::sync::Arc;

use assent_protocol::admin::Agent;
use assent_protocol::secrets::MASK;
use assent_protocol::{Call, Explanation, Json, Object, RuleResult, RuleTrace, Verdict, cut};
use jiff::Timestamp;

use crate::cel::{Evaluator, Fault, Read, Root};
use crate::decide::State;
use crate::policy::Rule;
use crate::prepare::Prepared;
use crate::roles::admits;
use crate::steps::Steps;
use crate::{Policy, Sandbox, Setting};

const LONGEST_SHOWN: usize = 1024;

/// Each value as it is shown, before rewrites or after. Many rules may read one large value.
type Shown<'a> = HashMap<(&'a Read, bool), Json>;

impl Policy {
    /// Explains a call with no service: in enforce mode, with every meter at zero and no approvals.
    pub fn explain(self: &Arc<Self>, call: Call, agent: Agent, now: Timestamp) -> Explanation {
        Sandbox::default().explain(&self.prepare(call.into(), &Setting::enforcing(agent.into()), now))
    }
}

impl Prepared {
    /// The decision, and the result of every rule for the action, also of those that deciding did not need.
    pub fn explain(&self, state: &State) -> Explanation {
        let (mut steps, mut shown) = (self.steps, Shown::new());
        let rules = self
            .policy()
            .rules_at(&self.rules)
            .map(|(_, rule)| self.trace(rule, state, &mut steps, &mut shown))
            .collect();
        Explanation { decision: self.decide(state).decision, rules }
    }

    fn trace<'a>(&self, rule: &'a Rule, state: &State, steps: &mut Steps, shown: &mut Shown<'a>) -> RuleTrace {
        let mut trace = RuleTrace {
            id: rule.id.to_string(),
            effect: rule.effect,
            result: RuleResult::NotReached,
            when: rule.when.as_ref().map(|when| when.source.to_string()),
            values: Object::new(),
            error: None,
        };
        let inputs = match rule.effect {
            Verdict::Rewrite => self.before_rewrites.as_ref(),
            _ => self.refusal.is_none().then_some(&self.inputs),
        };
        let Some(inputs) = inputs else { return trace };
        if !admits(rule.roles.as_deref(), &inputs.roles) {
            return RuleTrace { result: RuleResult::OtherRoles, ..trace };
        }

        let totals = |meter| self.total(meter, state);
        let mut evaluator = Evaluator::new(inputs, self.now, &totals, *steps);
        let holds = rule.matches(&mut evaluator);
        *steps = evaluator.steps;
        trace.error = holds.as_ref().err().map(Fault::to_string);
        trace.result = match holds {
            Ok(true) => RuleResult::Matched,
            Ok(false) => RuleResult::NotMatched,
            Err(Fault::Withheld(_)) => RuleResult::Unknown,
            Err(_) => RuleResult::Failed,
        };
        if let Some(when) = &rule.when {
            for read in &when.reads {
                let value = shown.entry((read, rule.effect == Verdict::Rewrite)).or_insert_with(|| {
                    let value = evaluator.look_up(read).ok().flatten();
                    value.map_or(Json::Null, |value| shorten(self.mask(read, rule).unwrap_or_else(|| value.json())))
                });
                trace.values.insert(read.name.to_string(), value.clone());
            }
            for (meter, total) in
                when.meters.iter().filter_map(|place| self.policy().meters.get(*place).zip(totals(*place).ok()))
            {
                trace.values.insert(format!("meters.{}", meter.id), Json::Number(total.into()));
            }
        }
        trace
    }

    /// What to show in place of a value that is, or is next to, a secret.
    fn mask(&self, read: &Read, rule: &Rule) -> Option<Json> {
        if read.root == Root::Resource {
            return self.resource().map(Json::from);
        }
        let reads_what_was_sent = read.root == Root::Params && rule.effect == Verdict::Rewrite;
        let masked = if reads_what_was_sent { self.parameters() } else { self.masked(read.root)? };
        let Some((first, rest)) = read.steps.split_first() else { return Some(Json::Object(masked.to_object())) };
        let inner = rest.iter().try_fold(masked.mask_of(first)?, |outer, step| outer.as_object()?.get(step));
        Some(inner.cloned().unwrap_or_else(|| MASK.into()))
    }
}

fn shorten(value: Json) -> Json {
    if value.size() <= LONGEST_SHOWN {
        value
    } else {
        Json::String(format!("{}…", cut(&value.to_string(), LONGEST_SHOWN)))
    }
}
