//! Replaying the log under another policy.
//!
//! Each total is kept twice: as the candidate charges it, and as it really was charged during the replay. A record has
//! the real total of its moment, so the difference is what had been charged before the replay began. That makes a
//! replay exact from any starting point, for the meters that the candidate keeps as they are.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use assent_protocol::{Backtest, Changes, Code, DecisionRecord, Json, Number, Object, OutcomeRecord, Record, Verdict};
use jiff::Timestamp;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::{MeterKey, Policy, Prepared, Ruling, Tally};

/// An outcome or a repeat that comes after this many later calls that could have one is not linked to its call.
const MOST_AWAITED: usize = 100_000;

type Key = (String, Vec<String>);

/// A backtest in progress.
pub struct Replay {
    candidate: Arc<Policy>,
    /// The version that judged the records which are being replayed, as far as they need it.
    original: Arc<Policy>,
    step_limit: u64,
    totals: HashMap<Key, Total>,
    /// The meters that the candidate has charged otherwise than they really were.
    diverged: HashSet<String>,
    /// The charges of calls that may get an outcome, by their decisions' ids.
    awaiting_outcome: Awaited,
    /// The charges of calls that were held and that the candidate lets through, by their approvals' ids.
    awaiting_repeat: Awaited,
    changes: Changes,
    replayed: u64,
}

#[derive(Default)]
struct Total {
    ours: Tally,
    real: Tally,
    /// What the log calls it.
    name: Option<String>,
}

/// What one call was charged to one total.
#[derive(Clone)]
struct Charged {
    key: Key,
    /// The candidate's amount, and when it was charged.
    ours: Option<(Decimal, Timestamp)>,
    /// When the real charge was made, if there was one.
    decided_at: Timestamp,
}

#[derive(Default)]
struct Awaited {
    charges: HashMap<Uuid, Vec<Charged>>,
    order: VecDeque<Uuid>,
}

/// What the candidate charges for a call.
enum Charging {
    /// The amounts, by their place among the call's keys.
    Ruled(Vec<(usize, Decimal)>),
    AsRecorded,
    /// Nothing more: the record is the repeat of a held call, for which the candidate has made these charges.
    Repeat(Vec<Charged>),
}

impl Replay {
    /// `step_limit` is that of the service.
    pub fn new(candidate: Arc<Policy>, live: Arc<Policy>, step_limit: u64) -> Self {
        Self {
            candidate,
            original: live,
            step_limit,
            totals: HashMap::new(),
            diverged: HashSet::new(),
            awaiting_outcome: Awaited::default(),
            awaiting_repeat: Awaited::default(),
            changes: Changes::default(),
            replayed: 0,
        }
    }

    /// The version of the policy to [`Self::provide`] before this record is fed. The version that judged a
    /// call tells what its totals mean, what was declared, and whether the candidate differs for it at all.
    pub fn needs_version(&self, record: &Record) -> Option<i32> {
        let Record::Decision(record) = record else { return None };
        let depends_on_it = !record.withheld.is_empty() || !record.meters.is_empty() || record.user.is_some();
        Some(record.policy_version).filter(|version| *version != self.original.version && depends_on_it)
    }

    pub fn provide(&mut self, original: Arc<Policy>) {
        self.original = original;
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
        self.changes.finish(self.replayed)
    }

    fn decision(&mut self, record: &DecisionRecord) {
        let prepared = self.candidate.recall(record, &self.original, self.step_limit);
        let approval = record.approval.as_ref().map(|approval| approval.id);
        let charging = match approval.and_then(|id| self.awaiting_repeat.charges.get(&id)) {
            Some(first) => Charging::Repeat(first.clone()),
            None => self.judge(&prepared, record),
        };
        let charged = self.charge(&prepared, record, &charging);
        match (approval, charging) {
            _ if record.went_through() && !charged.is_empty() => {
                self.awaiting_outcome.keep(record.decision_id, charged)
            }
            (Some(id), Charging::Ruled(amounts)) if record.verdict == Verdict::Escalate && !amounts.is_empty() => {
                self.awaiting_repeat.keep(id, charged);
            }
            _ => {}
        }
        self.replayed += 1;
        self.forget_expired(record.time);
    }

    /// Notes what the candidate makes of the call. One that it cannot judge is taken to go as it did.
    fn judge(&mut self, prepared: &Prepared, record: &DecisionRecord) -> Charging {
        let totals: Vec<_> = prepared.keys().iter().map(|key| Some(self.total(key, record))).collect();
        let ruling = prepared.decide_beside(record, &totals);
        let lacking = self.lacking(prepared, &ruling, record);
        if !lacking.is_empty() {
            if record.withheld.is_empty() || !self.changes_nothing_for(prepared, record) {
                self.changes.add_unjudged(record, lacking);
            }
            return Charging::AsRecorded;
        }
        if let Some(difference) = ruling.difference(record, rewritten(record, &ruling).as_ref()) {
            self.changes.add(record, difference);
        }
        if record.group_refused { Charging::AsRecorded } else { Charging::Ruled(ruling.charges) }
    }

