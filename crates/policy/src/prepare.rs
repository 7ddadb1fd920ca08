//! The part of judging that needs no stored state.

use std::sync::Arc;

use assent_protocol::admin::{Agent, Mode};
use assent_protocol::{Call, Code, Glob, Impact, Json, Limits, Object, Verdict, cut, quoted};
use jiff::Timestamp;

use crate::cel::{Evaluator, Fault, Program, Root, Value};
use crate::decide::{Refusal, is_only_observed};
use crate::fields::{Faults, MASK, Shape, masks};
use crate::index::Found;
use crate::inputs::{Inputs, tokens};
use crate::issuer::Claims;
use crate::meter::{Meter, MeterKey};
use crate::policy::{Declaration, Entry, Fallback, Policy, Rule, system_of};
use crate::risk::{self, Knowledge};
use crate::roles::{Held, admits};

/// Who is calling, and the state of their tenant.
#[derive(Clone)]
pub struct Setting {
    pub agent: Arc<Agent>,
    pub mode: Mode,
    pub paused: bool,
    pub steps: u64,
}

/// A call that is ready to be decided.
pub struct Prepared {
    /// Of the call as rewritten.
    pub(crate) inputs: Inputs,
    /// Of the call as sent, once the rewrite rules have had their turn.
    pub(crate) before_rewrites: Option<Inputs>,
    pub(crate) mode: Mode,
    pub(crate) refusal: Option<Refusal>,
    /// Every rule for the action, in the policy's order.
    pub(crate) rules: Vec<usize>,
    /// Whether an allow or escalate rule names the action.
    pub(crate) is_granted: bool,
    /// The rules that changed the arguments.
    pub(crate) rewrites: Vec<usize>,
    /// The meters that count the action.
    pub(crate) counted: Vec<usize>,
    /// For each meter that is counted or read, in the policy's order: its place among `keys`.
    pub(crate) slots: Vec<(usize, Result<usize, Fault>)>,
    keys: Vec<MeterKey>,
    pub(crate) steps: u64,
    /// Whether a value that a past call's record lacks was taken to pass its check.
    pub(crate) is_unsure: bool,
    parameter_masks: Object,
    attribute_masks: Object,
    /// Masks, and values.
    rewritten: Option<(Object, Object)>,
    facts: (Object, Object),
    claims: Claims,
}

/// Values, and masked copies of those among them that hold a secret.
#[derive(Clone, Copy)]
pub struct Masked<'a> {
    pub values: &'a Object,
    masks: &'a Object,
}

impl Setting {
    pub fn enforcing(agent: Arc<Agent>) -> Self {
        Self { agent, mode: Mode::Enforce, paused: false, steps: Limits::DEFAULT.steps }
    }
}

impl Policy {
    pub fn prepare(self: &Arc<Self>, call: Arc<Call>, setting: &Setting, now: Timestamp) -> Prepared {
        self.prepare_without(call, setting, now, &[])
    }

