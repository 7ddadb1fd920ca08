//! Changes to a config's text that touch no byte beyond the values they are about.

use assent_document::{Kind, Node, Span};
use assent_protocol::{Json, printable};

use super::syntax::Syntax;

pub struct Edits<'a> {
    source: &'a str,
    syntax: Syntax,
    changes: Vec<(Span, String)>,
}

impl<'a> Edits<'a> {
    pub fn new(source: &'a str, syntax: Syntax) -> Self {
        Self { source, syntax, changes: Vec::new() }
    }

    pub fn set(&mut self, value: &Node, text: &str) {
        self.changes.push((value.span.clone(), string(text)));
    }

    pub fn rename(&mut self, key: &Node, name: &str) {
        self.changes.push((key.span.clone(), self.key(name)));
    }

    /// Whether the key is the start of a longer one, as TOML's `a.b = 1`.
    pub fn is_dotted(&self, key: &Node) -> bool {
        self.source.get(key.span.end..).is_some_and(|rest| rest.trim_start().starts_with('.'))
    }

    /// Puts `items` in the place of the first `count` of the list `args`, which is made beside `anchor` if need be.
    pub fn splice_args(&mut self, entry: &Node, anchor: &(Node, Node), count: usize, items: &[String]) -> Option<()> {
        let items: Vec<_> = items.iter().map(|item| string(item)).collect();
        let Some((key, list)) = entry.entry("args") else {
            self.add_args(entry, anchor, &format!("[{}]", items.join(", ")));
            return Some(());
        };
        let Kind::List { items: old, flow } = &list.kind else { return None };
        let between = anchor.1.span.end..key.span.start;
        let change = match (old.first(), old.get(count)) {
            (Some(first), Some(kept)) => {
                let separator = if *flow {
                    ", ".into()
                } else {
                    format!("{}{}- ", self.newline(), self.indent(self.source.get(..first.span.start)?.rfind('-')?))
                };
                (first.span.start..kept.span.start, items.iter().map(|item| format!("{item}{separator}")).collect())
            }
            _ if items.is_empty() && self.only_separates(entry, anchor, between) => {
                (anchor.1.span.end..list.span.end, String::new())
            }
            _ if *flow => (list.span.clone(), format!("[{}]", items.join(", "))),
            _ => (key.span.end..list.span.end, format!(": [{}]", items.join(", "))),
        };
        self.changes.push(change);
        Some(())
    }

    /// `None` if two changes meet, as they do where YAML entries share an anchor.
    pub fn apply(mut self) -> Option<String> {
        self.changes.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut text, mut done) = (String::new(), 0);
        for (span, new) in &self.changes {
            text.extend([self.source.get(done..span.start)?, new]);
            done = span.end;
        }
        Some(text + self.source.get(done..)?)
    }

    fn add_args(&mut self, entry: &Node, anchor: &(Node, Node), list: &str) {
        let sign = if self.syntax == Syntax::Toml { " = " } else { ": " };
        let text = format!("{}{}{sign}{list}", self.separator(entry, anchor), self.key("args"));
        self.changes.push((anchor.1.span.end..anchor.1.span.end, text));
    }

    /// Whether `span` holds nothing but what stands between two keys of `entry`.
    fn only_separates(&self, entry: &Node, anchor: &(Node, Node), span: Span) -> bool {
        self.source.get(span).is_some_and(|between| between.trim() == self.separator(entry, anchor).trim())
    }

    /// What leads from one value of `entry` to another key, laid out like `anchor`.
    fn separator(&self, entry: &Node, (key, _): &(Node, Node)) -> String {
        let before = self.line_up_to(key.span.start);
        match (&entry.kind, self.syntax) {
            (Kind::Map { flow: true, .. }, _) if before.trim().is_empty() => format!(",{}{before}", self.newline()),
            (Kind::Map { flow: true, .. }, _) => ", ".into(),
            // A dotted key repeats its path.
            (_, Syntax::Toml) => format!("{}{before}", self.newline()),
            _ => format!("{}{}", self.newline(), self.indent(key.span.start)),
        }
    }

    fn line_up_to(&self, at: usize) -> &'a str {
        self.source.get(..at).and_then(|before| before.rsplit(['\n', '\r', '\u{feff}']).next()).unwrap_or_default()
    }

    fn indent(&self, at: usize) -> String {
        " ".repeat(self.line_up_to(at).chars().count())
    }

    fn newline(&self) -> &'static str {
        if self.source.contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn key(&self, name: &str) -> String {
        if self.syntax == Syntax::Json { string(name) } else { name.into() }
    }
}

/// A JSON string is one in YAML and TOML too.
fn string(text: &str) -> String {
    printable(&Json::from(text).to_string())
}
