//! Reading a document's schemas through their references.

use assent_protocol::{Json, Object, quoted};
use percent_encoding::percent_decode_str;

/// References in a row, past which they are taken to go round.
const LONGEST_CHAIN: usize = 32;

pub fn get<'a>(value: &'a Json, key: &str) -> &'a Json {
    value.as_object().and_then(|object| object.get(key)).unwrap_or(&Json::Null)
}

pub fn items(value: &Json) -> &[Json] {
    if let Json::Array(items) = value { items } else { &[] }
}

pub fn entries(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

/// What `value` refers to, or itself.
pub fn resolve<'a>(mut value: &'a Json, root: &'a Json) -> Result<&'a Json, String> {
    for _ in 0..LONGEST_CHAIN {
        let Some(reference) = get(value, "$ref").as_str() else { return Ok(value) };
        let outside = || format!("{} is outside the document: bundle it into one file", quoted(reference));
        let step = |value: &'a Json, key: &str| match value {
            Json::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => value.as_object()?.get(&key.replace("~1", "/").replace("~0", "~")),
        };
        let pointer = percent_decode_str(reference.strip_prefix("#/").ok_or_else(outside)?).decode_utf8_lossy();
        let found = pointer.split('/').try_fold(root, step);
        value = found.ok_or_else(|| format!("{} refers to nothing", quoted(reference)))?;
    }
    Err("its references go round in a circle".into())
}

/// A request's view of a schema, as plain JSON Schema with no references or `allOf`. Past `depth` it says nothing.
pub fn inline(schema: &Json, root: &Json, depth: usize) -> Result<Json, String> {
    let Some(depth) = depth.checked_sub(1) else { return Ok(Json::Object(Object::new())) };
    let (mut flat, mut properties, mut required) = (Object::new(), Object::new(), Vec::new());
    for part in parts(schema, root)? {
        for (key, value) in entries(part) {
            match key.as_str() {
                "allOf" => {}
                "required" => required.extend_from_slice(items(value)),
                "properties" => {
                    for (name, property) in entries(value) {
                        properties.insert(name.clone(), inline(property, root, depth)?);
                    }
                }
                "items" => drop(flat.insert(key.clone(), inline(value, root, depth)?)),
                "anyOf" | "oneOf" => {
                    let choices = items(value).iter().map(|choice| inline(choice, root, depth));
                    flat.insert(key.clone(), Json::Array(choices.collect::<Result<_, _>>()?));
                }
                _ => drop(flat.insert(key.clone(), value.clone())),
            }
        }
    }
    if !properties.is_empty() {
        let may_lack = |property| ["readOnly", "nullable"].iter().any(|key| *get(property, key) == Json::Bool(true));
        required.retain(|name| !name.as_str().and_then(|name| properties.get(name)).is_some_and(may_lack));
        flat.fill_in("type", "object".into());
        flat.extend([("required".into(), Json::Array(required)), ("properties".into(), Json::Object(properties))]);
    }
    Ok(Json::Object(flat))
}

/// The schema, and all that it is `allOf`.
fn parts<'a>(schema: &'a Json, root: &'a Json) -> Result<Vec<&'a Json>, String> {
    let (mut found, mut waiting) = (Vec::<&Json>::new(), vec![schema]);
    while let Some(next) = waiting.pop() {
        let part = resolve(next, root)?;
        if !found.iter().any(|known| std::ptr::eq(*known, part)) {
            found.push(part);
            waiting.extend(items(get(part, "allOf")));
        }
    }
    found.reverse();
    Ok(found)
}
