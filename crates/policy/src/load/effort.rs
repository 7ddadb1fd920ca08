//! The bound on checking a policy's parts against each other, which can take the square of their number.

use std::cell::Cell;

use assent_protocol::Limits;

use crate::index::{Found, Index};

/// A unit is about one comparison of two names.
const PER_RULE: usize = 2000;
const FOR_WARNINGS: usize = 10_000_000;

pub struct Effort(Cell<usize>);

impl Effort {
    /// A few seconds' worth at the default limits.
    pub fn for_errors(limits: &Limits) -> Self {
        Self(limits.rules.max(Limits::DEFAULT.rules).saturating_mul(PER_RULE).into())
    }

    pub fn for_warnings() -> Self {
        Self(FOR_WARNINGS.into())
    }

    /// False once it is used up.
    pub fn spend(&self, units: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(units));
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    pub fn find<'i, T>(&self, index: &'i Index<T>, name: &str) -> Option<Found<'i, T>> {
        self.spend(index.lookups(name)).then(|| index.find(name)).filter(|found| self.spend(found.tried))
    }

    pub fn overlapping<'i, T>(&self, index: &'i Index<T>, pattern: &str) -> Option<Vec<&'i T>> {
        let (entries, tried) = self.spend(index.lookups(pattern)).then(|| index.overlapping(pattern))?;
        self.spend(tried).then_some(entries)
    }
}
