use assent_protocol::admin::{List, SigningKey};
use assent_verdict::JwkSet;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Admin;
use crate::body::{Id, Slug};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_jwks))
        .routes(routes!(list_signing_keys))
        .routes(routes!(rotate_signing_key))
        .routes(routes!(revoke_signing_key))
}

/// Read the keys that a tenant's verdicts verify against
#[utoipa::path(get, path = "/tenants/{slug}/jwks", responses((status = OK, description = "A JWK set.", body = Object)))]
async fn get_jwks(State(app): Shared, Slug(slug): Slug) -> Result<Json<JwkSet>> {
    Ok(Json(app.store.jwks(&app.store.tenant(&slug).await?).await?))
}

/// List the signing keys
#[utoipa::path(
    get, path = "/tenants/{slug}/signing-keys", security(("key" = ["admin"])),
    responses((status = OK, description = "Newest first.", body = List<SigningKey>))
)]
async fn list_signing_keys(State(app): Shared, Admin(admin): Admin) -> Result<Json<List<SigningKey>>> {
    Ok(Json(List { items: app.store.signing_keys(&admin.tenant).await? }))
}

/// Start signing with the next key
#[utoipa::path(
    post, path = "/tenants/{slug}/signing-keys/rotate", security(("key" = ["admin"])),
    responses((status = OK, description = "The keys as they are now.", body = List<SigningKey>))
)]
async fn rotate_signing_key(State(app): Shared, Admin(admin): Admin) -> Result<Json<List<SigningKey>>> {
    app.store.rotate_signing_key(&admin).await?;
    list_signing_keys(State(app), Admin(admin)).await
}

/// Revoke a signing key, by its `kid`
#[utoipa::path(
    delete, path = "/tenants/{slug}/signing-keys/{id}", security(("key" = ["admin"])),
    responses((status = NO_CONTENT, description = "It has left the JWKS."))
)]
async fn revoke_signing_key(State(app): Shared, Admin(admin): Admin, Id(kid): Id<String>) -> Result<StatusCode> {
    Ok(app.store.revoke_signing_key(&admin, &kid).await.map(|()| StatusCode::NO_CONTENT)?)
}
