//! Webhooks, and the outbox that they are sent from.

use std::time::Duration;

use assent_protocol::admin::{Delivery, DeliveryStatus, Event, Paging, Webhook, WebhookFormat};
use assent_protocol::{Approval, DecisionRecord, Page, Word};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;
use uuid::{Builder, Uuid};

use crate::act::Act;
use crate::{Error, Result, Staff, Store, Tenant, TenantId, paging};

const MOST_WEBHOOKS: i64 = 20;

/// Stored encrypted: a URL often is a credential.
#[derive(Serialize, Deserialize)]
pub struct Destination {
    pub url: String,
    pub secret: [u8; 32],
}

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
    /// The URL has to be checked before.
    pub async fn create_webhook(
        &self,
        admin: &Staff,
        url: String,
        origin: String,
        mut events: Vec<Event>,
        format: WebhookFormat,
    ) -> Result<Webhook> {
        events.sort_unstable();
        events.dedup();
        let (mut act, destination) = (self.act(admin).await?, Destination { url, secret: rand::random() });
        let webhook = Webhook {
            id: Builder::from_random_bytes(rand::random()).into_uuid(),
            origin,
            events,
            format,
            secret: None,
        };
        let insert = query("INSERT INTO webhooks SELECT $1, $2, $3, $4, $5, $6, $7 WHERE (SELECT count(*) FROM webhooks WHERE tenant = $2) < $8")
            .bind(webhook.id)
            .bind(act.tenant())
            .bind(&webhook.origin)
            .bind(webhook.events.iter().map(|event| event.as_str()).collect::<Vec<_>>())
            .bind(format.as_str())
            .bind(self.vault.seal(act.tenant(), &serde_json::to_vec(&destination)?)?)
            .bind(act.micros())
            .bind(MOST_WEBHOOKS);
        if act.session.run(insert).await? == 0 {
            return Err(Error::invalid(format!("A tenant has at most {MOST_WEBHOOKS} webhooks.")));
        }
        act.commit("webhook.create", &webhook).await?;
        Ok(Webhook { secret: Some(format!("whsec_{}", BASE64_STANDARD.encode(destination.secret))), ..webhook })
    }

    pub async fn webhooks(&self, tenant: &Tenant) -> Result<Vec<Webhook>> {
        let all =
            query("SELECT id, origin, events, format FROM webhooks WHERE tenant = $1 ORDER BY created").bind(tenant.id);
        let webhook = |(id, origin, events, format): (_, _, Vec<String>, String)| {
            let events = events.iter().map(|event| event.parse()).collect::<Result<_, _>>()?;
            Ok(Webhook { id, origin, events, format: format.parse()?, secret: None })
        };
        self.reads.all(all).await?.into_iter().map(webhook).collect()
    }

    pub async fn delete_webhook(&self, admin: &Staff, id: Uuid) -> Result<()> {
        let mut act = self.act(admin).await?;
        if act
            .session
            .run(query("DELETE FROM webhooks WHERE tenant = $1 AND id = $2").bind(act.tenant()).bind(id))
            .await?
            == 0
        {
            return Err(Error::not_found("webhook"));
        }
        act.session
            .run(query("DELETE FROM deliveries WHERE webhook = $1 AND next_attempt IS NOT NULL").bind(id))
            .await?;
        act.commit("webhook.delete", serde_json::json!({"id": id})).await
    }

    /// Newest first.
    pub async fn deliveries(&self, tenant: &Tenant, webhook: Uuid, paging: &Paging) -> Result<Page<Delivery>> {
        let (limit, before) = (paging::limit(paging.limit)?, paging::before(paging.cursor.as_deref())?);
        self.webhooks(tenant).await?.iter().find(|own| own.id == webhook).ok_or_else(|| Error::not_found("webhook"))?;
        let all = query(
            "SELECT seq, event, status, attempts, result, created, next_attempt FROM deliveries WHERE webhook = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3",
        );
        let delivery =
            |(seq, event, status, attempts, result, created, next): (_, String, String, _, _, i64, Option<i64>)| {
                let next_attempt_at = next.map(|next| Timestamp::from_microsecond(next.max(created))).transpose()?;
                let (id, created_at) = (delivery_id(webhook, seq), Timestamp::from_microsecond(created)?);
                Ok((
                    seq,
                    Delivery {
                        id,
                        event: event.parse()?,
                        status: status.parse()?,
                        attempts,
                        result,
                        created_at,
                        next_attempt_at,
                    },
                ))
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
        let due = |(webhook, tenant, slug, format, sealed, seq, decision, event, attempts, created): (
            _,
            _,
            _,
            String,
            Vec<u8>,
            _,
            _,
            String,
            _,
            _,
        )| {
            let (destination, created_at) =
                (serde_json::from_slice(&self.vault.open(tenant, &sealed)?)?, Timestamp::from_microsecond(created)?);
            Ok(Due {
                webhook,
                slug,
                event: event.parse()?,
                format: format.parse()?,
                destination,
                attempts,
                created_at,
                tenant,
                seq,
                decision,
            })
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

impl Act<'_> {
    pub async fn webhooks_for(&mut self, event: Event) -> Result<Vec<(Uuid, Event)>> {
        let wanting = query("SELECT id FROM webhooks WHERE tenant = $1 AND $2 = ANY(events)")
            .bind(self.tenant())
            .bind(event.as_str());
        Ok(self.session.all(wanting).await?.into_iter().map(|(id,)| (id, event)).collect())
    }
}

fn delivery_id(webhook: Uuid, seq: i64) -> String {
    format!("msg_{}_{seq}", webhook.simple())
}
