//! Judging a call again from its record.

use std::sync::Arc;

use assent_protocol::admin::Mode;
use assent_protocol::{
    ApprovalStatus, Call, Code, DecisionRecord, Explanation, Json, Limits, Number, Object, Observed,
};
use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::hold::MOST_PENDING;
use crate::{Hold, Policy, Prepared, Ruling, Setting, State};

impl Policy {
    /// The decision as it was recorded, and what each rule of this policy, which has to be the one that made it, read.
    pub fn explain_record(self: &Arc<Self>, record: DecisionRecord) -> Explanation {
        // This policy dropped only the facts that it does not read. A value that it refused stays refused.
        let was_invalid = record.judged().code == Code::InvalidContext;
        let withheld: Vec<_> = record.withheld.iter().filter(|name| *name != "facts").cloned().collect();
        let prepared = self.recall(&record, &withheld);
        let totals: Vec<_> =
            prepared.keys().iter().map(|key| record.meters.get(&key.meter).and_then(Number::to_decimal)).collect();
        let mut rules = with_state(&record, &totals, |state| prepared.explain(state)).rules;
        if was_invalid && prepared.refusal.is_none() {
            rules.iter_mut().for_each(|rule| rule.result = assent_protocol::RuleResult::NotReached);
        }
        Explanation { decision: record.answer(), rules }
    }

    pub(crate) fn recall(self: &Arc<Self>, record: &DecisionRecord, withheld: &[String]) -> Prepared {
        let is_withheld = |name: &str| withheld.iter().any(|one| one.strip_prefix("params.") == Some(name));
        let stand_in =
            |(name, value): (&String, &Json)| (name.clone(), if is_withheld(name) { "".into() } else { value.clone() });
        let call = Call {
            action: record.action.clone(),
            resource: record.resource.clone(),
            parameters: record.parameters.iter().map(stand_in).collect::<Object>(),
            facts: record.facts.clone(),
            session: record.session.clone(),
            goal: record.goal.clone(),
            tokens: record.tokens,
            annotations: record.annotations,
            user_token: None,
            user: record.user.clone().map(Arc::new),
        };
        let (mut withheld, mut lacks_roles) = (withheld.to_vec(), false);
        // The record has only the claims that the policy of its day named.
        if let Some((user, issuer)) = record.user.as_ref().and_then(|user| Some((user, self.issuer_of(user)?))) {
            let dropped = issuer.named().filter(|name| !user.claims.contains_key(name));
            withheld.extend(dropped.map(|name| format!("user.{name}")));
            lacks_roles = issuer.roles.as_ref().is_some_and(|claim| withheld.contains(&format!("user.{claim}")));
        }
        let mode = if record.observed.is_some() { Mode::Observe } else { Mode::Enforce };
        let setting = Setting {
            agent: record.registration.clone().into(),
            mode,
            paused: record.code == Code::Paused,
            steps: Limits::DEFAULT.steps,
        };
        let mut prepared = self.prepare_without(call.into(), &setting, record.time, &withheld);
        prepared.is_unsure |= lacks_roles;
        // What a call is aimed at may have been in a value that is withheld.
        if let (impact, false) = (&mut prepared.inputs.impact, withheld.is_empty())
            && (impact.verb, impact.source) == (record.impact.verb, record.impact.source)
        {
            (impact.count, impact.blast_radius) = (record.impact.count, record.impact.blast_radius);
        }
        prepared
    }
}

impl Prepared {
    /// Decides with these totals, and with the answer that a person gave to the recorded call.
    pub fn decide_beside(&self, record: &DecisionRecord, totals: &[Option<Decimal>]) -> Ruling {
        with_state(record, totals, |state| self.decide(state))
    }
}

impl Ruling {
    /// What it makes of the call, if the verdict or the arguments to run with are not the recorded ones.
    pub fn difference(&self, record: &DecisionRecord, recorded_arguments: Option<&Object>) -> Option<Observed> {
        let (judged, arguments) = (self.decision.judged(), self.decision.parameters.as_ref());
        let rewrites_differently = arguments.zip(recorded_arguments).is_some_and(|(ours, theirs)| ours != theirs);
        (judged.verdict != record.judged().verdict || rewrites_differently).then_some(judged)
    }
}

fn with_state<T>(record: &DecisionRecord, totals: &[Option<Decimal>], judge: impl FnOnce(&State) -> T) -> T {
    let status = match record.code {
        Code::Approved => Some(ApprovalStatus::Approved),
        Code::ApprovalRejected => Some(ApprovalStatus::Rejected),
        _ => None,
    };
    let hold = status.map(|status| Hold {
        id: record.decision_id,
        status,
        asks: record.asked_by.clone(),
        expires_at: Timestamp::MAX,
    });
    let had_too_many = record.code == Code::BudgetExceeded && !record.asked_by.is_empty();
    judge(&State {
        now: record.time,
        totals,
        holds: hold.as_slice(),
        pending: if had_too_many { MOST_PENDING } else { 0 },
    })
}
