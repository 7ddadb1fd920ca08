//! The part of judging that depends on stored state: rules, meters and approvals.

use std::collections::BTreeMap;
use std::sync::Arc;

use assent_protocol::admin::Mode;
use assent_protocol::{ApprovalStatus, Ask, AskKind, Code, Decision, Number, Verdict};
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::cel::{Evaluator, Fault, Value};
use crate::hold::{Hold, MOST_PENDING};
use crate::meter::Meter;
use crate::policy::{Approvers, Fallback};
use crate::prepare::Prepared;
use crate::roles::admits;

/// What is stored that bears on one call.
#[derive(Clone, Copy)]
pub struct State<'a> {
    /// One for each of [`Prepared::keys`]. `None` if the total is new, and the tenant has no room for more.
    pub totals: &'a [Option<Decimal>],
    /// The approvals that were opened for the same [`Prepared::identity`].
    pub holds: &'a [Hold],
    /// How many approvals of this agent are pending.
    pub pending: usize,
}

pub struct Ruling {
    pub decision: Decision,
    /// The amounts to charge, by their place in [`Prepared::keys`].
    pub charges: Vec<(usize, Decimal)>,
    /// The totals before this call, by meter.
    pub readings: BTreeMap<String, Number>,
    /// The reasons for which the call needs, or needed, a person.
    pub asks: Vec<Ask>,
    pub approval: Option<ApprovalStep>,
    /// The other approvals of this call that are open. It goes through without them, so they must not serve a duplicate.
    pub closes: Vec<Uuid>,
    /// For the ledger to say, of a call that had to go through together with others.
    pub group_refused: bool,
    /// The value that a past call's record lacks, if that is why it is a refusal.
    pub(crate) lacking: Option<Arc<str>>,
}

/// What a ruling does to the stored approvals.
#[derive(PartialEq)]
pub enum ApprovalStep {
    Open,
    Use(Uuid),
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub code: Code,
    pub reason: String,
    rule: Option<String>,
    required: Vec<String>,
    lacking: Option<Arc<str>>,
}

/// What the rules and meters make of a call that none of them denies.
#[derive(Default)]
struct Grant<'a> {
    allowed_by: Option<(&'a str, Option<&'a str>)>,
    asks: Vec<Ask>,
    /// Of the first ask.
    reason: Option<&'a str>,
    charges: Vec<(usize, Decimal)>,
}

impl Prepared {
    pub fn decide(&self, state: &State) -> Ruling {
        let totals = |meter| self.total(meter, state);
        let evaluator = || Evaluator::new(&self.inputs, self.now, &totals, self.steps);
        let open = state.holds.iter().filter(|hold| hold.is_open(self.now)).map(|hold| hold.id);
        let state = &if self.mode == Mode::Observe { State { holds: &[], pending: 0, ..*state } } else { *state };
        let mut ruling = match self.grant(&mut evaluator(), state) {
            Ok(grant) => self.settle(grant, state),
            Err(refusal) => self.refuse(refusal),
        };
        if is_only_observed(ruling.decision.code, self.mode) {
            let mut evaluator = evaluator();
            let charges = self
                .counted_meters()
                .filter_map(|(place, meter)| self.charge(place, meter, &mut evaluator, state).ok()?);
            ruling =
                Ruling { charges: charges.collect(), approval: None, decision: let_through(ruling.decision), ..ruling };
        }
        if ruling.decision.verdict == Verdict::Rewrite && self.call().takes_no_rewrite {
            ruling.charges.clear();
            ruling.approval = None;
        } else if ruling.decision.verdict.permits() {
            ruling.closes = open.filter(|id| ruling.approval != Some(ApprovalStep::Use(*id))).collect();
        }
        let readings = self.keys().iter().zip(state.totals);
        ruling.readings = readings.map(|(key, total)| (key.meter.clone(), total.unwrap_or_default().into())).collect();
        ruling
    }

    pub(crate) fn total(&self, meter: usize, state: &State) -> Result<Decimal, Fault> {
        let stored = state.totals.get(self.slot(meter)?).ok_or(Fault::Failed("a meter's total is not known"))?;
        Ok(stored.unwrap_or_default())
    }

    fn slot(&self, meter: usize) -> Result<usize, Fault> {
        let found = self.slots.binary_search_by_key(&meter, |(place, _)| *place).ok().and_then(|at| self.slots.get(at));
        found.map_or(Err(Fault::Failed("a meter's total is not known")), |(_, slot)| slot.clone())
    }

