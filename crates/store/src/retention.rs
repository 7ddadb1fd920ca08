//! Pruning. A pruned record keeps its row and its hashes, so that every proof can still be made.

use assent_protocol::Prune;
use assent_verdict::decode_hash;
use sqlx::query;

use crate::cells::CellKey;
use crate::{Error, Refusal, Result, Staff, Store, TenantId};

const AT_ONCE: i64 = 5000;

impl Store {
    /// Puts on record that an archive has the oldest records. They are out of reach from then on, and erased soon.
    pub async fn prune(&self, admin: &Staff, archive: Prune) -> Result<()> {
        if archive.sha256.len() != 64 || hex::decode(&archive.sha256).is_err() {
            return Err(Error::invalid("`sha256` is 64 hex digits."));
        }
        let mut act = self.act(admin).await?;
        let first = self.kept(act.tenant()).await?.start as u64;
        if archive.first > first || archive.end <= first {
            return Err(Refusal::Conflict.because(
                "archive_incomplete",
                format!("The archive has to hold the oldest record, which is {first}."),
            ));
        }
        if decode_hash(&archive.root) != Some(self.root_at(&act.draft.head, archive.end).await?) {
            return Err(Refusal::Conflict.because("archive_differs", "The archive's root is not the log's."));
        }
        act.session
            .run(query("UPDATE tenants SET pruned = $2 WHERE id = $1").bind(act.tenant()).bind(archive.end as i64))
            .await?;
        act.record("log.prune", archive).await?;
        self.erase_some(admin.tenant.id).await.map(drop)
    }

    /// False once nothing is left to erase.
    pub(crate) async fn erase_some(&self, tenant: TenantId) -> Result<bool> {
        let mut session = self.writes.begin().await?;
        let behind = query("SELECT erased, least(pruned, erased + $2) FROM tenants WHERE id = $1 AND erased < pruned")
            .bind(tenant)
            .bind(AT_ONCE);
        let Some((from, to)) = session.first::<(i64, i64)>(behind).await? else {
            return session.finish().await.map(|()| false);
        };
        for sql in [
            "UPDATE records SET body = '', tags = '' WHERE tenant = $1 AND seq >= $2 AND seq < $3 AND body <> ''",
            // One that is still open is needed, and goes with a later pruning.
            "DELETE FROM approvals WHERE tenant = $1 AND seq < greatest($2, $3) AND status NOT IN ('pending', 'approved')",
            "UPDATE tenants SET erased = $3 WHERE id = $1 AND erased = $2",
        ] {
            session.run(query(sql).bind(tenant).bind(from).bind(to)).await?;
        }
        let [from, to] = [from, to].map(|seq| CellKey::outcome(seq as u64).0);
        session
            .run(
                query("DELETE FROM cells WHERE tenant = $1 AND key >= $2 AND key < $3")
                    .bind(tenant)
                    .bind(from)
                    .bind(to),
            )
            .await?;
        session.finish().await.map(|()| true)
    }
}
