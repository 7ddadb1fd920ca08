//! Approvals are listed from their own table. Deciding reads them from two cells, which change in the same commits.

use assent_policy::Hold;
use assent_protocol::{Approval, ApprovalFilter, ApprovalStatus, Page, Word};
use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query};
use uuid::Uuid;

use crate::cells::{CellKey, Cells};
use crate::{Error, Result, Store, Tenant, TenantId, paging};

/// A pending approval, and when it expires.
pub type Waiting = (Uuid, Timestamp);

/// Its place, status, body, settlement and expiry.
type Row = (i64, String, Vec<u8>, Option<Vec<u8>>, i64);

impl Store {
    pub async fn approval(&self, tenant: &Tenant, id: Uuid) -> Result<Approval> {
        let found = self.approval_at(tenant.id, tenant.hash_key.seq_of(id)).await?;
        found.filter(|approval| approval.id == id).ok_or_else(|| Error::not_found("approval"))
    }

    /// Newest first.
    pub async fn approvals(&self, tenant: &Tenant, filter: &ApprovalFilter) -> Result<Page<Approval>> {
        let (limit, before) = (paging::limit(filter.limit)?, paging::before(filter.cursor.as_deref())?);
        let wanted = match filter.status {
            None => "true",
            Some(ApprovalStatus::Expired) => "(status = $4 OR status IN ('pending', 'approved') AND expires <= $5)",
            Some(_) => "status = $4 AND (status IN ('rejected', 'used') OR expires > $5)",
        };
        // Past the page's size, a row comes without its body.
        let all = query(AssertSqlSafe(format!(
            "SELECT seq, status, CASE WHEN sum(octet_length(body)) OVER (ORDER BY seq DESC) - octet_length(body) < {}
                 THEN body ELSE '' END, settlement, expires
             FROM (SELECT * FROM approvals WHERE tenant = $1 AND seq < $2 AND {wanted} ORDER BY seq DESC LIMIT $3) page
             ORDER BY seq DESC",
            paging::BYTES
        )));
        let all = all
            .bind(tenant.id)
            .bind(before)
            .bind(limit as i64 + 1)
            .bind(filter.status.map(Word::as_str))
            .bind(self.now().as_microsecond());
        let rows: Vec<Row> = self.reads.all(all).await?;
        let limit = rows.iter().take(limit).take_while(|(_, _, body, ..)| !body.is_empty()).count();
        let Page { items: rows, next } = paging::page(rows.into_iter().map(|row| (row.0, row)).collect(), limit);
        Ok(Page { items: self.approvals_of(tenant.id, rows).await?, next })
    }

    /// Those of the approvals that a person has settled, or that have expired.
    pub async fn no_longer_pending(&self, approvals: &[(Tenant, Uuid)]) -> Result<Vec<Uuid>> {
        let tenants: Vec<_> = approvals.iter().map(|(tenant, _)| tenant.id).collect();
        let places: Vec<_> = approvals.iter().map(|(tenant, id)| tenant.hash_key.seq_of(*id)).collect();
        let ids: Vec<_> = approvals.iter().map(|(_, id)| *id).collect();
        let changed = query(
            "SELECT id FROM unnest($1::integer[], $2::bigint[], $3::uuid[]) AS wanted (tenant, seq, id) JOIN approvals USING (tenant, seq)
             WHERE status <> 'pending' OR expires <= $4",
        );
        let rows =
            self.reads.all(changed.bind(tenants).bind(places).bind(ids).bind(self.now().as_microsecond())).await?;
        Ok(rows.into_iter().map(|(id,)| id).collect())
    }

    pub(crate) async fn approval_at(&self, tenant: TenantId, seq: i64) -> Result<Option<Approval>> {
        let one = query("SELECT seq, status, body, settlement, expires FROM approvals WHERE tenant = $1 AND seq = $2")
            .bind(tenant)
            .bind(seq);
        Ok(self.approvals_of(tenant, self.reads.all(one).await?).await?.pop())
    }

    async fn approvals_of(&self, tenant: TenantId, rows: Vec<Row>) -> Result<Vec<Approval>> {
        let (size, now) = (rows.iter().map(|(_, _, body, ..)| body.len()).sum(), self.now());
        self.turns(tenant).take_for(size, move || rows.into_iter().map(|row| approval_of(row, now)).collect()).await?
    }
}

pub fn change_holds(
    cells: &mut Cells,
    key: &CellKey,
    now: Timestamp,
    change: impl FnOnce(&mut Vec<Hold>),
) -> Result<()> {
    change_list(cells, key, now, |hold: &Hold| hold.expires_at, change)
}

pub fn change_pending(
    cells: &mut Cells,
    key: &CellKey,
    now: Timestamp,
    change: impl FnOnce(&mut Vec<Waiting>),
) -> Result<()> {
    change_list(cells, key, now, |(_, expires): &Waiting| *expires, change)
}

/// Expired items are dropped, and the cell expires with the last of the others.
fn change_list<T: serde::Serialize + serde::de::DeserializeOwned>(
    cells: &mut Cells,
    key: &CellKey,
    now: Timestamp,
    expiry: fn(&T) -> Timestamp,
    change: impl FnOnce(&mut Vec<T>),
) -> Result<()> {
    let mut items: Vec<T> = cells.json(key)?.unwrap_or_default();
    items.retain(|item| now < expiry(item));
    change(&mut items);
    cells.set_json(key, &items, Some(items.iter().map(expiry).max().unwrap_or(now)))
}

fn approval_of((_, status, body, settlement, expires): Row, now: Timestamp) -> Result<Approval> {
    let expires_at = Timestamp::from_microsecond(expires)?;
    Ok(Approval {
        status: status_at(status.parse()?, expires_at, now),
        settled: settlement.map(|settlement| serde_json::from_slice(&settlement)).transpose()?,
        expires_at,
        ..serde_json::from_slice(&body)?
    })
}

pub fn status_at(stored: ApprovalStatus, expires_at: Timestamp, now: Timestamp) -> ApprovalStatus {
    let is_open = matches!(stored, ApprovalStatus::Pending | ApprovalStatus::Approved);
    if is_open && now >= expires_at { ApprovalStatus::Expired } else { stored }
}
