//! Replaying the log under another policy.
//!
//! Each total is kept twice: as the candidate charges it, and as it really was charged during the replay. A record has
//! the real total of its moment, so the difference is what had been charged before the replay began. That makes a
//! replay exact from any starting point, for the meters that the candidate keeps as they are.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use assent_protocol::{Backtest, Changes, Code, DecisionRecord, Json, Number, Object, OutcomeRecord, Record};
use jiff::Timestamp;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::{MeterKey, Policy, Ruling, Tally};

/// An outcome that comes after this many later calls that could have one is not applied.
const MOST_AWAITED: usize = 100_000;

type Key = (String, Vec<String>);

pub struct Replay {
    candidate: Arc<Policy>,
    live: Arc<Policy>,
    totals: HashMap<Key, Total>,
    awaited: HashMap<Uuid, (Timestamp, Vec<Charged>)>,
    awaited_order: VecDeque<Uuid>,
    changes: Changes,
    result: Backtest,
}

#[derive(Default)]
struct Total {
    ours: Tally,
    real: Tally,
    /// What the log calls it.
    name: Option<String>,
}

struct Charged {
    key: Key,
    ours: Option<Decimal>,
}

impl Replay {
    pub fn new(candidate: Arc<Policy>, live: Arc<Policy>) -> Self {
        let (totals, awaited, awaited_order, changes, result) = Default::default();
        Self { candidate, live, totals, awaited, awaited_order, changes, result }
    }

    /// Records have to come in the log's order.
    pub fn feed(&mut self, record: &Record) {
        match record {
            Record::Decision(decision) => self.decision(decision),
            Record::Outcome(outcome) => self.outcome(outcome),
            Record::Act(act) if act.act == "meter.reset" => {
                let text = |name| act.detail.as_object().and_then(|detail| detail.get(name)).and_then(Json::as_str);
                let (meter, only) = (text("meter"), text("key"));
                self.totals.retain(|(id, _), total| {
                    Some(id.as_str()) != meter || only.is_some() && total.name.as_deref() != only
                });
            }
            Record::Act(_) => {}
        }
    }

    pub fn finish(self) -> Backtest {
        let (changed, changes) = self.changes.finish();
        Backtest { changed, changes, ..self.result }
    }

    fn decision(&mut self, record: &DecisionRecord) {
        let prepared = self.candidate.recall(record, &record.withheld);
        let totals: Vec<_> = prepared.keys().iter().map(|key| Some(self.total(key, record))).collect();
        let ruling = prepared.decide_beside(record, &totals);
        let lacks_its_group = record.group_refused && prepared.keys().iter().any(|key| !self.is_unchanged(key));
        let is_known = !(prepared.is_unsure || lacks_its_group || lacks_something(&ruling, record));
        self.result.replayed += 1;
        self.result.unknown += u64::from(!is_known);
        if let Some(difference) = ruling.difference(record, rewritten(record, &ruling).as_ref()).filter(|_| is_known) {
            self.changes.add(record, difference);
        }

        let mut charged = Vec::new();
        for (slot, key) in prepared.keys().iter().enumerate() {
            let charge = record.charges.iter().find(|charge| charge.meter == key.meter);
            let real = charge.and_then(|charge| charge.amount.to_decimal());
            // A call that cannot be judged is taken to go as it did, and so is a group that was refused.
            let ours = if is_known && !record.group_refused {
                ruling.charges.iter().find(|(own, _)| *own == slot).map(|(_, amount)| *amount)
            } else {
                real
            };
            if ours.is_none() && real.is_none() {
                continue;
            }
            let total = self.totals.entry(plain(key)).or_default();
            total.name = total.name.take().or_else(|| charge.map(|charge| charge.key.clone()));
            ours.into_iter().for_each(|amount| total.ours.charge(amount, record.time, key.window));
            real.into_iter().for_each(|amount| total.real.charge(amount, record.time, key.window));
            let heeds = |policy: &Policy| policy.meter(&key.meter).is_some_and(|meter| meter.heeds_outcomes());
            if record.verdict.permits() && (heeds(&self.candidate) || heeds(&self.live)) {
                charged.push(Charged { key: plain(key), ours });
            }
        }
        self.await_outcome(record, charged);
        self.forget_expired(record.time);
    }

