use std::collections::BTreeMap;

use assent_document::{Kind, Report, flow, parse};
use assent_protocol::{Json, Limits};

use super::Config;

/// A config's text with `pins` in place of its own, and all else as it was. `None` if its layout is in the way.
pub fn with_pins(source: &str, pins: &BTreeMap<String, String>) -> Option<String> {
    let root = parse(&Report::new(source), &Limits::DEFAULT)?;
    let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
    let object = Json::object(pins.iter().map(|(tool, digest)| (tool.as_str(), digest.as_str().into())));
    let lines = pins.iter().map(|(tool, digest)| format!("{newline}  {}: {digest}", flow(&tool.as_str().into())));
    let in_braces = matches!(root.kind, Kind::Map { flow: true, .. });
    let entry = if in_braces { format!("\"pins\": {object}") } else { format!("pins:{}", lines.collect::<String>()) };
    let (span, text) = match root.entry("pins") {
        Some((key, value)) if value.scalar() == Some("") || value.span.is_empty() => {
            (key.span.start..key.span.end + source.get(key.span.end..)?.find(':')? + 1, entry)
        }
        Some((key, value)) => (key.span.start..value.span.end, entry),
        None if in_braces => {
            let comma = if root.json() == Json::object([]) { "" } else { ", " };
            (root.span.start + 1..root.span.start + 1, entry + comma)
        }
        None => {
            let before = if source.is_empty() || source.ends_with('\n') { "" } else { newline };
            (source.len()..source.len(), format!("{before}{entry}{newline}"))
        }
    };
    let changed = [source.get(..span.start)?, &text, source.get(span.end..)?].concat();
    Config::load(&changed).is_ok_and(|config| config.pins == *pins).then_some(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_are_written_into_any_layout_and_replace_the_old_ones() {
        let pins = |tool: &str| BTreeMap::from([(tool.to_owned(), format!("sha256:{}", "ab".repeat(32)))]);
        for source in
            ["", "# mine", "\u{feff}unlisted: judge\r\n", "{}", r#"{"unlisted": "judge"}"#, "pins:\ntools: {}\n"]
        {
            let first = with_pins(source, &pins("a: b")).expect(source);
            assert_eq!(with_pins(&first, &pins("c")), with_pins(source, &pins("c")), "{source}");
        }
    }
}
