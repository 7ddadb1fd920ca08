//! The log for spreadsheets.

use assent_protocol::{Json, Object, Record, printable};

const COLUMNS: [&str; 17] = [
    "seq",
    "time",
    "kind",
    "decision_id",
    "agent",
    "on_behalf_of",
    "session",
    "action",
    "resource",
    "parameters",
    "facts",
    "verdict",
    "code",
    "rule",
    "reason",
    "observed",
    "detail",
];

/// With a byte-order mark, without which Excel takes UTF-8 for something else.
pub fn heading() -> Vec<u8> {
    format!("\u{feff}{}\r\n", COLUMNS.join(",")).into_bytes()
}

pub fn row(record: Record) -> String {
    let object = |object: Object| if object.is_empty() { String::new() } else { Json::Object(object).to_string() };
    let mut cells = vec![("time", record.time().to_string())];
    match record {
        Record::Decision(one) => cells.extend([
            ("seq", one.seq.to_string()),
            ("kind", one.kind.to_string()),
            ("decision_id", one.decision_id.to_string()),
            ("agent", one.agent),
            ("on_behalf_of", one.on_behalf_of.unwrap_or_default()),
            ("session", one.session.unwrap_or_default()),
            ("action", one.action),
            ("resource", one.resource.unwrap_or_default()),
            ("parameters", object(one.parameters)),
            ("facts", object(one.facts)),
            ("verdict", one.verdict.to_string()),
            ("code", one.code.to_string()),
            ("rule", one.rule.unwrap_or_default()),
            ("reason", one.reason),
            ("observed", one.observed.map(|real| real.verdict.to_string()).unwrap_or_default()),
            ("detail", one.rewritten.map(object).unwrap_or_default()),
        ]),
        Record::Outcome(one) => cells.extend([
            ("seq", one.seq.to_string()),
            ("kind", one.kind.to_string()),
            ("decision_id", one.decision_id.to_string()),
            ("agent", one.agent),
            ("detail", serde_json::to_string(&one.outcome).unwrap_or_default()),
        ]),
        Record::Act(one) => cells.extend([
            ("seq", one.seq.to_string()),
            ("kind", one.kind.to_string()),
            ("agent", one.by),
            ("action", one.act),
            ("detail", one.detail.to_string()),
        ]),
    }
    let cell =
        |column| cells.iter().find(|(name, _)| *name == column).map_or_else(String::new, |(_, text)| quote(text));
    COLUMNS.map(cell).join(",") + "\r\n"
}

/// An apostrophe goes before whatever could start a formula: at the start, and after a semicolon, where
/// spreadsheets in much of the world begin a new cell.
fn quote(text: &str) -> String {
    let (mut quoted, mut may_start_cell) = (String::from('"'), true);
    for c in printable(text).chars() {
        if may_start_cell && "=+-@＝＋－＠".contains(c) {
            quoted.push('\'');
        }
        quoted.extend(std::iter::repeat_n(c, if c == '"' { 2 } else { 1 }));
        may_start_cell = c == ';' || may_start_cell && (c.is_whitespace() || c == '"');
    }
    quoted + "\""
}
