//! The part of judging that needs no stored state.

use std::sync::Arc;

use assent_protocol::admin::{Agent, Mode};
use assent_protocol::{Call, Code, Impact, Json, Limits, Object, Verdict};
use jiff::Timestamp;

use crate::admit::admit;
use crate::cel::Fault;
use crate::decide::Refusal;
use crate::fields::{Faults, Reading, Shape, Withheld, is_declared_secret, masks};
use crate::index::Found;
use crate::inputs::{Inputs, Reread, tokens};
use crate::issuer::Claims;
use crate::meter::{Meter, MeterKey};
use crate::policy::{Declaration, Entry, Fallback, Policy, Rule};
use crate::risk::{self, Knowledge};
use crate::steps::Steps;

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
    pub(crate) now: Timestamp,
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
    pub(crate) keys: Vec<MeterKey>,
    pub(crate) steps: Steps,
    /// The values that a past call's record lacks, and that were taken to pass their checks.
    pub(crate) unsure: Vec<String>,
    /// The resource with its credentials masked, if it has any.
    pub(crate) resource_mask: Option<String>,
    pub(crate) parameter_masks: Object,
    pub(crate) attribute_masks: Object,
    /// Masks, and values.
    pub(crate) rewritten: Option<(Object, Object)>,
    pub(crate) facts: (Object, Object),
    pub(crate) claims: Claims,
}

impl Setting {
    pub fn enforcing(agent: Arc<Agent>) -> Self {
        Self { agent, mode: Mode::Enforce, paused: false, steps: Limits::DEFAULT.steps }
    }
}

impl Policy {
    pub fn prepare(self: &Arc<Self>, call: Arc<Call>, setting: &Setting, now: Timestamp) -> Prepared {
        self.prepare_without(call, setting, now, Withheld::default())
    }

    /// For a past call, whose record lacks the `withheld` values.
    pub(crate) fn prepare_without(
        self: &Arc<Self>,
        call: Arc<Call>,
        setting: &Setting,
        now: Timestamp,
        withheld: Withheld,
    ) -> Prepared {
        let found = self.actions.find(&call.action);
        let (mut rules, mut counted) = (gather(&found, |entry| &entry.rules), gather(&found, |entry| &entry.meters));
        let is_granted = self.rules_at(&rules).any(|(_, rule)| rule.grants());
        if !is_granted && self.fallback == Fallback::Risk {
            let pack = self.pack.find(&call.action);
            rules.extend(gather(&pack, |entry| &entry.rules));
            counted.extend(gather(&pack, |entry| &entry.meters));
        }

        let declarations: Vec<_> = found.matching.iter().filter_map(|entry| entry.declaration.as_deref()).collect();
        let params: Vec<_> = declarations.iter().map(|declaration| &declaration.params).collect();
        let fact_shapes: Vec<_> = declarations.iter().map(|declaration| &declaration.facts).collect();
        let facts = Shape::declared(&fact_shapes, &call.facts);
        let attributes = Shape::declared(&[&self.attributes], &setting.agent.attributes);
        // A secret stays one when the action's name is sent in the wrong case.
        let miscased = found.miscased.iter().filter_map(|entry| Some(&entry.declaration.as_ref()?.params));
        let secret_shapes: Vec<_> = params.iter().copied().chain(miscased).collect();

        let mut own_faults = Faults::new(withheld, Steps::new(setting.steps));
        let vouched = call.user.as_deref().and_then(|user| Some((self.issuer_of(user)?, user)));
        let (user, claims) = vouched.map(|(issuer, user)| issuer.read(user, &mut own_faults)).unzip();
        let user_roles = vouched.into_iter().flat_map(|(issuer, user)| issuer.roles_of(user));
        let attributes = own_faults.check("agent.attributes", &[&self.attributes], &attributes);
        let mut faults = Faults::new(withheld, own_faults.steps);
        let mut inputs = Inputs {
            policy: self.clone(),
            agent: setting.agent.clone(),
            roles: self.roles.held_by(setting.agent.roles.iter().map(String::as_str).chain(user_roles)),
            impact: self.assess(&call, &call.parameters, &found, &declarations, &mut faults.steps),
            tokens: tokens(&call, &call.parameters),
            params: faults.check("params", &params, &call.parameters),
            facts: faults.check("facts", &fact_shapes, &facts),
            attributes,
            user,
            call: call.clone(),
            other_readings: None,
            lacks_resource: withheld.names.iter().any(|name| name == "resource"),
        };
        let reread = |arguments: &Object, steps: &mut Steps| {
            let readings = [Reading::Lenient, Reading::Decoded].map(|reading| {
                let mut faults = Faults::new(withheld, *steps);
                faults.reading = reading;
                let params = faults.check("params", &params, arguments);
                let facts = faults.check("facts", &fact_shapes, &facts);
                *steps = faults.steps;
                Reread { reading, params, facts }
            });
            Some(Arc::new(readings))
        };
        if faults.has_ambiguous_url {
            inputs.other_readings = reread(&call.parameters, &mut faults.steps);
        }

        // An agent that lacks an attribute, or a user who lacks a claim, is refused only where a rule reads it.
        faults.invalid = faults.invalid.or(own_faults.invalid);
        let mut prepared = Prepared {
            steps: faults.steps,
            now,
            unsure: [std::mem::take(&mut faults.unsure), own_faults.unsure].concat(),
            resource_mask: None,
            refusal: admit(&inputs, setting, &found).and_then(|()| faults.verdict()).err(),
            parameter_masks: masks(&secret_shapes, &call.parameters),
            attribute_masks: masks(&[&self.attributes], &setting.agent.attributes),
            facts: Default::default(),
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
            rewritten: None,
        };
        match prepared.rewrite() {
            Ok(None) => {}
            Ok(Some(arguments)) => {
                let mut faults = Faults::new(withheld, prepared.steps);
                prepared.inputs.params = faults.check("params", &params, &arguments);
                if faults.has_ambiguous_url || prepared.inputs.other_readings.is_some() {
                    prepared.inputs.other_readings = reread(&arguments, &mut faults.steps);
                }
                prepared.inputs.impact = self.assess(&call, &arguments, &found, &declarations, &mut faults.steps);
                prepared.steps = faults.steps;
                prepared.inputs.tokens = tokens(&call, &arguments);
                prepared.refusal = faults.verdict().err();
                prepared.rewritten = Some((masks(&secret_shapes, &arguments), arguments));
            }
            Err(refusal) => prepared.refusal = Some(refusal),
        }
        prepared.facts = (masks(&fact_shapes, &facts), facts);
        prepared.hide_what_rewrites_mask();
        prepared.resource_mask = prepared.masked_resource(|name| is_declared_secret(&secret_shapes, name));
        prepared.name_keys();
        prepared
    }

