//! The RFC 6962 tree over a tenant's records.

use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

/// The right edge of a tree, which is all that appending needs: the roots of its perfect subtrees, largest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frontier {
    size: u64,
    roots: Vec<Hash>,
}

impl Frontier {
    /// `None` unless `roots` holds one hash for each set bit of `size`.
    pub fn restore(size: u64, roots: &[u8]) -> Option<Self> {
        let (roots, rest) = roots.as_chunks();
        (rest.is_empty() && roots.len() == size.count_ones() as usize).then(|| Self { size, roots: roots.to_vec() })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn roots(&self) -> &[u8] {
        self.roots.as_flattened()
    }

    /// Adds a record. Returns its leaf hash, followed by the root of each subtree that it completes, smallest
    /// first. Every proof is made of such hashes.
    pub fn append(&mut self, record: &[u8]) -> Vec<Hash> {
        let mut top = leaf(record);
        let mut completed = vec![top];
        let kept = self.roots.len() - self.size.trailing_ones() as usize;
        for left in self.roots.drain(kept..).rev() {
            top = node(&left, &top);
            completed.push(top);
        }
        self.roots.push(top);
        self.size += 1;
        completed
    }

    pub fn root(&self) -> Hash {
        let folded = self.roots.iter().rev().copied().reduce(|right, left| node(&left, &right));
        folded.unwrap_or_else(|| Sha256::digest([]).into())
    }
}

pub fn leaf(record: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(record).finalize().into()
}

pub fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}
