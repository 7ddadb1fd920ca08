//! Housekeeping. Any replica may do it at any time, and no decision depends on when.

use std::ops::Range;

use sqlx::query;

use crate::cells::CellKey;
use crate::tags::{self, BLOCK};
use crate::{Result, Store, TenantId};

const CELLS_AT_ONCE: i64 = 2000;
const BLOCKS_AT_ONCE: i64 = 32;
const HOUR: i64 = 3_600_000_000;

/// A tenant, the blocks that have a filter and those that are full, whether cells have expired, whether pruned records
/// wait to be erased, and the first shadow version that has not ended.
type Behind = (TenantId, i64, i64, bool, bool, Option<i32>);

impl Store {
    pub async fn sweep(&self) -> Result<()> {
        let mut session = self.reads.session().await?;
        self.clock.set(&mut session).await?;
        session.finish().await?;

        let now = self.now().as_microsecond();
        for (sql, before) in [
            // The margin is for replicas whose clocks are behind, and would still take the token.
            (
                "DELETE FROM redemptions WHERE ctid = ANY(ARRAY(SELECT ctid FROM redemptions WHERE expires < $1 LIMIT 10000))",
                now - HOUR,
            ),
            (
                "DELETE FROM deliveries WHERE ctid = ANY(ARRAY(SELECT ctid FROM deliveries WHERE next_attempt IS NULL AND created < $1 LIMIT 10000))",
                now - 30 * 24 * HOUR,
            ),
            (
                "UPDATE approvals SET status = 'expired' WHERE ctid = ANY(ARRAY(SELECT ctid FROM approvals WHERE status IN ('pending', 'approved') AND expires < $1 LIMIT 10000))",
                now - HOUR,
            ),
            (
                "DELETE FROM sign_ins WHERE ctid = ANY(ARRAY(SELECT ctid FROM sign_ins WHERE expires < $1 LIMIT 10000))",
                now,
            ),
        ] {
            while self.reads.run(query(sql).bind(before)).await? > 0 {}
        }

        let behind = query(
            "SELECT id, (SELECT coalesce(max(block) + 1, 0) FROM blocks WHERE tenant = id), size / $2,
                    coalesce((SELECT min(expires) FROM cells WHERE tenant = id AND expires IS NOT NULL) <= $1, false),
                    erased < pruned, (SELECT version + (source IS NULL)::integer FROM shadows WHERE tenant = id)
             FROM tenants JOIN heads ON heads.tenant = id",
        );
        for row in self.reads.all::<Behind>(behind.bind(now).bind(BLOCK)).await? {
            // One tenant's locked or damaged head must not stop the others' housekeeping.
            if let Err(error) = self.sweep_tenant(row).await {
                tracing::warn!(tenant = row.0, %error, "housekeeping failed");
            }
        }
        self.sweep_summaries().await
    }

    async fn sweep_tenant(
        &self,
        (tenant, summarised, full, mut has_expired, is_pruning, shadow): Behind,
    ) -> Result<()> {
        for first in (summarised..full).step_by(BLOCKS_AT_ONCE as usize) {
            let (blocks, blooms): (Vec<_>, Vec<_>) =
                self.blooms(tenant, first..(first + BLOCKS_AT_ONCE).min(full)).await?.into_iter().unzip();
            let insert =
                query("INSERT INTO blocks SELECT $1, * FROM unnest($2::bigint[], $3::bytea[]) ON CONFLICT DO NOTHING");
            self.reads.run(insert.bind(tenant).bind(blocks).bind(blooms)).await?;
        }
        while is_pruning && self.erase_some(tenant).await? {}
        if let Some(version) = shadow {
            let sql = "DELETE FROM cells WHERE ctid = ANY(ARRAY(SELECT ctid FROM cells WHERE tenant = $1 AND key > 's' AND key < $2 LIMIT 10000))";
            while self.reads.run(query(sql).bind(tenant).bind(CellKey::shadow(version))).await? > 0 {}
        }
        // Under the head, which moves the tenant's time past what is removed, and keeps its count of totals.
        while has_expired {
            let mut act = self.act_as_operator(&self.tenant_by_id(tenant).await?).await?;
            let delete = query(
                "DELETE FROM cells WHERE ctid = ANY(ARRAY(SELECT ctid FROM cells WHERE tenant = $1 AND expires <= $2 LIMIT $3))
                 RETURNING get_byte(key, 0)",
            );
            let kinds: Vec<(i32,)> =
                act.session.all(delete.bind(tenant).bind(act.micros()).bind(CELLS_AT_ONCE)).await?;
            act.draft.head.meter_keys -=
                kinds.iter().filter(|(kind,)| *kind == i32::from(CellKey::METER)).count() as i64;
            has_expired = kinds.len() as i64 == CELLS_AT_ONCE;
            act.finish().await?;
        }
        Ok(())
    }

    pub(crate) async fn blooms(&self, tenant: TenantId, blocks: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let all_tags = query(
            "SELECT block, (
                 SELECT coalesce(string_agg(tags, ''), '') FROM records
                 WHERE tenant = $1 AND seq >= block * $4 AND seq < (block + 1) * $4
             ) FROM generate_series($2, $3 - 1) block",
        );
        let rows: Vec<(i64, Vec<u8>)> =
            self.reads.all(all_tags.bind(tenant).bind(blocks.start).bind(blocks.end).bind(BLOCK)).await?;
        Ok(rows.into_iter().map(|(block, all)| (block, tags::bloom(&all))).collect())
    }
}
