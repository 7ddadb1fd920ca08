//! Single rules. Each change is a new version of the policy that keeps the rest of its text.

use assent_policy::Edit;
use assent_protocol::Json as Value;
use assent_protocol::admin::{List, Published};
use assent_store::{Error, PolicyChange};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::policy::{etag, publish};
use super::{Routes, Shared};
use crate::auth::Admin;
use crate::body::{self, Id};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_rules, add_rule)).routes(routes!(get_rule, replace_rule, delete_rule))
}

/// List the rules
#[utoipa::path(
    get, path = "/tenants/{slug}/rules", security(("key" = ["admin"])),
    responses((status = OK, description = "`items`, in the policy's order.", body = Object))
)]
async fn list_rules(State(app): Shared, Admin(admin): Admin) -> Result<Response> {
    let (version, items) = app.store.rules(&admin.tenant).await?;
    Ok((etag(version), Json(List { items })).into_response())
}

/// Add a rule
#[utoipa::path(
    post, path = "/tenants/{slug}/rules", security(("key" = ["admin"])),
    request_body(content = Object, example = json!({"id": "reads", "action": "*.get_*", "effect": "allow"})),
    responses((status = CREATED, description = "The new version.", body = Published))
)]
async fn add_rule(State(app): Shared, Admin(admin): Admin, headers: HeaderMap, body: Body) -> Result<Response> {
    let (rule, _held) = body::parse(&app, admin.tenant.id, body, body::object).await?;
    publish(&app, &admin, PolicyChange::Edit(Edit::Add(rule)), &headers, StatusCode::CREATED).await
}

/// Read a rule
#[utoipa::path(get, path = "/tenants/{slug}/rules/{id}", security(("key" = ["admin"])), responses((status = OK, description = "The rule.", body = Object)))]
async fn get_rule(State(app): Shared, Admin(admin): Admin, Id(id): Id<String>) -> Result<Response> {
    let (version, rules) = app.store.rules(&admin.tenant).await?;
    let rule = rules
        .into_iter()
        .find(|rule| rule.as_object().and_then(|rule| rule.get("id")).is_some_and(|own| is_id(own, &id)));
    Ok((etag(version), Json(rule.ok_or_else(|| Error::not_found("rule"))?)).into_response())
}

/// Replace a rule
#[utoipa::path(
    put, path = "/tenants/{slug}/rules/{id}", security(("key" = ["admin"])),
    request_body(content = Object, example = json!({"action": "*.get_*", "effect": "escalate"})),
    responses((status = OK, description = "The new version.", body = Published))
)]
async fn replace_rule(
    State(app): Shared,
    Admin(admin): Admin,
    Id(id): Id<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (mut rule, _held) = body::parse(&app, admin.tenant.id, body, body::object).await?;
    rule.fill_in("id", id.as_str().into());
    if !rule.get("id").is_some_and(|own| is_id(own, &id)) {
        return Err(Error::invalid("The rule's `id` differs from the one in the path.").into());
    }
    publish(&app, &admin, PolicyChange::Edit(Edit::Replace(id, rule)), &headers, StatusCode::OK).await
}

/// Delete a rule
#[utoipa::path(
    delete, path = "/tenants/{slug}/rules/{id}", security(("key" = ["admin"])),
    responses((status = OK, description = "The new version.", body = Published))
)]
async fn delete_rule(
    State(app): Shared,
    Admin(admin): Admin,
    Id(id): Id<String>,
    headers: HeaderMap,
) -> Result<Response> {
    publish(&app, &admin, PolicyChange::Edit(Edit::Delete(id)), &headers, StatusCode::OK).await
}

/// YAML reads `id: 7` as a number.
fn is_id(value: &Value, id: &str) -> bool {
    value.as_str().map_or_else(|| value.to_string() == id, |text| text == id)
}