    /// Whether the candidate has the same rules, fields and totals for this call as the policy that judged it.
    fn changes_nothing_for(&self, prepared: &Prepared, record: &DecisionRecord) -> bool {
        let original = self.original.recall(record, &self.original, self.step_limit);
        prepared.needed_meters().all(|meter| !self.diverged.contains(&meter.id))
            && prepared.fingerprints() == original.fingerprints()
            && prepared.inputs.impact == original.inputs.impact
    }

    /// The names of the values that the candidate needs and the record lacks.
    fn lacking(&self, prepared: &Prepared, ruling: &Ruling, record: &DecisionRecord) -> Vec<String> {
        let mut lacking = prepared.unsure.clone();
        lacking.extend(ruling.lacking.as_deref().map(str::to_owned));
        // A fact that the interceptor was never asked for is not known to be one that it could not send.
        let is_new_fact = |name: &&String| name.starts_with("facts.") && !record.required_context.contains(name);
        lacking.extend(ruling.decision.required_context.iter().filter(is_new_fact).cloned());
        // One of the withheld values may have been the invalid one.
        if record.judged().code == Code::InvalidContext && ruling.decision.judged().code != Code::InvalidContext {
            lacking.extend(record.withheld.iter().cloned());
        }
        // The calls that came before this one in its group have no record.
        let changed = prepared.keys().iter().filter(|key| record.group_refused && !self.is_unchanged(key));
        lacking.extend(changed.map(|key| format!("meters.{}", key.meter)));
        lacking.sort_unstable();
        lacking.dedup();
        lacking
    }

    /// Charges both sides of each of the call's totals.
    fn charge(&mut self, prepared: &Prepared, record: &DecisionRecord, charging: &Charging) -> Vec<Charged> {
        let mut charged = Vec::new();
        for (slot, key) in prepared.keys().iter().enumerate() {
            let charge = record.charges.iter().find(|charge| charge.meter == key.meter);
            let real = charge.and_then(|charge| charge.amount.to_decimal());
            let ours = match charging {
                Charging::Ruled(amounts) => amounts.iter().find(|(own, _)| *own == slot).map(|(_, amount)| *amount),
                Charging::AsRecorded => real,
                Charging::Repeat(_) => None,
            };
            if ours != real {
                self.diverged.insert(key.meter.clone());
            }
            if ours.is_none() && real.is_none() {
                continue;
            }
            let total = self.totals.entry(plain(key)).or_default();
            total.name = total.name.take().or_else(|| charge.map(|charge| charge.key.clone()));
            ours.into_iter().for_each(|amount| total.ours.charge(amount, record.time, key.window));
            real.into_iter().for_each(|amount| total.real.charge(amount, record.time, key.window));
            let ours = match charging {
                Charging::Repeat(first) => first.iter().find(|one| one.key.0 == key.meter).and_then(|one| one.ours),
                _ => ours.map(|amount| (amount, record.time)),
            };
            charged.push(Charged { key: plain(key), ours, decided_at: record.time });
        }
        charged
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
        self.original.meter(&key.meter).is_some_and(|meter| meter.series == key.series && meter.window == key.window)
    }

    fn outcome(&mut self, record: &OutcomeRecord) {
        let Some(charged) = self.awaiting_outcome.charges.remove(&record.decision_id) else { return };
        for Charged { key, ours, decided_at } in charged {
            let Some((meter, total)) = self.candidate.meter(&key.0).zip(self.totals.get_mut(&key)) else { continue };
            if let Some((amount, charged_at)) = ours {
                meter.settle(&mut total.ours, amount, charged_at, &record.outcome, record.time);
            }
            for amount in record
                .charges
                .iter()
                .filter(|charge| charge.meter == key.0)
                .filter_map(|charge| charge.amount.to_decimal())
            {
                match amount.is_sign_negative() {
                    true => _ = total.real.release(-amount, decided_at),
                    false => total.real.charge(amount, record.time, meter.window),
                }
            }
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

impl Awaited {
    fn keep(&mut self, id: Uuid, charged: Vec<Charged>) {
        self.charges.insert(id, charged);
        self.order.push_back(id);
        if self.order.len() > MOST_AWAITED {
            self.order.pop_front().and_then(|oldest| self.charges.remove(&oldest));
        }
    }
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