    pub(crate) fn rules_at<'a>(&'a self, places: &'a [usize]) -> impl Iterator<Item = (usize, &'a Rule)> {
        places.iter().filter_map(|place| Some((*place, self.rules.get(*place)?)))
    }

    fn assess(
        &self,
        call: &Call,
        arguments: &Object,
        found: &Found<Entry>,
        declarations: &[&Declaration],
        steps: &mut Steps,
    ) -> Impact {
        let own = found.matching.first().filter(|_| found.is_named).and_then(|entry| entry.declaration.as_ref()?.risk);
        let by_glob = || declarations.iter().filter(|one| one.risk.is_some()).min_by_key(|one| one.order)?.risk;
        let trusts_annotations = self.system(&call.action).trusts_annotations;
        risk::assess(
            call,
            arguments,
            &Knowledge { mapping: own.or_else(by_glob), trusts_annotations, protected: &self.protected },
            steps,
        )
    }
}

fn gather(found: &Found<Entry>, places: impl Fn(&Entry) -> &Vec<usize>) -> Vec<usize> {
    let mut all: Vec<_> = found.matching.iter().flat_map(|entry| places(entry)).copied().collect();
    all.sort_unstable();
    all.dedup();
    all
}

impl Faults<'_> {
    fn verdict(self) -> Result<(), Refusal> {
        let unjudged = |fault| Refusal::new(Code::EvaluationError, format!("The call could not be checked: {fault}."));
        self.steps.check().map_err(unjudged)?;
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

    pub fn is_rewritten(&self) -> bool {
        self.rewritten.is_some()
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

    /// The meters that the call counts towards or reads.
    pub(crate) fn needed_meters(&self) -> impl Iterator<Item = &Meter> {
        self.slots.iter().filter_map(|(place, _)| self.policy().meters.get(*place))
    }

    pub(crate) fn counted_meters(&self) -> impl Iterator<Item = (usize, &Meter)> {
        self.counted.iter().filter_map(|place| Some((*place, self.policy().meters.get(*place)?)))
    }
}
