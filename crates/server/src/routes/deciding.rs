use assent_protocol::{Call, Decision, Outcome, Redeem, Redeemed};
use assent_store::Tenant;
use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{Routes, Shared};
use crate::auth::{Agent, AnyKey, RememberedAgent};
use crate::body::{self, Id, Input};
use crate::problem::{Failure, Result};
use crate::{App, openapi};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(resolve))
        .routes(routes!(evaluate))
        .routes(routes!(redeem))
        .routes(routes!(report_outcome))
}

/// Decide a call, charge it, record it and sign the verdict
#[utoipa::path(
    post, path = "/resolve", security(("key" = ["agent"])), request_body = openapi::Call,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "For 24 hours, a repeat gets the same decision and is not charged again.")),
    responses((status = OK, description = "The decision. A refusal is one too.", body = Decision))
)]
async fn resolve(
    State(app): Shared,
    RememberedAgent(agent): RememberedAgent,
    request: Request,
) -> Result<Json<Decision>> {
    let _place = app.admission.enter(agent.tenant.id)?;
    let idempotency_key = idempotency_key(request.headers())?;
    let call = call(&app, request.into_body()).await?;
    let decision =
        app.store.resolve(agent.clone(), call, idempotency_key).await?.sign(app.tenant_url(&agent.tenant))?;
    app.metrics.decided(&decision);
    Ok(Json(with_link(&app, &agent.tenant, decision)))
}

/// Decide a call with no token, charge, approval or record
#[utoipa::path(
    post, path = "/evaluate", security(("key" = ["agent"])), request_body = openapi::Call,
    responses((status = OK, description = "What `/resolve` would answer.", body = Decision))
)]
async fn evaluate(State(app): Shared, Agent(agent): Agent, body: Body) -> Result<Json<Decision>> {
    let _place = app.admission.enter(agent.tenant.id)?;
    let decision = app.store.evaluate(&agent, call(&app, body).await?).await?;
    Ok(Json(with_link(&app, &agent.tenant, decision)))
}

/// Use up a verdict, across processes
#[utoipa::path(
    post, path = "/redeem", security(("key" = ["agent", "admin", "approver", "auditor", "enforcer"])), request_body = Redeem,
    responses((status = OK, description = "The first time. After that it is a 409.", body = Redeemed))
)]
async fn redeem(
    State(app): Shared,
    AnyKey(caller): AnyKey,
    Input(Redeem { token }): Input<Redeem>,
) -> Result<Json<Redeemed>> {
    Ok(Json(Redeemed { decision_id: app.store.redeem(caller.tenant(), &token).await? }))
}

/// Record what happened when the tool ran
#[utoipa::path(
    post, path = "/decisions/{id}/outcome", security(("key" = ["agent"])), request_body = Outcome,
    responses((status = OK, description = "The first time. After that it is a 409.", body = Outcome))
)]
async fn report_outcome(
    State(app): Shared,
    Agent(agent): Agent,
    Id(id): Id<Uuid>,
    Input(outcome): Input<Outcome>,
) -> Result<Json<Outcome>> {
    let _place = app.admission.enter(agent.tenant.id)?;
    app.store.report(agent, id, outcome).await?;
    Ok(Json(outcome))
}

async fn call(app: &App, body: Body) -> Result<Call> {
    Ok(Call::parse(&body::read(app, body, app.config.limits.body_bytes).await?, &app.config.limits)?)
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let mut keys = headers.get_all("idempotency-key").iter().map(|key| key.to_str());
    match (keys.next(), keys.next()) {
        (None, _) => Ok(None),
        (Some(Ok(key)), None) if (1..=256).contains(&key.len()) => Ok(Some(key.to_owned())),
        _ => Err(Failure::bad_request("invalid_request", "Send one Idempotency-Key, of 1 to 256 ASCII characters.")),
    }
}

pub fn with_link(app: &App, tenant: &Tenant, mut decision: Decision) -> Decision {
    decision.approval.iter_mut().for_each(|link| link.url = app.approval_url(&tenant.slug, link.id));
    decision
}
