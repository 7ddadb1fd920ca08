use assent_protocol::{Offer, Prospect};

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
        let (now, mut prospects) = (self.now(), Vec::with_capacity(offers.len()));
        for offer in offers {
            prospects.push(agent.tenant.turns.take(|| agent.policy.prospect(offer, &agent.setting, now)).await);
        }
        Ok(prospects)
    }
}
