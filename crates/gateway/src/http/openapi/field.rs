//! Values that travel as text: in a path, a query, a header or a form.

use assent_protocol::{Json, Number, Object, quoted};

use super::schema::{get, items};
use crate::http::request::{Pairs, Unreadable};

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Path,
    Query,
    Header,
}

pub struct Field {
    pub name: String,
    /// Its name among the arguments, which differs if another field has the same.
    pub argument: String,
    pub place: Place,
    pub is_required: bool,
    pub schema: Json,
    shape: Shape,
}

enum Shape {
    One,
    /// `id=1&id=2`
    Repeated,
    /// `id=1,2`
    Joined(&'static str),
    /// In a style that the gateway does not read.
    Other,
}

impl Field {
    /// `about` is a Parameter or an Encoding Object.
    pub fn new(name: &str, place: Place, about: &Json, schema: Json) -> Self {
        let style = get(about, "style").as_str().unwrap_or(if place == Place::Query { "form" } else { "simple" });
        let explodes = if let Json::Bool(explodes) = get(about, "explode") { *explodes } else { style == "form" };
        let is_structured = |schema| matches!(kind(schema), "object" | "array");
        let shape = match (kind(&schema), style) {
            _ if *get(about, "content") != Json::Null || is_structured(get(&schema, "items")) => Shape::Other,
            ("object", _) | (_, "label" | "matrix" | "deepObject") => Shape::Other,
            ("array", _) if explodes && place == Place::Query => Shape::Repeated,
            ("array", "spaceDelimited") => Shape::Joined(" "),
            ("array", "pipeDelimited") => Shape::Joined("|"),
            ("array", _) => Shape::Joined(","),
            _ => Shape::One,
        };
        let is_required = place == Place::Path || *get(about, "required") == Json::Bool(true);
        Self { name: name.into(), argument: name.into(), place, is_required, schema, shape }
    }

    /// `texts` has one entry for each time that the field was sent.
    pub fn read(&self, texts: &[&str]) -> Result<Option<Json>, Unreadable> {
        let list = |texts: &[&str]| {
            let values = texts.iter().map(|text| self.scalar(text, get(&self.schema, "items")));
            values.collect::<Result<_, _>>().map(Json::Array)
        };
        let value = match (&self.shape, texts) {
            (_, []) => return Ok(None),
            (Shape::Other, _) => Err(format!("The gateway cannot read the style of {}.", quoted(&self.name))),
            (Shape::Repeated, _) => list(texts),
            (Shape::Joined(_), [text]) if self.place == Place::Header => {
                list(&text.split(',').map(str::trim).collect::<Vec<_>>())
            }
            (Shape::Joined(between), [text]) => list(&text.split(between).collect::<Vec<_>>()),
            (Shape::One, [text]) => self.scalar(text, &self.schema),
            _ => Err(format!("{} is sent more than once, and takes one value.", quoted(&self.name))),
        };
        value.map(Some)
    }

    /// The reverse of [`Self::read`], for values that it could have given.
    pub fn write(&self, arguments: &Object) -> Pairs {
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let texts = match (arguments.get(&self.argument), &self.shape) {
            (None, _) => Vec::new(),
            (Some(Json::Array(items)), Shape::Joined(between)) => {
                vec![items.iter().map(text).collect::<Vec<_>>().join(between)]
            }
            (Some(Json::Array(items)), _) => items.iter().map(text).collect(),
            (Some(value), _) => vec![text(value)],
        };
        texts.into_iter().map(|text| (self.name.clone(), text)).collect()
    }

    /// Servers take `010`, `1e3` and `yes` for different things, so only JSON's spellings count.
    fn scalar(&self, text: &str, schema: &Json) -> Result<Json, Unreadable> {
        let (value, wanted) = match kind(schema) {
            "integer" => (
                Number::parse(text).filter(|_| !text.contains(['.', 'e', 'E']) && text != "-0").map(Json::Number),
                "an integer",
            ),
            "number" => (Number::parse(text).map(Json::Number), "a number"),
            "boolean" => (text.parse().ok().map(Json::Bool), "true or false"),
            _ => return Ok(text.into()),
        };
        value.ok_or_else(|| format!("{} has to be {wanted}, written plainly.", quoted(&self.name)))
    }
}

/// A name that no field has is refused: nothing says what the upstream would make of it.
pub fn read_pairs<'a>(fields: impl Iterator<Item = &'a Field> + Clone, pairs: &Pairs) -> Result<Object, Unreadable> {
    if let Some((name, _)) = pairs.iter().find(|(name, _)| fields.clone().all(|field| field.name != *name)) {
        return Err(format!("The API's description has no parameter {} for this operation.", quoted(name)));
    }
    let mut values = Object::new();
    for field in fields {
        let texts: Vec<_> = pairs.iter().filter(|(name, _)| *name == field.name).map(|(_, text)| &**text).collect();
        values.extend(field.read(&texts)?.map(|value| (field.argument.clone(), value)));
    }
    Ok(values)
}

/// Its one type beside null, or nothing.
fn kind(schema: &Json) -> &str {
    let choices = items(get(schema, "anyOf")).iter().chain(items(get(schema, "oneOf"))).chain([schema]);
    let types = choices.map(|choice| get(choice, "type")).flat_map(|named| items(named).iter().chain([named]));
    match types.filter_map(Json::as_str).filter(|name| *name != "null").collect::<Vec<_>>().as_slice() {
        [only] => only,
        _ => "",
    }
}
