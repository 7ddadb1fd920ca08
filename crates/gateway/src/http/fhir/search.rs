//! Which resource types a search reaches, beside the one that it is for.

use std::collections::BTreeSet;

use assent_protocol::{Json, quoted};

use super::{ANY, is_type};
use crate::http::request::{Pairs, Unreadable, pairs};

/// The standard's own parameters that stay within a type. Of any other with an underscore, nothing is known.
const CONFINED: &[&str] = &[
    "_id",
    "_lastUpdated",
    "_tag",
    "_profile",
    "_security",
    "_source",
    "_text",
    "_content",
    "_list",
    "_sort",
    "_count",
    "_offset",
    "_total",
    "_summary",
    "_elements",
    "_format",
    "_pretty",
];

pub fn reaches(query: &Pairs) -> Result<BTreeSet<String>, Unreadable> {
    let mut reached = BTreeSet::new();
    let mut add = |kind: Option<&str>| reached.insert(kind.filter(|kind| is_type(kind)).unwrap_or(ANY).to_owned());
    for (name, value) in query {
        if name.is_empty() || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-:.".contains(&c)) {
            return Err(format!("{} is not the name of a search parameter.", quoted(name)));
        }
        for item in value.split(',') {
            match base(name) {
                "_include" => add(item.splitn(3, ':').nth(2)),
                "_revinclude" => add(item.split(':').next()),
                "_type" => add(Some(item)),
                // One such as `$current-allergies` is worked out, and is no stored List.
                "_list" if !item.starts_with('$') => add(Some("List")),
                "_sort" if item.contains('.') => add(None),
                _ => continue,
            };
        }
        if matches!(base(name), "_include" | "_revinclude" | "_type") {
            continue;
        }
        // Each link of a chain but the last leads to a type: `subject:Patient.name`, `_has:Observation:patient:code`.
        let mut links = name.split('.').peekable();
        while let Some(mut link) = links.next() {
            while let Some(reverse) = link.strip_prefix("_has:") {
                let mut parts = reverse.splitn(3, ':');
                add(parts.next());
                link = parts.nth(1).unwrap_or("_");
            }
            if links.peek().is_some() {
                add(link.split_once(':').map(|(_, kind)| kind));
            } else if link.starts_with('_') && !CONFINED.contains(&base(link)) {
                add(None);
            }
        }
    }
    Ok(reached)
}

/// Servers have parameters of their own that widen a write, such as `_cascade`.
pub fn check_criteria(query: &Pairs) -> Result<(), Unreadable> {
    let is_unknown = |name: &str| name.starts_with('_') && name != "_has" && !CONFINED.contains(&name);
    match query.iter().find(|(name, _)| is_unknown(base(name))) {
        Some((name, _)) => Err(format!("A conditional write takes no parameter {}.", quoted(name))),
        None => Ok(()),
    }
}

/// A query that goes upstream as it was written. Some servers drop all that stands before a `?` in one.
pub fn criteria(query: &str) -> Result<Pairs, Unreadable> {
    if query.contains('?') { Err("Escape `?` in search criteria.".into()) } else { pairs(query) }
}

/// A reference such as `Patient?identifier=1` makes the server search. A patch can put any of its values in one.
pub fn references(value: &Json, is_patch: bool, reached: &mut BTreeSet<String>) -> Result<(), Unreadable> {
    match value {
        Json::Array(items) => items.iter().try_for_each(|item| references(item, is_patch, reached)),
        Json::Object(object) => object.iter().try_for_each(|(key, inner)| {
            if let Some((kind, query)) = inner.as_str().and_then(|text| text.split_once('?'))
                && (key == "reference"
                    || is_patch && kind.rsplit('/').next().is_some_and(is_type) && query.contains('='))
            {
                reached.insert(if is_type(kind) { kind } else { ANY }.into());
                reached.extend(reaches(&criteria(query)?)?);
            }
            references(inner, is_patch, reached)
        }),
        _ => Ok(()),
    }
}

/// A parameter's name without its modifier.
pub fn base(name: &str) -> &str {
    name.split(':').next().unwrap_or_default()
}
