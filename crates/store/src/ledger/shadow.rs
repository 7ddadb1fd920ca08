//! A candidate policy judging live calls, on meters of its own. Nothing that it does reaches the caller.

use assent_policy::{Meter, Prepared, Setting};
use assent_protocol::{Charge, DecisionRecord, Object, Observed, Shadowed, Verdict};
use jiff::Timestamp;
use uuid::Uuid;

use super::judging::Judging;
use crate::cells::{CellKey, Cells};
use crate::{Agent, Result};

pub struct Shadow {
    prepared: Prepared,
    totals: Vec<CellKey>,
    /// Has the approval under which the live policy holds this call, if the shadow has charged the call already.
    held: Option<CellKey>,
}

impl Shadow {
    pub fn new(agent: &Agent, live: &Judging, setting: &Setting) -> Option<Self> {
        let policy = agent.shadow.as_ref()?;
        let prepared = policy.prepare(live.prepared.call().clone(), setting, live.prepared.now());
        let total = |key| CellKey::shadow_total(&agent.tenant.hash_key, policy.version, key);
        let totals = prepared.keys().iter().map(total).collect();
        let held = live.approvals.as_ref().map(|[holds, _]| holds.of_shadow(policy.version));
        Some(Self { prepared, totals, held })
    }

    /// See [`Prepared::move_to`].
    pub fn move_to(&mut self, now: Timestamp) -> bool {
        self.prepared.move_to(now)
    }

    pub fn cells(&self) -> impl Iterator<Item = &CellKey> {
        self.totals.iter().chain(&self.held)
    }

    /// Adds what it makes of the call to the call's record. `arguments` are those of the live policy's `rewrite`.
    pub fn judge(&self, record: &mut DecisionRecord, arguments: Option<&Object>, cells: &mut Cells) -> Result<()> {
        let (policy, keys) = (self.prepared.policy(), self.prepared.keys());
        // Its totals lack the calls that came before this one in its group.
        if record.group_refused && !keys.is_empty() {
            return Ok(());
        }
        // The repeat of a held call is the same call, which the shadow has let through and charged.
        let held = self.held.as_ref().zip(record.approval.clone());
        if let Some((cell, approval)) = &held
            && cells.json::<Uuid>(cell)? == Some(approval.id)
        {
            return Ok(());
        }
        let mut tallies =
            self.totals.iter().map(|cell| Ok(cells.tally(cell)?.unwrap_or_default())).collect::<Result<Vec<_>>>()?;
        let totals: Vec<_> =
            tallies.iter().zip(keys).map(|(tally, key)| Some(tally.total(record.time, key.window))).collect();
        let ruling = self.prepared.decide_beside(record, &totals);
        let shadowed = |Observed { verdict, code, rule }| Shadowed { version: policy.version, verdict, code, rule };
        record.shadow = ruling.difference(record, arguments).map(shadowed);

        if let Some((cell, approval)) = held
            && record.verdict == Verdict::Escalate
            && !ruling.charges.is_empty()
        {
            cells.set_json(cell, &approval.id, Some(approval.expires_at))?;
        }
        for (slot, amount) in ruling.charges {
            let Some(((tally, cell), key)) = tallies.get_mut(slot).zip(self.totals.get(slot)).zip(keys.get(slot))
            else {
                continue;
            };
            // What the live policy keeps secret is stored nowhere, not even as an amount.
            let adds_withheld =
                |meter: &&Meter| record.withheld.iter().any(|name| name != "facts" && meter.adds_from(name));
            let Some(meter) = policy.meter(&key.meter).filter(|meter| !adds_withheld(meter)) else { continue };
            tally.charge(amount, record.time, key.window);
            cells.set_tally(cell, tally, key.window, None);
            if meter.heeds_outcomes() {
                record.shadow_charges.push(Charge {
                    meter: key.meter.clone(),
                    key: hex::encode(&cell.0),
                    amount: amount.into(),
                });
            }
        }
        Ok(())
    }
}
