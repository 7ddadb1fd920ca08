use assent_protocol::{Offers, Prospects};
use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Agent;
use crate::body::Input;
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(prospects))
}

/// Say which actions this agent could ever be allowed, with no charge or record
#[utoipa::path(
    post, path = "/prospects", security(("key" = ["agent"])), request_body = Offers,
    responses((status = OK, description = "What to expect of each action.", body = Prospects))
)]
async fn prospects(State(app): Shared, Agent(agent): Agent, Input(offers): Input<Offers>) -> Result<Json<Prospects>> {
    let _place = app.admission.enter(agent.tenant.id)?;
    Ok(Json(Prospects { actions: app.store.prospects(&agent, offers.actions).await? }))
}
