//! Finding secrets. This also runs on calls that are refused, so it cannot assume that values have their declared form.

use assent_protocol::{Json, Object, fold, names_a_credential};

use super::{Field, Kind, Shape, urls};

pub const MASK: &str = "[secret]";

/// For each of `values` that holds a secret: the same value with its secrets masked.
pub fn masks(shapes: &[&Shape], values: &Object) -> Object {
    let marked: Vec<_> = shapes.iter().filter(|shape| shape.mark.is_some()).collect();
    // An argument that is refused as undeclared may be a secret one, misspelt.
    let strays_are_secret =
        shapes.iter().any(|shape| shape.closed) && marked.iter().any(|shape| shape.mark == Some(true));
    let mask = |(name, value): (&String, &Json)| {
        if strays_are_secret && shapes.iter().all(|shape| !shape.fields.contains_key(name.as_str())) {
            return Some((name.clone(), MASK.into()));
        }
        let fields: Vec<_> = marked.iter().flat_map(|shape| shape.like(&fold(name))).collect();
        Some((name.clone(), masked(known_as(values, name), &fields, value)?))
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
        ) && field.mark() == Some(true)
    };
    if said.unwrap_or_else(|| names_a_credential(name)) || fields.iter().any(is_misshapen) {
        return (*value != Json::Null).then(|| MASK.into());
    }
    let items: Vec<_> = fields.iter().filter_map(|field| field.kind.item()).collect();
    match value {
        Json::Array(values) => {
            let mask = |(index, value)| Some((index, masked("", &items, value)?));
            let mut changed = values.iter().enumerate().filter_map(mask).peekable();
            changed.peek()?;
            let item = |(index, value): (usize, &Json)| {
                changed.next_if(|(at, _)| *at == index).map_or_else(|| value.clone(), |(_, masked)| masked)
            };
            Some(Json::Array(values.iter().enumerate().map(item).collect()))
        }
        Json::Object(object) => {
            let shapes: Vec<_> = fields.iter().filter_map(|field| field.kind.shape()).collect();
            let changed: Object = match shapes.is_empty() {
                true => object
                    .iter()
                    .filter_map(|(key, value)| Some((key.clone(), masked(known_as(object, key), &items, value)?)))
                    .collect(),
                false => masks(&shapes, object),
            };
            let shown = |(key, value): (&String, _)| (key.clone(), changed.get(key).unwrap_or(value).clone());
            (!changed.is_empty()).then(|| Json::Object(object.iter().map(shown).collect()))
        }
        Json::String(text) if said.is_none() => urls::masked(text).map(Json::String),
        _ => None,
    }
}

/// The text in a pair such as a header's goes by the `name` beside it.
fn known_as<'a>(object: &'a Object, key: &'a str) -> &'a str {
    let is_value = matches!(key, "value" | "Value") && matches!(object.get(key), Some(Json::String(_)));
    let names = ["name", "key", "Name", "Key"].into_iter().filter(|_| is_value);
    names.filter_map(|name| object.get(name)?.as_str()).find(|name| names_a_credential(name)).unwrap_or(key)
}

impl Field {
    /// The greatest `secret:` of this field and those inside it.
    pub(super) fn mark(&self) -> Option<bool> {
        self.secret.max(self.kind.item().and_then(Self::mark)).max(self.kind.shape().and_then(|shape| shape.mark))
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
