//! Path templates, such as `/pets/{id}`.

use std::collections::BTreeMap;

use assent_protocol::fold;
use percent_encoding::percent_decode_str;

pub struct Route {
    segments: Vec<Segment>,
    /// The same, without regard to letter case.
    folded: Vec<Segment>,
}

struct Segment {
    prefix: String,
    /// Each one's name, and the text that follows it.
    variables: Vec<(String, String)>,
}

impl Route {
    pub fn parse(template: &str) -> Option<Self> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let segment = |text: &str| {
            let mut parts = text.split('{');
            let prefix = decode(parts.next()?);
            let variables = parts.map(|part| part.split_once('}').map(|(name, after)| (name.into(), decode(after))));
            Some(Segment { prefix, variables: variables.collect::<Option<_>>()? })
        };
        let segments = |text: &str| text.strip_prefix('/')?.split('/').map(segment).collect::<Option<_>>();
        Some(Self { segments: segments(template)?, folded: segments(&fold(template))? })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flat_map(|segment| &segment.variables).map(|(name, _)| name.as_str())
    }

    /// Whether a lenient server could take the path for this one: in any letter case, however its values divide.
    /// `segments` have been folded.
    pub fn resembles(&self, segments: &[String]) -> bool {
        let resembles = |(segment, text): (&Segment, &String)| {
            let start = text.strip_prefix(&segment.prefix);
            match segment.variables.last() {
                None => start == Some(""),
                Some((_, end)) => start.is_some_and(|rest| {
                    !rest.is_empty()
                        && rest.ends_with(end)
                        && segment.variables.iter().all(|(_, after)| rest.contains(after))
                }),
            }
        };
        self.folded.len() == segments.len() && self.folded.iter().zip(segments).all(resembles)
    }

    /// Whether a server that ignores a last slash would take the path for this route, which is more exact than `chosen`:
    /// `/users/me` for `/users/me/`, and not for `/users/{id}`.
    pub fn hides_behind(&self, chosen: &Self, segments: &[String]) -> bool {
        let resembles = match segments.split_last() {
            _ if self.segments.len().abs_diff(segments.len()) != 1 => false,
            Some((last, rest)) if last.is_empty() => self.resembles(rest),
            _ => self.resembles(&[segments, &[String::new()]].concat()),
        };
        resembles && !chosen.is_as_exact_as(self)
    }

    /// Whether each segment says at least as much as the other's.
    pub fn is_as_exact_as(&self, other: &Self) -> bool {
        let weight = |segment: &Segment| {
            let written: usize = segment.variables.iter().map(|(_, after)| after.len()).sum();
            (segment.variables.is_empty(), segment.prefix.len() + written)
        };
        self.segments.iter().zip(&other.segments).all(|(ours, theirs)| weight(ours) >= weight(theirs))
    }

    /// `None` unless the path is spelt as the template is, and divides in only one way.
    pub fn values<'a>(&'a self, segments: &'a [String]) -> Option<BTreeMap<&'a str, &'a str>> {
        let mut values = BTreeMap::new();
        for (segment, text) in self.segments.iter().zip(segments) {
            let mut rest = text.strip_prefix(&segment.prefix)?;
            for (index, (name, after)) in segment.variables.iter().enumerate() {
                let value;
                (value, rest) = match index + 1 == segment.variables.len() {
                    true => (rest.strip_suffix(after)?, ""),
                    false => rest.split_once(after).filter(|(_, rest)| !rest.contains(after))?,
                };
                values.insert(name.as_str(), Some(value).filter(|value| !value.is_empty())?);
            }
            rest.is_empty().then_some(())?;
        }
        Some(values)
    }

    pub fn fill(&self, values: &BTreeMap<&str, String>) -> Option<Vec<String>> {
        let fill = |segment: &Segment| {
            let add = |text: String, (name, after): &(String, String)| {
                Some(text + values.get(name.as_str()).filter(|value| !value.is_empty())? + after)
            };
            segment.variables.iter().try_fold(segment.prefix.clone(), add)
        };
        self.segments.iter().map(fill).collect()
    }
}
