//! The client's requests that have no response yet.

use std::collections::HashMap;
use std::sync::Arc;

use assent_protocol::Json;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::ask::Link;

/// With how many requests have each id, as sessionless clients cannot be told apart.
type Open = Mutex<HashMap<String, (CancellationToken, usize)>>;

#[derive(Default)]
pub struct Flights(Arc<Open>);

/// One request, until it is dropped.
pub struct Flight {
    pub key: String,
    pub cancelled: CancellationToken,
    open: Arc<Open>,
}

impl Flights {
    /// `None` if the session has a request of that id already, whose response could not be told from this one's.
    pub fn begin(&self, link: &Link, id: &Json) -> Option<Flight> {
        let (key, mut open) = (key(link, id), self.0.lock());
        let (cancelled, count) = open.entry(key.clone()).or_default();
        if cancelled.is_cancelled() {
            *cancelled = CancellationToken::new();
        } else if *count > 0 && link.session.is_some() {
            return None;
        }
        *count += 1;
        Some(Flight { key, cancelled: cancelled.clone(), open: self.0.clone() })
    }

    pub fn cancel(&self, link: &Link, id: &Json) {
        self.0.lock().get(&key(link, id)).iter().for_each(|(cancelled, _)| cancelled.cancel());
    }

    pub fn cancel_session(&self, link: &Link) {
        let (prefix, open) = (format!("{} ", link.party()), self.0.lock());
        open.iter().filter(|(key, _)| key.starts_with(&prefix)).for_each(|(_, (cancelled, _))| cancelled.cancel());
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        match open.get_mut(&self.key) {
            Some((_, count @ 2..)) => *count -= 1,
            _ => drop(open.remove(&self.key)),
        }
    }
}

pub fn key(link: &Link, id: &Json) -> String {
    format!("{} {}", link.party(), id.canonical())
}
