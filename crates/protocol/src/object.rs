use std::collections::BTreeMap;
use std::{iter, slice, vec};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Json;

type Entry = (String, Json);

/// A JSON object, in the order of its keys. It is a sorted list, since a tree takes ten times the memory for a small
/// one, and a caller can send a million of those. So collect many entries, rather than insert them one by one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object(Vec<Entry>);

impl Object {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The error is a key that appears twice.
    pub(crate) fn of_distinct(mut entries: Vec<Entry>) -> Result<Self, String> {
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        match entries.array_windows().find(|[(a, _), (b, _)]| a == b) {
            Some([(repeated, _), _]) => Err(repeated.clone()),
            None => Ok(Self(entries)),
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.place(key).is_ok()
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(self.place(key).ok()?).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        let place = self.place(key).ok()?;
        self.0.get_mut(place).map(|(_, value)| value)
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: String, value: Json) -> Option<Json> {
        match self.place(&key) {
            Ok(place) => self.0.get_mut(place).map(|(_, old)| std::mem::replace(old, value)),
            Err(place) => {
                self.0.insert(place, (key, value));
                None
            }
        }
    }

    /// Unless it has the key already.
    pub fn fill_in(&mut self, key: &str, value: Json) {
        if let Err(place) = self.place(key) {
            self.0.insert(place, (key.to_owned(), value));
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        Some(self.0.remove(self.place(key).ok()?).1)
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&Json) -> bool) {
        self.0.retain(|(_, value)| is_kept(value));
    }

    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &String> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &Json> + Clone {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Json> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    fn place(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.as_str().cmp(key))
    }
}

/// Of entries with the same key, the last counts.
impl Extend<Entry> for Object {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        self.0.extend(entries);
        self.0.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.0.dedup_by(|later, kept| {
            let is_repeated = later.0 == kept.0;
            if is_repeated {
                std::mem::swap(later, kept);
            }
            is_repeated
        });
    }
}

impl FromIterator<Entry> for Object {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut object = Self(Vec::from_iter(entries));
        object.extend([]);
        object.0.shrink_to_fit();
        object
    }
}

impl<const N: usize> From<[Entry; N]> for Object {
    fn from(entries: [Entry; N]) -> Self {
        Self::from_iter(entries)
    }
}

impl IntoIterator for Object {
    type Item = Entry;
    type IntoIter = vec::IntoIter<Entry>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Object {
    type Item = (&'a String, &'a Json);
    type IntoIter = iter::Map<slice::Iter<'a, Entry>, fn(&'a Entry) -> Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().map(|(key, value)| (key, value))
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_acts_as_a_map(first in prop::collection::vec("[a-d]{0,2}", 0..20), changes in prop::collection::vec((0..4, "[a-d]{0,2}"), 0..20)) {
            let entries = || first.iter().cloned().zip((0..).map(Json::from));
            let (mut object, mut map) = (Object::from_iter(entries()), BTreeMap::from_iter(entries()));
            prop_assert_eq!(Object::of_distinct(entries().collect()).is_ok(), map.len() == first.len());
            for ((change, key), value) in changes.into_iter().zip((100..).map(Json::from)) {
                match change {
                    0 => prop_assert_eq!(object.remove(&key), map.remove(&key)),
                    1 => prop_assert_eq!(object.insert(key.clone(), value.clone()), map.insert(key, value)),
                    2 => _ = (object.extend([(key.clone(), value.clone())]), map.insert(key, value)),
                    _ => _ = (object.fill_in(&key, value.clone()), map.entry(key).or_insert(value)),
                }
                prop_assert!(object.iter().eq(&map));
            }
        }
    }
}
