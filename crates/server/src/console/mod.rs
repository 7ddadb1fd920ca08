//! The web console. Its pages take the same permissions and call the same operations as the REST routes.

mod form;
mod pages;
mod sign_in;
mod view;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_FRAME_OPTIONS};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
pub use sign_in::link_url;
use tower_http::csrf::CsrfLayer;
use url::Url;

use crate::App;

type Routes = Router<Arc<App>>;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const STYLE: &str =
    concat!(include_str!("assets/base.css"), include_str!("assets/parts.css"), include_str!("assets/pages.css"));

/// A tenant's pages are two segments or more below `/console` and the others one, so no slug is reserved.
pub fn router(app: &Arc<App>) -> Routes {
    let asset = |kind, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    // Behind a proxy, `Host` may not be what the browser sent.
    let origin = Url::parse(&app.config.public_url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    let same_origin = CsrfLayer::new().add_trusted_origin(origin).unwrap_or_default();
    let refuse =
        |_| (StatusCode::FORBIDDEN, "This form was sent from another site, so nothing was changed.").into_response();
    pages::routes()
        .merge(sign_in::routes_for_visitors())
        .route_layer(from_fn_with_state(app.clone(), visit::admit))
        .merge(sign_in::routes())
        .route("/console/style.css", asset("text/css; charset=utf-8", STYLE))
        .route("/console/script.js", asset("text/javascript; charset=utf-8", include_str!("assets/script.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route_layer(same_origin.with_rejection_response(refuse))
        .route_layer(map_response(protect))
}

async fn protect(response: Response) -> impl IntoResponse {
    ([(CONTENT_SECURITY_POLICY, CONTENT_POLICY), (X_FRAME_OPTIONS, "DENY"), (REFERRER_POLICY, "same-origin")], response)
}

/// The console's path as a browser sees it, which may be behind a proxy's prefix.
fn root(app: &App) -> String {
    let public = Url::parse(&app.config.public_url);
    format!("{}/console", public.as_ref().map_or("", |url| url.path().trim_end_matches('/')))
}
