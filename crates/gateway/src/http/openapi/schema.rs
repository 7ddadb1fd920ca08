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
        value = follow(reference, root)?;
    }
    Err("its references go round in a circle".into())
}

fn follow<'a>(reference: &str, root: &'a Json) -> Result<&'a Json, String> {
    let outside = || format!("{} is outside the document: bundle it into one file", quoted(reference));
    let step = |value: &'a Json, key: &str| match value {
        Json::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.as_object()?.get(&key.replace("~1", "/").replace("~0", "~")),
    };
    let pointer = percent_decode_str(reference.strip_prefix("#/").ok_or_else(outside)?).decode_utf8_lossy();
    pointer.split('/').try_fold(root, step).ok_or_else(|| format!("{} refers to nothing", quoted(reference)))
}

/// A request's view of a schema, as plain JSON Schema with no references or `allOf`. Past `depth` it says nothing.
pub fn inline(schema: &Json, root: &Json, depth: usize) -> Result<Json, String> {
    let secrecy = Object::from_iter(is_secret(schema, root).then(|| ("writeOnly".to_owned(), Json::Bool(true))));
    let Some(depth) = depth.checked_sub(1) else { return Ok(Json::Object(secrecy)) };
    let (mut flat, mut properties, mut required) = (Object::new(), Object::new(), Vec::new());
    for part in parts(schema, root)? {
        for (key, value) in entries(part) {
            match key.as_str() {
                "allOf" => {}
                "required" => required.extend_from_slice(items(value)),
                "properties" => {
                    for (name, property) in entries(value) {
                        let mut property = inline(property, root, depth)?;
                        // One part of an `allOf` may repeat a property that another marks.
                        if let Json::Object(keys) = &mut property
                            && properties.get(name).is_some_and(says_secret)
                        {
                            keys.fill_in("writeOnly", Json::Bool(true));
                        }
                        properties.insert(name.clone(), property);
                    }
                }
                "items" => drop(flat.insert(key.clone(), inline(value, root, depth)?)),
                "additionalProperties" if is_secret(value, root) => {
                    drop(flat.insert(key.clone(), inline(value, root, depth)?))
                }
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
    let marks = Json::object(["writeOnly", "format"].into_iter().filter_map(|key| Some((key, flat.get(key)?.clone()))));
    if !says_secret(&marks) {
        flat.extend(secrecy);
    }
    Ok(Json::Object(flat))
}

/// Whether the schema, or one that it refers to, marks its value as one that must not be logged.
fn is_secret(schema: &Json, root: &Json) -> bool {
    let chain = std::iter::successors(Some(schema), |schema| follow(get(schema, "$ref").as_str()?, root).ok());
    chain.take(LONGEST_CHAIN).any(|schema| says_secret(schema) || items(get(schema, "allOf")).iter().any(says_secret))
}

fn says_secret(schema: &Json) -> bool {
    *get(schema, "writeOnly") == Json::Bool(true) || get(schema, "format").as_str() == Some("password")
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
