use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Agent, KeyDigest, Refusal, Result};

const SECOND: Duration = Duration::from_secs(1);

/// Agents' rate limits on this replica. For each key and limit: when its requests so far will have been paid for.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<(KeyDigest, NonZeroU32), Instant>>);

impl Throttle {
    /// A second's worth of requests may come at once.
    pub fn admit(&self, agent: &Agent) -> Result<()> {
        let Some(rate) = agent.setting.agent.rate_limit else { return Ok(()) };
        let (now, mut debts) = (Instant::now(), self.0.lock());
        if debts.len() == debts.capacity() {
            debts.retain(|_, paid| now < *paid);
        }
        let paid = debts.entry((agent.digest, rate)).or_insert(now);
        let with_this = (*paid).max(now) + SECOND / rate.get();
        if with_this > now + SECOND {
            return Err(
                Refusal::TooFast.because("rate_limited", format!("This agent's rate limit is {rate} a second."))
            );
        }
        *paid = with_this;
        Ok(())
    }
}
