//! Checking values against their declarations. A message names the field and never shows its value.

use std::fmt;

use assent_protocol::secrets::names_a_credential;
use assent_protocol::{Json, Number, Object, cut, fold, printable};
use rust_decimal::Decimal;

use super::{Field, Kind, Reading, Shape, emails, formats};
use crate::cel::{Entries, Value};
use crate::steps::{BYTES_PER_STEP, Steps};

const MOST_MISSING: usize = 100;

/// A double holds no more, so longer fractions mean one thing to a tool with doubles and another to one with decimals.
const MOST_DIGITS: usize = 17;

/// What the record of a past call does not have. A live call has everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Withheld<'w> {
    /// As the record names them.
    pub names: &'w [String],
    /// The facts that were declared when the call was made. Any other may have been sent, and dropped.
    pub declared_facts: &'w [&'w Shape],
}

#[derive(Debug)]
pub struct Faults<'w> {
    withheld: Withheld<'w>,
    /// The withheld values that would have to be seen to know that they pass.
    pub unsure: Vec<String>,
    pub reading: Reading,
    /// Whether a URL was met whose path can be read in several ways.
    pub has_ambiguous_url: bool,
    pub missing: Vec<String>,
    /// The first value that is wrong.
    pub invalid: Option<String>,
    /// If they run out, nothing else here can be trusted.
    pub steps: Steps,
}

#[derive(Clone, Copy)]
struct At<'a> {
    parent: Option<&'a At<'a>>,
    step: Step<'a>,
    /// Inside a secret, even the keys are not shown.
    secret: bool,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Name(&'a str),
    Index(usize),
}

impl<'w> Faults<'w> {
    pub fn new(withheld: Withheld<'w>, steps: Steps) -> Self {
        Self {
            withheld,
            unsure: Vec::new(),
            reading: Reading::AsWritten,
            has_ambiguous_url: false,
            missing: Vec::new(),
            invalid: None,
            steps,
        }
    }

    /// Checks `values` against all the shapes, and returns their parsed form. What is at fault is left out.
    pub fn check(&mut self, root: &str, shapes: &[&Shape], values: &Object) -> Value {
        self.object(&At { parent: None, step: Step::Name(root), secret: false }, shapes, values)
    }

    pub fn check_one(&mut self, name: &str, field: &Field, value: &Json) {
        self.value(&At { parent: None, step: Step::Name(name), secret: false }, field, value);
    }

    fn object(&mut self, at: &At, shapes: &[&Shape], values: &Object) -> Value {
        let mut parsed = Entries::new();
        let declared: usize = shapes.iter().map(|shape| shape.fields.len()).sum();
        if self.steps.spend(declared / 4 + shapes.len() * weight_of_keys(values)).is_err() {
            return Value::Map(parsed.into());
        }
        for (name, field) in shapes.iter().flat_map(|shape| &shape.fields) {
            let at = at.child(Step::Name(name));
            match values.get(name).filter(|value| **value != Json::Null) {
                value if self.lacks(&at, value) => {
                    let is_plain = matches!(field.kind, Kind::Any | Kind::String { pattern: None, max_length: None });
                    let is_unsure = if value.is_some() { !is_plain } else { !field.optional };
                    if is_unsure && self.unsure.len() < MOST_MISSING {
                        self.unsure.push(at.to_string());
                    }
                    parsed.insert(name.clone(), Value::Withheld);
                }
                Some(value) => parsed.extend(self.value(&at, field, value).map(|value| (name.clone(), value))),
                None if field.optional
                    || self.missing.len() == MOST_MISSING
                    || self.missing.contains(&at.to_string()) => {}
                None => self.missing.push(at.to_string()),
            }
        }
        let is_undeclared = |name: &str| shapes.iter().all(|shape| !shape.fields.contains_key(name));
        for (name, value) in values.iter().filter(|(name, _)| is_undeclared(name)) {
            let folded = fold(name);
            if shapes.iter().any(|shape| shape.like(&folded).next().is_some()) {
                self.refuse(&at.child(Step::Name(name)), "differs from a declared field only by letter case");
            } else if shapes.iter().any(|shape| shape.closed) {
                self.refuse(&at.child(Step::Name(name)), "is not declared");
            } else if *value != Json::Null {
                parsed.insert(folded.into(), Value::Undeclared);
            }
        }
        Value::Map(parsed.into())
    }