    /// For a past call, whose record lacks the `withheld` values.
    pub(crate) fn prepare_without(
        self: &Arc<Self>,
        call: Arc<Call>,
        setting: &Setting,
        now: Timestamp,
        withheld: &[String],
    ) -> Prepared {
        let found = self.actions.find(&call.action);
        let (mut rules, mut counted) = (gather(&found, |entry| &entry.rules), gather(&found, |entry| &entry.meters));
        let is_granted = self.rules_at(&rules).any(|(_, rule)| rule.grants());
        if !is_granted && self.fallback == Fallback::Risk {
            let pack = self.pack.find(&call.action);
            rules.extend(gather(&pack, |entry| &entry.rules));
            counted.extend(gather(&pack, |entry| &entry.meters));
        }

        let declarations: Vec<_> = found.matching.iter().filter_map(|entry| entry.declaration.as_ref()).collect();
        let params: Vec<_> = declarations.iter().map(|declaration| &declaration.params).collect();
        let fact_shapes: Vec<_> = declarations.iter().map(|declaration| &declaration.facts).collect();
        let facts = Shape::declared(&fact_shapes, &call.facts);
        let attributes = Shape::declared(&[&self.attributes], &setting.agent.attributes);
        // A secret stays one when the action's name is sent in the wrong case.
        let miscased = found.miscased.iter().filter_map(|entry| Some(&entry.declaration.as_ref()?.params));
        let secret_shapes: Vec<_> = params.iter().copied().chain(miscased).collect();

        let (mut faults, mut own_faults) = (Faults::without(withheld), Faults::without(withheld));
        let vouched = call.user.as_deref().and_then(|user| Some((self.issuer_of(user)?, user)));
        let (user, claims) = vouched.map(|(issuer, user)| issuer.read(user, &mut own_faults)).unzip();
        let user_roles = vouched.into_iter().flat_map(|(issuer, user)| issuer.roles_of(user));
        let inputs = Inputs {
            policy: self.clone(),
            agent: setting.agent.clone(),
            roles: self.roles.held_by(setting.agent.roles.iter().map(String::as_str).chain(user_roles)),
            impact: self.assess(&call, &call.parameters, &found, &declarations),
            tokens: tokens(&call, &call.parameters),
            params: faults.check("params", &params, &call.parameters),
            facts: faults.check("facts", &fact_shapes, &facts),
            attributes: own_faults.check("agent.attributes", &[&self.attributes], &attributes),
            user,
            call: call.clone(),
        };
        // An agent that lacks an attribute, or a user who lacks a claim, is refused only where a rule reads it.
        faults.invalid = faults.invalid.or(own_faults.invalid);
        let mut prepared = Prepared {
            is_unsure: faults.is_unsure || own_faults.is_unsure,
            refusal: admit(&inputs, setting, &found).and_then(|()| faults.verdict()).err(),
            parameter_masks: masks(&secret_shapes, &call.parameters),
            attribute_masks: masks(&[&self.attributes], &setting.agent.attributes),
            facts: (masks(&fact_shapes, &facts), facts),
            claims: claims.unwrap_or_default(),
            inputs,
            before_rewrites: None,
            mode: setting.mode,
            rules,
            is_granted,
            rewrites: Vec::new(),
            counted,
            slots: Vec::new(),
            keys: Vec::new(),
            steps: setting.steps,
            rewritten: None,
        };
        match prepared.rewrite(now) {
            Ok(None) => {}
            Ok(Some(arguments)) => {
                let mut faults = Faults::without(withheld);
                prepared.inputs.params = faults.check("params", &params, &arguments);
                prepared.inputs.impact = self.assess(&call, &arguments, &found, &declarations);
                prepared.inputs.tokens = tokens(&call, &arguments);
                prepared.refusal = faults.verdict().err();
                prepared.rewritten = Some((masks(&secret_shapes, &arguments), arguments));
            }
            Err(refusal) => prepared.refusal = Some(refusal),
        }
        prepared.name_keys(now);
        prepared
    }

    pub(crate) fn rules_at<'a>(&'a self, places: &'a [usize]) -> impl Iterator<Item = (usize, &'a Rule)> {
        places.iter().filter_map(|place| Some((*place, self.rules.get(*place)?)))
    }

    fn assess(&self, call: &Call, arguments: &Object, found: &Found<Entry>, declarations: &[&Declaration]) -> Impact {
        let own = found.matching.first().filter(|_| found.is_named).and_then(|entry| entry.declaration.as_ref()?.risk);
        let by_glob = || declarations.iter().filter(|one| one.risk.is_some()).min_by_key(|one| one.order)?.risk;
        let trusts_annotations = self.system(&call.action).trusts_annotations;
        risk::assess(
            call,
            arguments,
            &Knowledge { mapping: own.or_else(by_glob), trusts_annotations, protected: &self.protected },
        )
    }
}

fn gather(found: &Found<Entry>, places: impl Fn(&Entry) -> &Vec<usize>) -> Vec<usize> {
    let mut all: Vec<_> = found.matching.iter().flat_map(|entry| places(entry)).copied().collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// The checks that look at who calls what, and at no argument.
fn admit(inputs: &Inputs, setting: &Setting, found: &Found<Entry>) -> Result<(), Refusal> {
    let Inputs { policy, agent, call, roles, impact, .. } = inputs;
    let covers = |globs: &Vec<String>| globs.iter().any(|glob| Glob(glob).matches(&call.action));
    let system_admits = |roles: &Held| admits(policy.system(&call.action).roles.as_deref(), roles);
    let (code, reason) = match inputs.goal().map(|goal| (goal, policy.goals.get(goal))) {
        _ if setting.paused => (Code::Paused, "All agents are paused.".into()),
        _ if agent.paused => (Code::Paused, "This agent is paused.".into()),
        _ if !agent.scopes.as_ref().is_none_or(covers) => {
            (Code::OutOfScope, "The action is outside this agent's scopes.".into())
        }
        _ if agent.verbs.as_ref().is_some_and(|verbs| !verbs.contains(&impact.verb)) => {
            (Code::OutOfScope, format!("This agent may not {}.", impact.verb))
        }
        _ if call.user_token.is_some() => (Code::InvalidContext, "Only the service can verify `user_token`.".into()),
        _ if call.user.is_some() && inputs.user.is_none() => {
            (Code::InvalidContext, "The user's issuer is not among the policy's.".into())
        }
        _ if !system_admits(roles) => {
            (Code::RoleRequired, format!("This agent has no role that opens {}.", quoted(system_of(&call.action))))
        }
        Some((goal, None)) => (Code::GoalMismatch, format!("The policy defines no goal {}.", quoted(goal))),
        Some((goal, Some(actions))) if !covers(actions) => {
            (Code::GoalMismatch, format!("The action is outside the goal {}.", quoted(goal)))
        }
        _ if call.action.trim() != call.action || call.action.contains('\0') => {
            (Code::UnknownAction, "The action has white space at an end, or a NUL, which some tools drop.".into())
        }
        _ if !found.is_named && !found.miscased.is_empty() => {
            (Code::UnknownAction, "The action differs from one in the policy only by letter case.".into())
        }
        _ => return Ok(()),
    };
    Err(Refusal::new(code, reason))
}

impl Faults<'_> {
    fn verdict(self) -> Result<(), Refusal> {
        match self {
            Self { missing, invalid, .. } if !missing.is_empty() => {
                let mut refusal = Refusal::missing(missing);
                refusal.reason.extend(invalid.map(|invalid| format!(" Also, {invalid}.")));
                Err(refusal)
            }
            Self { invalid: Some(invalid), .. } => Err(Refusal::new(Code::InvalidContext, format!("{invalid}."))),
            Self { invalid: None, .. } => Ok(()),
        }
    }
}

