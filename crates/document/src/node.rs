use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use assent_protocol::{Json, Number};

/// Byte offsets into the source.
pub type Span = std::ops::Range<usize>;

/// An alias shares its anchor's contents, and stands where the alias is written.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Unless it is `quoted`, the text may also be read as null, a boolean or a number.
    Scalar {
        text: Rc<str>,
        quoted: bool,
    },
    List {
        items: Rc<[Node]>,
        flow: bool,
    },
    /// Its keys are scalars, all different.
    Map {
        entries: Rc<[(Node, Node)]>,
        flow: bool,
    },
}

impl Node {
    pub fn null(span: Span) -> Self {
        Self { span, kind: Kind::Scalar { text: "".into(), quoted: false } }
    }

    pub fn scalar(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, quoted: false } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map { .. })
    }

    /// The key and value of a mapping's entry.
    pub fn entry(&self, key: &str) -> Option<&(Self, Self)> {
        let Kind::Map { entries, .. } = &self.kind else { return None };
        entries.iter().find(|(name, _)| name.scalar() == Some(key))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|(_, value)| value)
    }

    /// Unquoted text is a number only if JSON would spell it so, and a boolean only if it is true or false. That
    /// keeps `no`, `007` and `1:30` as they are written.
    pub fn json(&self) -> Json {
        match &self.kind {
            _ if self.is_null() => Json::Null,
            Kind::Scalar { text, quoted: true } => (**text).into(),
            Kind::Scalar { text, quoted: false } => match &**text {
                "true" | "True" | "TRUE" => Json::Bool(true),
                "false" | "False" | "FALSE" => Json::Bool(false),
                text => Number::parse(text).map_or_else(|| text.into(), Json::Number),
            },
            Kind::List { items, .. } => Json::Array(items.iter().map(Self::json).collect()),
            Kind::Map { entries, .. } => Json::Object(
                entries.iter().filter_map(|(key, value)| Some((key.scalar()?.to_owned(), value.json()))).collect(),
            ),
        }
    }

    /// Equal for two nodes that say the same, wherever they stand and whatever their comments are.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.feed(&mut hasher);
        hasher.finish()
    }

    fn feed(&self, hasher: &mut DefaultHasher) {
        match &self.kind {
            Kind::Scalar { text, quoted } => (text, quoted).hash(hasher),
            Kind::List { items, .. } => {
                ('[', items.len()).hash(hasher);
                items.iter().for_each(|item| item.feed(hasher));
            }
            Kind::Map { entries, .. } => {
                ('{', entries.len()).hash(hasher);
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|node| node.feed(hasher));
            }
        }
    }

    /// Where a part of this scalar's text stands in the source, which may have quotes, escapes and folded lines.
    pub fn span_within(&self, source: &str, part: Span) -> Span {
        let (text, written) = (self.scalar().unwrap_or_default(), source.get(self.span.clone()).unwrap_or_default());
        let mut written = written.char_indices();
        let mut places = text
            .char_indices()
            .filter(|(_, wanted)| !wanted.is_whitespace())
            .map_while(|(at, wanted)| {
                written.find(|(_, c)| *c == wanted).map(|(place, c)| (at, place..place + c.len_utf8()))
            })
            .skip_while(|(at, _)| *at < part.start);
        let Some((_, first)) = places.next() else { return self.span.clone() };
        let end = places.take_while(|(at, _)| *at < part.end).last().map_or(first.end, |(_, last)| last.end);
        self.span.start + first.start..self.span.start + end
    }
}
