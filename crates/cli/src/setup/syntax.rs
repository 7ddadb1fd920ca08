//! JSON with comments, YAML and TOML, read into one tree that knows where each value stands.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use assent_document::{Kind, Node, Report, Span};
use assent_protocol::Limits;
use jsonc_parser::ParseOptions;
use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use toml_edit::{Item, TableLike};

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    Yaml,
    Toml,
}

impl Syntax {
    /// An error gives its line and does not quote it, as these files hold secrets.
    pub fn parse(self, source: &str) -> Result<Node> {
        let line = |at: usize| source.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
        // As long as the byte-order mark, so that every place stays where it is.
        let unmarked = source.strip_prefix('\u{feff}').map(|rest| format!("   {rest}"));
        let text = unmarked.as_deref().unwrap_or(source);
        match self {
            Self::Json => {
                let options = ParseOptions {
                    allow_missing_commas: false,
                    allow_loose_object_property_names: false,
                    ..Default::default()
                };
                let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options);
                let parsed = parsed.map_err(|error| {
                    anyhow!("line {} is not valid JSON: {}", line(error.range().start), error.kind())
                })?;
                Ok(parsed.value.as_ref().map_or(Node::null(0..0), of_json))
            }
            Self::Toml => {
                let parsed = toml_edit::Document::parse(text);
                let parsed = parsed.map_err(|error| {
                    anyhow!(
                        "line {} is not valid TOML: {}",
                        line(error.span().unwrap_or_default().start),
                        error.message()
                    )
                })?;
                Ok(of_toml(parsed.as_item()))
            }
            Self::Yaml => {
                let report = Report::new(source);
                let root = assent_document::parse(&report, &Limits::DEFAULT);
                match (root, report.finish().first()) {
                    (Some(root), None) => Ok(root),
                    (_, fault) => bail!(
                        "{}",
                        fault.map(|fault| format!("line {}: {}", fault.line, fault.message)).unwrap_or_default()
                    ),
                }
            }
        }
    }
}

fn scalar(span: Span, text: &str, quoted: bool) -> Node {
    Node { span, kind: Kind::Scalar { text: text.into(), quoted } }
}

fn of_json(value: &Value) -> Node {
    let span = value.start()..value.end();
    let kind = match value {
        Value::StringLit(text) => return scalar(span, &text.value, true),
        Value::NumberLit(number) => return scalar(span, number.value, false),
        Value::BooleanLit(flag) => return scalar(span, &flag.value.to_string(), false),
        Value::NullKeyword(_) => return Node::null(span),
        Value::Array(array) => Kind::List { items: array.elements.iter().map(of_json).collect(), flow: true },
        Value::Object(object) => {
            // Of a key that is repeated, clients take the last.
            let (mut entries, mut seen) = (Vec::new(), HashSet::new());
            for property in object.properties.iter().rev().filter(|property| seen.insert(property.name.as_str())) {
                let key = scalar(property.name.start()..property.name.end(), property.name.as_str(), true);
                entries.push((key, of_json(&property.value)));
            }
            entries.reverse();
            Kind::Map { entries: entries.into(), flow: true }
        }
    };
    Node { span, kind }
}

fn of_toml(item: &Item) -> Node {
    match (item.as_value(), item.as_table()) {
        (Some(value), _) => of_toml_value(value),
        (_, Some(table)) => of_toml_table(table, item.span().unwrap_or_default(), false),
        _ => Node::null(0..0),
    }
}

fn of_toml_value(value: &toml_edit::Value) -> Node {
    let span = value.span().unwrap_or_default();
    match value {
        toml_edit::Value::String(text) => scalar(span, text.value(), true),
        toml_edit::Value::Boolean(flag) => scalar(span, &flag.value().to_string(), false),
        toml_edit::Value::Array(items) => {
            Node { span, kind: Kind::List { items: items.iter().map(of_toml_value).collect(), flow: true } }
        }
        toml_edit::Value::InlineTable(table) => of_toml_table(table, span, true),
        _ => Node::null(span),
    }
}

fn of_toml_table(table: &dyn TableLike, span: Span, flow: bool) -> Node {
    let key = |name| scalar(table.key(name).and_then(|key| key.span()).unwrap_or_default(), name, true);
    Node {
        span,
        kind: Kind::Map { entries: table.iter().map(|(name, item)| (key(name), of_toml(item))).collect(), flow },
    }
}
