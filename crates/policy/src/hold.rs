use std::collections::HashSet;

use assent_protocol::{ApprovalLink, ApprovalStatus, Ask};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const APPROVAL_LIFETIME: SignedDuration = SignedDuration::from_hours(4);

/// Of one agent.
pub const MOST_PENDING: usize = 100;

/// What deciding needs to know of an approval that was opened for the same call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    pub id: Uuid,
    pub status: ApprovalStatus,
    pub asks: Vec<Ask>,
    pub expires_at: Timestamp,
}

impl Hold {
    pub fn open(id: Uuid, asks: Vec<Ask>, now: Timestamp) -> Self {
        Self { id, status: ApprovalStatus::Pending, asks, expires_at: Self::expiry(now) }
    }

    /// When an approval that was opened at this time ends at the latest.
    pub fn expiry(opened_at: Timestamp) -> Timestamp {
        opened_at.checked_add(APPROVAL_LIFETIME).unwrap_or(Timestamp::MAX)
    }

    pub fn link(&self) -> ApprovalLink {
        ApprovalLink { id: self.id, url: String::new(), expires_at: self.expires_at }
    }

    /// Whether it still waits for a person, or for the call that they approved.
    pub(crate) fn is_open(&self, now: Timestamp) -> bool {
        matches!(self.status, ApprovalStatus::Pending | ApprovalStatus::Approved) && now < self.expires_at
    }

    /// The one that settles a call with these reasons to ask: a rejection, else an approval, else a pending one. A
    /// rejection holds even when no reason to ask is left.
    pub(crate) fn deciding<'a>(holds: &'a [Self], asks: &[Ask], now: Timestamp) -> Option<&'a Self> {
        let live = |status| holds.iter().filter(move |hold| hold.status == status && now < hold.expires_at);
        let mut open = live(ApprovalStatus::Approved).chain(live(ApprovalStatus::Pending));
        let covers = |hold: &&Self| hold.asks.iter().collect::<HashSet<_>>().is_superset(&asks.iter().collect());
        live(ApprovalStatus::Rejected).next().or_else(|| open.find(covers).filter(|_| !asks.is_empty()))
    }
}
