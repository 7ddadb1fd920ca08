use assent_protocol::{EntriesQuery, LogState, Proof, Prune};
use assent_verdict::merkle::Hash;
use assent_verdict::{Line, encode_hash};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{Routes, Shared};
use crate::auth::{Admin, Auditor};
use crate::body::{Id, Input, Query};
use crate::problem::Result;

pub fn routes() -> Routes {
    let reading = Routes::new()
        .routes(routes!(get_log))
        .routes(routes!(get_checkpoint))
        .routes(routes!(get_entries))
        .routes(routes!(get_start));
    reading
        .routes(routes!(prove_inclusion))
        .routes(routes!(prove_consistency))
        .routes(routes!(get_receipt))
        .routes(routes!(prune))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct At {
    /// Also find the first record from this time or later.
    #[param(value_type = Option<String>, format = DateTime)]
    at: Option<Timestamp>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Size {
    /// An earlier size of the log.
    size: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Start {
    seq: u64,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Inclusion {
    seq: u64,
    size: u64,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Consistency {
    /// The smaller size.
    from: u64,
    to: u64,
}

/// Read the log's key and size
#[utoipa::path(
    get, path = "/tenants/{slug}/log", security(("key" = ["admin", "auditor"])), params(At),
    responses((status = OK, description = "None of it is signed.", body = LogState))
)]
async fn get_log(State(app): Shared, Auditor(auditor): Auditor, Query(At { at }): Query<At>) -> Result<Json<LogState>> {
    Ok(Json(app.store.log_state(&auditor.tenant, at).await?))
}

/// Get a signed checkpoint
#[utoipa::path(
    get, path = "/tenants/{slug}/log/checkpoint", security(("key" = ["admin", "auditor"])), params(Size),
    responses((status = OK, description = "A C2SP signed note.", body = String))
)]
async fn get_checkpoint(
    State(app): Shared,
    Auditor(auditor): Auditor,
    Query(Size { size }): Query<Size>,
) -> Result<String> {
    Ok(app.store.checkpoint(&auditor.tenant, size).await?)
}

/// Read records, oldest first
#[utoipa::path(
    get, path = "/tenants/{slug}/log/entries", security(("key" = ["admin", "auditor"])), params(EntriesQuery),
    responses((status = OK, description = "One a line, as in an export.", body = String, content_type = "application/x-ndjson"))
)]
async fn get_entries(
    State(app): Shared,
    Auditor(auditor): Auditor,
    Query(asked): Query<EntriesQuery>,
) -> Result<impl IntoResponse> {
    let page = app.admission.giving_way(app.store.entries(&auditor.tenant, &asked)).await?;
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], page))
}

/// Get the line that an export from a given record starts with
#[utoipa::path(
    get, path = "/tenants/{slug}/log/start", security(("key" = ["admin", "auditor"])), params(Start),
    responses((status = OK, description = "The roots of the subtrees before that record.", body = Object))
)]
async fn get_start(
    State(app): Shared,
    Auditor(auditor): Auditor,
    Query(Start { seq }): Query<Start>,
) -> Result<Json<Line>> {
    Ok(Json(app.store.start(&auditor.tenant, seq).await?))
}

/// Prove that a record is in the log of a given size
#[utoipa::path(
    get, path = "/tenants/{slug}/log/inclusion", security(("key" = ["admin", "auditor"])), params(Inclusion),
    responses((status = OK, description = "An RFC 6962 audit path.", body = Proof))
)]
async fn prove_inclusion(
    State(app): Shared,
    Auditor(auditor): Auditor,
    Query(Inclusion { seq, size }): Query<Inclusion>,
) -> Result<Json<Proof>> {
    Ok(proof(&app.store.inclusion_proof(&auditor.tenant, seq, size).await?))
}

/// Prove that the log of one size extends that of another
#[utoipa::path(
    get, path = "/tenants/{slug}/log/consistency", security(("key" = ["admin", "auditor"])), params(Consistency),
    responses((status = OK, description = "An RFC 6962 consistency proof.", body = Proof))
)]
async fn prove_consistency(
    State(app): Shared,
    Auditor(auditor): Auditor,
    Query(Consistency { from, to }): Query<Consistency>,
) -> Result<Json<Proof>> {
    Ok(proof(&app.store.consistency_proof(&auditor.tenant, from, to).await?))
}

/// Get a receipt for a decision
#[utoipa::path(
    get, path = "/tenants/{slug}/decisions/{id}/receipt", security(("key" = ["admin", "auditor"])),
    responses((status = OK, description = "Its record, a proof and a signed checkpoint.", body = Object))
)]
async fn get_receipt(State(app): Shared, Auditor(auditor): Auditor, Id(id): Id<Uuid>) -> Result<Json<Line>> {
    Ok(Json(app.store.receipt(&auditor.tenant, id).await?))
}

/// Prune the records that an archive holds
#[utoipa::path(
    post, path = "/tenants/{slug}/log/prune", security(("key" = ["admin"])), request_body = Prune,
    responses((status = NO_CONTENT, description = "They are out of reach, and are being erased."))
)]
async fn prune(State(app): Shared, Admin(admin): Admin, Input(archive): Input<Prune>) -> Result<StatusCode> {
    Ok(app.store.prune(&admin, archive).await.map(|()| StatusCode::NO_CONTENT)?)
}

fn proof(hashes: &[Hash]) -> Json<Proof> {
    Json(Proof { hashes: hashes.iter().map(encode_hash).collect() })
}
