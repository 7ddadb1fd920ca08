//! Finding decisions without an index on each filter, which would cost more than deciding does.
//!
//! Each decision carries a short keyed hash, a tag, of every value that it can be found by. Each full block of records
//! gets a Bloom filter of their tags. A search reads only the blocks whose filters admit it.

use assent_protocol::{DecisionFilter, DecisionRecord, Word};

use crate::hash_key::HashKey;

pub const BLOCK: i64 = 512;

/// Small enough for Postgres to keep in the row.
const BLOOM_BYTES: usize = 1900;
const BITS_PER_TAG: u64 = 6;

pub type Tag = [u8; 4];

type Values<'a> = [Option<&'a str>; 9];

pub fn of_record(key: &HashKey, record: &DecisionRecord) -> Vec<u8> {
    hash(key, recorded(record)).into_flattened()
}

pub fn of_filter(key: &HashKey, filter: &DecisionFilter) -> Vec<Tag> {
    hash(key, wanted(filter))
}

/// Tags can collide, so what they find is checked against the record itself.
pub fn matches(filter: &DecisionFilter, record: &DecisionRecord) -> bool {
    wanted(filter).into_iter().zip(recorded(record)).all(|(wanted, found)| wanted.is_none() || wanted == found)
}

/// The bits that a tag sets, numbered as by Postgres's `get_bit`.
pub fn bits(tag: &Tag) -> impl Iterator<Item = usize> {
    let tag = u64::from(u32::from_be_bytes(*tag));
    (0..BITS_PER_TAG).map(move |round| (((tag & 0xffff) + round * (tag >> 16 | 1)) % (BLOOM_BYTES as u64 * 8)) as usize)
}

pub fn bloom(tags: &[u8]) -> Vec<u8> {
    let mut bloom = vec![0; BLOOM_BYTES];
    for bit in tags.as_chunks().0.iter().flat_map(bits) {
        bloom.get_mut(bit / 8).into_iter().for_each(|byte| *byte |= 1 << (bit % 8));
    }
    bloom
}

fn recorded(record: &DecisionRecord) -> Values<'_> {
    [
        Some(&record.agent),
        record.session.as_deref(),
        Some(&record.action),
        record.resource.as_deref(),
        Some(record.verdict.as_str()),
        Some(record.code.as_str()),
        record.rule.as_deref().or_else(|| record.observed.as_ref()?.rule.as_deref()),
        record.observed.as_ref().map(|observed| observed.verdict.as_str()),
        Some(record.impact.source.as_str()),
    ]
}

fn wanted(filter: &DecisionFilter) -> Values<'_> {
    [
        filter.agent.as_deref(),
        filter.session.as_deref(),
        filter.action.as_deref(),
        filter.resource.as_deref(),
        filter.verdict.map(Word::as_str),
        filter.code.map(Word::as_str),
        filter.rule.as_deref(),
        filter.observed.map(Word::as_str),
        filter.source.map(Word::as_str),
    ]
}

fn hash(key: &HashKey, values: Values) -> Vec<Tag> {
    (0u8..).zip(values).filter_map(|(place, value)| Some(key.short(&[&[b't', place], value?.as_bytes()]))).collect()
}
