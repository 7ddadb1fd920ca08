mod agents;
mod approvals;
mod decision;
mod decisions;
mod editor;
mod keys;
mod overview;
mod review;
mod switches;
mod versions;
mod webhooks;

use assent_store::Error;
use axum::http::StatusCode;
use axum::routing::any;

use super::Routes;
use crate::problem::Failure;

pub fn routes() -> Routes {
    let all = [
        overview::routes(),
        switches::routes(),
        decision::routes(),
        approvals::routes(),
        decisions::routes(),
        editor::routes(),
        review::routes(),
        versions::routes(),
        agents::routes(),
        keys::routes(),
        webhooks::routes(),
    ];
    let unknown = any(async || Failure::from(Error::not_found("page")));
    all.into_iter()
        .fold(Routes::new().route("/console/{slug}/{*rest}", unknown), Routes::merge)
        .method_not_allowed_fallback(async || {
            Failure::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "This address is reached only through its page.",
            )
        })
}