    fn grant<'a>(&'a self, evaluator: &mut Evaluator<'a>, state: &State) -> Result<Grant<'a>, Refusal> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let (policy, mut grant) = (self.policy(), Grant::default());
        for (_, rule) in policy.rules_at(&self.rules) {
            if rule.effect == Verdict::Rewrite
                || !admits(rule.roles.as_deref(), &self.inputs.roles)
                || !rule.matches(evaluator).map_err(|fault| Refusal::of(fault, &rule.id))?
            {
                continue;
            }
            let reason = rule.reason.as_deref();
            match rule.effect {
                Verdict::Allow => grant.allowed_by = grant.allowed_by.or(Some((&rule.id, reason))),
                Verdict::Escalate => grant.ask(AskKind::Rule, &rule.id, &rule.approvers, reason),
                _ => {
                    return Err(Refusal::new(Code::RuleDenied, reason.unwrap_or("A rule forbids this call.").into())
                        .by(&rule.id));
                }
            }
        }
        match policy.fallback {
            _ if grant.allowed_by.is_some() || !grant.asks.is_empty() => {}
            _ if self.is_granted => return Err(Refusal::new(Code::NoMatchingRule, "No rule allows this call.".into())),
            Fallback::Escalate => grant.ask(
                AskKind::Fallback,
                "fallback",
                &Approvers::default(),
                Some("No rule covers this action, so it needs a person."),
            ),
            _ => return Err(Refusal::new(Code::UnknownAction, "No rule covers this action.".into())),
        }

        for (place, meter) in self.counted_meters() {
            let Some((slot, amount)) = self.charge(place, meter, evaluator, state)? else { continue };
            let after = self
                .total(place, state)
                .and_then(|total| total.checked_add(amount).ok_or(Fault::Failed("the total is too large")));
            let after = after.map_err(|fault| Refusal::of(fault, &meter.id))?;
            match meter.reason.as_deref() {
                _ if meter.max.is_none_or(|max| after <= max) => {}
                reason if meter.escalates => {
                    grant.ask(
                        AskKind::Meter,
                        &meter.id,
                        &meter.approvers,
                        reason.or(Some("This call passes a limit, so it needs a person.")),
                    );
                }
                reason => {
                    return Err(Refusal::new(
                        Code::BudgetExceeded,
                        reason.unwrap_or("This call would pass a limit.").into(),
                    )
                    .by(&meter.id));
                }
            }
            grant.charges.push((slot, amount));
        }
        Ok(grant)
    }

    /// The key and the amount, if the meter counts this call.
    fn charge<'a>(
        &self,
        place: usize,
        meter: &'a Meter,
        evaluator: &mut Evaluator<'a>,
        state: &State,
    ) -> Result<Option<(usize, Decimal)>, Refusal> {
        let refusal = |fault| Refusal::of(fault, &meter.id);
        if !evaluator.holds_in_any_reading(meter.when.as_ref()).map_err(refusal)? {
            return Ok(None);
        }
        let amount = match meter.add.as_ref().map(|add| evaluator.run(add)).transpose().map_err(refusal)?.as_deref() {
            None => Decimal::ONE,
            Some(Value::Number(amount)) if *amount >= Decimal::ZERO => *amount,
            Some(Value::Number(_)) => return Err(refusal(Fault::Failed("the amount to count is negative"))),
            Some(_) => return Err(refusal(Fault::WrongType)),
        };
        let slot = self.slot(place).map_err(refusal)?;
        if state.totals.get(slot).is_some_and(Option::is_none) {
            let reason = "The tenant's meters hold as many keys as they may, and this call needs a new one.";
            return Err(Refusal::new(Code::BudgetExceeded, reason.into()).by(&meter.id));
        }
        Ok(Some((slot, amount)))
    }

    fn settle(&self, grant: Grant, state: &State) -> Ruling {
        let Grant { allowed_by, asks, reason, charges } = grant;
        let hold = Hold::deciding(state.holds, &asks, self.now);
        if asks.is_empty() && hold.is_none() {
            let rewritten_for = self.policy().rules_at(&self.rewrites).find_map(|(_, rule)| rule.reason.as_deref());
            let (code, reason) = match self.is_rewritten() {
                true => (Code::Rewritten, rewritten_for.unwrap_or("Allowed, with changed arguments.")),
                false => (Code::Allowed, allowed_by.and_then(|(_, reason)| reason).unwrap_or("Allowed.")),
            };
            return Ruling {
                charges,
                ..self.ruling(self.permission(), code, reason.into(), allowed_by.map(|(id, _)| id.into()))
            };
        }
        let first = asks.first().or_else(|| hold?.asks.first());
        let rule = first.filter(|ask| ask.kind != AskKind::Fallback).map(|ask| ask.id.clone());

        let mut ruling = match hold.map(|hold| (hold.status, hold.id)) {
            Some((ApprovalStatus::Approved, id)) => Ruling {
                charges,
                approval: Some(ApprovalStep::Use(id)),
                ..self.ruling(self.permission(), Code::Approved, "A person approved this call.".into(), rule)
            },
            Some((ApprovalStatus::Rejected, _)) => {
                self.ruling(Verdict::Deny, Code::ApprovalRejected, "A person rejected this call.".into(), rule)
            }
            None if state.pending >= MOST_PENDING => {
                let reason = format!(
                    "This call needs a person, and {MOST_PENDING} approvals of this agent are pending already."
                );
                self.ruling(Verdict::Deny, Code::BudgetExceeded, reason, rule)
            }
            _ => Ruling {
                approval: hold.is_none().then_some(ApprovalStep::Open),
                ..self.ruling(
                    Verdict::Escalate,
                    Code::ApprovalRequired,
                    reason.unwrap_or("This call needs a person.").into(),
                    rule,
                )
            },
        };
        ruling.decision.approval = hold.map(Hold::link);
        Ruling { asks, ..ruling }
    }

    fn permission(&self) -> Verdict {
        if self.is_rewritten() { Verdict::Rewrite } else { Verdict::Allow }
    }

    fn refuse(&self, Refusal { code, reason, rule, required, lacking }: Refusal) -> Ruling {
        let mut ruling = self.ruling(Verdict::Deny, code, reason, rule);
        ruling.decision.required_context = required;
        Ruling { lacking, ..ruling }
    }

    fn ruling(&self, verdict: Verdict, code: Code, reason: String, rule: Option<String>) -> Ruling {
        let decision = Decision {
            decision_id: None,
            verdict,
            code,
            reason,
            rule,
            policy_version: self.policy().version,
            impact: self.inputs.impact,
            parameters: (verdict == Verdict::Rewrite).then(|| self.arguments().values.clone()),
            approval: None,
            required_context: Vec::new(),
            observed: None,
            signed_verdict: None,
        };
        Ruling {
            decision,
            charges: Vec::new(),
            readings: BTreeMap::new(),
            asks: Vec::new(),
            approval: None,
            closes: Vec::new(),
            group_refused: false,
            lacking: None,
        }
    }
}

