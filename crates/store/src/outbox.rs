//! The deliveries to webhooks. Each was written in the transaction of the event that it announces.

use std::time::Duration;

use assent_protocol::admin::{Delivery, DeliveryStatus, Event, Paging, WebhookFormat};
use assent_protocol::{Approval, DecisionRecord, Page, Word};
use jiff::Timestamp;
use sqlx::query;
use uuid::Uuid;

use crate::{Destination, Error, Result, Store, Tenant, TenantId, paging};

/// A delivery that this replica has claimed.
pub struct Due {
    pub webhook: Uuid,
    pub slug: String,
    pub event: Event,
    pub format: WebhookFormat,
    pub destination: Destination,
    /// This one included.
    pub attempts: i32,
    pub created_at: Timestamp,
    tenant: TenantId,
    seq: i64,
    decision: i64,
}

impl Due {
    pub fn id(&self) -> String {
        delivery_id(self.webhook, self.seq)
    }
}

impl Store {
    /// Newest first.
    pub async fn deliveries(&self, tenant: &Tenant, webhook: Uuid, paging: &Paging) -> Result<Page<Delivery>> {
        let (limit, before) = (paging::limit(paging.limit)?, paging::before(paging.cursor.as_deref())?);
        self.webhooks(tenant).await?.iter().find(|own| own.id == webhook).ok_or_else(|| Error::not_found("webhook"))?;
        let all = query(
            "SELECT seq, event, status, attempts, result, created, next_attempt FROM deliveries
             WHERE webhook = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3",
        );
        type Row = (i64, String, String, i32, Option<String>, i64, Option<i64>);
        let delivery = |(seq, event, status, attempts, result, created, next): Row| {
            let next_attempt_at = next.map(|next| Timestamp::from_microsecond(next.max(created))).transpose()?;
            let (id, created_at) = (delivery_id(webhook, seq), Timestamp::from_microsecond(created)?);
            let (event, status) = (event.parse()?, status.parse()?);
            Ok((seq, Delivery { id, event, status, attempts, result, created_at, next_attempt_at }))
        };
        let rows = self.reads.all(all.bind(webhook).bind(before).bind(limit as i64 + 1)).await?;
        Ok(paging::page(rows.into_iter().map(delivery).collect::<Result<_>>()?, limit))
    }

    /// Claims up to `each` deliveries of every webhook but the `busy` ones. What is not reported within `lease`, as
    /// when this replica dies, falls due again.
    pub async fn claim_deliveries(&self, busy: &[Uuid], each: i64, lease: Duration) -> Result<Vec<Due>> {
        let claim = query(
            "UPDATE deliveries d SET attempts = attempts + 1, next_attempt = $1 + $2
             FROM (
                 SELECT w.id, w.tenant, w.format, w.sealed, due.seq FROM webhooks w, LATERAL (
                     SELECT seq FROM deliveries WHERE webhook = w.id AND next_attempt <= $1
                     ORDER BY next_attempt LIMIT $3 FOR UPDATE SKIP LOCKED
                 ) due WHERE w.id <> ALL($4) LIMIT 256
             ) w JOIN tenants t ON t.id = w.tenant WHERE d.webhook = w.id AND d.seq = w.seq
             RETURNING w.id, t.id, t.slug, w.format, w.sealed, d.seq, d.decision, d.event, d.attempts, d.created",
        );
        let claim = claim.bind(self.now().as_microsecond()).bind(lease.as_micros() as i64).bind(each).bind(busy);
        type Row = (Uuid, TenantId, String, String, Vec<u8>, i64, i64, String, i32, i64);
        let due = |(webhook, tenant, slug, format, sealed, seq, decision, event, attempts, created): Row| {
            let destination = serde_json::from_slice(&self.vault.open(tenant, &sealed)?)?;
            let (event, format, created_at) = (event.parse()?, format.parse()?, Timestamp::from_microsecond(created)?);
            Ok(Due { webhook, slug, event, format, destination, attempts, created_at, tenant, seq, decision })
        };
        let readable =
            |due: Result<Due>| due.inspect_err(|error| tracing::warn!(%error, "a webhook cannot be read")).ok();
        Ok(self.reads.all(claim).await?.into_iter().map(due).filter_map(readable).collect())
    }

    /// The decision that a delivery is about, and the approval that it opened, if any.
    pub async fn subject_of(&self, due: &Due) -> Result<(Option<DecisionRecord>, Option<Approval>)> {
        Ok((self.decision_at(due.tenant, due.decision).await?, self.approval_at(due.tenant, due.decision).await?))
    }

    /// `retry` is how long to wait, and goes with a delivery that stays pending.
    pub async fn report_delivery(
        &self,
        due: &Due,
        status: DeliveryStatus,
        result: &str,
        retry: Option<Duration>,
    ) -> Result<()> {
        let next = retry.map(|wait| self.now().as_microsecond() + wait.as_micros() as i64);
        let update = query(
            "UPDATE deliveries SET status = $3, result = $4, next_attempt = $5 WHERE webhook = $1 AND seq = $2 AND status = 'pending'",
        );
        self.reads
            .run(update.bind(due.webhook).bind(due.seq).bind(status.as_str()).bind(result).bind(next))
            .await
            .map(drop)
    }
}

fn delivery_id(webhook: Uuid, seq: i64) -> String {
    format!("msg_{}_{seq}", webhook.simple())
}
