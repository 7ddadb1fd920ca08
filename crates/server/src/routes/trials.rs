use assent_protocol::admin::Published;
use assent_protocol::{Backtest, ShadowReport};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::policy::{source, text};
use super::{Routes, Shared};
use crate::auth::Admin;
use crate::body::{Input, Query};
use crate::openapi::Policy;
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(backtest))
        .routes(routes!(get_shadow, set_shadow, remove_shadow))
        .routes(routes!(report_shadow))
        .routes(routes!(promote_shadow))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Since {
    #[param(value_type = Option<String>, format = DateTime)]
    since: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Promotion {
    /// Even if the live policy has changed since the shadow was set.
    #[serde(default)]
    force: bool,
}

/// Replay up to the newest 100,000 records under another policy
#[utoipa::path(
    post, path = "/tenants/{slug}/policy/backtest", security(("key" = ["admin"])), params(Since),
    request_body(content((Object = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, description = "The verdicts that would change.", body = Backtest))
)]
async fn backtest(
    State(app): Shared,
    Admin(admin): Admin,
    Query(Since { since }): Query<Since>,
    body: Body,
) -> Result<Json<Backtest>> {
    let (source, _places) = source(&app, &admin, body).await?;
    Ok(Json(app.store.backtest(&admin.tenant, source, since).await?))
}

/// Read the shadow policy
#[utoipa::path(
    get, path = "/tenants/{slug}/policy/shadow", security(("key" = ["admin"])),
    responses((status = OK, description = "The text as it was written.", body = Policy, content_type = "application/yaml"))
)]
async fn get_shadow(State(app): Shared, Admin(admin): Admin) -> Result<Response> {
    let (version, _, source) = app.store.shadow(admin.tenant.id).await?;
    Ok(text((version, source)))
}

/// Run a policy beside the live one
#[utoipa::path(
    put, path = "/tenants/{slug}/policy/shadow", security(("key" = ["admin"])),
    request_body(content((Object = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, description = "Its version among shadows.", body = Published))
)]
async fn set_shadow(State(app): Shared, Admin(admin): Admin, body: Body) -> Result<Json<Published>> {
    let (source, _places) = source(&app, &admin, body).await?;
    Ok(Json(app.store.set_shadow(&admin, source).await?))
}

/// Stop the shadow policy
#[utoipa::path(delete, path = "/tenants/{slug}/policy/shadow", security(("key" = ["admin"])), responses((status = NO_CONTENT, description = "It runs no more.")))]
async fn remove_shadow(State(app): Shared, Admin(admin): Admin) -> Result<StatusCode> {
    Ok(app.store.remove_shadow(&admin).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// See where the shadow policy differs
#[utoipa::path(
    get, path = "/tenants/{slug}/policy/shadow/report", security(("key" = ["admin"])),
    responses((status = OK, description = "Up to the newest 10,000 differences.", body = ShadowReport))
)]
async fn report_shadow(State(app): Shared, Admin(admin): Admin) -> Result<Json<ShadowReport>> {
    Ok(Json(app.store.shadow_report(&admin.tenant).await?))
}

/// Make the shadow policy the live one
#[utoipa::path(
    post, path = "/tenants/{slug}/policy/shadow/promote", security(("key" = ["admin"])), request_body = Option<Promotion>,
    responses((status = OK, description = "The new live version.", body = Published))
)]
async fn promote_shadow(
    State(app): Shared,
    Admin(admin): Admin,
    Input(Promotion { force }): Input<Promotion>,
) -> Result<Json<Published>> {
    Ok(Json(app.store.promote_shadow(&admin, force).await?))
}
