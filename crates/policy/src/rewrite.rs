use assent_protocol::{Code, Json, Object, Verdict, fold};
use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::cel::Evaluator;
use crate::decide::Refusal;
use crate::fields::exact;
use crate::prepare::Prepared;
use crate::roles::admits;
use crate::steps::Steps;

const MASKED: &str = "***";

/// One change to a call's arguments.
#[derive(Debug)]
pub struct Rewrite {
    /// The objects that lead to the field.
    pub parents: Vec<String>,
    pub field: String,
    pub change: Change,
}

#[derive(Debug)]
pub enum Change {
    Remove,
    Cap(Decimal),
    Mask,
    Default(Json),
    Set(Json),
}

impl Prepared {
    /// The new arguments, if a rewrite rule changes any.
    pub(crate) fn rewrite(&mut self, now: Timestamp) -> Result<Option<Object>, Refusal> {
        let policy = self.policy().clone();
        let mut rules = policy.rules_at(&self.rules).filter(|(_, rule)| rule.effect == Verdict::Rewrite).peekable();
        if self.refusal.is_some() || rules.peek().is_none() {
            return Ok(None);
        }
        let inputs = self.before_rewrites.insert(self.inputs.clone());
        let mut evaluator = Evaluator::without_meters(inputs, now, self.steps);
        let mut arguments = inputs.call.parameters.clone();
        for (place, rule) in rules.filter(|(_, rule)| admits(rule.roles.as_deref(), &inputs.roles)) {
            if evaluator.holds(rule.when.as_ref()).map_err(|fault| Refusal::of(fault, &rule.id))? {
                let failed = |why| {
                    Refusal::new(Code::EvaluationError, format!("The call could not be rewritten: {why}.")).by(&rule.id)
                };
                let apply = |rewrite: &Rewrite| rewrite.apply(&mut arguments, &mut evaluator.steps);
                rule.rewrites.iter().try_for_each(apply).map_err(failed)?;
                self.rewrites.push(place);
            }
        }
        self.steps = evaluator.steps;
        Ok((arguments != inputs.call.parameters).then_some(arguments))
    }
}

impl Rewrite {
    /// Fails where a glob has brought the rule to an action whose argument has another form.
    fn apply(&self, mut arguments: &mut Object, steps: &mut Steps) -> Result<(), String> {
        let creates = matches!(self.change, Change::Default(_) | Change::Set(_));
        for parent in &self.parents {
            spelt_once(arguments, parent, steps)?;
            if creates && arguments.get(parent).is_none_or(|value| *value == Json::Null) {
                arguments.insert(parent.clone(), Json::Object(Object::new()));
            }
            arguments = match arguments.get_mut(parent) {
                Some(Json::Object(inner)) => inner,
                None | Some(Json::Null) => return Ok(()),
                Some(_) => return Err(format!("`{parent}` is not an object")),
            };
        }
        spelt_once(arguments, &self.field, steps)?;
        let current = arguments.get(&self.field).filter(|value| **value != Json::Null);
        if let (Change::Cap(_), Some(value)) = (&self.change, current) {
            steps.read(value.size()).map_err(|fault| fault.to_string())?;
        }
        let new = match (&self.change, current) {
            (Change::Remove, _) => {
                arguments.remove(&self.field);
                return Ok(());
            }
            (Change::Cap(max), Some(value))
                if exact(value, false).map_err(|why| format!("`{}` {why}", self.field))? > *max =>
            {
                Json::Number((*max).into())
            }
            (Change::Mask, Some(_)) => MASKED.into(),
            (Change::Set(value), _) | (Change::Default(value), None) => value.clone(),
            _ => return Ok(()),
        };
        arguments.insert(self.field.clone(), new);
        Ok(())
    }
}

/// A tool that ignores letter case would read the other spelling, which the rewrite leaves as it is.
fn spelt_once(arguments: &Object, name: &str, steps: &mut Steps) -> Result<(), String> {
    steps.spend(arguments.keys().map(|key| 1 + key.len() / 8).sum()).map_err(|fault| fault.to_string())?;
    let folded = fold(name);
    match arguments.keys().any(|other| other != name && fold(other) == folded) {
        true => Err(format!("an argument differs from `{name}` only by letter case")),
        false => Ok(()),
    }
}

pub fn mask() -> Json {
    MASKED.into()
}
