use std::borrow::Cow;

use assent_protocol::secrets::{MASK, replace_entries};
use assent_protocol::{Code, Json, Object, Verdict, fold};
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
    pub(crate) fn rewrite(&mut self) -> Result<Option<Object>, Refusal> {
        let policy = self.policy().clone();
        let mut rules = policy.rules_at(&self.rules).filter(|(_, rule)| rule.effect == Verdict::Rewrite).peekable();
        if self.refusal.is_some() || rules.peek().is_none() {
            return Ok(None);
        }
        let inputs = self.before_rewrites.insert(self.inputs.clone());
        let mut evaluator = Evaluator::without_meters(inputs, self.now, self.steps);
        let mut arguments = inputs.call.parameters.clone();
        for (place, rule) in rules.filter(|(_, rule)| admits(rule.roles.as_deref(), &inputs.roles)) {
            if rule.matches(&mut evaluator).map_err(|fault| Refusal::of(fault, &rule.id))? {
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

    /// Makes a secret of each argument that a `mask` rewrite keeps from the tool. If the call was refused first, it is
    /// not known which rewrites would have applied, so all count.
    pub(crate) fn hide_what_rewrites_mask(&mut self) {
        let policy = self.inputs.policy.clone();
        let places = if self.refusal.is_some() { &self.rules } else { &self.rewrites };
        let rewrites = policy.rules_at(places).flat_map(|(_, rule)| &rule.rewrites);
        for rewrite in rewrites.filter(|rewrite| matches!(rewrite.change, Change::Mask)) {
            let path: Vec<_> = rewrite.parents.iter().chain([&rewrite.field]).map(|name| fold(name)).collect();
            for (name, sent) in &self.inputs.call.parameters {
                if let Some(hidden) = hidden(name, self.parameter_masks.get(name).unwrap_or(sent), &path) {
                    self.parameter_masks.insert(name.clone(), hidden);
                }
            }
        }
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

/// The entry's value with the place that `path` leads to masked. `None` if the path does not lead into this entry.
fn hidden(name: &str, value: &Json, path: &[Cow<str>]) -> Option<Json> {
    let (_, rest) = path.split_first().filter(|(first, _)| **first == fold(name))?;
    match value {
        Json::Null => None,
        Json::Object(object) if !rest.is_empty() => replace_entries(object, |name, value| hidden(name, value, rest)),
        _ => Some(MASK.into()),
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
