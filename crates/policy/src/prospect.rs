//! What can be said of an action before any call of it is known.

use std::sync::Arc;

use assent_protocol::admin::Mode;
use assent_protocol::{BlastRadius, Call, Code, Offer, Prospect, Verdict};
use jiff::Timestamp;

use crate::cel::{Evaluator, Root};
use crate::policy::{Fallback, Policy};
use crate::prepare::{Prepared, Setting};
use crate::roles::admits;

impl Policy {
    pub fn prospect(self: &Arc<Self>, offer: Offer, setting: &Setting, now: Timestamp) -> Prospect {
        let Offer { action, annotations } = offer;
        let call = Call { action: action.clone(), annotations, resource: Some("1".into()), ..Call::default() };
        // A pause ends, and a client that listed its tools meanwhile would not ask again.
        let agent = Arc::new(assent_protocol::admin::Agent { paused: false, ..(*setting.agent).clone() });
        let prepared = self.prepare(call.into(), &Setting { agent, paused: false, ..setting.clone() }, now);
        let impact = prepared.inputs.impact;
        // Arguments can only raise a blast radius, so the greatest one is settled.
        let is_settled =
            |root| is_of_the_action(root) || root == Root::BlastRadius && impact.blast_radius == BlastRadius::Systemic;
        let is_typical =
            |root| is_of_the_action(root) || matches!(root, Root::BlastRadius | Root::Count | Root::Protected);
        // A user can bring roles that the agent lacks.
        let is_out_of_scope = prepared.refusal.as_ref().is_some_and(|refusal| refusal.code == Code::OutOfScope);
        let is_open_to_users =
            prepared.is_granted && !is_out_of_scope && self.issuers.iter().any(|issuer| issuer.roles.is_some());
        Prospect {
            action,
            possible: setting.mode == Mode::Observe
                || is_open_to_users
                || prepared.foresee(is_settled) != Some(Verdict::Deny),
            verdict: prepared.foresee(is_typical),
            impact,
        }
    }
}

impl Prepared {
    /// The verdict, if the conditions that read only what `is_known` are enough to tell.
    fn foresee(&self, is_known: impl Fn(Root) -> bool) -> Option<Verdict> {
        // The other refusals are about arguments, which this call lacks.
        if self.refusal.as_ref().is_some_and(|refusal| {
            matches!(refusal.code, Code::OutOfScope | Code::RoleRequired | Code::UnknownAction | Code::GoalMismatch)
        }) {
            return Some(Verdict::Deny);
        }
        let mut evaluator = Evaluator::without_meters(&self.inputs, self.now, self.steps);
        let (mut certain, mut open) = (Vec::new(), Vec::new());
        let rules = self.policy().rules_at(&self.rules).map(|(_, rule)| rule);
        for rule in
            rules.filter(|rule| rule.effect != Verdict::Rewrite && admits(rule.roles.as_deref(), &self.inputs.roles))
        {
            let when = rule.when.as_ref();
            let can_tell =
                when.is_none_or(|when| when.meters.is_empty() && when.reads.iter().all(|read| is_known(read.root)));
            match can_tell.then(|| rule.matches(&mut evaluator).ok()).flatten() {
                Some(true) => certain.push(rule.effect),
                Some(false) => {}
                None => open.push(rule.effect),
            }
        }
        let escalates = !self.is_granted && self.policy().fallback == Fallback::Escalate;
        match certain.into_iter().max().or(escalates.then_some(Verdict::Escalate)) {
            Some(strongest) => open.iter().all(|effect| *effect <= strongest).then_some(strongest),
            None => open.iter().all(|effect| *effect == Verdict::Deny).then_some(Verdict::Deny),
        }
    }
}

/// Whether every call of one action by one agent has the same value there.
fn is_of_the_action(root: Root) -> bool {
    matches!(
        root,
        Root::Action | Root::System | Root::Environment | Root::AgentId | Root::AgentRoles | Root::AgentAttributes
    ) || matches!(root, Root::Verb | Root::Reversibility | Root::Externality | Root::Authority | Root::Source)
}
