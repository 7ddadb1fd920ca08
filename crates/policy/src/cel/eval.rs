//! Evaluating a checked expression. Operands go from left to right, and the first fault ends it.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use assent_protocol::{Number, fold};
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;

use super::expr::{Binary, Comparison, Expr, Loop, Unary};
use super::{Entries, Program, Read, Root, Value};
use crate::fields::{Reading, parse_timestamp};
use crate::inputs::Inputs;
use crate::steps::{BYTES_PER_STEP, Steps};

/// Why an expression has no value. It never holds anything that the caller sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The call lacks the value of this name.
    Missing(Arc<str>),
    /// The call has the value of this name, but its action does not declare it.
    Undeclared(Arc<str>),
    /// The call is a past one, and its record lacks the value of this name.
    Withheld(Arc<str>),
    Failed(&'static str),
    /// With the limit.
    OutOfSteps(u64),
    /// Checking at load rules this out.
    WrongType,
}

pub struct Evaluator<'a> {
    inputs: &'a Inputs,
    reading: Reading,
    now: Timestamp,
    totals: &'a dyn Fn(usize) -> Result<Decimal, Fault>,
    locals: Vec<Value>,
    pub steps: Steps,
}

type Evaluated<'a> = Result<Cow<'a, Value>, Fault>;

impl<'a> Evaluator<'a> {
    pub fn new(
        inputs: &'a Inputs,
        now: Timestamp,
        totals: &'a dyn Fn(usize) -> Result<Decimal, Fault>,
        steps: Steps,
    ) -> Self {
        Self { inputs, reading: Reading::AsWritten, now, totals, locals: Vec::new(), steps }
    }

    /// For the stages that come before any total is known.
    pub fn without_meters(inputs: &'a Inputs, now: Timestamp, steps: Steps) -> Self {
        Self::new(inputs, now, &|_| Err(Fault::WrongType), steps)
    }

    /// Whether the condition holds, however a server reads the call's URLs. An absent condition holds.
    pub fn holds_in_every_reading(&mut self, condition: Option<&'a Program>) -> Result<bool, Fault> {
        let as_written = self.holds(condition, Reading::AsWritten)?;
        if !as_written || self.inputs.other_readings.is_none() {
            return Ok(as_written);
        }
        // A condition that spells out an escape, as in `/a%20b`, does not mean the decoded path.
        let spells_escapes = condition.is_some_and(|condition| condition.source.contains('%'));
        Ok(self.holds(condition, Reading::Lenient)? && (spells_escapes || self.holds(condition, Reading::Decoded)?))
    }

    /// Whether the condition holds in some way that a server reads the call's URLs. An absent condition holds.
    pub fn holds_in_any_reading(&mut self, condition: Option<&'a Program>) -> Result<bool, Fault> {
        let as_written = self.holds(condition, Reading::AsWritten)?;
        if as_written || self.inputs.other_readings.is_none() {
            return Ok(as_written);
        }
        Ok(self.holds(condition, Reading::Lenient)? || self.holds(condition, Reading::Decoded)?)
    }

    fn holds(&mut self, condition: Option<&'a Program>, reading: Reading) -> Result<bool, Fault> {
        self.locals.clear();
        self.reading = reading;
        let holds = condition.map_or(Ok(true), |condition| self.test(&condition.expr));
        self.reading = Reading::AsWritten;
        holds
    }

    /// The value of a meter's `per` or `add`. Two spellings of one URL give the same. The steps include those of
    /// copying the result.
    pub fn run(&mut self, program: &'a Program) -> Evaluated<'a> {
        self.locals.clear();
        self.reading = Reading::Lenient;
        let value = self.eval(&program.expr)?;
        self.steps.spend(weight(&value)).map(|()| value)
    }

    /// `None` if the call lacks it.
    pub fn look_up(&self, read: &Read) -> Result<Option<Cow<'a, Value>>, Fault> {
        let root = match read.root {
            Root::Now => Some(Cow::Owned(Value::Timestamp(self.now))),
            Root::Resource if self.inputs.lacks_resource => return Err(Fault::Withheld(read.name.clone())),
            root => self.inputs.get(root, self.reading),
        };
        let Some(Cow::Borrowed(mut value)) = root else { return Ok(root) };
        for step in &read.steps {
            let Value::Map(entries) = value else { return Err(Fault::WrongType) };
            match found(entries, step) {
                None => return Ok(None),
                Some(Value::Undeclared) => return Err(Fault::Undeclared(read.name.clone())),
                Some(Value::Withheld) => return Err(Fault::Withheld(read.name.clone())),
                Some(inner) => value = inner,
            }
        }
        Ok(Some(Cow::Borrowed(value)))
    }

