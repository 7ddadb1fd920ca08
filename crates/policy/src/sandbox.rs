//! Meters and approvals kept in memory, for judging a sequence of calls with no service.

use std::collections::HashMap;
use std::sync::Arc;

use assent_protocol::{ApprovalStatus, Decision, Explanation, Outcome};
use jiff::Timestamp;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::{ApprovalStep, Hold, MeterKey, Policy, Prepared, State, Tally};

#[derive(Default)]
pub struct Sandbox {
    tallies: HashMap<(Arc<str>, Vec<String>), Tally>,
    /// By the call's identity, with its agent.
    holds: HashMap<String, (String, Vec<Hold>)>,
    opened: u128,
}

/// What a call was charged, for its outcome to settle.
pub struct Receipt {
    time: Timestamp,
    charges: Vec<(MeterKey, Decimal)>,
}

impl Sandbox {
    /// Changes nothing.
    pub fn explain(&self, prepared: &Prepared) -> Explanation {
        self.with_state(prepared, |state| prepared.explain(state))
    }

    /// Decides, charges, and opens or uses an approval. Each call must be later than the one before.
    pub fn resolve(&mut self, prepared: &Prepared) -> (Decision, Receipt) {
        let now = prepared.now;
        let mut ruling = self.with_state(prepared, |state| prepared.decide(state));
        let charges =
            ruling.charges.iter().filter_map(|(slot, amount)| Some((prepared.keys().get(*slot)?.clone(), *amount)));
        let receipt = Receipt { time: now, charges: charges.collect() };
        receipt.charges.iter().for_each(|(key, amount)| self.tally(key).charge(*amount, now, key.window));
        match ruling.approval {
            Some(ApprovalStep::Open) => {
                self.opened += 1;
                let hold = Hold::open(Uuid::from_u128(self.opened), ruling.asks, now);
                ruling.decision.approval = Some(hold.link());
                let agent = prepared.inputs.agent.id.clone();
                self.holds.entry(prepared.identity()).or_insert((agent, Vec::new())).1.push(hold);
            }
            Some(ApprovalStep::Use(id)) => {
                self.hold(id).into_iter().for_each(|hold| hold.status = ApprovalStatus::Used)
            }
            None => {}
        }
        for id in ruling.closes {
            self.hold(id).into_iter().for_each(|hold| hold.status = ApprovalStatus::Expired);
        }
        (ruling.decision, receipt)
    }

    /// Approves a pending approval, or rejects one that is not used yet. False if it is too late for that.
    pub fn settle(&mut self, id: Uuid, status: ApprovalStatus, now: Timestamp) -> bool {
        let open = self.hold(id).filter(|hold| hold.is_open(now) && hold.status != status);
        open.map(|hold| hold.status = status).is_some()
    }

    pub fn report(&mut self, policy: &Policy, receipt: Receipt, outcome: &Outcome, now: Timestamp) {
        for (key, amount) in receipt.charges {
            if let Some(meter) = policy.meter(&key.meter) {
                meter.settle(self.tally(&key), amount, receipt.time, outcome, now);
            }
        }
    }

    fn with_state<T>(&self, prepared: &Prepared, judge: impl FnOnce(&State) -> T) -> T {
        let now = prepared.now;
        let total = |key: &MeterKey| {
            let tally = self.tallies.get(&(key.series.clone(), key.values.clone()));
            Some(tally.map_or(Decimal::ZERO, |tally| tally.total(now, key.window)))
        };
        let totals: Vec<_> = prepared.keys().iter().map(total).collect();
        let held = (!self.holds.is_empty()).then(|| self.holds.get(&prepared.identity())).flatten();
        let own =
            self.holds.values().filter(|(agent, _)| *agent == prepared.inputs.agent.id).flat_map(|(_, holds)| holds);
        let pending = own.filter(|hold| hold.status == ApprovalStatus::Pending && now < hold.expires_at).count();
        judge(&State { totals: &totals, holds: held.map_or(&[], |(_, holds)| holds), pending })
    }

    fn tally(&mut self, key: &MeterKey) -> &mut Tally {
        self.tallies.entry((key.series.clone(), key.values.clone())).or_default()
    }

    fn hold(&mut self, id: Uuid) -> Option<&mut Hold> {
        self.holds.values_mut().flat_map(|(_, holds)| holds).find(|hold| hold.id == id)
    }
}
