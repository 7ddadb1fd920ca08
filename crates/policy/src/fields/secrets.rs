//! Finding secrets. This also runs on calls that are refused, so it cannot assume that values have their declared form.

use assent_protocol::{Json, Object, names_a_credential};

use super::{Field, Kind, Shape};
use crate::index::fold;

pub const MASK: &str = "[secret]";

/// For each of `values` that holds a secret: the same value with its secrets masked.
pub fn masks(shapes: &[&Shape], values: &Object) -> Object {
    let marked: Vec<_> = shapes.iter().copied().filter(|shape| shape.marks(&|_| true)).collect();
    // An argument that is refused as undeclared may be a secret one, misspelt.
    let strays_are_secret =
        shapes.iter().any(|shape| shape.closed) && marked.iter().any(|shape| shape.marks(&|secret| secret));
    let mask = |(name, value): (&String, &Json)| {
        if strays_are_secret && shapes.iter().all(|shape| !shape.fields.contains_key(name.as_str())) {
            return Some((name.clone(), MASK.into()));
        }
        let declared = marked.iter().flat_map(|shape| &shape.fields).filter(|(known, _)| fold(known) == fold(name));
        let fields: Vec<_> = declared.map(|(_, field)| field).collect();
        Some((name.clone(), masked(name, &fields, value)?))
    };
    values.iter().filter_map(mask).collect()
}

/// `None` if there is nothing to mask.
fn masked(name: &str, fields: &[&Field], value: &Json) -> Option<Json> {
    let said = fields.iter().filter_map(|field| field.secret).max();
    let is_misshapen = |field: &&Field| {
        !matches!(
            (&field.kind, value),
            (Kind::List(_), Json::Array(_)) | (Kind::Map(_) | Kind::Object(_), Json::Object(_))
        ) && field.marks(&|secret| secret)
    };
    if said.unwrap_or_else(|| names_a_credential(name)) || fields.iter().any(is_misshapen) {
        return (*value != Json::Null).then(|| MASK.into());
    }
    let items: Vec<_> = fields.iter().filter_map(|field| field.kind.item()).collect();
    match value {
        Json::Array(values) => {
            let mut copy = None;
            for (index, masked) in
                values.iter().enumerate().filter_map(|(index, value)| Some((index, masked("", &items, value)?)))
            {
                *copy.get_or_insert_with(|| values.clone()).get_mut(index)? = masked;
            }
            copy.map(Json::Array)
        }
        Json::Object(object) => {
            let shapes: Vec<_> = fields.iter().filter_map(|field| field.kind.shape()).collect();
            let changed = match shapes.is_empty() {
                true => {
                    object.iter().filter_map(|(key, value)| Some((key.clone(), masked(key, &items, value)?))).collect()
                }
                false => masks(&shapes, object),
            };
            (!changed.is_empty()).then(|| Json::Object(object.clone().into_iter().chain(changed).collect()))
        }
        Json::String(text) if said.is_none() => without_password(text).map(Json::String),
        _ => None,
    }
}

/// Of a URL that has one before its host.
fn without_password(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '+')?);
    let rest = rest.strip_prefix("://")?;
    let authority = rest.split(|c: char| "/\\?#".contains(c) || c.is_whitespace()).next()?;
    let (credentials, host) = rest.split_at(authority.rfind('@')?);
    Some(format!("{scheme}://{}:{MASK}{host}", credentials.split_once(':')?.0))
}

impl Shape {
    fn marks(&self, wanted: &dyn Fn(bool) -> bool) -> bool {
        self.fields.values().any(|field| field.marks(wanted))
    }
}

impl Field {
    /// Whether this field, or one inside it, has a `secret:` of the `wanted` kind.
    fn marks(&self, wanted: &dyn Fn(bool) -> bool) -> bool {
        self.secret.is_some_and(wanted)
            || self.kind.item().is_some_and(|item| item.marks(wanted))
            || self.kind.shape().is_some_and(|shape| shape.marks(wanted))
    }
}

impl Kind {
    fn item(&self) -> Option<&Field> {
        if let Self::List(item) | Self::Map(item) = self { Some(item) } else { None }
    }

    pub fn shape(&self) -> Option<&Shape> {
        if let Self::Object(shape) = self { Some(shape) } else { None }
    }
}
