//! Finding secrets. This also runs on calls that are refused, so it cannot assume that values have their declared form.

use assent_protocol::secrets::{Detector, MASK, names_a_credential, replace_entries, replace_items};
use assent_protocol::{Json, Object, fold};

use super::{Field, Kind, Shape};

/// For each of `values` that holds a secret: the same value with its secrets masked.
pub fn masks(shapes: &[&Shape], values: &Object) -> Object {
    let detector = Detector::new(values);
    let marks = Marks::of(shapes);
    values.keys().filter_map(|name| Some((name.clone(), marks.mask(&detector, values, name)?))).collect()
}

pub fn is_declared_secret(shapes: &[&Shape], name: &str) -> bool {
    shapes.iter().any(|shape| shape.like(&fold(name)).any(|field| field.secret == Some(true)))
}

/// What the declarations of one object say about its secrets.
struct Marks<'a> {
    shapes: &'a [&'a Shape],
    /// An argument that is refused as undeclared may be a secret one, misspelt.
    strays_are_secret: bool,
}

impl<'a> Marks<'a> {
    fn of(shapes: &'a [&'a Shape]) -> Self {
        let has_secrets = shapes.iter().any(|shape| shape.mark == Some(true));
        Self { shapes, strays_are_secret: has_secrets && shapes.iter().any(|shape| shape.closed) }
    }

    /// The entry `name` of `object` with its secrets masked. Where the policy says nothing, the detector decides.
    fn mask(&self, detector: &Detector, object: &Object, name: &str) -> Option<Json> {
        if self.strays_are_secret && self.shapes.iter().all(|shape| !shape.fields.contains_key(name)) {
            return Some(MASK.into());
        }
        let marked = self.shapes.iter().filter(|shape| shape.mark.is_some());
        let fields: Vec<_> = marked.flat_map(|shape| shape.like(&fold(name))).collect();
        match fields.iter().any(|field| field.mark().is_some()) {
            true => masked(detector, name, &fields, object.get(name)?),
            false => detector.mask_entry(object, name),
        }
    }
}

/// For a value whose `fields` have a `secret:`, at some depth. `None` if there is nothing to mask.
fn masked(detector: &Detector, name: &str, fields: &[&Field], value: &Json) -> Option<Json> {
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
    let items: Vec<_> =
        fields.iter().filter_map(|field| field.kind.item()).filter(|item| item.mark().is_some()).collect();
    match value {
        Json::Array(_) if items.is_empty() => detector.mask("", value),
        Json::Array(values) => replace_items(values, |_, value| masked(detector, "", &items, value)),
        Json::Object(object) if !items.is_empty() => {
            replace_entries(object, |key, value| masked(detector, key, &items, value))
        }
        Json::Object(object) => {
            let shapes: Vec<_> = fields.iter().filter_map(|field| field.kind.shape()).collect();
            let marks = Marks::of(&shapes);
            replace_entries(object, |key, _| marks.mask(detector, object, key))
        }
        _ if said.is_none() => detector.mask(name, value),
        _ => None,
    }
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
