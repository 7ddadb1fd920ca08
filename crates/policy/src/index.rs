//! Finding what a policy says about an action, at a cost that does not grow with the policy.

use std::collections::{BTreeMap, BTreeSet};

use assent_protocol::Glob;
pub use assent_protocol::fold;

/// Values kept under action names and globs.
#[derive(Debug)]
pub struct Index<T> {
    /// By folded pattern, so that a name in the wrong case is found too.
    groups: BTreeMap<String, Spellings<T>>,
    by_start: Affixes,
    by_end: Affixes,
}

type Spellings<T> = Vec<(String, T)>;

/// Folded globs, by the text that every match starts or ends with.
#[derive(Debug, Default)]
struct Affixes {
    globs: BTreeMap<String, Vec<String>>,
    lengths: BTreeSet<usize>,
}

pub struct Found<'a, T> {
    /// The action's own entry comes first, if it has one.
    pub matching: Vec<&'a T>,
    /// What would match if letter case were ignored, and does not.
    pub miscased: Vec<&'a T>,
    /// Whether the action has an entry of its own.
    pub is_named: bool,
}

impl<T: Default> Index<T> {
    pub fn entry(&mut self, pattern: &str) -> Option<&mut T> {
        let folded = fold(pattern).into_owned();
        let glob = Glob(&folded);
        if !glob.is_plain() && !self.groups.contains_key(&folded) {
            let (start, end) = (glob.start(), glob.end());
            let (affixes, affix) =
                if start.len() >= end.len() { (&mut self.by_start, start) } else { (&mut self.by_end, end) };
            affixes.lengths.insert(affix.len());
            affixes.globs.entry(affix.to_owned()).or_default().push(folded.clone());
        }
        let spellings = self.groups.entry(folded).or_default();
        if spellings.iter().all(|(known, _)| known != pattern) {
            spellings.push((pattern.to_owned(), T::default()));
        }
        spellings.iter_mut().find(|(known, _)| known == pattern).map(|(_, value)| value)
    }
}

impl<T> Index<T> {
    pub fn find(&self, action: &str) -> Found<'_, T> {
        let folded = fold(action);
        let starts = self.by_start.candidates(|length| folded.get(..length));
        let ends = self.by_end.candidates(|length| folded.get(folded.len().checked_sub(length)?..));
        let globs = starts.chain(ends).filter(|glob| *glob != &*folded && Glob(glob).matches(&folded));

        let mut found = Found { matching: Vec::new(), miscased: Vec::new(), is_named: false };
        for spellings in [&*folded].into_iter().chain(globs).filter_map(|pattern| self.groups.get(pattern)) {
            let before = found.matching.len();
            for (pattern, value) in spellings.iter().filter(|(pattern, _)| Glob(pattern).matches(action)) {
                found.is_named |= pattern == action && Glob(pattern).is_plain();
                found.matching.push(value);
            }
            if found.matching.len() == before {
                found.miscased.extend(spellings.iter().map(|(_, value)| value));
            }
        }
        found
    }

    /// The entries that share an action with `pattern`, which may be a glob.
    pub fn overlapping<'a>(&'a self, pattern: &'a str) -> Vec<(&'a str, &'a T)> {
        let folded = fold(pattern);
        let start = Glob(&folded).start();
        let from_start = self.groups.range::<str, _>((std::ops::Bound::Included(start), std::ops::Bound::Unbounded));
        let longer = from_start.map(|(key, _)| key.as_str()).take_while(|key| key.starts_with(start));
        let shorter = self.by_start.candidates(|length| start.get(..length));
        let keys: BTreeSet<_> =
            longer.chain(shorter).chain(self.by_end.globs.values().flatten().map(String::as_str)).collect();
        let entries = keys.into_iter().filter_map(|key| self.groups.get(key)).flatten();
        entries
            .filter(|(other, _)| Glob(pattern).overlaps(Glob(other)))
            .map(|(other, value)| (other.as_str(), value))
            .collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.groups.values().flatten().map(|(pattern, value)| (pattern.as_str(), value))
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { groups: BTreeMap::new(), by_start: Affixes::default(), by_end: Affixes::default() }
    }
}

impl Affixes {
    fn candidates<'t>(&self, affix: impl Fn(usize) -> Option<&'t str>) -> impl Iterator<Item = &str> {
        self.lengths.iter().filter_map(move |length| self.globs.get(affix(*length)?)).flatten().map(String::as_str)
    }
}
