use assent_protocol::admin::{IssuedKey, Key, List, NewKey};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{Routes, Shared};
use crate::auth::Admin;
use crate::body::{Id, Input};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_key, list_keys)).routes(routes!(get_current_key)).routes(routes!(revoke_key))
}

/// Issue a key to an admin, approver, auditor or enforcer
#[utoipa::path(
    post, path = "/tenants/{slug}/keys", security(("key" = ["admin"])), request_body = NewKey,
    responses((status = CREATED, description = "The key.", body = IssuedKey))
)]
async fn create_key(
    State(app): Shared,
    Admin(admin): Admin,
    Input(key): Input<NewKey>,
) -> Result<(StatusCode, Json<IssuedKey>)> {
    Ok((StatusCode::CREATED, Json(app.store.create_key(&admin, key).await?)))
}

/// List the keys
#[utoipa::path(get, path = "/tenants/{slug}/keys", security(("key" = ["admin"])), responses((status = OK, description = "Oldest first.", body = List<Key>)))]
async fn list_keys(State(app): Shared, Admin(admin): Admin) -> Result<Json<List<Key>>> {
    Ok(Json(List { items: app.store.keys(&admin.tenant).await? }))
}

/// Read the key that this request is made with
#[utoipa::path(get, path = "/tenants/{slug}/keys/current", security(("key" = ["admin"])), responses((status = OK, description = "Its id and name.", body = Key)))]
async fn get_current_key(Admin(admin): Admin) -> Json<Key> {
    Json(admin.key)
}

/// Revoke a key
#[utoipa::path(delete, path = "/tenants/{slug}/keys/{id}", security(("key" = ["admin"])), responses((status = NO_CONTENT, description = "It works no more.")))]
async fn revoke_key(State(app): Shared, Admin(admin): Admin, Id(id): Id<Uuid>) -> Result<StatusCode> {
    Ok(app.store.revoke_key(&admin, id).await.map(|()| StatusCode::NO_CONTENT)?)
}
