use assent_policy::{Meter, Policy, Tally};
use assent_protocol::Page;
use assent_protocol::admin::{self, Paging, Reset, Total};
use sqlx::query;

use crate::cells::CellKey;
use crate::{Error, Result, Staff, Store, Tenant, paging};

/// A reset removes this many totals in one transaction.
const AT_ONCE: i64 = 100_000;

impl Store {
    pub async fn meters(&self, tenant: &Tenant) -> Result<Vec<admin::Meter>> {
        let describe = |meter: &Meter| admin::Meter {
            id: meter.id.clone(),
            per: meter.per(),
            window: meter.window.map(|window| window.as_secs()),
            max: meter.max.map(Into::into),
        };
        Ok(self.live_policy(tenant).await?.meters().iter().map(describe).collect())
    }

    pub async fn totals(&self, tenant: &Tenant, id: &str, paging: &Paging) -> Result<Page<Total>> {
        let (policy, limit, now) = (self.live_policy(tenant).await?, paging::limit(paging.limit)?, self.now());
        let (meter, [first, last]) = keys_of(tenant, &policy, id)?;
        let after = paging
            .cursor
            .as_ref()
            .map(hex::decode)
            .transpose()
            .map_err(|_| paging::bad_cursor())?
            .unwrap_or_default()
            .max(first);
        let all = query(
            "SELECT key, value, label FROM cells WHERE tenant = $1 AND key > $2 AND key <= $3 AND (expires > $4) IS NOT FALSE
             ORDER BY key LIMIT $5",
        );
        let total = |(key, value, label): (Vec<u8>, Vec<u8>, Option<Vec<u8>>)| {
            let total = Tally::from_bytes(&value)
                .ok_or_else(|| Error::corrupt("a meter's total"))?
                .total(now, meter.window)
                .into();
            let per = label.map(|label| serde_json::from_slice(&label)).transpose()?.unwrap_or_default();
            Ok((hex::encode(&key), Total { key: hex::encode(key), per, total }))
        };
        let rows = self
            .reads
            .all(all.bind(tenant.id).bind(after).bind(last).bind(now.as_microsecond()).bind(limit as i64 + 1))
            .await?;
        Ok(paging::page(rows.into_iter().map(total).collect::<Result<_>>()?, limit))
    }

    pub async fn reset(&self, admin: &Staff, id: &str, reset: Reset) -> Result<()> {
        let (_, [mut first, mut last]) = keys_of(&admin.tenant, &*self.live_policy(&admin.tenant).await?, id)?;
        if let Some(key) = &reset.key {
            first = hex::decode(key)
                .ok()
                .filter(|key| (&first..=&last).contains(&key))
                .ok_or_else(|| Error::not_found("total"))?;
            last = first.clone();
        }
        // Each part is recorded with the keys that it covers, so that the log alone tells what was reset when.
        loop {
            let mut act = self.act(admin).await?;
            let bound = query(
                "SELECT key FROM cells WHERE tenant = $1 AND key BETWEEN $2 AND $3 ORDER BY key OFFSET $4 LIMIT 1",
            );
            let bound: Option<(Vec<u8>,)> =
                act.session.first(bound.bind(act.tenant()).bind(&first).bind(&last).bind(AT_ONCE)).await?;
            let end = bound.as_ref().map_or(&last, |(key,)| key);
            let delete = query("DELETE FROM cells WHERE tenant = $1 AND key BETWEEN $2 AND $3")
                .bind(act.tenant())
                .bind(&first)
                .bind(end);
            let removed = act.session.run(delete).await?;
            if removed == 0 && reset.key.is_some() {
                return Err(Error::not_found("total"));
            }
            act.draft.head.meter_keys -= removed as i64;
            let detail = serde_json::json!({"meter": id, "key": reset.key, "from": hex::encode(&first), "to": hex::encode(end), "totals": removed});
            act.record("meter.reset", detail).await?;
            let Some((end,)) = bound else { return Ok(()) };
            first = end;
        }
    }
}

/// The meter, and the bounds of its totals' keys.
fn keys_of<'p>(tenant: &Tenant, policy: &'p Policy, id: &str) -> Result<(&'p Meter, [Vec<u8>; 2])> {
    let meter = policy.meter(id).ok_or_else(|| Error::not_found("meter"))?;
    let first = CellKey::series(&tenant.hash_key, &meter.series);
    Ok((meter, [first.clone(), [first, vec![0xff; 16]].concat()]))
}
