use assent_protocol::admin::{AdminKey, List, NewTenant, Tenant, TenantChange};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::{Admin, Auditor, Operator};
use crate::body::{Input, Slug};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_tenant, list_tenants))
        .routes(routes!(get_tenant, change_tenant))
        .routes(routes!(replace_admin_key))
}

/// Create a tenant
#[utoipa::path(
    post, path = "/tenants", security(("key" = ["operator"])), request_body = NewTenant,
    responses((status = CREATED, description = "Its first admin key.", body = AdminKey))
)]
async fn create_tenant(
    State(app): Shared,
    _: Operator,
    Input(new): Input<NewTenant>,
) -> Result<(StatusCode, Json<AdminKey>)> {
    Ok((StatusCode::CREATED, Json(app.store.create_tenant(&new.slug).await?)))
}

/// List the tenants
#[utoipa::path(get, path = "/tenants", security(("key" = ["operator"])), responses((status = OK, description = "By slug.", body = List<Tenant>)))]
async fn list_tenants(State(app): Shared, _: Operator) -> Result<Json<List<Tenant>>> {
    Ok(Json(List { items: app.store.tenants().await? }))
}

/// Replace a lost admin key
#[utoipa::path(
    post, path = "/tenants/{slug}/admin-key", security(("key" = ["operator"])),
    responses((status = OK, description = "A new key. Those that the operator issued before are revoked.", body = AdminKey))
)]
async fn replace_admin_key(State(app): Shared, _: Operator, Slug(slug): Slug) -> Result<Json<AdminKey>> {
    Ok(Json(app.store.replace_admin_key(&slug).await?))
}

/// Read a tenant's settings
#[utoipa::path(get, path = "/tenants/{slug}", security(("key" = ["admin", "auditor"])), responses((status = OK, description = "The settings.", body = Tenant)))]
async fn get_tenant(State(app): Shared, Auditor(auditor): Auditor) -> Result<Json<Tenant>> {
    Ok(Json(app.store.settings(&auditor.tenant).await?))
}

/// Change the mode, the pause or the lifetime of verdicts
#[utoipa::path(
    patch, path = "/tenants/{slug}", security(("key" = ["admin"])), request_body = TenantChange,
    responses((status = OK, description = "The settings, which every replica now acts on.", body = Tenant))
)]
async fn change_tenant(
    State(app): Shared,
    Admin(admin): Admin,
    Input(change): Input<TenantChange>,
) -> Result<Json<Tenant>> {
    Ok(Json(app.store.change_tenant(&admin, change).await?))
}
