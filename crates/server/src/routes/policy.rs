use assent_protocol::Page;
use assent_protocol::admin::{Paging, PolicyVersion, Published};
use assent_store::{PolicyChange, Refusal, Staff};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, ETAG, IF_MATCH};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::App;
use crate::admission::Places;
use crate::auth::Admin;
use crate::body::{self, Id, Query};
use crate::openapi::Policy;
use crate::problem::{Failure, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_policy, put_policy))
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(restore_version))
}

/// Read the live policy
#[utoipa::path(
    get, path = "/tenants/{slug}/policy", security(("key" = ["admin"])),
    responses((status = OK, description = "The text as it was written. Its version is the `ETag`.", body = Policy, content_type = "application/yaml"))
)]
async fn get_policy(State(app): Shared, Admin(admin): Admin) -> Result<Response> {
    Ok(text(app.store.policy(&admin.tenant, None).await?))
}

/// Replace the policy
#[utoipa::path(
    put, path = "/tenants/{slug}/policy", security(("key" = ["admin"])),
    params(("If-Match" = Option<String>, Header, nullable = false, description = "The `ETag` of the version that this replaces.")),
    request_body(content((Object = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, description = "It is live on every replica. A policy with errors is a 422 that lists them.", body = Published))
)]
async fn put_policy(State(app): Shared, Admin(admin): Admin, headers: HeaderMap, body: Body) -> Result<Response> {
    let (source, _places) = source(&app, &admin, body).await?;
    publish(&app, &admin, PolicyChange::Upload(source), &headers, StatusCode::OK).await
}

/// List the policy's versions
#[utoipa::path(
    get, path = "/tenants/{slug}/policy/versions", security(("key" = ["admin"])), params(Paging),
    responses((status = OK, description = "Newest first.", body = Page<PolicyVersion>))
)]
async fn list_versions(
    State(app): Shared,
    Admin(admin): Admin,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<PolicyVersion>>> {
    Ok(Json(app.store.policy_versions(&admin.tenant, &paging).await?))
}

/// Read one version
#[utoipa::path(
    get, path = "/tenants/{slug}/policy/versions/{id}", security(("key" = ["admin"])),
    responses((status = OK, description = "The text as it was written.", body = Policy, content_type = "application/yaml"))
)]
async fn get_version(State(app): Shared, Admin(admin): Admin, Id(version): Id<i32>) -> Result<Response> {
    Ok(text(app.store.policy(&admin.tenant, Some(version)).await?))
}

/// Make an earlier version's text live again
#[utoipa::path(
    post, path = "/tenants/{slug}/policy/versions/{id}/restore", security(("key" = ["admin"])),
    responses((status = OK, description = "It is a new version.", body = Published))
)]
async fn restore_version(
    State(app): Shared,
    Admin(admin): Admin,
    Id(version): Id<i32>,
    headers: HeaderMap,
) -> Result<Response> {
    publish(&app, &admin, PolicyChange::Restore(version), &headers, StatusCode::OK).await
}

pub async fn publish(
    app: &App,
    admin: &Staff,
    change: PolicyChange,
    headers: &HeaderMap,
    status: StatusCode,
) -> Result<Response> {
    // A tag that is none of ours matches no version.
    let version = |tag: &str| tag.trim_start_matches("W/").trim_matches('"').parse().unwrap_or(-1);
    let expected =
        headers.get(IF_MATCH).map(|tag| tag.to_str().unwrap_or_default()).filter(|tag| *tag != "*").map(version);
    let published = app.store.publish(admin, change, expected).await?;
    Ok((status, etag(published.version), Json(published)).into_response())
}

pub async fn source(app: &App, admin: &Staff, body: Body) -> Result<(String, Places)> {
    let (bytes, places) = body::read(app, admin.tenant.id, body, app.config.limits.policy_bytes).await?;
    let source = String::from_utf8(bytes).map_err(|error| {
        Failure::bad_request(
            "invalid_encoding",
            format!("The policy is not UTF-8 text, from byte {}.", error.utf8_error().valid_up_to()),
        )
    })?;
    // An unset shell variable, a wrong file name or a key that `jq` did not find must not take a tenant's rules away.
    if matches!(source.trim(), "" | "null") {
        return Err(Refusal::Invalid
            .because("invalid_policy", "The body is empty. To deny everything, send `rules: []`.")
            .into());
    }
    Ok((source, places))
}

pub fn etag(version: i32) -> [(HeaderName, String); 1] {
    [(ETAG, format!("\"{version}\""))]
}

pub fn text((version, source): (i32, String)) -> Response {
    (etag(version), [(CONTENT_TYPE, "application/yaml; charset=utf-8")], source).into_response()
}
