//! Drafting a policy from a server's schemas.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use assent_document::flow;
use assent_gateway::config::Mapping;
use assent_protocol::{Glob, Json, Limits, Object, Offer, Verb, quoted};

use crate::output;
use crate::proxy::Server;
use crate::tools::{prospect, risk_pack};

/// Below this, values are `any`. It also ends a schema that refers to itself.
const DEEPEST: usize = 4;

pub async fn run(server: &Server) -> Result<()> {
    let (config, pack) = (server.load_config()?, risk_pack()?);
    let mut lines = vec![
        format!("# A draft for `{}`. Tools that read are allowed, and the others need a person.", server.name),
        "# Which is which was guessed from their names, so check it. Tools that are not named here are denied.".into(),
    ];
    let mut actions = BTreeMap::new();
    for tool in server.tools(&config).await? {
        let Some(mapping) = config.mapping(&server.name, &tool.name) else { continue };
        if !Glob(&mapping.action).is_plain()
            || mapping.action.len() > Limits::DEFAULT.action_bytes
            || mapping.action.contains(char::is_whitespace)
        {
            lines.push(format!("# {} is left out, as a rule cannot name it alone.", quoted(&tool.name)));
            continue;
        }
        let impact =
            prospect(&pack, Offer { action: mapping.action.clone(), annotations: tool.annotations }, &[]).impact;
        let declaration = declare(get(&tool.definition, "inputSchema").unwrap_or(&Json::Null), &mapping);
        actions.entry(mapping.action).or_insert((impact, declaration));
    }
    lines.extend(["fallback: deny".into(), String::new(), "actions:".into()]);
    for (action, (impact, declaration)) in &actions {
        lines.push(format!("  {}:  # {impact}", flow(&action.as_str().into())));
        lines.extend(declaration.iter().cloned());
    }
    lines.extend([String::new(), "rules:".into()]);
    for (id, reads, effect) in [("reads", true, "allow"), ("changes", false, "escalate")] {
        let named = actions.iter().filter(|(_, (impact, _))| (impact.verb == Verb::Read) == reads);
        let named: Vec<_> = named.map(|(action, _)| format!("      - {}", flow(&action.as_str().into()))).collect();
        if !named.is_empty() {
            let id = flow(&Json::String(format!("{}-{id}", server.name)));
            lines.extend(
                [format!("  - id: {id}"), format!("    effect: {effect}"), "    action:".into()]
                    .into_iter()
                    .chain(named),
            );
        }
    }
    output::lines(lines)
}

fn declare(schema: &Json, mapping: &Mapping) -> Vec<String> {
    let mut fields = fields(schema, schema, 0);
    mapping.resource.and_then(|name| fields.remove(name));
    let mut lines = vec![format!("    params:{}", if fields.is_empty() { " {}" } else { "" })];
    for (name, field) in &fields {
        let name = mapping.rename.get(name.as_str()).copied().unwrap_or(name);
        lines.push(format!("      {}: {}", flow(&name.into()), written(field)));
    }
    lines.extend(is_open(schema).then(|| "    open: true".into()));
    lines
}

/// With its type first.
fn written(field: &Json) -> String {
    let Some(keys) = field.as_object() else { return flow(field) };
    let (kind, others): (Vec<_>, Vec<_>) = keys.iter().partition(|(key, _)| *key == "type");
    let entries: Vec<_> =
        kind.into_iter().chain(others).map(|(key, value)| format!("{key}: {}", flow(value))).collect();
    format!("{{{}}}", entries.join(", "))
}

fn fields(schema: &Json, root: &Json, depth: usize) -> Object {
    let properties = get(schema, "properties").and_then(Json::as_object).into_iter().flatten();
    let is_required = |name: &str| list(schema, "required").iter().any(|required| required.as_str() == Some(name));
    properties.map(|(name, property)| (name.clone(), field(property, is_required(name), root, depth + 1))).collect()
}

