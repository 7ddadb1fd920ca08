use assent_protocol::{Identify, Identity, Issuer};
use assent_store::Error;
use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Agent;
use crate::body::{Id, Input};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_issuer)).routes(routes!(identify))
}

/// Read one of the policy's identity providers
#[utoipa::path(
    get, path = "/issuers/{id}", security(("key" = ["agent"])),
    responses((status = OK, description = "Where its tokens come from, and whom they have to be for.", body = Issuer))
)]
async fn get_issuer(Agent(agent): Agent, Id(name): Id<String>) -> Result<Json<Issuer>> {
    let issuer = agent.policy.issuer(&name).ok_or_else(|| Error::not_found("issuer"))?;
    Ok(Json(Issuer { url: issuer.url.clone(), audience: issuer.audience.clone() }))
}

/// Verify a user's token, with no decision or record
#[utoipa::path(
    post, path = "/identify", security(("key" = ["agent"])), request_body = Identify,
    responses((status = OK, description = "Whose it is. A bad token is a 401.", body = Identity))
)]
async fn identify(State(app): Shared, Agent(agent): Agent, Input(asked): Input<Identify>) -> Result<Json<Identity>> {
    let _place = app.admission.enter(agent.tenant.id)?;
    let issuer = agent.policy.issuer(&asked.issuer).ok_or_else(|| Error::not_found("issuer"))?;
    let verified = app.user(&agent.policy, &asked.user_token).await?;
    if verified.user.issuer != issuer.url {
        return Err(Error::invalid_user("its `iss` is that of another issuer").into());
    }
    Ok(Json(Identity { sub: verified.user.sub.clone(), expires_at: verified.expires_at }))
}