    fn test(&mut self, expr: &'a Expr) -> Result<bool, Fault> {
        self.steps.spend(1)?;
        match expr {
            Expr::Not(inner) => Ok(!self.test(inner)?),
            Expr::And(sides) => Ok(self.test(&sides.0)? && self.test(&sides.1)?),
            Expr::Or(sides) => Ok(self.test(&sides.0)? || self.test(&sides.1)?),
            Expr::IsPresent(read) => Ok(self.look_up(read)?.is_some()),
            Expr::Compare(comparison, sides) => {
                let (a, b) = (self.eval(&sides.0)?, self.eval(&sides.1)?);
                match comparison {
                    Comparison::Equal | Comparison::Unequal => {
                        Ok(self.equal(&a, &b)? == (*comparison == Comparison::Equal))
                    }
                    _ => Ok(comparison.holds(self.order(&a, &b)?)),
                }
            }
            other => match *self.eval(other)? {
                Value::Bool(flag) => Ok(flag),
                _ => Err(Fault::WrongType),
            },
        }
    }

    fn eval(&mut self, expr: &'a Expr) -> Evaluated<'a> {
        self.steps.spend(1)?;
        Ok(Cow::Owned(match expr {
            Expr::Const(value) => return Ok(Cow::Borrowed(value)),
            Expr::Read(read) => {
                self.steps.spend(if read.root == Root::AgentRoles { self.inputs.roles.len() } else { 0 })?;
                return self.look_up(read)?.ok_or_else(|| Fault::Missing(read.name.clone()));
            }
            Expr::Choose(parts) => {
                let [test, yes, no] = &**parts;
                let chosen = if self.test(test)? { yes } else { no };
                return self.eval(chosen);
            }
            Expr::Not(_) | Expr::And(_) | Expr::Or(_) | Expr::IsPresent(_) | Expr::Compare(..) => {
                Value::Bool(self.test(expr)?)
            }
            Expr::Meter(meter) => Value::Number((self.totals)(*meter)?),
            Expr::Local(slot) => self.locals.get(*slot).ok_or(Fault::WrongType)?.clone(),
            Expr::Binary(operator, sides) => {
                let (a, b) = (self.eval(&sides.0)?, self.eval(&sides.1)?);
                self.binary(*operator, &a, &b)?
            }
            Expr::Unary(function, argument) => {
                let argument = self.eval(argument)?;
                self.steps.spend(weight(&argument))?;
                match (function, &*argument) {
                    (Unary::Matches(regex), Value::Text(text)) => Value::Bool(regex.is_match(text, &mut self.steps)?),
                    (Unary::Glob(glob), Value::Text(path)) => {
                        self.steps.spend(path.len() / 8)?;
                        Value::Bool(glob.is_match(&fold(path), &mut self.steps)?)
                    }
                    (_, argument) => convert(function, argument)?,
                }
            }
            Expr::List(items) => Value::List(items.iter().map(|item| self.owned(item)).collect::<Result<_, _>>()?),
            Expr::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), self.owned(value)?)));
                Value::Map(entries.collect::<Result<Entries, _>>()?.into())
            }
            Expr::Loop(kind, parts) => self.repeat(*kind, parts)?,
        }))
    }

    fn owned(&mut self, expr: &'a Expr) -> Result<Value, Fault> {
        self.eval(expr).map(Cow::into_owned)
    }

    fn repeat(&mut self, kind: Loop, [collection, test, to]: &'a [Expr; 3]) -> Result<Value, Fault> {
        let collection = self.eval(collection)?;
        let items: &mut dyn Iterator<Item = Value> = match &*collection {
            Value::List(items) => &mut items.iter().cloned(),
            Value::Map(entries) => &mut entries.keys().cloned().map(Value::Text),
            _ => return Err(Fault::WrongType),
        };
        let mut kept = Vec::new();
        for item in items {
            self.locals.push(item);
            let passed = self.test(test)?;
            let result = passed.then(|| self.owned(to)).transpose()?;
            self.locals.pop();
            match (kind, passed) {
                (Loop::All, false) | (Loop::Exists, true) => return Ok(Value::Bool(passed)),
                (Loop::Map | Loop::ExistsOne, _) => kept.extend(result),
                _ => {}
            }
        }
        Ok(match kind {
            Loop::Map => Value::List(kept.into()),
            Loop::ExistsOne => Value::Bool(kept.len() == 1),
            Loop::All | Loop::Exists => Value::Bool(kind == Loop::All),
        })
    }

    fn order(&mut self, a: &Value, b: &Value) -> Result<Ordering, Fault> {
        self.steps.spend(weight(a).min(weight(b)))?;
        let is_scalar =
            !matches!(a, Value::List(_) | Value::Map(_) | Value::Opaque | Value::Undeclared | Value::Withheld);
        if is_scalar && std::mem::discriminant(a) == std::mem::discriminant(b) {
            Ok(a.cmp(b))
        } else {
            Err(Fault::WrongType)
        }
    }

    fn equal(&mut self, a: &Value, b: &Value) -> Result<bool, Fault> {
        self.steps.spend(1)?;
        match (a, b) {
            (Value::List(a), Value::List(b)) => Ok(a.len() == b.len() && self.all_equal(a.iter().zip(b.iter()))?),
            (Value::Map(a), Value::Map(b)) => {
                self.steps.spend(a.keys().map(|key| 1 + key.len() / BYTES_PER_STEP).sum())?;
                Ok(a.keys().eq(b.keys()) && self.all_equal(a.values().zip(b.values()))?)
            }
            _ => Ok(self.order(a, b)?.is_eq()),
        }
    }

    fn all_equal<'v>(&mut self, pairs: impl Iterator<Item = (&'v Value, &'v Value)>) -> Result<bool, Fault> {
        pairs.map(|(a, b)| self.equal(a, b)).find(|same| *same != Ok(true)).unwrap_or(Ok(true))
    }

    fn binary(&mut self, operator: Binary, a: &Value, b: &Value) -> Result<Value, Fault> {
        use Binary::{Add, Contains, EndsWith, In, Index, Split, StartsWith, Subtract};
        use Value::{Bool, Duration, List, Map, Text, Timestamp};
        self.steps.spend(weight(b) + if matches!(operator, StartsWith | EndsWith) { 0 } else { weight(a) })?;
        let out_of_range = Fault::Failed("the time is out of range");
        Ok(match (a, operator, b) {
            (item, In, List(items)) => Bool(
                items
                    .iter()
                    .map(|other| self.equal(item, other))
                    .find(|same| *same != Ok(false))
                    .unwrap_or(Ok(false))?,
            ),
            (Text(key), In, Map(entries)) => Bool(entry(entries, key)?.is_some()),
            (Map(entries), Index, Text(key)) => {
                entry(entries, key)?.ok_or(Fault::Failed("the map lacks that key"))?.clone()
            }
            (List(items), Index, Value::Number(index)) => {
                let item =
                    usize::try_from(*index).ok().filter(|_| index.is_integer()).and_then(|index| items.get(index));
                item.ok_or(Fault::Failed("the list has no item at that index"))?.clone()
            }
            (Value::Number(a), _, Value::Number(b)) => Value::Number(arithmetic(operator, *a, *b)?),
            (Text(text), Contains, Text(part)) => Bool(text.contains(&**part)),
            (Text(text), StartsWith, Text(part)) => Bool(text.starts_with(&**part)),
            (Text(text), EndsWith, Text(part)) => Bool(text.ends_with(&**part)),
            (Text(text), Split, Text(at)) => {
                let parts = text.split(&**at).filter(|part| !at.is_empty() || !part.is_empty());
                List(parts.map(|part| self.steps.spend(1).map(|()| part.into())).collect::<Result<_, _>>()?)
            }
            (Text(a), Add, Text(b)) => Text([&**a, b].concat().into()),
            (List(a), Add, List(b)) => self.steps.spend(a.len() + b.len()).map(|()| List([&**a, b].concat().into()))?,
            (Timestamp(time), Add, Duration(by)) | (Duration(by), Add, Timestamp(time)) => {
                Timestamp(time.checked_add(*by).map_err(|_| out_of_range)?)
            }
            (Timestamp(time), Subtract, Duration(by)) => Timestamp(time.checked_sub(*by).map_err(|_| out_of_range)?),
            (Timestamp(a), Subtract, Timestamp(b)) => Duration(a.duration_since(*b)),
            (Duration(a), Add, Duration(b)) => Duration(a.checked_add(*b).ok_or(out_of_range)?),
            (Duration(a), Subtract, Duration(b)) => Duration(a.checked_sub(*b).ok_or(out_of_range)?),
            _ => return Err(Fault::WrongType),
        })
    }
}

