//! Declared fields: what they accept, what a condition sees of them, and which of them are secret.

mod check;
mod emails;
mod formats;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use assent_protocol::secrets::names_a_credential;
use assent_protocol::{Json, Object, fold};
use rust_decimal::Decimal;

pub use check::{Faults, Withheld, exact};
pub use formats::{Reading, parse_timestamp, resolve_path};
pub use secrets::{is_declared_secret, masks};

use crate::cel::{Member, Members, Regex, Text, Type};

/// The fields of an object.
#[derive(Debug, Default)]
pub struct Shape {
    pub fields: BTreeMap<Arc<str>, Field>,
    /// Whether it refuses names that it does not declare.
    pub closed: bool,
    /// The names that folding changes, by what it makes of them.
    capitalised: BTreeMap<String, Vec<Arc<str>>>,
    /// The greatest `secret:` among its fields, at any depth.
    mark: Option<bool>,
}

#[derive(Debug)]
pub struct Field {
    pub kind: Kind,
    pub optional: bool,
    /// Unless the policy says, the field's name decides.
    pub secret: Option<bool>,
}

#[derive(Debug)]
pub enum Kind {
    String {
        pattern: Option<Arc<Regex>>,
        max_length: Option<u64>,
    },
    Number {
        integer: bool,
        min: Option<Decimal>,
        max: Option<Decimal>,
    },
    Boolean,
    Enum(Arc<BTreeSet<String>>),
    Timestamp,
    Emails,
    Url,
    Path {
        base: Option<String>,
    },
    List(Box<Field>),
    Map(Box<Field>),
    Object(Shape),
    Any,
    /// In a policy that does not load.
    Faulty,
}

impl Shape {
    pub fn new(fields: BTreeMap<Arc<str>, Field>, closed: bool) -> Self {
        let mut capitalised = BTreeMap::<_, Vec<_>>::new();
        for name in fields.keys().filter(|name| *fold(name) != ***name) {
            capitalised.entry(fold(name).into_owned()).or_default().push(name.clone());
        }
        Self { mark: fields.values().filter_map(Field::mark).max(), capitalised, fields, closed }
    }

    /// The fields whose names fold to this one.
    fn like(&self, folded: &str) -> impl Iterator<Item = &Field> + use<'_> {
        let others = self.capitalised.get(folded).into_iter().flatten().filter_map(|name| self.fields.get(name));
        self.fields.get(folded).into_iter().chain(others)
    }

    /// How many fields it has, at every depth.
    pub fn size(&self) -> usize {
        self.fields.values().map(|field| field.kind.size()).sum()
    }

    pub fn members(&self) -> Members {
        let member = |(name, field): (&Arc<str>, &Field)| {
            let optional = field.optional.then(|| "is optional".into());
            let secret = field.secret.unwrap_or_else(|| names_a_credential(name));
            (name.clone(), Member { ty: field.kind.ty(), optional, secret })
        };
        self.fields.iter().map(member).collect()
    }

    /// Those of `values` that any of the shapes declares, at every depth. One in another letter case stays, to be refused.
    pub fn declared(shapes: &[&Self], values: &Object) -> Object {
        let keep = |(name, value): (&String, &Json)| {
            let field = shapes.iter().find_map(|shape| shape.fields.get(name.as_str()));
            let field = field.or_else(|| shapes.iter().find_map(|shape| shape.like(&fold(name)).next()))?;
            Some((name.clone(), field.kind.declared(value)))
        };
        values.iter().filter_map(keep).collect()
    }
}

impl Field {
    pub const ANY: Self = Self { kind: Kind::Any, optional: false, secret: None };
}

impl Kind {
    pub fn size(&self) -> usize {
        match self {
            Self::List(item) | Self::Map(item) => 1 + item.kind.size(),
            Self::Object(shape) => 1 + shape.size(),
            Self::Enum(values) => 1 + values.len() / 4,
            _ => 1,
        }
    }

    pub fn ty(&self) -> Type {
        let without = |characters| Type::Text(Text::Lowercase(characters));
        match self {
            Self::String { .. } => Type::STRING,
            Self::Number { .. } => Type::Number,
            Self::Boolean => Type::Bool,
            Self::Enum(values) => Type::Text(Text::Enum(values.clone())),
            Self::Timestamp => Type::Timestamp,
            Self::Emails => Type::List(Type::record([("address", without("")), ("domain", without("@*/"))]).into()),
            Self::Url => Type::record([
                ("scheme", without(":/")),
                ("host", without("@*/")),
                ("port", Type::Number),
                ("path", Type::STRING),
            ]),
            Self::Path { .. } => Type::Text(Text::Path),
            Self::List(item) => Type::List(item.kind.ty().into()),
            Self::Map(item) => Type::Map(item.kind.ty().into()),
            Self::Object(shape) => Type::Object(shape.members().into()),
            Self::Any => Type::Unreadable("it is declared as `any`"),
            Self::Faulty => Type::Unknown,
        }
    }

    fn declared(&self, value: &Json) -> Json {
        match (self, value) {
            (Self::Object(shape), Json::Object(object)) => Json::Object(Shape::declared(&[shape], object)),
            (Self::Map(item), Json::Object(object)) => {
                Json::Object(object.iter().map(|(key, value)| (key.clone(), item.kind.declared(value))).collect())
            }
            (Self::List(item), Json::Array(items)) => {
                Json::Array(items.iter().map(|value| item.kind.declared(value)).collect())
            }
            (Self::Any, _) | (Self::Emails, Json::Array(_)) => value.clone(),
            (_, Json::Object(_)) => Json::Object(Object::new()),
            (_, Json::Array(_)) => Json::Array(Vec::new()),
            _ => value.clone(),
        }
    }
}
