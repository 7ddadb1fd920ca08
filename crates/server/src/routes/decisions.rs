use assent_protocol::{Call, DecisionFilter, DecisionRecord, Explanation, Json as Value, Page};
use assent_store::Error;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use utoipa_axum::routes;
use uuid::Uuid;

use super::deciding::with_link;
use super::{Routes, Shared};
use crate::auth::Auditor;
use crate::body::{self, Id, Query};
use crate::problem::{Failure, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_decisions)).routes(routes!(get_decision)).routes(routes!(explain))
}

/// List decisions
#[utoipa::path(
    get, path = "/tenants/{slug}/decisions", security(("key" = ["admin", "auditor"])), params(DecisionFilter),
    responses((status = OK, description = "Newest first.", body = Page<DecisionRecord>))
)]
async fn list_decisions(
    State(app): Shared,
    Auditor(auditor): Auditor,
    Query(filter): Query<DecisionFilter>,
) -> Result<Json<Page<DecisionRecord>>> {
    Ok(Json(app.store.decisions(&auditor.tenant, &filter).await?))
}

/// Read a decision
#[utoipa::path(
    get, path = "/tenants/{slug}/decisions/{id}", security(("key" = ["admin", "auditor"])),
    responses((status = OK, description = "Its record.", body = DecisionRecord))
)]
async fn get_decision(State(app): Shared, Auditor(auditor): Auditor, Id(id): Id<Uuid>) -> Result<Json<DecisionRecord>> {
    Ok(Json(app.store.decision(&auditor.tenant, id).await?))
}

/// Explain a call, rule by rule
#[utoipa::path(
    post, path = "/tenants/{slug}/explain", security(("key" = ["admin", "auditor"])),
    request_body(
        content = Object, description = "The body of `/resolve`, and the id of an `agent`. Or a past `decision_id` alone.",
        example = json!({"agent": "desk", "action_type": "refund.execute", "context": {"parameters": {"amount": 40}}})
    ),
    responses((status = OK, description = "The answer of `/evaluate`, and each rule's result.", body = Explanation))
)]
async fn explain(State(app): Shared, Auditor(auditor): Auditor, body: Body) -> Result<Json<Explanation>> {
    let (mut body, _held) = body::parse(&app, auditor.tenant.id, body, body::object).await?;
    let Explanation { decision, rules } = match (body.remove("agent"), body.remove("decision_id")) {
        (Some(Value::String(agent)), None) => {
            let mut call = Call::from_json(Value::Object(body), &app.config.limits)?;
            app.identify(&app.store.agent_named(&auditor.tenant, &agent).await?.policy, &mut call).await?;
            app.store.explain(&auditor.tenant, &agent, call).await?
        }
        (None, Some(Value::String(id))) if body.is_empty() => {
            app.store.explain_decision(&auditor.tenant, id.parse().map_err(|_| Error::not_found("decision"))?).await?
        }
        _ => {
            return Err(Failure::bad_request(
                "invalid_request",
                "send a call and the id of an `agent`, or a `decision_id` alone",
            ));
        }
    };
    Ok(Json(Explanation { decision: with_link(&app, &auditor.tenant, decision), rules }))
}