    fn value(&mut self, at: &At, field: &Field, value: &Json) -> Option<Value> {
        self.steps.spend(cost(&field.kind, value)).ok()?;
        let parsed = match (&field.kind, value) {
            (Kind::Object(shape), Json::Object(object)) => Ok(self.object(&at.entering(field), &[shape], object)),
            (Kind::List(item), Json::Array(items)) => {
                let at = at.entering(field);
                let items = items
                    .iter()
                    .enumerate()
                    .map(|(index, value)| self.value(&at.child(Step::Index(index)), item, value));
                Ok(Value::List(items.collect::<Option<_>>()?))
            }
            (Kind::Map(item), Json::Object(object)) => {
                let at = at.entering(field);
                let present = object.iter().filter(|(_, value)| !item.optional || **value != Json::Null);
                let entry = |(key, value): (&String, _)| {
                    Some((key.as_str().into(), self.value(&at.child(Step::Name(key)), item, value)?))
                };
                Ok(Value::Map(present.map(entry).collect::<Option<Entries>>()?.into()))
            }
            (Kind::Url, Json::String(text)) => self.url(text),
            _ => scalar(field, value, &mut self.steps),
        };
        parsed.map_err(|why| self.refuse(at, &why)).ok()
    }

    fn url(&mut self, text: &str) -> Result<Value, String> {
        let url = formats::parse_url(text, self.reading)?;
        self.has_ambiguous_url |= url.is_ambiguous;
        Ok(url.value)
    }

    /// An absent fact may be one that was dropped as undeclared.
    fn lacks(&self, at: &At, value: Option<&Json>) -> bool {
        let is_named = |withheld: &str| match (at.parent, at.step) {
            (Some(At { parent: None, step: Step::Name(root), .. }), Step::Name(name)) => {
                withheld.strip_prefix(root).and_then(|rest| rest.strip_prefix('.')) == Some(name)
            }
            _ => false,
        };
        let may_have_been_dropped = || {
            value.is_none()
                && at.to_string().starts_with("facts.")
                && at.field_in(self.withheld.declared_facts).is_none()
        };
        self.withheld.names.iter().any(|one| is_named(one) || one == "facts" && may_have_been_dropped())
    }

    fn refuse(&mut self, at: &At, why: &str) {
        self.invalid.get_or_insert_with(|| format!("`{at}` {why}"));
    }
}

/// In steps, without the values inside it.
fn cost(kind: &Kind, value: &Json) -> usize {
    1 + match (kind, value) {
        (Kind::Map(_), Json::Object(object)) => weight_of_keys(object),
        (Kind::Any | Kind::List(_) | Kind::Map(_) | Kind::Object(_), _) => 0,
        (Kind::Emails | Kind::Url, _) => 8 + value.size() / 4,
        (Kind::Path { .. }, _) => value.size() / 8,
        _ => value.size() / BYTES_PER_STEP,
    }
}

fn weight_of_keys(object: &Object) -> usize {
    object.keys().map(|key| 1 + key.len() / BYTES_PER_STEP).sum()
}

