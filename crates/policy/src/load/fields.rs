use std::sync::Arc;

use assent_document::{Keys, Node};
use assent_protocol::{Json, quoted};
use rust_decimal::Decimal;

use super::{Loader, keys};
use crate::cel::Regex;
use crate::fields::{Field, Kind, Shape, resolve_path};

/// Each type, and the keys that only it takes.
pub const TYPES: &[(&str, &[&str])] = &[
    ("string", &["pattern", "max_length"]),
    ("number", &["min", "max"]),
    ("integer", &["min", "max"]),
    ("boolean", &[]),
    ("enum", &["values"]),
    ("timestamp", &[]),
    ("emails", &[]),
    ("url", &[]),
    ("path", &["base"]),
    ("list", &["of"]),
    ("map", &["of"]),
    ("object", &["fields", "open"]),
    ("any", &[]),
];

impl Loader<'_> {
    pub(super) fn shape(&self, node: Option<&Node>, closed: bool) -> Shape {
        let entries = node.into_iter().flat_map(|node| node.entries(self.report));
        Shape::new(entries.map(|(name, _, field)| (name.into(), self.field(field))).collect(), closed)
    }

    /// A faulty declaration still counts as one, so that the rules that read it add no errors of their own.
    fn field(&self, node: &Node) -> Field {
        let nothing = Node::null(node.span.clone());
        let keys = if node.is_map() { node } else { &nothing }.keys(self.report, "a field", keys::FIELD);
        let named = if node.is_map() { keys.require("type") } else { Some(node) };
        let kind = named.and_then(|named| named.choice(self.report, "type", TYPES).zip(named.scalar())).and_then(
            |(own_keys, name)| {
                let others = TYPES.iter().flat_map(|(_, keys)| *keys).filter(|key| !own_keys.contains(key));
                others.for_each(|key| keys.forbid(key, &format!("does not apply to the type {name}")));
                self.kind(name, &keys)
            },
        );
        Field {
            kind: kind.unwrap_or(Kind::Faulty),
            optional: keys.flag("optional").unwrap_or(false),
            secret: keys.flag("secret"),
        }
    }

    fn kind(&self, name: &str, keys: &Keys) -> Option<Kind> {
        let item = || Box::new(keys.get("of").map_or(Field::ANY, |of| self.field(of)));
        Some(match name {
            "string" => Kind::String {
                pattern: keys.get("pattern").and_then(|pattern| self.pattern(pattern)),
                max_length: keys.get("max_length").and_then(|length| length.count(self.report)),
            },
            "number" | "integer" => {
                let [min, max] = ["min", "max"].map(|bound| keys.get(bound).and_then(|bound| self.decimal(bound)));
                if let (Some(min), Some(max), Some(at)) = (min, max, keys.get("max"))
                    && min > max
                {
                    self.report.mistake(at.span.clone(), "`max` is below `min`, so no value fits", "swap them");
                }
                Kind::Number { integer: name == "integer", min, max }
            }
            "boolean" => Kind::Boolean,
            "enum" => Kind::Enum(Arc::new(
                keys.require("values")?
                    .names(self.report)
                    .into_iter()
                    .filter_map(|(text, node)| self.word(text, node))
                    .collect(),
            )),
            "timestamp" => Kind::Timestamp,
            "emails" => Kind::Emails,
            "url" => Kind::Url,
            "path" => Kind::Path { base: keys.get("base").and_then(|base| self.base(base)) },
            "list" => {
                let item = item();
                if let Some(of) = keys.get("of").filter(|_| item.optional) {
                    let fix = "remove `optional`, or write `of: any` to let nulls through";
                    self.report.mistake(of.span.clone(), "a list's items cannot be optional", fix);
                }
                Kind::List(item)
            }
            "map" => Kind::Map(item()),
            "object" => match keys.flag("open") {
                Some(true) => Kind::Object(self.shape(keys.get("fields"), false)),
                _ => Kind::Object(self.shape(Some(keys.require("fields")?), true)),
            },
            _ => Kind::Any,
        })
    }

    fn pattern(&self, node: &Node) -> Option<Arc<Regex>> {
        let regex = self.patterns.anchored(node.text(self.report)?);
        regex
            .map_err(|why| self.report.error(node.span.clone(), why, "correct it; single quotes keep backslashes"))
            .ok()
    }

    fn word(&self, text: &str, node: &Node) -> Option<String> {
        match node.json() {
            Json::String(word) => Some(word),
            _ => self.report.fail(
                node.span.clone(),
                format!("an enum's values are strings, and {} is not", quoted(text)),
                "put it in quotes",
            ),
        }
    }

    fn base(&self, node: &Node) -> Option<String> {
        let resolved = resolve_path(node.text(self.report)?, None);
        resolved
            .map_err(|why| self.report.error(node.span.clone(), format!("`base` {why}"), "write it like /srv/app"))
            .ok()
    }

    pub(super) fn decimal(&self, node: &Node) -> Option<Decimal> {
        let exact = node.number(self.report)?.to_decimal();
        exact.or_else(|| {
            self.report.fail(node.span.clone(), "this number cannot be held exactly", "use at most 28 digits")
        })
    }
}
