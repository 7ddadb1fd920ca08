//! Sending what is in the outbox. Each webhook goes at its own pace, and no decision waits for any.

mod message;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use assent_protocol::admin::DeliveryStatus;
use assent_store::Due;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use sha2::Sha256;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::{App, outbound};

const POLL: Duration = Duration::from_millis(500);
const AT_ONCE_EACH: i64 = 8;
const MOST_IN_FLIGHT: usize = 512;
const LEASE: Duration = outbound::TIMEOUT.saturating_add(Duration::from_secs(5));

/// The wait doubles from a second to an hour, so these span about a day.
const MOST_ATTEMPTS: i32 = 36;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub async fn deliver(app: Arc<App>) {
    let (mut attempts, mut busy) = (JoinSet::new(), HashMap::<_, Uuid>::new());
    loop {
        let claimed = match attempts.len() < MOST_IN_FLIGHT {
            true => app.store.claim_deliveries(&Vec::from_iter(busy.values().copied()), AT_ONCE_EACH, LEASE).await,
            false => Ok(Vec::new()),
        };
        // Whatever is wrong with the database is reported by the requests and the housekeeping that it fails.
        for due in claimed.unwrap_or_default() {
            let webhook = due.webhook;
            busy.insert(attempts.spawn(attempt(app.clone(), due)).id(), webhook);
        }
        // A webhook whose attempts have all ended may have more waiting.
        let one_is_free = async {
            while let Some(ended) = attempts.join_next_with_id().await {
                let webhook = busy.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                if busy.values().all(|other| Some(*other) != webhook) {
                    return;
                }
            }
            std::future::pending().await
        };
        tokio::time::timeout(POLL, one_is_free).await.ok();
    }
}

async fn attempt(app: Arc<App>, due: Due) {
    let wait = Duration::from_secs(1 << (due.attempts - 1).clamp(0, 20)).min(LONGEST_WAIT);
    let (status, result, retry) = match send(&app, &due).await {
        Ok(result) => (DeliveryStatus::Delivered, result, None),
        Err(result) if due.attempts < MOST_ATTEMPTS => (DeliveryStatus::Pending, result, Some(wait)),
        Err(result) => (DeliveryStatus::Failed, result, None),
    };
    app.metrics.attempted(status);
    if let Err(error) = app.store.report_delivery(&due, status, &result, retry).await {
        tracing::warn!(%error, "could not note a delivery, so it will be sent again");
    }
}

/// Signed as Standard Webhooks are.
async fn send(app: &App, due: &Due) -> Result<String, String> {
    let body = message::body(app, due).await.map_err(|_| "the event could not be read from the database")?;
    let (id, timestamp) = (due.id(), app.store.now().as_second());
    let mac = Hmac::<Sha256>::new_from_slice(&due.destination.secret).map_err(|error| error.to_string())?;
    let signature = mac.chain_update(format!("{id}.{timestamp}.")).chain_update(&body).finalize().into_bytes();
    let request = (app.outbound.request(Method::POST, &due.destination.url)?)
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
    let status = request.body(body).send().await.map_err(outbound::describe)?.status();
    let result = format!("HTTP {}", status.as_u16());
    if status.is_success() { Ok(result) } else { Err(result) }
}
