//! A candidate policy judging live calls, on meters of its own. Nothing that it does reaches the caller.

use std::sync::Arc;

use assent_policy::{Meter, Prepared, Setting};
use assent_protocol::{Call, Charge, DecisionRecord, Object, Observed, Shadowed};
use jiff::Timestamp;

use crate::cells::{CellKey, Cells};
use crate::{Agent, Result};

pub struct Shadow {
    prepared: Prepared,
    pub totals: Vec<CellKey>,
}

impl Shadow {
    pub fn new(agent: &Agent, call: &Arc<Call>, setting: &Setting, now: Timestamp) -> Option<Self> {
        let policy = agent.shadow.as_ref()?;
        let prepared = policy.prepare(call.clone(), setting, now);
        let totals = prepared
            .keys()
            .iter()
            .map(|key| CellKey::shadow_total(&agent.tenant.hash_key, policy.version, key))
            .collect();
        Some(Self { prepared, totals })
    }

    /// Adds what it makes of the call to the call's record. `arguments` are those of the live policy's `rewrite`.
    pub fn judge(&self, record: &mut DecisionRecord, arguments: Option<&Object>, cells: &mut Cells) -> Result<()> {
        let (policy, keys) = (self.prepared.policy(), self.prepared.keys());
        // Its totals lack the calls that came before this one in its group.
        if record.group_refused && !keys.is_empty() {
            return Ok(());
        }
        let mut tallies =
            self.totals.iter().map(|cell| Ok(cells.tally(cell)?.unwrap_or_default())).collect::<Result<Vec<_>>>()?;
        let totals: Vec<_> =
            tallies.iter().zip(keys).map(|(tally, key)| Some(tally.total(record.time, key.window))).collect();
        let ruling = self.prepared.decide_beside(record, &totals);
        let shadowed = |Observed { verdict, code, rule }| Shadowed { version: policy.version, verdict, code, rule };
        record.shadow = ruling.difference(record, arguments).map(shadowed);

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
