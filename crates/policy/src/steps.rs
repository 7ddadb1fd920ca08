//! The bound on the work of one decision. Whatever can grow faster than the call's size is paid for before it is done.

use crate::cel::Fault;

/// Going through this many bytes of text is one step.
pub const BYTES_PER_STEP: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Steps {
    limit: u64,
    spent: u64,
}

impl Steps {
    pub fn new(limit: u64) -> Self {
        Self { limit, spent: 0 }
    }

    /// Once it has failed, it always does.
    pub fn spend(&mut self, steps: usize) -> Result<(), Fault> {
        self.spent = self.spent.saturating_add(steps as u64);
        self.check()
    }

    pub fn read(&mut self, bytes: usize) -> Result<(), Fault> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    pub fn spent(self) -> u64 {
        self.spent
    }

    pub fn check(self) -> Result<(), Fault> {
        if self.spent > self.limit { Err(Fault::OutOfSteps(self.limit)) } else { Ok(()) }
    }
}
