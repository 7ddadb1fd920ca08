//! What a decision does to approvals: it opens one, uses one, or closes those that its call no longer needs.

use assent_policy::{ApprovalStep, Hold, Ruling};
use assent_protocol::admin::Event;
use assent_protocol::{Approval, ApprovalStatus};
use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::judging::Judging;
use crate::approvals::{change_holds, change_pending};
use crate::cells::{CellKey, Cells};
use crate::draft::{Draft, Opened};
use crate::people::People;
use crate::{Agent, Error, Result};

/// An approval as it is stored.
#[derive(Serialize)]
struct Body {
    #[serde(flatten)]
    approval: Approval,
    #[serde(flatten)]
    people: People,
}

impl Judging {
    pub(super) fn change_approvals(&self, agent: &Agent, ruling: &mut Ruling, draft: &mut Draft) -> Result<()> {
        if ruling.approval.is_none() && ruling.closes.is_empty() {
            return Ok(());
        }
        let cells @ [holds, pending] = self.approvals.as_ref().ok_or_else(|| Error::corrupt("an approval"))?;
        let used = match ruling.approval.take() {
            Some(ApprovalStep::Open) => return self.open_approval(agent, ruling, cells, draft),
            Some(ApprovalStep::Use(id)) => Some(id),
            None => None,
        };
        let now = self.prepared.now();
        change_holds(&mut draft.cells, holds, now, |holds| {
            holds.retain(|hold| !ruling.closes.contains(&hold.id));
            // The used one stays, so that it can be given back if the tool is never started.
            holds.iter_mut().filter(|hold| Some(hold.id) == used).for_each(|hold| hold.status = ApprovalStatus::Used);
        })?;
        if !ruling.closes.is_empty() {
            change_pending(&mut draft.cells, pending, now, |all| all.retain(|(id, _)| !ruling.closes.contains(id)))?;
        }
        draft.used.extend(used.iter().chain(&ruling.closes).map(|id| agent.tenant.hash_key.seq_of(*id)));
        Ok(())
    }

    /// Changes cells that are never written, as far as judging the next call of a group needs. What the ruling closes
    /// stays open here, since an equal call later in the group may need it.
    pub(super) fn rehearse_approvals(&self, ruling: &Ruling, scratch: &mut Cells) -> Result<()> {
        let now = self.prepared.now();
        match (&ruling.approval, &self.approvals) {
            (Some(ApprovalStep::Use(used)), Some([holds, _])) => {
                change_holds(scratch, holds, now, |holds| holds.retain(|hold| hold.id != *used))
            }
            (Some(ApprovalStep::Open), Some([_, pending])) => {
                change_pending(scratch, pending, now, |all| all.push((Uuid::nil(), Timestamp::MAX)))
            }
            _ => Ok(()),
        }
    }

    fn open_approval(
        &self,
        agent: &Agent,
        ruling: &mut Ruling,
        [holds, pending]: &[CellKey; 2],
        draft: &mut Draft,
    ) -> Result<()> {
        let prepared = &self.prepared;
        let now = prepared.now();
        let seq = draft.seq();
        let hold = Hold::open(agent.tenant.hash_key.id_for(seq), ruling.asks.clone(), now);
        let approval = Approval {
            id: hold.id,
            status: ApprovalStatus::Pending,
            url: String::new(),
            agent: prepared.agent().id.clone(),
            on_behalf_of: prepared.on_behalf_of(),
            action: prepared.call().action.clone(),
            resource: prepared.resource().map(str::to_owned),
            parameters: prepared.arguments().to_object(),
            facts: prepared.facts().to_object(),
            session: prepared.call().session.clone(),
            reason: ruling.decision.reason.clone(),
            asked_by: hold.asks.clone(),
            impact: ruling.decision.impact,
            meters: ruling.readings.clone(),
            decision_id: ruling.decision.decision_id.unwrap_or_default(),
            created_at: now,
            expires_at: hold.expires_at,
            settled: None,
        };
        ruling.decision.approval = Some(hold.link());
        let body = serde_json::to_vec(&Body { approval, people: People::behind(prepared, &agent.tenant.hash_key) })?;
        let expires = hold.expires_at.as_microsecond();
        draft.opened.push(Opened { seq: seq as i64, expires, cell: holds.clone(), body });
        draft.announce(&agent.webhooks, Event::ApprovalRequested, seq as i64, now);
        change_pending(&mut draft.cells, pending, now, |pending| pending.push((hold.id, hold.expires_at)))?;
        change_holds(&mut draft.cells, holds, now, |holds| holds.push(hold))
    }
}
