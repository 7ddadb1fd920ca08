//! Judging a call again from its record.

use std::sync::Arc;

use assent_protocol::admin::Mode;
use assent_protocol::{ApprovalStatus, Call, Code, DecisionRecord, Explanation, Json, Number, Object, Observed};
use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::fields::Withheld;
use crate::hold::MOST_PENDING;
use crate::{Hold, Policy, Prepared, Ruling, Setting, State};

impl Policy {
    /// The decision as it was recorded, and what each rule of this policy, which has to be the one that made it, read.
    pub fn explain_record(self: &Arc<Self>, record: DecisionRecord, steps: u64) -> Explanation {
        let prepared = self.recall(&record, self, steps);
        let totals: Vec<_> =
            prepared.keys().iter().map(|key| record.meters.get(&key.meter).and_then(Number::to_decimal)).collect();
        let mut rules = with_state(&record, &totals, |state| prepared.explain(state)).rules;
        // A value that was refused stays refused, even if the record lacks it.
        if record.judged().code == Code::InvalidContext && prepared.refusal.is_none() {
            rules.iter_mut().for_each(|rule| rule.result = assent_protocol::RuleResult::NotReached);
        }
        Explanation { decision: record.answer(), rules }
    }

    /// Prepares the recorded call, which `original` judged, under this policy.
    pub(crate) fn recall(self: &Arc<Self>, record: &DecisionRecord, original: &Self, steps: u64) -> Prepared {
        let is_withheld = |name: &str| record.withheld.iter().any(|one| one.strip_prefix("params.") == Some(name));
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
            local: record.local,
            user: record.user.clone().map(Arc::new),
            agent_claims: None,
            takes_no_rewrite: record.takes_no_rewrite,
        };
        let mut names = record.withheld.clone();
        let mut unsure = Vec::new();
        // The record has only the claims that the policy of its day named.
        if let Some((user, issuer)) = record.user.as_ref().and_then(|user| Some((user, self.issuer_of(user)?))) {
            let dropped = issuer.named().filter(|name| !user.claims.contains_key(name));
            names.extend(dropped.map(|name| format!("user.{name}")));
            unsure
                .extend(issuer.roles.as_ref().map(|claim| format!("user.{claim}")).filter(|name| names.contains(name)));
            let mut earlier = original.issuer_of(user).into_iter().flat_map(|earlier| &earlier.audience);
            let lost_an_audience = earlier.any(|audience| !issuer.audience.contains(audience));
            unsure.extend(lost_an_audience.then(|| "user.aud".to_owned()));
        }
        let mut declared_facts = Vec::new();
        if names.iter().any(|name| name == "facts") {
            let entries = original.actions.find(&record.action).matching;
            declared_facts.extend(entries.into_iter().filter_map(|entry| Some(&entry.declaration.as_ref()?.facts)));
        }
        let setting = Setting {
            agent: record.registration.clone().into(),
            mode: if record.observed.is_some() { Mode::Observe } else { Mode::Enforce },
            paused: record.code == Code::Paused,
            steps,
        };
        let withheld = Withheld { names: &names, declared_facts: &declared_facts };
        let mut prepared = self.prepare_without(call.into(), &setting, record.time, withheld);
        prepared.unsure.extend(unsure);
        if names.iter().any(|name| name.starts_with("params.") || name == "resource") {
            prepared.recall_aim(record, self.protected_fingerprint == original.protected_fingerprint);
        }
        prepared
    }
}

impl Prepared {
    /// Takes from the record what the call is aimed at, since that may have been in a value which is withheld.
    fn recall_aim(&mut self, record: &DecisionRecord, protects_the_same: bool) {
        let could_protect = !self.policy().protected.is_empty();
        let impact = &mut self.inputs.impact;
        if (impact.verb, impact.source) == (record.impact.verb, record.impact.source) {
            (impact.count, impact.blast_radius) = (record.impact.count, record.impact.blast_radius);
        }
        if could_protect && protects_the_same {
            impact.protected |= record.impact.protected;
        } else if could_protect && !impact.protected {
            self.unsure.push("risk.protected".into());
        }
    }

    /// Decides with these totals, and with the answer that a person gave to the recorded call.
    pub fn decide_beside(&self, record: &DecisionRecord, totals: &[Option<Decimal>]) -> Ruling {
        // Nobody would have been asked about a call that this policy lets through, so nobody would have rejected it.
        if record.code == Code::ApprovalRejected && (!record.asked_by.is_empty() || !self.may_escalate()) {
            let unasked = self.decide(&State { totals, holds: &[], pending: 0 });
            if unasked.decision.verdict.permits() {
                return unasked;
            }
        }
        with_state(record, totals, |state| self.decide(state))
    }

    /// The fingerprints of all that its policy says about this call. Policies with the same ones judge it alike.
    pub(crate) fn fingerprints(&self) -> Vec<Option<u64>> {
        let policy = self.policy();
        let found = policy.actions.find(&self.call().action);
        let declarations = found.matching.iter().filter_map(|entry| Some(entry.declaration.as_ref()?.fingerprint));
        let rules = policy.rules_at(&self.rules).map(|(_, rule)| rule.fingerprint);
        let meters = self.needed_meters().map(|meter| meter.fingerprint);
        let is_miscased = u64::from(!found.is_named && !found.miscased.is_empty());
        let own = declarations.chain(rules).chain(meters).chain([is_miscased]);
        policy.shared_parts.iter().copied().chain(own.map(Some)).collect()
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
    judge(&State { totals, holds: hold.as_slice(), pending: if had_too_many { MOST_PENDING } else { 0 } })
}
