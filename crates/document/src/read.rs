//! Reading a node as what its place calls for.

use std::time::Duration;

use assent_protocol::{Json, Number, Word, parse_duration, quoted};

use crate::{Kind, Node, Report};

/// A mapping whose keys have been checked against those that its place takes.
pub struct Keys<'a> {
    node: &'a Node,
    report: &'a Report<'a>,
    what: &'static str,
    known: &'static [&'static str],
}

impl<'a> Keys<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        debug_assert!(self.known.contains(&key), "{key} is not a key of {}", self.what);
        self.node.get(key)
    }

    pub fn require(&self, key: &str) -> Option<&'a Node> {
        // A node of another kind has been reported already.
        if self.get(key).is_none() && (self.node.is_map() || self.node.is_null()) {
            self.report.error(self.node.span.clone(), format!("{} needs `{key}`", self.what), format!("add `{key}:`"));
        }
        self.get(key)
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.get(key)?.text(self.report)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.flag(self.report)
    }

    pub fn word<W: Word>(&self, key: &'static str) -> Option<W> {
        self.get(key)?.word(self.report, key)
    }

    /// The entries of the mapping under `key`, if any.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&'a str, &'a Node, &'a Node)> + use<'a> {
        self.get(key).map(|node| node.entries(self.report)).into_iter().flatten()
    }

    /// The items of the list under `key`, if any.
    pub fn items(&self, key: &str) -> &'a [Node] {
        self.get(key).map_or(&[], |node| node.items(self.report))
    }

    /// Reports `key` if it is there, as having no meaning in this case.
    pub fn forbid(&self, key: &str, because: &str) {
        if let Some((key_node, _)) = self.node.entry(key) {
            self.report.error(key_node.span.clone(), format!("`{key}` {because}"), "remove it");
        }
    }
}

impl Node {
    /// `what` names the mapping in messages, as in "a rule".
    pub fn keys<'a>(&'a self, report: &'a Report<'a>, what: &'static str, known: &'static [&'static str]) -> Keys<'a> {
        for (name, key, _) in self.entries(report).filter(|(name, ..)| !known.contains(name)) {
            report.unknown(key.span.clone(), format!("unknown key {} in {what}", quoted(name)), name, known);
        }
        Keys { node: self, report, what, known }
    }

    /// Each name, with its key and its value. Null is an empty mapping.
    pub fn entries<'a>(&'a self, report: &Report) -> impl Iterator<Item = (&'a str, &'a Self, &'a Self)> + use<'a> {
        let entries: &[_] = match &self.kind {
            Kind::Map { entries, .. } => entries,
            _ if self.is_null() => &[],
            _ => self.expected(report, "a mapping", "write `name: value` lines").unwrap_or_default(),
        };
        entries.iter().filter_map(|(key, value)| Some((key.scalar()?, key, value)))
    }

    /// Null is an empty list.
    pub fn items(&self, report: &Report) -> &[Self] {
        match &self.kind {
            Kind::List { items, .. } => items,
            _ if self.is_null() => &[],
            _ => self.expected(report, "a list", "start each item with `- `, or write `[a, b]`").unwrap_or_default(),
        }
    }

    /// A list that may not be empty, or one item on its own.
    pub fn one_or_more(&self, report: &Report) -> &[Self] {
        match &self.kind {
            Kind::List { items, .. } if !items.is_empty() => items,
            Kind::Scalar { .. } | Kind::Map { .. } if !self.is_null() => std::slice::from_ref(self),
            _ => report
                .fail(self.span.clone(), "this list is empty", "name at least one, or remove the key")
                .unwrap_or_default(),
        }
    }

    /// The texts of [`Self::one_or_more`], with their nodes.
    pub fn names(&self, report: &Report) -> Vec<(&str, &Self)> {
        self.one_or_more(report).iter().filter_map(|item| Some((item.text(report)?, item))).collect()
    }

    pub fn text(&self, report: &Report) -> Option<&str> {
        let text = self.scalar().filter(|text| !self.is_null() && !text.trim().is_empty());
        text.or_else(|| self.expected(report, "text", "write it on this line, in quotes if it has punctuation"))
    }

    pub fn flag(&self, report: &Report) -> Option<bool> {
        if let Json::Bool(flag) = self.json() {
            return Some(flag);
        }
        self.expected(report, "true or false", "write `true` or `false`, without quotes")
    }

    pub fn number(&self, report: &Report) -> Option<Number> {
        if let Json::Number(number) = self.json() {
            return Some(number);
        }
        self.expected(report, "a number", "write it like 1000 or 0.5, with no quotes, units or separators")
    }

    pub fn count(&self, report: &Report) -> Option<u64> {
        let count = self.number(report)?.canonical().parse().ok();
        count.or_else(|| report.fail(self.span.clone(), "expected a whole number, 0 or more", "write it like 100"))
    }

    pub fn duration(&self, report: &Report) -> Option<Duration> {
        let text = self.text(report)?;
        parse_duration(text)
            .map_err(|form| report.error(self.span.clone(), format!("{} is not a duration", quoted(text)), form))
            .ok()
    }

    pub fn word<W: Word>(&self, report: &Report, what: &str) -> Option<W> {
        let choices: Vec<_> = W::ALL.iter().map(|word| (word.as_str(), *word)).collect();
        self.choice(report, what, &choices)
    }

    pub fn choice<T: Clone>(&self, report: &Report, what: &str, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text(report)?;
        let found = choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| choice.clone());
        if found.is_none() {
            let message = format!("unknown {what} {}", quoted(text));
            report.unknown(self.span.clone(), message, text, choices.iter().map(|(name, _)| name));
        }
        found
    }

    fn expected<T>(&self, report: &Report, wanted: &str, suggestion: &str) -> Option<T> {
        let found = match &self.kind {
            Kind::Scalar { text, .. } if self.is_null() || text.trim().is_empty() => "nothing",
            Kind::Scalar { .. } => self.json().kind(),
            Kind::List { .. } => "a list",
            Kind::Map { .. } => "a mapping",
        };
        report.fail(self.span.clone(), format!("expected {wanted}, found {found}"), suggestion)
    }
}
