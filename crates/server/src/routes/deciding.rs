use std::sync::Arc;

use assent_protocol::{Call, Decision, Decisions, Limits, Outcome, Redeem, Redeemed};
use assent_store::{Committed, Share, Tenant};
use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::IntoResponse;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{Routes, Shared};
use crate::auth::{Agent, AnyKey, RememberedAgent, agent_claims};
use crate::body::{self, Id, Input};
use crate::problem::{Failure, Result};
use crate::{App, openapi};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(resolve))
        .routes(routes!(resolve_all))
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
) -> Result<impl IntoResponse> {
    let idempotency_key = idempotency_key(request.headers())?;
    let agent_claims = agent_claims(request.headers());
    let (call, share) = admit(&app, &agent.tenant, request.into_body(), Call::parse).await?;
    let call = Call { agent_claims, ..call };
    let mut answer = Vec::with_capacity(1024);
    serde_json::to_writer(&mut answer, &decide(&app, agent, call, idempotency_key, &share).await?)
        .map_err(|error| Failure::internal(error.to_string()))?;
    // A commit's verdicts are all signed and then all sent, which keeps the caches warm and wakes a client less often.
    tokio::task::yield_now().await;
    Ok(([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], answer))
}

/// Decide calls that go through all together, or not at all
#[utoipa::path(
    post, path = "/resolve/all", security(("key" = ["agent"])), request_body = openapi::Calls,
    responses((status = OK, description = "If one call is refused or escalated, nothing is charged.", body = Decisions))
)]
async fn resolve_all(State(app): Shared, Agent(agent): Agent, request: Request) -> Result<Json<Decisions>> {
    if idempotency_key(request.headers())?.is_some() {
        return Err(Failure::bad_request("invalid_request", "Only /resolve takes an Idempotency-Key."));
    }
    let agent_claims = agent_claims(request.headers());
    let (mut calls, share) = admit(&app, &agent.tenant, request.into_body(), Call::parse_all).await?;
    for call in &mut calls {
        call.agent_claims = agent_claims.clone();
        app.identify(&agent.policy, call).await?;
    }
    let mut decisions = Vec::new();
    for committed in app.store.resolve_all(agent.clone(), calls, share.clone()).await? {
        decisions.push(answer(&app, &agent.tenant, committed).await?);
    }
    Ok(Json(Decisions { decisions }))
}

/// Decide a call with no token, charge, approval or record
#[utoipa::path(
    post, path = "/evaluate", security(("key" = ["agent"])), request_body = openapi::Call,
    responses((status = OK, description = "What `/resolve` would answer.", body = Decision))
)]
async fn evaluate(State(app): Shared, Agent(agent): Agent, body: Body) -> Result<Json<Decision>> {
    let (mut call, _share) = admit(&app, &agent.tenant, body, Call::parse).await?;
    app.identify(&agent.policy, &mut call).await?;
    let decision = app.store.evaluate(&agent, call).await?;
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
    let mut places = app.admission.enter(caller.tenant().id)?;
    places.cover(token.len())?;
    Ok(Json(Redeemed { decision_id: app.store.redeem(caller.tenant(), token).await? }))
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
    let place = app.admission.enter(agent.tenant.id)?;
    Ok(Json(app.store.report(agent, id, outcome, Arc::new(place)).await?))
}

/// Takes the place of a decision, and parses its body.
pub async fn admit<T: Send + 'static, E: Into<Failure> + Send + 'static>(
    app: &App,
    tenant: &Tenant,
    body: Body,
    parse: fn(&[u8], &Limits) -> Result<T, E>,
) -> Result<(T, Share)> {
    let place = app.admission.enter(tenant.id)?;
    let (parsed, held) = body::parse(app, tenant.id, body, parse).await?;
    Ok((parsed, Arc::new((place, held))))
}

/// `agent` may be out of date, and so not know the issuer of a good token.
pub async fn decide(
    app: &App,
    mut agent: Arc<assent_store::Agent>,
    mut call: Call,
    idempotency_key: Option<String>,
    share: &Share,
) -> Result<Decision> {
    if app.identify(&agent.policy, &mut call).await.is_err() {
        agent = Box::pin(app.store.refreshed(&agent)).await?;
        app.identify(&agent.policy, &mut call).await?;
    }
    answer(app, &agent.tenant, app.store.resolve(agent.clone(), call, idempotency_key, share.clone()).await?).await
}

async fn answer(app: &App, tenant: &Tenant, committed: Committed) -> Result<Decision> {
    let decision = committed.sign(app.tenant_url(tenant)).await?;
    app.metrics.decided(&decision);
    Ok(with_link(app, tenant, decision))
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
