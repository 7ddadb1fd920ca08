use assent_protocol::Word;
use assent_protocol::admin::{Event, Webhook, WebhookFormat};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sqlx::query;
use uuid::{Builder, Uuid};

use crate::act::Act;
use crate::{Error, Result, Staff, Store, Tenant};

const MOST_WEBHOOKS: i64 = 20;

/// Stored encrypted: a URL often is a credential.
#[derive(Serialize, Deserialize)]
pub struct Destination {
    pub url: String,
    pub secret: [u8; 32],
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
}

impl Act<'_> {
    pub async fn webhooks_for(&mut self, event: Event) -> Result<Vec<(Uuid, Event)>> {
        let wanting = query("SELECT id FROM webhooks WHERE tenant = $1 AND $2 = ANY(events)")
            .bind(self.tenant())
            .bind(event.as_str());
        Ok(self.session.all(wanting).await?.into_iter().map(|(id,)| (id, event)).collect())
    }
}
