//! Finding what a policy says about an action, at a cost that does not grow with the policy.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use assent_protocol::{Glob, fold};

/// Values kept under action names and globs.
#[derive(Debug)]
pub struct Index<T> {
    /// By folded pattern, so that a name in the wrong case is found too.
    groups: BTreeMap<String, Spellings<T>>,
    by_start: Affixes,
    by_middle: Affixes,
    by_end: Affixes,
}

type Spellings<T> = Vec<(String, T)>;

/// Folded globs, by the longest text that every match has.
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
    /// How many patterns were compared with it.
    pub tried: usize,
}

impl<T: Default> Index<T> {
    pub fn entry(&mut self, pattern: &str) -> Option<&mut T> {
        let folded = fold(pattern).into_owned();
        let glob = Glob(&folded);
        if !glob.is_plain() && !self.groups.contains_key(&folded) {
            let affix = folded.split('*').max_by_key(|part| part.len()).unwrap_or_default();
            let affixes = match affix {
                _ if affix == glob.start() => &mut self.by_start,
                _ if affix == glob.end() => &mut self.by_end,
                _ => &mut self.by_middle,
            };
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
        let mut found = Found { matching: Vec::new(), miscased: Vec::new(), is_named: false, tried: 0 };
        for candidate in self.candidates(&folded) {
            found.tried += 1;
            let Some(spellings) = Glob(candidate).matches(&folded).then(|| self.groups.get(candidate)).flatten() else {
                continue;
            };
            let before = found.matching.len();
            for (pattern, value) in spellings.iter().filter(|(pattern, _)| Glob(pattern).matches(action)) {
                found.is_named |= pattern == action && Glob(pattern).is_plain();
                found.matching.push(value);
            }
            if found.matching.len() == before {
                found.miscased.extend(spellings.iter().map(|(_, value)| value));
            }
            found.tried += spellings.len();
        }
        found
    }

    /// The folded patterns that could match a folded name, each once. Its own comes first.
    pub fn candidates<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let own = self.groups.get_key_value(name).map(|(own, _)| own.as_str());
        let starts = self.by_start.at(|length| name.get(..length));
        let ends = self.by_end.at(|length| name.get(name.len().checked_sub(length)?..));
        own.into_iter().chain(starts.chain(self.by_middle.within(name)).chain(ends).filter(move |glob| *glob != name))
    }

    /// The entries that share an action with `pattern`, which may be a glob, and how many were compared with it.
    pub fn overlapping(&self, pattern: &str) -> (Vec<&T>, usize) {
        let folded = fold(pattern);
        let start = Glob(&folded).start();
        let candidates: Vec<_> = if Glob(pattern).is_plain() {
            self.candidates(&folded).filter_map(|key| self.groups.get(key)).flatten().collect()
        } else {
            let from_start = self.groups.range::<str, _>((Bound::Included(start), Bound::Unbounded));
            let longer = from_start.take_while(|(key, _)| key.starts_with(start)).map(|(_, spellings)| spellings);
            let anywhere =
                self.by_middle.globs.values().chain(self.by_end.globs.values()).flatten().map(String::as_str);
            let others = self.by_start.at(|length| start.get(..length)).chain(anywhere);
            let others = others.filter(|key| !key.starts_with(start)).filter_map(|key| self.groups.get(key));
            longer.chain(others).flatten().collect()
        };
        let shared = candidates.iter().filter(|(other, _)| Glob(pattern).overlaps(Glob(other)));
        (shared.map(|(_, value)| value).collect(), candidates.len())
    }

    /// How many look-ups it can take to list the candidates for a name.
    pub fn lookups(&self, name: &str) -> usize {
        self.by_start.lengths.len() + self.by_middle.lengths.len() * name.len() + self.by_end.lengths.len()
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// In how many letter cases it has this pattern.
    pub fn spellings(&self, pattern: &str) -> usize {
        self.groups.get(&*fold(pattern)).map_or(0, Vec::len)
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self {
            groups: BTreeMap::new(),
            by_start: Affixes::default(),
            by_middle: Affixes::default(),
            by_end: Affixes::default(),
        }
    }
}

impl Affixes {
    fn at<'t>(&self, affix: impl Fn(usize) -> Option<&'t str>) -> impl Iterator<Item = &str> {
        self.lengths.iter().filter_map(move |length| self.globs.get(affix(*length)?)).flatten().map(String::as_str)
    }

    fn within<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let places = self
            .lengths
            .range(..=name.len())
            .flat_map(|length| (*length..=name.len()).map(move |end| end - length..end));
        let mut present: Vec<_> = places.filter_map(|place| self.globs.get_key_value(name.get(place)?)).collect();
        present.sort_unstable_by_key(|(part, _)| *part);
        present.dedup_by_key(|(part, _)| *part);
        present.into_iter().flat_map(|(_, globs)| globs).map(String::as_str)
    }
}