impl Prepared {
    pub fn call(&self) -> &Arc<Call> {
        &self.inputs.call
    }

    pub fn agent(&self) -> &Arc<Agent> {
        &self.inputs.agent
    }

    /// What conditions read as `tokens`.
    pub fn tokens(&self) -> u64 {
        self.inputs.tokens
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.inputs.policy
    }

    /// The totals that [`Self::decide`] needs.
    pub fn keys(&self) -> &[MeterKey] {
        &self.keys
    }

    /// The arguments as they were sent.
    pub fn parameters(&self) -> Masked<'_> {
        Masked { values: &self.inputs.call.parameters, masks: &self.parameter_masks }
    }

    /// The arguments that were judged: as rewritten, if they were.
    pub fn arguments(&self) -> Masked<'_> {
        self.rewritten.as_ref().map_or(self.parameters(), |(masks, values)| Masked { values, masks })
    }

    pub fn is_rewritten(&self) -> bool {
        self.rewritten.is_some()
    }

    /// The declared facts.
    pub fn facts(&self) -> Masked<'_> {
        Masked { values: &self.facts.1, masks: &self.facts.0 }
    }

    pub fn attributes(&self) -> Masked<'_> {
        Masked { values: &self.inputs.agent.attributes, masks: &self.attribute_masks }
    }

    /// The user's claims that the policy names.
    pub fn claims(&self) -> Masked<'_> {
        Masked { values: &self.claims.values, masks: &self.claims.masks }
    }

    /// The subject of the user that the call is for.
    pub fn on_behalf_of(&self) -> Option<String> {
        self.call().user.as_ref().map(|user| user.sub.clone())
    }

    /// Equal for two calls only if one approval may cover both. It holds their secrets.
    pub fn identity(&self) -> String {
        let Inputs { agent, call, .. } = &self.inputs;
        let (issuer, sub) = call.user.as_ref().map(|user| (&user.issuer, &user.sub)).unzip();
        let names = [Some(&agent.id), issuer, sub, Some(&call.action), call.resource.as_ref()]
            .map(|name| name.map_or(Json::Null, |name| name.as_str().into()));
        let values = [self.arguments(), self.facts()].map(|part| Json::Object(part.values.clone()));
        Json::Array(names.into_iter().chain(values).collect()).canonical()
    }

    /// Whether deciding could come to ask for a person.
    pub fn may_escalate(&self) -> bool {
        let policy = self.policy();
        policy.rules_at(&self.rules).any(|(_, rule)| rule.effect == Verdict::Escalate)
            || self.counted_meters().any(|(_, meter)| meter.escalates)
            || !self.is_granted && policy.fallback == Fallback::Escalate
    }

    pub(crate) fn counted_meters(&self) -> impl Iterator<Item = (usize, &Meter)> {
        self.counted.iter().filter_map(|place| Some((*place, self.policy().meters.get(*place)?)))
    }

    /// The values under a root that can hold secrets.
    pub(crate) fn masked(&self, root: Root) -> Option<Masked<'_>> {
        match root {
            Root::Params => Some(self.arguments()),
            Root::Facts => Some(self.facts()),
            Root::AgentAttributes => Some(self.attributes()),
            Root::User => Some(self.claims()),
            _ => None,
        }
    }

    /// The new arguments, if a rewrite rule changes any.
    fn rewrite(&mut self, now: Timestamp) -> Result<Option<Object>, Refusal> {
        let policy = self.policy().clone();
        let mut rules = policy.rules_at(&self.rules).filter(|(_, rule)| rule.effect == Verdict::Rewrite).peekable();
        if self.refusal.is_some() || rules.peek().is_none() {
            return Ok(None);
        }
        let inputs = self.before_rewrites.insert(self.inputs.clone());
        let mut evaluator = Evaluator::new(inputs, now, &|_| Err(Fault::WrongType), self.steps);
        let mut arguments = inputs.call.parameters.clone();
        for (place, rule) in rules.filter(|(_, rule)| admits(rule.roles.as_deref(), &inputs.roles)) {
            if evaluator.holds(rule.when.as_ref()).map_err(|fault| Refusal::of(fault, &rule.id))? {
                let failed = |why| {
                    Refusal::new(Code::EvaluationError, format!("The call could not be rewritten: {why}.")).by(&rule.id)
                };
                rule.rewrites.iter().try_for_each(|rewrite| rewrite.apply(&mut arguments)).map_err(failed)?;
                self.rewrites.push(place);
            }
        }
        self.steps = evaluator.steps;
        Ok((arguments != inputs.call.parameters).then_some(arguments))
    }

    fn name_keys(&mut self, now: Timestamp) {
        let policy = self.policy().clone();
        if policy.meters.is_empty()
            || self.refusal.as_ref().is_some_and(|refusal| !is_only_observed(refusal.code, self.mode))
        {
            return;
        }
        let conditions = policy.rules_at(&self.rules).filter_map(|(_, rule)| rule.when.as_ref());
        let amounts = self.counted_meters().flat_map(|(_, meter)| meter.when.iter().chain(&meter.add));
        let mut needed: Vec<_> =
            conditions.chain(amounts).flat_map(|program| &program.meters).chain(&self.counted).copied().collect();
        needed.sort_unstable();
        needed.dedup();

        let (mut keys, mut slots) = (Vec::new(), Vec::new());
        let mut evaluator = Evaluator::new(&self.inputs, now, &|_| Err(Fault::WrongType), self.steps);
        for (place, meter) in needed.into_iter().filter_map(|place| Some((place, policy.meters.get(place)?))) {
            let values = meter
                .per
                .iter()
                .map(|per| evaluator.run(per).and_then(|value| Value::text(&value).ok_or(Fault::WrongType)));
            let key = values.collect::<Result<_, _>>().map(|values| keys.push(self.key(meter, values)));
            slots.push((place, key.map(|()| keys.len() - 1)));
        }
        (self.steps, self.keys, self.slots) = (evaluator.steps, keys, slots);
    }

    fn key(&self, meter: &Meter, mut values: Vec<String>) -> MeterKey {
        let reads_secret = |per: &Program| {
            per.reads.iter().any(|read| {
                self.masked(read.root)
                    .is_some_and(|masked| read.steps.first().is_none_or(|name| masked.is_secret(name)))
            })
        };
        let show =
            |(per, value): (&Program, &String)| if reads_secret(per) { MASK } else { cut(value, 256) }.to_owned();
        let mut shown: Vec<_> = meter.per.iter().zip(&values).map(show).collect();
        let (reads, user) = (|| meter.per.iter().flat_map(|per| &per.reads), self.call().user.as_deref());
        // Whoever sets a session's name could otherwise spend, or borrow, another agent's or another user's.
        let is_by_session = reads().any(|read| read.root == Root::Session);
        if is_by_session {
            let owners = [self.inputs.agent.id.clone()].into_iter().chain(self.on_behalf_of());
            values.extend(owners.clone());
            shown.extend(owners);
        }
        // Two providers may give one subject to two people.
        if is_by_session || reads().any(|read| &*read.name == "user.sub") {
            values.extend(user.map(|user| user.issuer.clone()));
        }
        MeterKey { meter: meter.id.clone(), series: meter.series.clone(), window: meter.window, values, shown }
    }
}

impl<'a> Masked<'a> {
    pub fn is_secret(&self, name: &str) -> bool {
        self.masks.contains_key(name)
    }

    /// Each value, with its secrets masked.
    pub fn iter(self) -> impl Iterator<Item = (&'a String, &'a Json)> {
        self.values.iter().map(move |(name, value)| (name, self.masks.get(name).unwrap_or(value)))
    }

    pub fn to_object(self) -> Object {
        self.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(crate) fn mask_of(&self, name: &str) -> Option<&'a Json> {
        self.masks.get(name)
    }
}