    fn total(&self, key: &MeterKey, record: &DecisionRecord) -> Decimal {
        let sums = self
            .totals
            .get(&plain(key))
            .map(|total| [&total.ours, &total.real].map(|tally| tally.total(record.time, key.window)));
        let [ours, real] = sums.unwrap_or_default();
        let recorded = record.meters.get(&key.meter).filter(|_| self.is_unchanged(key)).and_then(Number::to_decimal);
        recorded.map_or(ours, |recorded| recorded.saturating_add(ours.saturating_sub(real)).max(Decimal::ZERO))
    }

    fn is_unchanged(&self, key: &MeterKey) -> bool {
        self.live.meter(&key.meter).is_some_and(|meter| meter.series == key.series && meter.window == key.window)
    }

    fn outcome(&mut self, record: &OutcomeRecord) {
        let Some((charged_at, charged)) = self.awaited.remove(&record.decision_id) else { return };
        for Charged { key, ours } in charged {
            let Some((meter, total)) = self.candidate.meter(&key.0).zip(self.totals.get_mut(&key)) else { continue };
            ours.into_iter().for_each(|amount| {
                drop(meter.settle(&mut total.ours, amount, charged_at, &record.outcome, record.time))
            });
            for amount in record
                .charges
                .iter()
                .filter(|charge| charge.meter == key.0)
                .filter_map(|charge| charge.amount.to_decimal())
            {
                match amount.is_sign_negative() {
                    true => _ = total.real.release(-amount, charged_at),
                    false => total.real.charge(amount, record.time, meter.window),
                }
            }
        }
    }

    fn await_outcome(&mut self, record: &DecisionRecord, charged: Vec<Charged>) {
        if !charged.is_empty() {
            self.awaited.insert(record.decision_id, (record.time, charged));
            self.awaited_order.push_back(record.decision_id);
        }
        if self.awaited_order.len() > MOST_AWAITED {
            self.awaited_order.pop_front().and_then(|oldest| self.awaited.remove(&oldest));
        }
    }

    /// Before the table grows, so that it is never much larger than the totals that are alive.
    fn forget_expired(&mut self, now: Timestamp) {
        if !self.totals.is_empty() && self.totals.len() == self.totals.capacity() {
            let is_alive = |tally: &Tally, id: &str| {
                tally.expiry(self.candidate.meter(id).and_then(|meter| meter.window)).is_none_or(|expiry| now < expiry)
            };
            self.totals.retain(|(id, _), total| is_alive(&total.ours, id) || is_alive(&total.real, id));
            self.totals.reserve(self.totals.len());
        }
    }
}

/// A fact that the interceptor was never asked for is not known to be one that it could not send.
fn lacks_something(ruling: &Ruling, record: &DecisionRecord) -> bool {
    let is_new_fact = |name: &String| name.starts_with("facts.") && !record.required_context.contains(name);
    let may_have_been_invalid = record.judged().code == Code::InvalidContext && !record.withheld.is_empty();
    ruling.is_unknown || may_have_been_invalid || ruling.decision.required_context.iter().any(is_new_fact)
}

/// The arguments that the recorded call ran with. Those that its record lacks are taken to be the candidate's.
fn rewritten(record: &DecisionRecord, ruling: &Ruling) -> Option<Object> {
    let (mut recorded, ours) = (record.rewritten.clone()?, ruling.decision.parameters.as_ref()?);
    let lacking = record.withheld.iter().filter_map(|name| name.strip_prefix("rewritten."));
    recorded.extend(lacking.filter_map(|name| Some((name.to_owned(), ours.get(name)?.clone()))));
    Some(recorded)
}

fn plain(key: &MeterKey) -> Key {
    (key.meter.clone(), key.values.clone())
}