/// The answer of observe mode.
fn let_through(real: Decision) -> Decision {
    let observed = Some(real.judged());
    if real.verdict == Verdict::Allow {
        return Decision { observed, ..real };
    }
    let reason = format!("Allowed in observe mode. Enforcing would {}: {}", real.verdict, real.reason);
    Decision { verdict: Verdict::Allow, code: Code::Allowed, reason, rule: None, parameters: None, observed, ..real }
}

impl<'a> Grant<'a> {
    fn ask(&mut self, kind: AskKind, id: &str, approvers: &Approvers, reason: Option<&'a str>) {
        self.reason = if self.asks.is_empty() { reason } else { self.reason };
        let Approvers { names, self_approval } = approvers;
        self.asks.push(Ask { kind, id: id.to_owned(), approvers: names.clone(), self_approval: *self_approval });
    }
}

impl Refusal {
    pub fn new(code: Code, reason: String) -> Self {
        Self { code, reason, rule: None, required: Vec::new(), lacking: None }
    }

    pub fn missing(required: Vec<String>) -> Self {
        let reason = format!("The call lacks `{}`.", required.join("`, `"));
        Self { required, ..Self::new(Code::MissingContext, reason) }
    }

    /// For the rule or meter `id`, which could not be evaluated.
    pub fn of(fault: Fault, id: &str) -> Self {
        match fault {
            Fault::Missing(name) => Self::missing(vec![name.to_string()]),
            fault => Self {
                lacking: if let Fault::Withheld(name) = &fault { Some(name.clone()) } else { None },
                ..Self::new(Code::EvaluationError, format!("The call could not be judged: {fault}."))
            },
        }
        .by(id)
    }

    pub fn by(self, id: &str) -> Self {
        Self { rule: Some(id.to_owned()), ..self }
    }
}

/// Whether observe mode lets a call through whatever its verdict. A pause and an agent's own bounds hold in any mode.
pub(crate) fn is_only_observed(code: Code, mode: Mode) -> bool {
    mode == Mode::Observe && !matches!(code, Code::Paused | Code::OutOfScope)
}
