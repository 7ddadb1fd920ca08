//! Values with places to fill, such as `{params.order_id}`.

use assent_document::{Kind, Node, Report};
use assent_protocol::{Json, Object, quoted};
use hyper::HeaderMap;

pub enum Template {
    Fixed(Json),
    /// A text that is one place and nothing else keeps the type of what fills it.
    Place(Root, String),
    Text(Vec<Template>),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Root {
    Params,
    Facts,
    Item,
    Meta,
    Header,
}

/// What there is to fill places with.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// As the client sent them.
    pub params: &'a Object,
    pub meta: Option<&'a Object>,
    pub headers: &'a HeaderMap,
    pub facts: Option<&'a Object>,
    pub item: Option<&'a Json>,
}

/// What a template may read where it stands.
pub struct Reach<'a> {
    pub roots: &'a [(&'a str, Root)],
    pub facts: &'a [&'a str],
}

impl Template {
    pub fn read(node: &Node, report: &Report, reach: &Reach) -> Self {
        let read = |node| Self::read(node, report, reach);
        match (&node.kind, node.json()) {
            (Kind::List { items, .. }, _) => Self::List(items.iter().map(read).collect()),
            (Kind::Map { .. }, _) => Self::Map(
                node.entries(report)
                    .map(|(name, key, value)| {
                        // YAML takes `{params.id}` without quotes for a mapping.
                        if value.is_null() && reach.roots.iter().any(|(root, _)| name.split('.').next() == Some(root)) {
                            report.error(key.span.clone(), "this reads as a mapping", "put the braces in quotes");
                        }
                        (name.to_owned(), read(value))
                    })
                    .collect(),
            ),
            (_, Json::String(text)) => Self::text(&text, node, report, reach).unwrap_or(Self::Fixed(Json::Null)),
            (_, fixed) => Self::Fixed(fixed),
        }
    }

    fn text(mut text: &str, node: &Node, report: &Report, reach: &Reach) -> Option<Self> {
        let mut parts = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            parts.extend((!before.is_empty()).then(|| Self::Fixed(before.into())));
            if let Some(rest) = rest.strip_prefix('{') {
                parts.push(Self::Fixed("{".into()));
                text = rest;
                continue;
            }
            let Some((place, rest)) = rest.split_once('}') else {
                return report.fail(node.span.clone(), "a `{` is not closed", "close it, or write `{{` for a brace");
            };
            parts.push(Self::place(place.trim(), node, report, reach)?);
            text = rest;
        }
        parts.extend((!text.is_empty()).then(|| Self::Fixed(text.into())));
        if parts.len() == 1 { parts.pop() } else { Some(Self::Text(parts)) }
    }

    fn place(place: &str, node: &Node, report: &Report, reach: &Reach) -> Option<Self> {
        let (name, path) = place.split_once('.').unwrap_or((place, ""));
        let (first, span) = (path.split('.').next().unwrap_or_default(), node.span.clone());
        match reach.roots.iter().find(|(known, _)| *known == name) {
            None => report.unknown(
                span,
                format!("{} cannot be read here", quoted(name)),
                name,
                reach.roots.iter().map(|root| root.0),
            ),
            Some((_, root)) if path.is_empty() && *root != Root::Item => {
                report.error(
                    span,
                    format!("{} needs a name after it", quoted(name)),
                    format!("write `{{{name}.NAME}}`"),
                );
            }
            Some((_, Root::Facts)) if !reach.facts.contains(&first) => {
                report.unknown(span, format!("no fact {} is found before this", quoted(first)), first, reach.facts);
            }
            Some((_, root)) => return Some(Self::Place(*root, path.into())),
        }
        None
    }

    /// `None` if a place has nothing to fill it.
    pub fn fill(&self, scope: Scope) -> Option<Json> {
        let filled = match self {
            Self::Fixed(value) => return Some(value.clone()),
            Self::Place(Root::Params, path) => within(scope.params, path)?.clone(),
            Self::Place(Root::Facts, path) => within(scope.facts?, path)?.clone(),
            Self::Place(Root::Meta, path) => within(scope.meta?, path)?.clone(),
            Self::Place(Root::Item, path) => follow(scope.item?, path)?.clone(),
            Self::Place(Root::Header, name) => scope.headers.get(name)?.to_str().ok()?.into(),
            Self::Text(parts) => Json::String(parts.iter().map(|part| part.fill_text(scope)).collect::<Option<_>>()?),
            Self::List(items) => Json::Array(items.iter().map(|item| item.fill(scope)).collect::<Option<_>>()?),
            Self::Map(entries) => Json::Object(
                entries.iter().map(|(key, value)| Some((key.clone(), value.fill(scope)?))).collect::<Option<_>>()?,
            ),
        };
        (filled != Json::Null).then_some(filled)
    }

    pub fn fill_text(&self, scope: Scope) -> Option<String> {
        match self.fill(scope)? {
            Json::String(text) => Some(text),
            Json::Array(_) | Json::Object(_) => None,
            scalar => Some(scalar.to_string()),
        }
    }
}

/// The part of `value` at a path of names and list positions, such as `items.0.price`.
pub fn follow<'a>(value: &'a Json, path: &str) -> Option<&'a Json> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        _ if path.is_empty() => Some(value),
        Json::Object(object) => within(object, path),
        Json::Array(items) => follow(items.get(first.parse::<usize>().ok()?)?, rest),
        _ => None,
    }
}

/// A name may have dots of its own, as those in `_meta` do.
fn within<'a>(object: &'a Object, path: &str) -> Option<&'a Json> {
    let nested = || path.split_once('.').and_then(|(first, rest)| follow(object.get(first)?, rest));
    nested().or_else(|| object.get(path))
}
