use std::collections::BTreeMap;
use std::sync::Arc;

use assent_protocol::Json;
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;

pub type Entries = BTreeMap<Arc<str>, Value>;

/// A value in its parsed form, as a condition sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Bool(bool),
    Number(Decimal),
    Text(Arc<str>),
    Timestamp(Timestamp),
    Duration(SignedDuration),
    List(Arc<[Value]>),
    Map(Arc<Entries>),
    /// Of type `any`: known to be there, and no more.
    Opaque,
    /// Sent, but not declared for this action. Even asking whether it is there fails, as "no" would be false.
    Undeclared,
    /// Of a past call, whose record does not have it.
    Withheld,
}

impl Value {
    pub fn record<const N: usize>(entries: [(&str, Self); N]) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    /// The text of a value that is not a list or a map.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Number(number) => Some(number.normalize().to_string()),
            Self::Text(text) => Some(text.to_string()),
            Self::Timestamp(time) => Some(time.to_string()),
            Self::Duration(duration) => Some(format!("{}s", duration.as_secs_f64())),
            Self::List(_) | Self::Map(_) | Self::Opaque | Self::Undeclared | Self::Withheld => None,
        }
    }

    pub fn json(&self) -> Json {
        match self {
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(number) => Json::Number((*number).into()),
            Self::List(items) => Json::Array(items.iter().map(Self::json).collect()),
            Self::Map(map) => Json::Object(map.iter().map(|(name, value)| (name.to_string(), value.json())).collect()),
            other => Json::String(other.text().unwrap_or_else(|| "…".into())),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(count.into())
    }
}
