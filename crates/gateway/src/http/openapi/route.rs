//! Path templates, such as `/pets/{id}`.

use std::collections::BTreeMap;

use assent_protocol::fold;

pub struct Route(Vec<Segment>);

struct Segment {
    prefix: String,
    /// Each one's name, and the text that follows it.
    variables: Vec<(String, String)>,
}

impl Route {
    pub fn parse(template: &str) -> Option<Self> {
        let segment = |text: &str| {
            let mut parts = text.split('{');
            let prefix = parts.next()?.into();
            let variables = parts.map(|part| part.split_once('}').map(|(name, after)| (name.into(), after.into())));
            Some(Segment { prefix, variables: variables.collect::<Option<_>>()? })
        };
        template.strip_prefix('/')?.split('/').map(segment).collect::<Option<_>>().map(Self)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|segment| &segment.variables).map(|(name, _)| name.as_str())
    }

    /// Whether a lenient server could take the path for this one: in any letter case, however its values divide.
    pub fn resembles(&self, segments: &[String]) -> bool {
        let resembles = |(segment, text): (&Segment, &String)| {
            let text = fold(text);
            let start = text.strip_prefix(&*fold(&segment.prefix));
            match segment.variables.last() {
                None => start == Some(""),
                Some((_, end)) => start.is_some_and(|rest| {
                    !rest.is_empty()
                        && rest.ends_with(&*fold(end))
                        && segment.variables.iter().all(|(_, after)| rest.contains(&*fold(after)))
                }),
            }
        };
        self.0.len() == segments.len() && self.0.iter().zip(segments).all(resembles)
    }

    /// Whether each segment says at least as much as the other's.
    pub fn is_as_exact_as(&self, other: &Self) -> bool {
        let weight = |segment: &Segment| {
            let written: usize = segment.variables.iter().map(|(_, after)| after.len()).sum();
            (segment.variables.is_empty(), segment.prefix.len() + written)
        };
        self.0.iter().zip(&other.0).all(|(ours, theirs)| weight(ours) >= weight(theirs))
    }

    /// `None` unless the path is spelt as the template is, and divides in only one way.
    pub fn values<'a>(&'a self, segments: &'a [String]) -> Option<BTreeMap<&'a str, &'a str>> {
        let mut values = BTreeMap::new();
        for (segment, text) in self.0.iter().zip(segments) {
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
        self.0.iter().map(fill).collect()
    }
}
