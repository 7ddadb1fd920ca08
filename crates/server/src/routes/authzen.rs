//! The OpenID AuthZEN Authorization API 1.0. Members that it does not know are ignored, as the standard asks.

use assent_protocol::{Call, CallError, Decision, Json as Value, Limits, Object, Problem, Verdict};
use assent_store::{Error, Refusal, Share, Tenant};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::deciding::{admit, decide};
use super::{Routes, Shared};
use crate::App;
use crate::auth::Enforcer;
use crate::body;
use crate::problem::{Failure, Result};

const PARTS: [&str; 4] = ["subject", "action", "resource", "context"];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(evaluation)).routes(routes!(evaluations)).routes(routes!(authzen_configuration))
}

#[derive(Serialize, ToSchema)]
struct Evaluation {
    /// True only for the verdict `allow`.
    decision: bool,
    context: Grounds,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Grounds {
    Decided(Box<Decision>),
    Unknown { code: Stranger, reason: &'static str },
    Failed { code: String, error: ItemError },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Stranger {
    UnknownAgent,
}

#[derive(Serialize, ToSchema)]
struct ItemError {
    status: u16,
    message: String,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Evaluations {
    Several { evaluations: Vec<Evaluation> },
    One(Evaluation),
}

/// Decide for any agent, as AuthZEN asks
#[utoipa::path(
    post, path = "/access/v1/evaluation", security(("key" = ["enforcer"])),
    request_body(content = Object, description = "`subject`, `action`, `resource` and `context`.", example = json!(example())),
    responses((status = OK, description = "It is charged and recorded like `/resolve`.", body = Evaluation))
)]
async fn evaluation(State(app): Shared, Enforcer(enforcer): Enforcer, body: Body) -> Result<Json<Evaluation>> {
    let (request, share) = admit(&app, &enforcer.tenant, body, body::object).await?;
    Ok(Json(evaluate(&app, &enforcer.tenant, &request, &share).await?))
}

/// Decide several calls in order, as AuthZEN asks
#[utoipa::path(
    post, path = "/access/v1/evaluations", security(("key" = ["enforcer"])),
    request_body(content = Object, description = "Up to 1,000 `evaluations`, defaults for their parts, and `options`.", example = json!({"evaluations": [example()]})),
    responses((status = OK, description = "One answer for each that was decided.", body = Evaluations))
)]
async fn evaluations(State(app): Shared, Enforcer(enforcer): Enforcer, body: Body) -> Result<Json<Evaluations>> {
    let (mut defaults, share) = admit(&app, &enforcer.tenant, body, body::object).await?;
    let stops_at = match at(&defaults, "options", "evaluations_semantic").map(Value::as_str) {
        None | Some(Some("execute_all")) => None,
        Some(Some("deny_on_first_deny")) => Some(false),
        Some(Some("permit_on_first_permit")) => Some(true),
        _ => {
            return Err(malformed(
                "`evaluations_semantic` is execute_all, deny_on_first_deny or permit_on_first_permit",
            ));
        }
    };
    let items = match defaults.remove("evaluations") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(items))
            if items.len() <= Limits::CALLS && items.iter().all(|one| one.as_object().is_some()) =>
        {
            items
        }
        Some(_) => return Err(malformed(format!("`evaluations` is a list of at most {} objects", Limits::CALLS))),
    };
    if items.is_empty() {
        return Ok(Json(Evaluations::One(evaluate(&app, &enforcer.tenant, &defaults, &share).await?)));
    }

    // Each item gets a copy of the defaults, so together they could be far larger than the body.
    let limit = app.config.limits.body_bytes;
    let taken = |name: &str| items.iter().filter_map(Value::as_object).filter(|item| !item.contains_key(name)).count();
    if PARTS.iter().map(|name| taken(name) * defaults.get(name).map_or(0, Value::size)).sum::<usize>() > limit {
        return Err(malformed(format!(
            "the defaults, once for each evaluation, are larger than the limit of {limit} bytes"
        )));
    }

    let mut evaluations = Vec::with_capacity(items.len());
    for item in items.iter().filter_map(Value::as_object) {
        let part = |name: &str| Some((name.to_owned(), item.get(name).or(defaults.get(name))?.clone()));
        let answer = evaluate(&app, &enforcer.tenant, &PARTS.into_iter().filter_map(part).collect(), &share).await;
        let answer = answer.unwrap_or_else(|failure| {
            let Problem { status, code, detail, .. } = *failure.problem;
            Evaluation {
                decision: false,
                context: Grounds::Failed { code, error: ItemError { status, message: detail } },
            }
        });
        let stops = stops_at == Some(answer.decision);
        evaluations.push(answer);
        if stops {
            break;
        }
    }
    Ok(Json(Evaluations::Several { evaluations }))
}