pub(super) fn convert(function: &Unary, value: &Value) -> Result<Value, Fault> {
    let number =
        |text: &str| Number::parse(text).and_then(|n| n.to_decimal()).ok_or(Fault::Failed("the text is not a number"));
    Ok(match (function, value) {
        (Unary::InSet(set), value) => Value::Bool(set.contains(value)),
        (Unary::Negate, Value::Number(number)) => Value::Number(-number),
        (Unary::Size, Value::Text(text)) => text.chars().count().into(),
        (Unary::Size, Value::List(items)) => items.len().into(),
        (Unary::Size, Value::Map(entries)) => entries.len().into(),
        (Unary::Lowercase, Value::Text(text)) => text.to_ascii_lowercase().as_str().into(),
        (Unary::Uppercase, Value::Text(text)) => text.to_ascii_uppercase().as_str().into(),
        (Unary::Trim, Value::Text(text)) => text.trim().into(),
        (Unary::Int, Value::Number(number)) => Value::Number(number.trunc()),
        (Unary::Int, Value::Text(text)) => {
            let whole = text.parse().ok().and_then(|whole| Decimal::try_from_i128_with_scale(whole, 0).ok());
            Value::Number(whole.ok_or(Fault::Failed("the text is not a whole number"))?)
        }
        (Unary::Int, Value::Timestamp(time)) => Value::Number(time.as_second().into()),
        (Unary::Double, Value::Number(_)) => value.clone(),
        (Unary::Double, Value::Text(text)) => Value::Number(number(text)?),
        (Unary::String, value) => value.text().ok_or(Fault::WrongType)?.as_str().into(),
        (Unary::Timestamp, Value::Text(text)) => {
            Value::Timestamp(parse_timestamp(text).ok_or(Fault::Failed("the text is not an RFC 3339 timestamp"))?)
        }
        (Unary::Duration, Value::Text(text)) => {
            let in_days = || assent_protocol::parse_duration(text).ok()?.try_into().ok();
            Value::Duration(
                text.parse::<SignedDuration>()
                    .ok()
                    .or_else(in_days)
                    .ok_or(Fault::Failed("the text is not a duration"))?,
            )
        }
        (Unary::Under(folder), Value::Text(path)) => {
            let rest = path.strip_prefix(folder.trim_end_matches('/'));
            Value::Bool(rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
        }
        (Unary::Calendar(field, zone), Value::Timestamp(time)) => Value::Number(field(zone.to_datetime(*time)).into()),
        _ => return Err(Fault::WrongType),
    })
}

fn arithmetic(operator: Binary, a: Decimal, b: Decimal) -> Result<Decimal, Fault> {
    match operator {
        Binary::Divide | Binary::Remainder if b.is_zero() => return Err(Fault::Failed("division by zero")),
        Binary::Add => a.checked_add(b),
        Binary::Subtract => a.checked_sub(b),
        Binary::Multiply => a.checked_mul(b),
        Binary::Divide => a.checked_div(b),
        Binary::Remainder => a.checked_rem(b),
        _ => return Err(Fault::WrongType),
    }
    .ok_or(Fault::Failed("the result is too large"))
}

/// What is not declared is filed under its folded name, so that no spelling of it passes for absent.
fn found<'v>(entries: &'v Entries, key: &str) -> Option<&'v Value> {
    entries.get(key).or_else(|| entries.get(&*fold(key)).filter(|one| matches!(one, Value::Undeclared)))
}

fn entry<'v>(entries: &'v Entries, key: &Arc<str>) -> Result<Option<&'v Value>, Fault> {
    match found(entries, key) {
        Some(Value::Undeclared) => Err(Fault::Undeclared(key.clone())),
        Some(Value::Withheld) => Err(Fault::Withheld(key.clone())),
        found => Ok(found),
    }
}

fn weight(value: &Value) -> usize {
    if let Value::Text(text) = value { text.len() / BYTES_PER_STEP } else { 0 }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Missing(name) => write!(f, "the call lacks `{name}`"),
            Self::Undeclared(name) => write!(f, "`{name}` was sent, but is not declared for this action"),
            Self::Withheld(name) => write!(f, "the record lacks `{name}`"),
            Self::Failed(why) => f.write_str(why),
            Self::OutOfSteps(limit) => write!(f, "the decision passed its limit of {limit} evaluation steps"),
            Self::WrongType => f.write_str("a value has the wrong type"),
        }
    }
}
