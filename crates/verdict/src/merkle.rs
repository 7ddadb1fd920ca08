//! The RFC 6962 tree over a tenant's records.

use std::ops::Range;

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
        join(self.roots.iter().copied()).unwrap_or_else(|| Sha256::digest([]).into())
    }
}

pub fn leaf(record: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(record).finalize().into()
}

pub fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// The root of a run of records, from the roots of its [`pieces`].
pub fn join(pieces: impl DoubleEndedIterator<Item = Hash>) -> Option<Hash> {
    pieces.rev().reduce(|right, left| node(&left, &right))
}

/// The perfect subtrees that a subtree is made of, largest first. Each is given as the record that completes it, and
/// its place among the hashes that [`Frontier::append`] returned for that record.
pub fn pieces(subtree: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let length = subtree.end - subtree.start;
    let levels = (0..u64::BITS as usize).rev().filter(move |level| length >> level & 1 == 1);
    levels.map(move |level| (subtree.start + (length >> level << level) - 1, level))
}

/// The subtrees whose roots prove that record `index` is in the tree of `size`, from the leaf upwards.
pub fn inclusion_path(index: u64, size: u64) -> Vec<Range<u64>> {
    descend(size, index, |subtree| subtree.end - subtree.start <= 1).1
}

/// The subtrees whose roots prove that the tree of `size` extends that of `old`, which is from 1 to `size`.
pub fn consistency_path(old: u64, size: u64) -> Vec<Range<u64>> {
    let (last, siblings) = descend(size, old - 1, |subtree| subtree.end == old);
    // A subtree that is the whole old tree is left out: the verifier has its root.
    Some(last).filter(|last| last.start > 0).into_iter().chain(siblings).collect()
}

pub fn verify_inclusion(leaf: &Hash, index: u64, size: u64, proof: &[Hash], root: &Hash) -> bool {
    let path = inclusion_path(index, size);
    let climb = |top, (subtree, sibling): (&Range<u64>, _)| {
        if subtree.start > index { node(&top, sibling) } else { node(sibling, &top) }
    };
    index < size && path.len() == proof.len() && path.iter().zip(proof).fold(*leaf, climb) == *root
}

pub fn verify_consistency(old: u64, old_root: &Hash, size: u64, root: &Hash, proof: &[Hash]) -> bool {
    if old == 0 || old > size {
        return false;
    }
    let path = consistency_path(old, size);
    let mut steps = path.iter().zip(proof).peekable();
    let start = steps.next_if(|(subtree, _)| subtree.end == old).map_or(*old_root, |(_, hash)| *hash);
    let climb = |(old_top, top), (subtree, sibling): (&Range<u64>, _)| match subtree.start >= old {
        true => (old_top, node(&top, sibling)),
        false => (node(sibling, &old_top), node(sibling, &top)),
    };
    path.len() == proof.len() && steps.fold((start, start), climb) == (*old_root, *root)
}

/// Walks from the root towards record `index` until a subtree `is_goal`. Returns it, and the siblings on the way back.
fn descend(size: u64, index: u64, is_goal: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut subtree, mut siblings) = (0..size, Vec::new());
    while !is_goal(&subtree) {
        let middle = subtree.start + (1 << (subtree.end - subtree.start - 1).ilog2());
        let (left, right) = (subtree.start..middle, middle..subtree.end);
        let (towards, sibling) = if index < middle { (left, right) } else { (right, left) };
        siblings.push(sibling);
        subtree = towards;
    }
    siblings.reverse();
    (subtree, siblings)
}
