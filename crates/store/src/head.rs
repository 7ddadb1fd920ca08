use assent_verdict::merkle::Frontier;
use jiff::Timestamp;
use sqlx::query;

use crate::database::Session;
use crate::vault::Vault;
use crate::{Error, Result, TenantId};

/// The state of a tenant. Whatever was read of a tenant while its head stood still belongs together.
#[derive(Clone, Debug)]
pub struct Head {
    pub tenant: TenantId,
    pub log: Frontier,
    /// Changes with the policy, the settings, the agents, the keys and the webhooks.
    pub stamp: i64,
    /// Of the last write, in microseconds.
    pub time: i64,
    pub meter_keys: i64,
    /// As it is stored. It covers the rest as it was then, so swapping a head compares only this.
    pub mac: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lock {
    Wait,
    /// Leave out the heads that another transaction holds.
    Skip,
}

pub type HeadRow = (TenantId, i64, Vec<u8>, i64, i64, i64, Vec<u8>);

impl Head {
    /// Locks heads until the session's transaction ends.
    pub async fn lock(
        session: &mut Session,
        vault: &Vault,
        tenants: &[TenantId],
        lock: Lock,
    ) -> Result<Vec<(TenantId, Result<Self>)>> {
        let sql = match lock {
            Lock::Wait => {
                "SELECT tenant, size, frontier, stamp, time, meter_keys, mac FROM heads WHERE tenant = ANY($1) FOR UPDATE"
            }
            Lock::Skip => {
                "SELECT tenant, size, frontier, stamp, time, meter_keys, mac FROM heads WHERE tenant = ANY($1) FOR UPDATE SKIP LOCKED"
            }
        };
        let rows: Vec<HeadRow> = session.all(query(sql).bind(tenants)).await?;
        Ok(rows.into_iter().map(|row| (row.0, Self::verified(row, vault))).collect())
    }

    pub async fn lock_one(session: &mut Session, vault: &Vault, tenant: TenantId) -> Result<Self> {
        Self::lock(session, vault, &[tenant], Lock::Wait)
            .await?
            .pop()
            .ok_or_else(|| Error::corrupt("a tenant's head"))?
            .1
    }

    pub fn verified((tenant, size, frontier, stamp, time, meter_keys, mac): HeadRow, vault: &Vault) -> Result<Self> {
        let head =
            Frontier::restore(size as u64, &frontier).map(|log| Self { tenant, log, stamp, time, meter_keys, mac });
        head.filter(|head| head.covered(|parts| vault.verifies(parts, &head.mac))).ok_or_else(|| {
            Error::Corrupt(format!("the head of tenant {tenant} was changed by something other than Assent").into())
        })
    }

    pub fn seal(&mut self, vault: &Vault) {
        self.mac = self.covered(|parts| vault.mac(parts)).to_vec();
    }

    /// The tenant's time. It never goes back and never repeats, whatever the replicas' clocks do.
    pub fn tick(&mut self, clock: Timestamp) -> Result<Timestamp> {
        self.time = clock.as_microsecond().max(self.time + 1);
        Ok(Timestamp::from_microsecond(self.time)?)
    }

    fn covered<T>(&self, with: impl FnOnce(&[&[u8]]) -> T) -> T {
        let numbers =
            [self.tenant.into(), self.log.size() as i64, self.stamp, self.time, self.meter_keys].map(i64::to_be_bytes);
        with(&[numbers.as_flattened(), self.log.roots()])
    }
}
