//! Reading and changing one part of a JSON text. The rest keeps its order, digits and escapes.

use assent_protocol::{Json, Limits};
use indexmap::IndexMap;
use serde_json::value::RawValue;

pub type Fields<'a> = IndexMap<String, &'a str>;

pub fn fields(text: &str) -> Option<Fields<'_>> {
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
    Some(fields.into_iter().map(|(key, value)| (key, value.get())).collect())
}

pub fn items(text: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(RawValue::get).collect())
}

pub fn get<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(text, |text, key| fields(text)?.get(*key).copied())
}

pub fn value(text: &str, path: &[&str]) -> Option<Json> {
    Json::parse(get(text, path)?.as_bytes(), Limits::DEEPEST).ok()
}

/// Objects on the way are made where they are missing.
pub fn set(text: &str, path: &[&str], value: &str) -> String {
    let Some((key, rest)) = path.split_first() else { return value.into() };
    let mut fields = fields(text).unwrap_or_default();
    let inner = set(fields.get(*key).copied().unwrap_or_default(), rest, value);
    fields.insert((*key).into(), &inner);
    object(fields.iter().map(|(key, value)| (key.as_str(), *value)))
}

pub fn object<'a>(fields: impl Iterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let mut text = String::from("{");
    for (key, value) in fields {
        let comma = if text.len() > 1 { "," } else { "" };
        text.extend([comma, &Json::from(key).to_string(), ":", value.as_ref()]);
    }
    text + "}"
}
