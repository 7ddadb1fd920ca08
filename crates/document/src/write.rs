//! Writing values as YAML that reads back the same.

use assent_protocol::{Json, printable};

/// `value` on one line, with quotes only where they are needed.
pub fn flow(value: &Json) -> String {
    match value {
        Json::String(text) => string(text, ""),
        Json::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Json::Object(object) => {
            let entries = object.iter().map(|(key, value)| format!("{}: {}", string(key, ""), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// One `key: value` line of a block mapping, where conditions and sentences need no quotes.
pub fn block(key: &str, value: &Json) -> String {
    let value = value.as_str().map_or_else(|| flow(value), |text| string(text, "<>=!&|()[]\"',+%?"));
    format!("{}: {value}", string(key, ""))
}

fn string(text: &str, also_safe: &str) -> String {
    let reserved = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _.-/*".contains(c) || also_safe.contains(c))
        && !reserved.iter().any(|word| text.eq_ignore_ascii_case(word));
    if plain { text.to_owned() } else { printable(&Json::from(text).to_string()) }
}