/// Find the AuthZEN endpoints
#[utoipa::path(
    get, path = "/.well-known/authzen-configuration",
    responses((status = OK, description = "The decision point's metadata.", body = Object))
)]
async fn authzen_configuration(State(app): Shared) -> Json<serde_json::Value> {
    let url = &app.config.public_url;
    Json(serde_json::json!({
        "policy_decision_point": url,
        "access_evaluation_endpoint": format!("{url}/access/v1/evaluation"),
        "access_evaluations_endpoint": format!("{url}/access/v1/evaluations"),
    }))
}

fn example() -> serde_json::Value {
    serde_json::json!({
        "subject": {"type": "agent", "id": "desk"},
        "action": {"name": "refund.execute", "properties": {"amount": 40}},
        "resource": {"type": "payment", "id": "TX-1"},
    })
}

async fn evaluate(app: &App, tenant: &Tenant, request: &Object, share: &Share) -> Result<Evaluation> {
    let (_, id) = (text(request, "subject", "type")?, text(request, "subject", "id")?);
    let call = call(request, &app.config.limits)?;
    match app.store.agent_named(tenant, id).await {
        Err(Error::Refused { kind: Refusal::NotFound, .. }) => {
            let context = Grounds::Unknown { code: Stranger::UnknownAgent, reason: "No agent has the subject's id." };
            Ok(Evaluation { decision: false, context })
        }
        agent => {
            let decision = decide(app, agent?, call, None, share).await?;
            Ok(Evaluation { decision: decision.verdict == Verdict::Allow, context: Grounds::Decided(decision.into()) })
        }
    }
}

fn call(request: &Object, limits: &Limits) -> Result<Call> {
    if request.get("context").is_some_and(|context| !matches!(context, Value::Object(_) | Value::Null)) {
        return Err(malformed("`context` must be an object"));
    }
    let mut facts = match at(request, "resource", "properties") {
        None => Object::new(),
        Some(Value::Object(properties)) => properties.clone(),
        Some(_) => return Err(malformed("`resource.properties` must be an object")),
    };
    let kind = Value::from(text(request, "resource", "type")?);
    if facts.insert("type".into(), kind.clone()).is_some_and(|other| other != kind) {
        return Err(malformed("`resource.type` and `resource.properties.type` differ, and both are the fact `type`"));
    }
    let given = ["session", "goal", "tokens", "user_token"].map(|name| (name, at(request, "context", name).cloned()));
    let context = given.into_iter().chain([
        ("parameters", at(request, "action", "properties").cloned()),
        ("resource", Some(text(request, "resource", "id")?.into())),
        ("facts", Some(Value::Object(facts))),
    ]);
    Ok(Call { takes_no_rewrite: true, ..Call::within(text(request, "action", "name")?, context, limits)? })
}

fn at<'a>(request: &'a Object, part: &str, name: &str) -> Option<&'a Value> {
    request.get(part)?.as_object()?.get(name).filter(|value| **value != Value::Null)
}

fn text<'a>(request: &'a Object, part: &str, name: &str) -> Result<&'a str> {
    let text = at(request, part, name).and_then(Value::as_str);
    text.ok_or_else(|| malformed(format!("`{part}.{name}` is required, and is a string")))
}

fn malformed(detail: impl Into<String>) -> Failure {
    CallError::Shape(detail.into()).into()
}
