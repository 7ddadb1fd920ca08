use assent_protocol::admin::{Agent, AgentChange, IssuedKey, List};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Admin;
use crate::body::{Id, Input};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_agent, list_agents))
        .routes(routes!(get_agent, change_agent, delete_agent))
        .routes(routes!(rotate_agent_key))
}

/// Register an agent
#[utoipa::path(
    post, path = "/tenants/{slug}/agents", security(("key" = ["admin"])), request_body = Agent,
    responses((status = CREATED, description = "Its key.", body = IssuedKey))
)]
async fn create_agent(
    State(app): Shared,
    Admin(admin): Admin,
    Input(agent): Input<Agent>,
) -> Result<(StatusCode, Json<IssuedKey>)> {
    Ok((StatusCode::CREATED, Json(app.store.create_agent(&admin, agent).await?)))
}

/// List the agents
#[utoipa::path(get, path = "/tenants/{slug}/agents", security(("key" = ["admin"])), responses((status = OK, description = "By id.", body = List<Agent>)))]
async fn list_agents(State(app): Shared, Admin(admin): Admin) -> Result<Json<List<Agent>>> {
    Ok(Json(List { items: app.store.agents(&admin.tenant).await? }))
}

/// Read an agent
#[utoipa::path(get, path = "/tenants/{slug}/agents/{id}", security(("key" = ["admin"])), responses((status = OK, description = "The agent.", body = Agent)))]
async fn get_agent(State(app): Shared, Admin(admin): Admin, Id(id): Id<String>) -> Result<Json<Agent>> {
    Ok(Json(app.store.agent(&admin.tenant, &id).await?))
}

/// Change or pause an agent
#[utoipa::path(
    patch, path = "/tenants/{slug}/agents/{id}", security(("key" = ["admin"])), request_body = AgentChange,
    responses((status = OK, description = "The agent, as every replica now knows it.", body = Agent))
)]
async fn change_agent(
    State(app): Shared,
    Admin(admin): Admin,
    Id(id): Id<String>,
    Input(change): Input<AgentChange>,
) -> Result<Json<Agent>> {
    Ok(Json(app.store.change_agent(&admin, &id, change).await?))
}

/// Delete an agent
#[utoipa::path(
    delete, path = "/tenants/{slug}/agents/{id}", security(("key" = ["admin"])),
    responses((status = NO_CONTENT, description = "Its key works no more. Its records stay."))
)]
async fn delete_agent(State(app): Shared, Admin(admin): Admin, Id(id): Id<String>) -> Result<StatusCode> {
    Ok(app.store.delete_agent(&admin, &id).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Give an agent a new key
#[utoipa::path(
    post, path = "/tenants/{slug}/agents/{id}/rotate-key", security(("key" = ["admin"])),
    responses((status = OK, description = "The new key. The old one works no more.", body = IssuedKey))
)]
async fn rotate_agent_key(State(app): Shared, Admin(admin): Admin, Id(id): Id<String>) -> Result<Json<IssuedKey>> {
    Ok(Json(app.store.rotate_agent_key(&admin, &id).await?))
}
