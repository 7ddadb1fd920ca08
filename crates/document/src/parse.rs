use std::collections::{HashMap, HashSet};

use assent_protocol::{Limits, quoted};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, StructureStyle};

use crate::{Kind, Node, Report, Span};

const QUOTE_IT: &str = "put the value in quotes if it starts with `*`, `!`, `&` or a quote, or holds `: `, ` #` or, \
                        between braces, a comma or bracket; otherwise check the indentation";

/// Parses the report's source, as YAML or JSON. `None` if it could not be read to its end.
pub fn parse(report: &Report, limits: &Limits) -> Option<Node> {
    let source = report.source();
    if source.len() > limits.policy_bytes {
        let message = format!("the file has {} bytes, and the limit is {}", source.len(), limits.policy_bytes);
        return report.fail(0..0, message, "make it smaller, or raise the limit");
    }
    if let Some(at) = source.find('\0') {
        return report.fail(at..at + 1, "the file holds a NUL character", "save it as UTF-8 text");
    }
    let options = granit_parser::options! {
        flow_nesting_limit: Limits::DEEPEST + 1,
        block_nesting_limit: Limits::DEEPEST + 1,
    };
    let events = Parser::new_from_str_with_options(source, options);
    Builder { events, report, limits, anchors: HashMap::new(), size: 0, deepest: 0 }.document()
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    report: &'a Report<'a>,
    limits: &'a Limits,
    anchors: HashMap<usize, Anchor>,
    /// Bytes so far, as if aliases were written out.
    size: usize,
    /// The greatest depth within the node that is being built.
    deepest: usize,
}

#[derive(Clone)]
struct Anchor {
    kind: Kind,
    size: usize,
    height: usize,
}

impl<'a> Builder<'a> {
    fn document(mut self) -> Option<Node> {
        let mut root = Node::null(0..0);
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Some(root),
                (event, span) if event.is_node() => match self.node(event, span, 0)? {
                    nothing if nothing.is_null() => {}
                    first if root.is_null() => root = first,
                    second => {
                        return self.report.fail(second.span, "a second document starts here", "remove the `---`");
                    }
                },
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        match self.events.next()? {
            Ok((event, span)) => Some((event, span.byte_range().unwrap_or_default())),
            Err(error) => {
                let at = error.marker().byte_offset().unwrap_or_default();
                if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
                    return self.grow(0, usize::MAX, &(at..at)).and(None);
                }
                self.report.unreadable(at..at, format!("not valid YAML or JSON: {}", error.info()), QUOTE_IT)
            }
        }
    }

    fn node(&mut self, event: Event<'a>, mut span: Span, depth: usize) -> Option<Node> {
        // In `when: !has(x)`, YAML takes the negation for a tag. Dropping it would reverse the rule.
        if event.tag().is_some() {
            let message = "a value that starts with `!` is a YAML tag";
            return self.report.fail(span, message, "put the whole value in quotes");
        }
        let (anchor, size, deepest) = (event.anchor_id(), self.size, std::mem::replace(&mut self.deepest, depth));
        let kind = match event {
            Event::Scalar { value, style, .. } => {
                self.grow(value.len() + 1, depth, &span)?;
                Kind::Scalar { text: value.into(), quoted: !matches!(style, ScalarStyle::Plain { .. }) }
            }
            Event::SequenceStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                Kind::List { items: self.children(&mut span, flow, depth + 1)?.into(), flow }
            }
            Event::MappingStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                let children = self.children(&mut span, flow, depth + 1)?;
                Kind::Map { entries: self.entries(children).into(), flow }
            }
            alias => {
                let Some(anchor) = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned() else {
                    return self.report.fail(span, "this alias is inside its own anchor", "write the value out");
                };
                self.grow(anchor.size, depth + anchor.height, &span)?;
                anchor.kind
            }
        };
        if let Some(id) = anchor {
            self.anchors
                .insert(id, Anchor { kind: kind.clone(), size: self.size - size, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest);
        Some(Node { span, kind })
    }

    /// Reads to the end of a list or mapping, and stretches `span` over it.
    fn children(&mut self, span: &mut Span, flow: bool, depth: usize) -> Option<Vec<Node>> {
        self.grow(1, depth, span)?;
        let mut children = Vec::new();
        loop {
            let (event, at) = self.next()?;
            if !event.is_node() {
                span.end = if flow { at.end } else { span.end };
                return Some(children);
            }
            let child = self.node(event, at, depth)?;
            span.end = child.span.end;
            children.push(child);
        }
    }

    /// Pairs keys with values. What `<<` merges in yields to the keys that are written out.
    fn entries(&self, children: Vec<Node>) -> Vec<(Node, Node)> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            match &key.kind {
                Kind::Scalar { text, .. } if !seen.insert(text.clone()) => {
                    self.report.error(key.span, format!("the key {} appears twice", quoted(text)), "keep one of them");
                }
                Kind::Scalar { text, quoted: false } if &**text == "<<" => {
                    for source in value.one_or_more(self.report) {
                        merged.extend(source.entries(self.report).map(|(_, key, value)| (key.clone(), value.clone())));
                    }
                }
                Kind::Scalar { .. } => entries.push((key, value)),
                _ => self.report.error(key.span, "a key must be a name", QUOTE_IT),
            }
        }
        let is_new = |(key, _): &(Node, Node)| key.scalar().is_some_and(|name| seen.insert(name.into()));
        entries.extend(merged.into_iter().filter(is_new));
        entries
    }

    fn grow(&mut self, size: usize, depth: usize, at: &Span) -> Option<()> {
        let Limits { policy_bytes, nesting, .. } = *self.limits;
        (self.size, self.deepest) = (self.size.saturating_add(size), self.deepest.max(depth));
        if depth > nesting {
            return self.report.fail(at.clone(), format!("nested more than {nesting} levels deep"), "flatten it");
        }
        if self.size > policy_bytes {
            let message = format!("with its aliases written out, the file passes the limit of {policy_bytes} bytes");
            return self.report.fail(at.clone(), message, "repeat less through aliases");
        }
        Some(())
    }
}
