use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

const MOST: usize = 10_000;

/// Values that are kept for a while. Forgetting one early must be safe: past [`MOST`], new ones are not kept.
pub struct Recent<V>(Mutex<HashMap<[u8; 32], (Instant, V)>>);

impl<V> Recent<V> {
    pub fn keep(&self, key: &str, value: V, lifetime: Duration) {
        let (now, mut kept) = (Instant::now(), self.0.lock());
        if kept.len() >= kept.capacity().min(MOST) {
            kept.retain(|_, (until, _)| now < *until);
        }
        if kept.len() < MOST {
            kept.insert(Sha256::digest(key).into(), (now + lifetime, value));
        }
    }

    pub fn take(&self, key: &str) -> Option<V> {
        let (until, value) = self.0.lock().remove(&<[u8; 32]>::from(Sha256::digest(key)))?;
        (Instant::now() < until).then_some(value)
    }

    pub fn get(&self, key: &str) -> Option<V>
    where
        V: Clone,
    {
        let kept = self.0.lock();
        let (until, value) = kept.get(&<[u8; 32]>::from(Sha256::digest(key)))?;
        (Instant::now() < *until).then(|| value.clone())
    }
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
