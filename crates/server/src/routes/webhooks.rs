use assent_protocol::admin::{Delivery, Event, List, NewWebhook, Paging, Webhook, WebhookFormat};
use assent_protocol::{Page, Word};
use assent_store::{Error, Staff};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{Routes, Shared};
use crate::App;
use crate::auth::Admin;
use crate::body::{Id, Input, Query};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_webhook, list_webhooks))
        .routes(routes!(delete_webhook))
        .routes(routes!(list_deliveries))
}

/// Add a webhook
#[utoipa::path(
    post, path = "/tenants/{slug}/webhooks", security(("key" = ["admin"])), request_body = NewWebhook,
    responses((status = CREATED, description = "With its secret.", body = Webhook))
)]
async fn create_webhook(
    State(app): Shared,
    Admin(admin): Admin,
    Input(new): Input<NewWebhook>,
) -> Result<(StatusCode, Json<Webhook>)> {
    Ok((StatusCode::CREATED, Json(create(&app, &admin, new).await?)))
}

pub async fn create(app: &App, admin: &Staff, NewWebhook { url, events, format }: NewWebhook) -> Result<Webhook> {
    let parsed = app.outbound.vet(&url).await.map_err(|why| Error::invalid(format!("`url` is refused: {why}.")))?;
    let events = events.unwrap_or_else(|| Event::ALL.to_vec());
    if events.is_empty() {
        return Err(Error::invalid("`events` cannot be empty. Leave it out to get all of them.").into());
    }
    Ok(app
        .store
        .create_webhook(
            admin,
            url,
            parsed.origin().ascii_serialization(),
            events,
            format.unwrap_or(WebhookFormat::Json),
        )
        .await?)
}

/// List the webhooks
#[utoipa::path(get, path = "/tenants/{slug}/webhooks", security(("key" = ["admin"])), responses((status = OK, description = "Oldest first.", body = List<Webhook>)))]
async fn list_webhooks(State(app): Shared, Admin(admin): Admin) -> Result<Json<List<Webhook>>> {
    Ok(Json(List { items: app.store.webhooks(&admin.tenant).await? }))
}

/// Delete a webhook
#[utoipa::path(
    delete, path = "/tenants/{slug}/webhooks/{id}", security(("key" = ["admin"])),
    responses((status = NO_CONTENT, description = "What it had pending is not sent."))
)]
async fn delete_webhook(State(app): Shared, Admin(admin): Admin, Id(id): Id<Uuid>) -> Result<StatusCode> {
    Ok(app.store.delete_webhook(&admin, id).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// List a webhook's deliveries
#[utoipa::path(
    get, path = "/tenants/{slug}/webhooks/{id}/deliveries", security(("key" = ["admin"])), params(Paging),
    responses((status = OK, description = "Newest first, for 30 days.", body = Page<Delivery>))
)]
async fn list_deliveries(
    State(app): Shared,
    Admin(admin): Admin,
    Id(id): Id<Uuid>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>> {
    Ok(Json(app.store.deliveries(&admin.tenant, id, &paging).await?))
}
