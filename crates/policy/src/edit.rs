//! Changing one rule in a policy's text, and leaving the rest as its author wrote it.

use assent_document::{Kind, Node, Report, Span, block, flow, parse};
use assent_protocol::{Json, Limits, Object, printable};

use crate::load::keys;

pub enum Edit {
    Add(Object),
    Replace(String, Object),
    Delete(String),
}

#[derive(Debug, PartialEq)]
pub enum EditError {
    NoSuchRule,
    IdTaken,
    /// The change would reach other parts of the policy, through an anchor or an alias.
    Entangled,
}

/// The rules of a policy that has been loaded before.
pub fn rules_of(source: &str) -> Vec<Json> {
    let root = parse(&Report::new(source), &Limits::STORED);
    root.as_ref().map(rule_nodes).unwrap_or_default().iter().map(Node::json).collect()
}

impl Edit {
    /// The new text. It has yet to be loaded: only the edit is checked here, not the rule.
    pub fn apply(&self, source: &str) -> Result<String, EditError> {
        let root = parse(&Report::new(source), &Limits::STORED).ok_or(EditError::Entangled)?;
        let (text, nodes) =
            (Text { source, is_json: Json::parse(source.as_bytes(), Limits::DEEPEST).is_ok() }, rule_nodes(&root));
        let place = |id: &str| nodes.iter().position(|rule| rule.get("id").and_then(Node::scalar) == Some(id));
        let mut rules: Vec<_> = nodes.iter().map(Node::json).collect();
        let change = match self {
            Self::Add(rule) if rule.get("id").and_then(Json::as_str).and_then(place).is_some() => {
                return Err(EditError::IdTaken);
            }
            Self::Add(rule) => {
                rules.push(Json::Object(rule.clone()));
                text.add(&root, rule)
            }
            Self::Replace(id, rule) => {
                let place = place(id).ok_or(EditError::NoSuchRule)?;
                rules.splice(place..=place, [Json::Object(rule.clone())]);
                nodes.get(place).map(|old| text.replace(old, rule))
            }
            Self::Delete(id) => {
                let place = place(id).ok_or(EditError::NoSuchRule)?;
                rules.remove(place);
                text.delete(&root, place)
            }
        };
        let edited = change.and_then(|(span, new)| text.splice(span, &new)).ok_or(EditError::Entangled)?;

        // Whatever the layout was, the result has to mean the old policy with this one change.
        let meaning = |root: &Node, rules| {
            let mut top = root.json().as_object().cloned().unwrap_or_default();
            top.insert("rules".into(), Json::Array(rules));
            top
        };
        let report = Report::new(&edited);
        let after = parse(&report, &Limits::STORED)
            .map(|root| meaning(&root, rule_nodes(&root).iter().map(Node::json).collect()));
        if report.error_count() == 0 && after == Some(meaning(&root, rules)) {
            Ok(edited)
        } else {
            Err(EditError::Entangled)
        }
    }
}

fn rule_nodes(root: &Node) -> &[Node] {
    if let Some(Node { kind: Kind::List { items, .. }, .. }) = root.get("rules") { items } else { &[] }
}

struct Text<'a> {
    source: &'a str,
    is_json: bool,
}

type Change = (Span, String);

