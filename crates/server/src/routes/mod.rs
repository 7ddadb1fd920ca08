mod agents;
pub mod approvals;
mod authzen;
mod console_links;
mod deciding;
mod decisions;
mod identity;
mod keys;
mod log;
mod meters;
mod policy;
mod prospects;
mod rules;
mod service;
mod signing_keys;
mod tenants;
mod trials;
pub mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::problem::Failure;
use crate::{App, console, openapi};

type Routes = OpenApiRouter<Arc<App>>;
pub type Shared = axum::extract::State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    Router::from(documented())
        .fallback(async || {
            Failure::new(StatusCode::NOT_FOUND, "not_found", "There is no such route. /openapi.json lists them.")
        })
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "This route takes other methods.")
        })
        .merge(console::router(&app))
        .layer(CatchPanicLayer::custom(|_| Failure::internal("a handler panicked").into_response()))
        .with_state(app)
}

fn documented() -> Routes {
    let all = [
        deciding::routes(),
        identity::routes(),
        authzen::routes(),
        prospects::routes(),
        tenants::routes(),
        policy::routes(),
        rules::routes(),
        agents::routes(),
        keys::routes(),
        signing_keys::routes(),
        decisions::routes(),
        log::routes(),
        trials::routes(),
        meters::routes(),
        approvals::routes(),
        webhooks::routes(),
        console_links::routes(),
        service::routes(),
    ];
    all.into_iter().fold(Routes::with_openapi(openapi::Base::openapi()), Routes::merge)
}
