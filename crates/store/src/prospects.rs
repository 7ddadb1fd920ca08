use assent_protocol::{Offer, Prospect};
use jiff::Timestamp;

use crate::{Agent, Error, Result, Store};

const MOST_OFFERS: usize = 10_000;

impl Store {
    /// However many actions it asks about, this is one request to the agent's rate limit.
    pub async fn prospects(&self, agent: &Agent, offers: Vec<Offer>) -> Result<Vec<Prospect>> {
        self.throttle.admit(agent)?;
        if offers.len() > MOST_OFFERS || offers.iter().any(|offer| offer.action.len() > self.limits.action_bytes) {
            let longest = self.limits.action_bytes;
            return Err(Error::invalid(format!(
                "Ask about at most {MOST_OFFERS} actions, of at most {longest} bytes."
            )));
        }
        let (now, mut prospects) = (Timestamp::now(), Vec::with_capacity(offers.len()));
        for offer in offers {
            prospects.push(agent.policy.prospect(offer, &agent.setting, now));
            // A long list must not hold up the decisions that share this thread.
            tokio::task::coop::consume_budget().await;
        }
        Ok(prospects)
    }
}
