use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use uuid::{Builder, Uuid};

/// A key for hashes that nobody without it can compute, or test a guess against.
#[derive(Clone)]
pub struct HashKey(Hmac<Sha256>);

impl HashKey {
    pub fn new(key: &[u8; 32]) -> Self {
        let mut block = [0; 64];
        block.iter_mut().zip(key).for_each(|(slot, byte)| *slot = *byte);
        Self(Hmac::new(&block.into()))
    }

    pub fn hash(&self, parts: &[&[u8]]) -> [u8; 32] {
        self.over(parts).finalize().into_bytes().into()
    }

    /// The start of the hash.
    pub fn short<const N: usize>(&self, parts: &[&[u8]]) -> [u8; N] {
        let hash = self.hash(parts);
        std::array::from_fn(|at| hash.get(at).copied().unwrap_or_default())
    }

    pub fn verifies(&self, parts: &[&[u8]], hash: &[u8]) -> bool {
        self.over(parts).verify_slice(hash).is_ok()
    }

    /// Vouches for a record's row. The hashes cover its body.
    pub fn seal(&self, seq: u64, tags: &[u8], hashes: &[u8]) -> i64 {
        i64::from_be_bytes(self.short(&[b"r", &seq.to_be_bytes(), tags, hashes]))
    }

    /// A new random UUID that carries `seq`, hidden from everyone else. Finding a record by it needs no index.
    pub fn id_for(&self, seq: u64) -> Uuid {
        let random = Builder::from_custom_bytes(rand::random()).into_uuid().as_u128() & !SEQ_BITS;
        Uuid::from_u128(random | (u128::from(seq) ^ self.mask(random)) & SEQ_BITS)
    }

    /// The place that `id` would have. Whether it does has to be checked there.
    pub fn seq_of(&self, id: Uuid) -> i64 {
        ((id.as_u128() ^ self.mask(id.as_u128() & !SEQ_BITS)) & SEQ_BITS) as i64
    }

    fn mask(&self, random: u128) -> u128 {
        u128::from_be_bytes(self.short(&[b"id", &random.to_be_bytes()]))
    }

    fn over(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u32).to_be_bytes());
            mac.update(part);
        }
        mac
    }
}

const SEQ_BITS: u128 = (1 << 48) - 1;