impl Text<'_> {
    fn add(&self, root: &Node, rule: &Object) -> Option<Change> {
        let at = |place: usize, new| Some((place..place, new));
        let item = |indent| format!("\n{0}- {1}", " ".repeat(indent), self.block(rule, indent + 2));
        match (root.entry("rules"), &root.kind) {
            (Some((_, list @ Node { kind: Kind::List { items, flow }, .. })), _) => match (items.last(), flow) {
                (None, _) => at(list.span.start + 1, self.flow(rule)),
                (Some(last), true) => {
                    let before = self.source.get(self.line_start(last.span.start)..last.span.start)?;
                    let gap = if before.trim().is_empty() { format!("\n{before}") } else { " ".into() };
                    at(last.span.end, format!(",{gap}{}", self.flow(rule)))
                }
                (Some(last), false) => at(self.line_end(self.end(last)), item(self.column(self.dash(last)?))),
            },
            (Some((_, null)), Kind::Map { flow: true, .. }) => {
                Some((null.span.clone(), format!("[{}]", self.flow(rule))))
            }
            (Some((key, null)), _) => {
                let end = self.line_end(key.span.end);
                let comment = self.source.get(null.span.end.clamp(key.span.end, end)..end)?.trim_start_matches(':');
                Some((key.span.end..end, format!(":{comment}{}", item(self.column(key.span.start) + 2))))
            }
            (None, Kind::Map { flow: true, entries }) => {
                let (place, comma) =
                    entries.last().map_or((root.span.start + 1, ""), |(_, last)| (last.span.end, ", "));
                at(place, format!("{comma}\"rules\": [{}]", self.flow(rule)))
            }
            (None, Kind::Map { .. }) => {
                let indent = self.column(root.span.start);
                at(self.line_end(self.end(root)), format!("\n\n{}rules:{}", " ".repeat(indent), item(indent + 2)))
            }
            (None, _) => {
                at(self.source.len(), format!("{}rules:{}\n", if self.source.is_empty() { "" } else { "\n" }, item(2)))
            }
        }
    }

    fn replace(&self, old: &Node, rule: &Object) -> Change {
        let is_block = matches!(old.kind, Kind::Map { flow: false, .. });
        let new = if is_block { self.block(rule, self.column(old.span.start)) } else { self.flow(rule) };
        (old.span.start..self.end(old), new)
    }

    fn delete(&self, root: &Node, place: usize) -> Option<Change> {
        let Kind::List { items, flow } = &root.get("rules")?.kind else { return None };
        let old = items.get(place)?;
        if !flow {
            let end = self.line_end(self.end(old));
            let next_line = self.source.get(end..)?.find('\n').map_or(end, |to_break| end + to_break + 1);
            return Some((self.line_start(self.dash(old)?)..next_line, String::new()));
        }
        let after = self.source.get(old.span.end..)?;
        let span =
            match (after.trim_start().strip_prefix(','), place.checked_sub(1).and_then(|before| items.get(before))) {
                (Some(rest), _) => old.span.start..self.source.len() - rest.trim_start().len(),
                (None, Some(before)) if self.source.get(before.span.end..old.span.start)?.trim() == "," => {
                    before.span.end..old.span.end
                }
                (None, _) => old.span.clone(),
            };
        Some((span, String::new()))
    }

    fn splice(&self, span: Span, new: &str) -> Option<String> {
        let line_break = if self.source.contains("\r\n") { "\r\n" } else { "\n" };
        Some([self.source.get(..span.start)?, &new.replace('\n', line_break), self.source.get(span.end..)?].concat())
    }

    fn block(&self, rule: &Object, indent: usize) -> String {
        let lines: Vec<_> = in_order(rule).map(|(key, value)| block(key, value)).collect();
        if lines.is_empty() { "{}".into() } else { lines.join(&format!("\n{}", " ".repeat(indent))) }
    }

    fn flow(&self, rule: &Object) -> String {
        let write = |value: &Json| if self.is_json { printable(&value.to_string()) } else { flow(value) };
        let entries: Vec<_> =
            in_order(rule).map(|(key, value)| format!("{}: {}", write(&key.as_str().into()), write(value))).collect();
        format!("{{{}}}", entries.join(", "))
    }

    /// Where a node's last visible character ends. A block scalar's span takes in the blank lines after it.
    fn end(&self, node: &Node) -> usize {
        self.source.get(..node.span.end).unwrap_or_default().trim_end().len()
    }

    /// The `-` that opens an item of a block list.
    fn dash(&self, item: &Node) -> Option<usize> {
        let mut end = item.span.start;
        loop {
            let start = self.line_start(end);
            let line = self.source.get(start..end)?;
            if line.trim_start().starts_with('-') {
                return Some(end - line.trim_start().len());
            }
            end = start.checked_sub(1)?;
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.source.get(..at).and_then(|before| before.rfind(['\n', '\r'])).map_or(0, |line_break| line_break + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.source.get(at..).and_then(|after| after.find(['\n', '\r'])).map_or(self.source.len(), |length| at + length)
    }

    fn column(&self, at: usize) -> usize {
        self.source.get(self.line_start(at)..at).unwrap_or_default().trim_start_matches('\u{feff}').len()
    }
}

/// In the order that people write them.
fn in_order(rule: &Object) -> impl Iterator<Item = (&String, &Json)> {
    let mut entries: Vec<_> = rule.iter().collect();
    entries.sort_by_key(|(key, _)| keys::RULE.iter().position(|known| known == key).unwrap_or(usize::MAX));
    entries.into_iter()
}
