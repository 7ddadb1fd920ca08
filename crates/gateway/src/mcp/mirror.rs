//! The headers in which a stateless request repeats parts of its body. Only the body is ever judged.

use assent_protocol::{Json, Number};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

use super::catalogue::Tool;
use super::request::Request;

pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// The arguments that a tool's schema wants mirrored, by their path.
pub fn marked(schema: &Json) -> Vec<(HeaderName, Vec<String>)> {
    let properties = schema.as_object().and_then(|schema| schema.get("properties")?.as_object());
    let mut found = Vec::new();
    for (name, property) in properties.into_iter().flatten() {
        let mark = property.as_object().and_then(|property| property.get("x-mcp-header")?.as_str());
        found.extend(mark.and_then(|mark| Some((format!("mcp-param-{mark}").parse().ok()?, vec![name.clone()]))));
        found.extend(marked(property).into_iter().map(|(header, path)| (header, [vec![name.clone()], path].concat())));
    }
    found
}

/// Makes `headers` say what the body does.
pub fn write(headers: &mut HeaderMap, request: &Request, tool: Option<&Tool>) {
    let is_unchecked = |(name, value): &(&HeaderName, &HeaderValue)| match name.as_str() {
        "mcp-method" => *value != request.method(),
        other => other == "mcp-name" || other.starts_with("mcp-param-"),
    };
    let unchecked: Vec<_> = headers.iter().filter(is_unchecked).map(|(name, _)| name.clone()).collect();
    unchecked.iter().for_each(|name| _ = headers.remove(name));
    for (name, value) in expected(request, tool) {
        let text = value.map(|value| value.as_str().map_or_else(|| value.canonical(), encode));
        match text.and_then(|text| HeaderValue::try_from(text).ok()) {
            Some(value) => headers.insert(name, value),
            None => headers.remove(name),
        };
    }
}

/// The first header that is missing, or differs from the body.
pub fn mismatch(headers: &HeaderMap, request: &Request, tool: Option<&Tool>) -> Option<HeaderName> {
    let agrees = |name: &HeaderName, value: &Option<Json>| {
        let sent: Vec<_> = headers.get_all(name).iter().map(decode).collect();
        match (sent.as_slice(), value) {
            ([], None) => true,
            ([Some(text)], Some(Json::String(value))) => text == value,
            ([Some(text)], Some(Json::Number(value))) => Number::parse(text).as_ref() == Some(value),
            ([Some(text)], Some(value)) => *text == value.to_string(),
            _ => false,
        }
    };
    expected(request, tool).into_iter().find(|(name, value)| !agrees(name, value)).map(|(name, _)| name)
}

fn expected(request: &Request, tool: Option<&Tool>) -> Vec<(HeaderName, Option<Json>)> {
    let Some(version) = request.stateless_version() else { return Vec::new() };
    let mut all = vec![
        (PROTOCOL_VERSION, Some(version.into())),
        (HeaderName::from_static("mcp-method"), Some(request.method().into())),
    ];
    let named_by = match request.method() {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    };
    all.extend(named_by.map(|key| (HeaderName::from_static("mcp-name"), request.text(key).map(Json::from))));
    for (header, path) in tool.iter().flat_map(|tool| &tool.mirrored) {
        let value = path.iter().fold(request.params.get("arguments"), |value, key| value?.as_object()?.get(key));
        all.push((
            header.clone(),
            value.filter(|value| matches!(value, Json::String(_) | Json::Number(_) | Json::Bool(_))).cloned(),
        ));
    }
    all
}

fn encode(text: &str) -> String {
    let is_fit =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && encoded(text).is_none();
    if is_fit { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    encoded(text).map_or(Some(text.into()), |encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok())
}

fn encoded(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}
