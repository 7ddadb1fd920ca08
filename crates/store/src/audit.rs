//! Checking what is stored beside the records. None of it is hashed, but a change to it could hide a decision from a
//! search, part it from its outcome, or have it explained by a policy that it was not made under.

use assent_protocol::{Json, Record};
use assent_verdict::LogError;
use sqlx::query;

use crate::cells::{CellKey, Cells};
use crate::log::Entry;
use crate::tags::BLOCK;
use crate::{Result, Store, Tenant};

impl Store {
    pub(crate) async fn audit(&self, tenant: &Tenant, entries: &[Entry], pruned: i64) -> Result<()> {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        // The blocks that end on this page, but for one that has been pruned in part.
        let blocks = (first.seq as i64 / BLOCK).max((pruned + BLOCK - 1) / BLOCK)..(last.seq as i64 + 1) / BLOCK;
        let stored = query("SELECT block, bloom FROM blocks WHERE tenant = $1 AND block >= $2 AND block < $3");
        let stored: Vec<(i64, Vec<u8>)> =
            self.reads.all(stored.bind(tenant.id).bind(blocks.start).bind(blocks.end)).await?;
        let computed = self.blooms(tenant.id, blocks).await?;
        if let Some((block, _)) = stored.iter().find(|block| !computed.contains(block)) {
            return Err(LogError::at((block * BLOCK) as u64, "starts a block whose search filter was altered").into());
        }

        let mut links = Vec::new();
        // A body that does not parse is the verifier's to name.
        for record in
            entries.iter().filter(|entry| !entry.is_decision).filter_map(|entry| Record::parse(&entry.body).ok())
        {
            match record {
                Record::Outcome(outcome) if tenant.hash_key.seq_of(outcome.decision_id) >= pruned => {
                    links.push((CellKey::outcome(tenant.hash_key.seq_of(outcome.decision_id) as u64), outcome.seq));
                }
                Record::Act(act) if act.act == "policy.publish" => {
                    self.audit_policy(tenant, act.seq, &act.detail).await?
                }
                _ => {}
            }
        }
        let mut session = self.reads.session().await?;
        let cells = Cells::read(&mut session, tenant.id, links.iter().map(|(key, _)| key).collect()).await?;
        session.finish().await?;
        match links.iter().find(|(key, seq)| cells.json(key).ok() != Some(Some(*seq))) {
            Some((_, seq)) => Err(LogError::at(*seq, "is an outcome that was parted from its decision").into()),
            None => Ok(()),
        }
    }

    async fn audit_policy(&self, tenant: &Tenant, seq: u64, detail: &Json) -> Result<()> {
        let text = |name| {
            detail
                .as_object()
                .and_then(|detail| detail.get(name))
                .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        let same = query(
            "SELECT FROM policies WHERE tenant = $1 AND version = $2::integer AND encode(sha256(source), 'hex') = $3",
        );
        let found = self.reads.first::<()>(same.bind(tenant.id).bind(text("version")).bind(text("sha256"))).await?;
        Ok(found.ok_or_else(|| LogError::at(seq, "publishes a policy whose stored text was altered"))?)
    }
}
