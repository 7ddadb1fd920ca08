//! Housekeeping. Any replica may do it at any time, and no decision depends on when.

use jiff::Timestamp;
use sqlx::query;

use crate::cells::CellKey;
use crate::tags::{self, BLOCK};
use crate::{Result, Store, TenantId};

const CELLS_AT_ONCE: i64 = 2000;
const BLOCKS_AT_ONCE: i64 = 32;
const HOUR: i64 = 3_600_000_000;

impl Store {
    pub async fn sweep(&self) -> Result<()> {
        let now = Timestamp::now().as_microsecond();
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
        ] {
            while self.reads.run(query(sql).bind(before)).await? > 0 {}
        }

        let behind = query(
            "SELECT tenant, (SELECT coalesce(max(block) + 1, 0) FROM blocks b WHERE b.tenant = h.tenant), size / $2,
                    coalesce((SELECT min(expires) FROM cells c WHERE c.tenant = h.tenant AND expires IS NOT NULL) <= $1, false)
             FROM heads h",
        );
        for (tenant, summarised, full, has_expired) in self.reads.all(behind.bind(now).bind(BLOCK)).await? {
            // One tenant's locked or damaged head must not stop the others' housekeeping.
            if let Err(error) = self.sweep_tenant(tenant, summarised..full, has_expired).await {
                tracing::warn!(tenant, %error, "housekeeping failed");
            }
        }
        Ok(())
    }

    async fn sweep_tenant(&self, tenant: TenantId, blocks: std::ops::Range<i64>, mut has_expired: bool) -> Result<()> {
        for first in blocks.clone().step_by(BLOCKS_AT_ONCE as usize) {
            self.summarise(tenant, first, (first + BLOCKS_AT_ONCE).min(blocks.end) - 1).await?;
        }
        // Under the head, which moves the tenant's time past what is removed, and keeps its count of totals.
        while has_expired {
            let mut act = self.act_as_operator(tenant).await?;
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

    async fn summarise(&self, tenant: TenantId, first: i64, last: i64) -> Result<()> {
        let all_tags = query(
            "SELECT block, (SELECT coalesce(string_agg(tags, ''), '') FROM records WHERE tenant = $1 AND seq >= block * $4 AND seq < (block + 1) * $4)
             FROM generate_series($2, $3) block",
        );
        let rows: Vec<(i64, Vec<u8>)> =
            self.reads.all(all_tags.bind(tenant).bind(first).bind(last).bind(BLOCK)).await?;
        let (blocks, blooms): (Vec<_>, Vec<_>) = rows.iter().map(|(block, all)| (*block, tags::bloom(all))).unzip();
        let insert =
            query("INSERT INTO blocks SELECT $1, * FROM unnest($2::bigint[], $3::bytea[]) ON CONFLICT DO NOTHING");
        self.reads.run(insert.bind(tenant).bind(blocks).bind(blooms)).await.map(drop)
    }
}