fn field(given: &Json, is_required: bool, root: &Json, depth: usize) -> Json {
    let (schema, is_nullable) = only_choice(given, root);
    let types: Vec<_> = list(schema, "type").iter().chain(get(schema, "type")).filter_map(Json::as_str).collect();
    let values = list(schema, "enum");
    // Only `any` takes a null among a list's items.
    let item = |schema| Some(field(schema, true, root, depth + 1)).filter(|item| get(item, "optional").is_none());
    let bounds =
        [("min", "minimum"), ("max", "maximum")].into_iter().filter_map(|(ours, theirs)| match get(schema, theirs)? {
            Json::Number(bound) => Some((ours, Json::Number(bound.to_decimal().map(|_| bound.clone())?))),
            _ => None,
        });
    let (kind, mut keys): (_, Vec<_>) =
        match types.iter().filter(|kind| **kind != "null").copied().collect::<Vec<_>>().as_slice() {
            _ if depth > DEEPEST => ("any", Vec::new()),
            _ if !values.is_empty()
                && values.iter().all(|value| value.as_str().is_some_and(|word| !word.trim().is_empty())) =>
            {
                ("enum", vec![("values", Json::Array(values.to_vec()))])
            }
            ["string"] => match get(schema, "format").and_then(Json::as_str) {
                Some("email") => ("emails", Vec::new()),
                Some("date-time") => ("timestamp", Vec::new()),
                _ => ("string", Vec::new()),
            },
            [kind @ ("number" | "integer")] => (*kind, bounds.collect()),
            ["boolean"] => ("boolean", Vec::new()),
            ["array"] => ("list", get(schema, "items").and_then(item).map(|item| ("of", item)).into_iter().collect()),
            ["object"]
                if get(schema, "properties").and_then(Json::as_object).is_some_and(|known| !known.is_empty()) =>
            {
                let open = is_open(schema).then_some(("open", Json::Bool(true)));
                ("object", [("fields", Json::Object(fields(schema, root, depth)))].into_iter().chain(open).collect())
            }
            ["object"] => ("map", Vec::new()),
            _ => ("any", Vec::new()),
        };
    let is = |key, value: Json| get(schema, key) == Some(&value);
    let is_optional = !is_required || is_nullable || types.contains(&"null") || is("nullable", Json::Bool(true));
    // A secret inside a value whose parts are not declared makes a secret of the whole.
    let declares_parts = keys.iter().any(|(key, _)| matches!(*key, "fields" | "of"));
    let is_secret = holds_a_secret(given, root, !declares_parts);
    keys.extend(is_optional.then_some(("optional", Json::Bool(true))));
    keys.extend(is_secret.then_some(("secret", Json::Bool(true))));
    if keys.is_empty() { kind.into() } else { Json::object(keys.into_iter().chain([("type", kind.into())])) }
}

/// Whether the schema, or any that it refers to or is made of, marks a value as one that must not be logged.
fn holds_a_secret(schema: &Json, root: &Json, with_parts: bool) -> bool {
    let mut seen = HashSet::new();
    let mut waiting = vec![schema];
    while let Some(schema) = waiting.pop() {
        if !seen.insert(std::ptr::from_ref(schema)) {
            continue;
        }
        if get(schema, "writeOnly") == Some(&Json::Bool(true)) || get(schema, "format") == Some(&"password".into()) {
            return true;
        }
        waiting.extend(referred(schema, root));
        waiting.extend(["allOf", "anyOf", "oneOf"].iter().flat_map(|key| list(schema, key)));
        if with_parts {
            waiting.extend(["items", "additionalProperties"].iter().filter_map(|key| get(schema, key)));
            waiting.extend(list(schema, "prefixItems"));
            let named = ["properties", "patternProperties"].iter().filter_map(|key| get(schema, key)?.as_object());
            waiting.extend(named.flat_map(Object::values));
        }
    }
    false
}

fn referred<'a>(schema: &Json, root: &'a Json) -> Option<&'a Json> {
    get(schema, "$ref")?.as_str()?.strip_prefix("#/")?.split('/').try_fold(root, get)
}

/// The schema that a reference, or a choice between it and null, stands for.
fn only_choice<'a>(schema: &'a Json, root: &'a Json) -> (&'a Json, bool) {
    let choices = list(schema, "anyOf").iter().chain(list(schema, "oneOf"));
    let (nulls, others): (Vec<_>, Vec<_>) =
        choices.partition(|choice| get(choice, "type").and_then(Json::as_str) == Some("null"));
    let schema = if let [only] = others.as_slice() { *only } else { schema };
    (referred(schema, root).unwrap_or(schema), !nulls.is_empty())
}

/// Only if the schema says so. Most leave it unsaid, and take no other arguments.
fn is_open(schema: &Json) -> bool {
    get(schema, "additionalProperties").is_some_and(|more| *more != Json::Bool(false))
}

fn get<'a>(schema: &'a Json, key: &str) -> Option<&'a Json> {
    schema.as_object()?.get(key)
}

fn list<'a>(schema: &'a Json, key: &str) -> &'a [Json] {
    if let Some(Json::Array(items)) = get(schema, key) { items } else { &[] }
}
