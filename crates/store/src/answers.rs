//! A person's answer to an approval.

use assent_policy::Hold;
use assent_protocol::admin::Event;
use assent_protocol::{Approval, ApprovalStatus, Settlement, Word};
use jiff::Timestamp;
use sqlx::query;
use uuid::Uuid;

use crate::approvals::{change_holds, change_pending, status_at};
use crate::cells::{CellKey, Cells};
use crate::people::People;
use crate::{Error, Refusal, Result, Staff, Store};

const LONGEST_NOTE: usize = 4096;

impl Store {
    /// Approves a pending approval, or rejects one that is pending, or approved and not used yet.
    pub async fn settle(&self, approver: &Staff, id: Uuid, approves: bool, note: Option<String>) -> Result<Approval> {
        if note.as_ref().is_some_and(|note| note.len() > LONGEST_NOTE) {
            return Err(Error::invalid(format!("A note has at most {LONGEST_NOTE} bytes.")));
        }
        let tenant = &approver.tenant;
        let approval = self.approval(tenant, id).await?;
        let mut lists = approval.asked_by.iter().filter_map(|ask| ask.approvers.as_ref());
        if lists.any(|names| !names.contains(&approver.key.name)) {
            return Err(
                Refusal::Forbidden.because("not_an_approver", "The policy names other approvers for this call.")
            );
        }
        if approves
            && !approval.asked_by.iter().all(|ask| ask.self_approval)
            && self.is_own(&approval, approver).await?
        {
            return Err(Refusal::Forbidden.because("self_approval", "This call is yours, so someone else approves it."));
        }

        let seq = tenant.hash_key.seq_of(id);
        let mut act = self.act(approver).await?;
        let now = act.now;
        let stored = query("SELECT status, expires, cell FROM approvals WHERE tenant = $1 AND seq = $2");
        let stored = act.session.first(stored.bind(tenant.id).bind(seq)).await?;
        let (before, expires, holds): (String, i64, Vec<u8>) = stored.ok_or_else(|| Error::not_found("approval"))?;
        match status_at(before.parse()?, Timestamp::from_microsecond(expires)?, now) {
            ApprovalStatus::Pending => {}
            ApprovalStatus::Approved if !approves => {}
            status => {
                let why = format!("This approval is no longer pending: it is {status}.");
                return Err(Refusal::Conflict.because("not_pending", why));
            }
        }

        let (status, event, name) = match approves {
            true => (ApprovalStatus::Approved, Event::ApprovalApproved, "approval.approve"),
            false => (ApprovalStatus::Rejected, Event::ApprovalRejected, "approval.reject"),
        };
        // An approval does not outlast the key that gave it.
        let key_expiry = approver.key.expires_at.filter(|_| approves);
        let expires_at = Hold::expiry(approval.created_at).min(key_expiry.unwrap_or(Timestamp::MAX));
        let settlement = Settlement { by: approver.key.name.clone(), key: Some(approver.key.id), note, at: now };
        let update =
            query("UPDATE approvals SET status = $3, settlement = $4, expires = $5 WHERE tenant = $1 AND seq = $2");
        let update = update.bind(tenant.id).bind(seq).bind(status.as_str()).bind(serde_json::to_vec(&settlement)?);
        act.session.run(update.bind(expires_at.as_microsecond())).await?;

        let holds = CellKey(holds);
        let pending = CellKey::pending(&tenant.hash_key, &approval.agent);
        act.draft.cells = Cells::read(&mut act.session, tenant.id, vec![&holds, &pending]).await?;
        change_holds(&mut act.draft.cells, &holds, now, |holds| {
            for hold in holds.iter_mut().filter(|hold| hold.id == id) {
                hold.status = status;
                hold.expires_at = expires_at;
            }
        })?;
        change_pending(&mut act.draft.cells, &pending, now, |pending| pending.retain(|(other, _)| *other != id))?;

        let webhooks = act.webhooks_for(event).await?;
        act.draft.announce(&webhooks, event, seq, now);
        let detail = serde_json::json!({"approval": id, "decision_id": approval.decision_id, "name": settlement.by, "note": settlement.note});
        act.record(name, detail).await?;
        Ok(Approval { status, expires_at, settled: Some(settlement), ..approval })
    }

    /// Whether the call is made for the approver, or by an agent that is registered as them.
    async fn is_own(&self, approval: &Approval, Staff { tenant, key }: &Staff) -> Result<bool> {
        let body = query("SELECT body FROM approvals WHERE tenant = $1 AND seq = $2");
        let body = self.reads.first(body.bind(tenant.id).bind(tenant.hash_key.seq_of(approval.id))).await?;
        let (body,): (Vec<u8>,) = body.ok_or_else(|| Error::not_found("approval"))?;
        let mut people: People = tenant.turns.take_for(body.len(), move || serde_json::from_slice(&body)).await??;
        approval.on_behalf_of.iter().chain([&approval.agent]).for_each(|name| people.add(name, &tenant.hash_key));
        Ok(people.include_holder_of(key, &tenant.hash_key))
    }
}
