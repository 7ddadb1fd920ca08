//! Finding decisions without an index on each filter, which would cost more than deciding does.
//!
//! Each decision carries a short keyed hash, a tag, of every value that it can be found by. Each full block of records
//! gets a Bloom filter of their tags. A search reads only the blocks whose filters admit it.

use assent_protocol::FilterValues;

use crate::hash_key::HashKey;

pub const BLOCK: i64 = 512;

/// Small enough for Postgres to keep in the row.
const BLOOM_BYTES: usize = 1900;
const BITS_PER_TAG: u64 = 6;

pub type Tag = [u8; 4];

/// Tags can collide, so what they find has to be checked against the record itself.
pub fn of(key: &HashKey, values: FilterValues) -> Vec<Tag> {
    (0u8..).zip(values).filter_map(|(place, value)| Some(key.short(&[&[b't', place], value?.as_bytes()]))).collect()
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
