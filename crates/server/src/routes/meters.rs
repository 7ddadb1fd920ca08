use assent_protocol::Page;
use assent_protocol::admin::{List, Meter, Paging, Reset, Total};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Admin;
use crate::body::{Id, Input, Query};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_meters)).routes(routes!(list_totals)).routes(routes!(reset_meter))
}

/// List the live policy's meters
#[utoipa::path(get, path = "/tenants/{slug}/meters", security(("key" = ["admin"])), responses((status = OK, description = "In the policy's order.", body = List<Meter>)))]
async fn list_meters(State(app): Shared, Admin(admin): Admin) -> Result<Json<List<Meter>>> {
    Ok(Json(List { items: app.store.meters(&admin.tenant).await? }))
}

/// Read a meter's totals
#[utoipa::path(
    get, path = "/tenants/{slug}/meters/{id}", security(("key" = ["admin"])), params(Paging),
    responses((status = OK, description = "By key.", body = Page<Total>))
)]
async fn list_totals(
    State(app): Shared,
    Admin(admin): Admin,
    Id(id): Id<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Total>>> {
    Ok(Json(app.store.totals(&admin.tenant, &id, &paging).await?))
}

/// Reset one of a meter's totals, or all of them
#[utoipa::path(
    post, path = "/tenants/{slug}/meters/{id}/reset", security(("key" = ["admin"])), request_body = Option<Reset>,
    responses((status = NO_CONTENT, description = "They are zero."))
)]
async fn reset_meter(
    State(app): Shared,
    Admin(admin): Admin,
    Id(id): Id<String>,
    Input(reset): Input<Reset>,
) -> Result<StatusCode> {
    Ok(app.store.reset(&admin, &id, reset).await.map(|()| StatusCode::NO_CONTENT)?)
}