fn scalar(field: &Field, value: &Json, steps: &mut Steps) -> Result<Value, String> {
    match (&field.kind, value) {
        (Kind::Any | Kind::Faulty, _) => Ok(Value::Opaque),
        (Kind::Boolean, Json::Bool(flag)) => Ok(Value::Bool(*flag)),
        (Kind::String { max_length: Some(most), .. }, Json::String(text)) if text.chars().count() as u64 > *most => {
            Err(format!("is longer than {most} characters"))
        }
        (Kind::String { pattern: Some(pattern), .. }, Json::String(text))
            if pattern.is_match(text, steps) != Ok(true) =>
        {
            Err("does not match its pattern".into())
        }
        (Kind::String { .. }, Json::String(text)) => Ok(text.as_str().into()),
        (Kind::Enum(values), Json::String(text)) if values.contains(text) => Ok(text.as_str().into()),
        (Kind::Enum(values), _) => Err(format!(
            "must be one of: {}",
            values.iter().take(20).map(String::as_str).collect::<Vec<_>>().join(", ")
        )),
        (&Kind::Number { integer, min, max }, _) => match (exact(value, integer)?, min, max) {
            (number, Some(min), _) if number < min => Err(format!("must be at least {min}")),
            (number, _, Some(max)) if number > max => Err(format!("must be at most {max}")),
            (number, ..) => Ok(Value::Number(number)),
        },
        (Kind::Timestamp, Json::String(text)) => {
            let form = "must be an RFC 3339 timestamp with an offset, such as 2027-01-31T09:00:00Z";
            formats::parse_timestamp(text).map(Value::Timestamp).ok_or_else(|| form.into())
        }
        (Kind::Emails, _) => Ok(emails::parse(value, field.optional)?),
        (Kind::Path { base }, Json::String(text)) => Ok(formats::resolve_path(text, base.as_deref())?.as_str().into()),
        (Kind::Boolean, other) => Err(format!("must be true or false, not {}", other.kind())),
        (Kind::List(_), other) => Err(format!("must be a list, not {}", other.kind())),
        (Kind::Map(_) | Kind::Object(_), other) => Err(format!("must be an object, not {}", other.kind())),
        (_, other) => Err(format!("must be a string, not {}", other.kind())),
    }
}

/// A JSON number, or a string that is exactly one.
pub fn exact(value: &Json, integer: bool) -> Result<Decimal, String> {
    let parsed = value.as_str().and_then(Number::parse);
    let number = match (value, &parsed) {
        (Json::Number(number), _) | (_, Some(number)) => number,
        (Json::String(_), None) => return Err("must be a number, and this text is not exactly one".into()),
        (other, _) => return Err(format!("must be a number, not {}", other.kind())),
    };
    if number.as_i64().is_none() && !number.is_integer() {
        if integer {
            return Err("must be a whole number".into());
        }
        if number.significant_digits() > MOST_DIGITS {
            return Err(format!("has a fraction and more than {MOST_DIGITS} digits, which tools round differently"));
        }
    }
    number.to_decimal().ok_or_else(|| "is too large or too small to hold exactly".into())
}

impl<'a> At<'a> {
    fn child(&'a self, step: Step<'a>) -> Self {
        Self { parent: Some(self), step, secret: self.secret }
    }

    /// The declaration that `shapes`, those of the root, have for this place.
    fn field_in<'s>(&self, shapes: &[&'s Shape]) -> Option<&'s Field> {
        let named = |shape: &'s Shape| if let Step::Name(name) = self.step { shape.fields.get(name) } else { None };
        let parent = self.parent?;
        if parent.parent.is_none() {
            return shapes.iter().copied().find_map(named);
        }
        let outer = parent.field_in(shapes)?;
        match &outer.kind {
            Kind::Object(shape) => named(shape),
            Kind::List(item) | Kind::Map(item) => Some(item),
            Kind::Any => Some(outer),
            _ => None,
        }
    }

    fn entering(&self, field: &Field) -> Self {
        let by_name = || matches!(self.step, Step::Name(name) if names_a_credential(name));
        Self { secret: self.secret || field.secret.unwrap_or_else(by_name), ..*self }
    }
}

impl fmt::Display for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.parent, self.step) {
            (Some(parent), _) if parent.secret => parent.fmt(f),
            (Some(parent), Step::Index(index)) => write!(f, "{parent}[{index}]"),
            (Some(parent), Step::Name(name)) => write!(f, "{parent}.{}", printable(cut(name, 80))),
            (None, Step::Name(name)) => f.write_str(name),
            (None, Step::Index(_)) => Ok(()),
        }
    }
}
