use std::sync::LazyLock;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Monitor;
use crate::openapi;
use crate::problem::{Failure, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics)).routes(routes!(get_openapi))
}

/// Whether the process is up
#[utoipa::path(get, path = "/healthz", responses((status = OK, description = "It is.", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether decisions can be recorded
#[utoipa::path(get, path = "/readyz", responses((status = OK, description = "The database answers, and takes writes.", body = String)))]
async fn readyz(State(app): Shared) -> Result<&'static str> {
    Ok(app.store.check().await.map(|()| "ok\n")?)
}

/// Read this replica's metrics
#[utoipa::path(
    get, path = "/metrics", security(("key" = ["operator"])),
    responses((status = OK, description = "For Prometheus.", body = String, content_type = "application/openmetrics-text"))
)]
async fn metrics(State(app): Shared, _: Monitor) -> Result<impl IntoResponse> {
    let text = app.metrics.text(app.admission.in_flight()).map_err(|error| Failure::internal(error.to_string()))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

/// Read this document
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, description = "OpenAPI 3.1.", body = Object)))]
async fn get_openapi() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> =
        LazyLock::new(|| format!("{:#}\n", openapi::complete(super::documented().into_openapi())));
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
