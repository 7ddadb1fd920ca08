//! Ending approvals whose approver or agent is gone, and giving back one whose call never ran.

use assent_protocol::admin::Key;
use assent_protocol::{ApprovalStatus, Settlement};
use sqlx::query;
use uuid::Uuid;

use crate::Result;
use crate::act::Act;
use crate::approvals::{change_holds, change_pending};
use crate::cells::{CellKey, Cells};

/// An approval's place, and the cell that deciding reads it from.
type Stored = (i64, Vec<u8>);

impl Act<'_> {
    /// Ends the approvals that this key gave. Used ones count too, as they could still be given back.
    pub async fn withdraw_approvals_by(&mut self, key: &Key) -> Result<()> {
        let given = query(
            "SELECT seq, cell, settlement FROM approvals WHERE tenant = $1 AND status IN ('approved', 'used') AND expires > $2",
        );
        let given: Vec<(i64, Vec<u8>, Option<Vec<u8>>)> =
            self.session.all(given.bind(self.tenant()).bind(self.micros())).await?;
        let mut own = Vec::new();
        for (seq, cell, settlement) in given {
            let Some(settlement) = settlement else { continue };
            let settlement: Settlement = serde_json::from_slice(&settlement)?;
            if settlement.key.map_or(settlement.by == key.name, |id| id == key.id) {
                own.push((seq, cell));
            }
        }
        self.withdraw(own).await
    }

    /// Ends the approvals of this agent, so that none passes to another agent of the same name.
    pub async fn withdraw_approvals_of(&mut self, agent: &str) -> Result<()> {
        // A body can have megabytes, and names its agent near its start.
        let own = query(
            "SELECT seq, cell FROM approvals WHERE tenant = $1 AND status IN ('pending', 'approved', 'used') AND expires > $2
             AND position($3 IN substring(body FOR 256)) > 0",
        );
        let naming = format!(r#""url":"","agent":"{agent}""#).into_bytes();
        let own = self.session.all(own.bind(self.tenant()).bind(self.micros()).bind(naming)).await?;
        self.withdraw(own).await?;
        let pending = CellKey::pending(&self.hash_key, agent);
        self.load(vec![&pending]).await?;
        change_pending(&mut self.draft.cells, &pending, self.now, Vec::clear)
    }

    /// Makes a used approval good again, unless it has expired or been withdrawn since.
    pub async fn give_back(&mut self, id: Uuid) -> Result<()> {
        let seq = self.hash_key.seq_of(id);
        let cell = query("SELECT cell FROM approvals WHERE tenant = $1 AND seq = $2").bind(self.tenant()).bind(seq);
        let Some((cell,)) = self.session.first(cell).await? else { return Ok(()) };
        let cell = CellKey(cell);
        self.load(vec![&cell]).await?;
        let mut is_back = false;
        change_holds(&mut self.draft.cells, &cell, self.now, |holds| {
            if let Some(used) = holds.iter_mut().find(|hold| hold.id == id && hold.status == ApprovalStatus::Used) {
                used.status = ApprovalStatus::Approved;
                is_back = true;
            }
        })?;
        if is_back {
            let update = query("UPDATE approvals SET status = 'approved' WHERE tenant = $1 AND seq = $2");
            self.session.run(update.bind(self.tenant()).bind(seq)).await?;
        }
        Ok(())
    }

    async fn withdraw(&mut self, approvals: Vec<Stored>) -> Result<()> {
        let (places, cells): (Vec<_>, Vec<_>) = approvals.into_iter().map(|(seq, cell)| (seq, CellKey(cell))).unzip();
        self.load(cells.iter().collect()).await?;
        for (seq, cell) in places.iter().zip(&cells) {
            change_holds(&mut self.draft.cells, cell, self.now, |holds| {
                holds.retain(|hold| self.hash_key.seq_of(hold.id) != *seq)
            })?;
        }
        let expire = query(
            "UPDATE approvals SET status = 'expired', expires = $3 WHERE tenant = $1 AND seq = ANY($2) AND status <> 'used'",
        );
        self.session.run(expire.bind(self.tenant()).bind(places).bind(self.micros())).await.map(drop)
    }

    async fn load(&mut self, keys: Vec<&CellKey>) -> Result<()> {
        let tenant = self.tenant();
        Cells::load(&mut self.session, &mut [(tenant, &mut self.draft.cells, keys)]).await
    }
}
