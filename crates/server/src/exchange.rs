//! What every request goes through: its id, its prefix, its log line and its metrics.

use std::time::{Duration, Instant};

use axum::Router;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, HeaderValue, Request, Uri};
use axum::response::Response;
use hyper::body::Incoming;
use tower_service::Service;

use crate::App;
use crate::problem::{Altered, Cause};
use crate::sender::Sender;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Every route is also served here, where existing interceptors call it.
const PREFIX: &str = "/knowledge/v1";

/// About what reading a request and refusing it takes.
const REFUSAL: Duration = Duration::from_micros(40);

pub async fn answer(app: &App, mut router: Router, mut request: Request<Incoming>) -> Response {
    let (started, method, id) = (Instant::now(), request.method().clone(), request_id(&request));
    if let Some(bare) = without_prefix(request.uri()) {
        *request.uri_mut() = bare;
    }
    let uri = request.uri().clone();
    let sender = Sender::default();
    request.extensions_mut().insert(sender.clone());
    let Ok(response) = router.call(request).await;
    let mut response = sender.pay_for(app, &method, response);
    if !response.status().is_success() {
        // Hyper gets to see that the body is unwanted. If it has to close the connection for that, the answer says so.
        tokio::task::yield_now().await;
    }
    if matches!(response.status().as_u16(), 401 | 429 | 503) {
        app.refusing.take_about(REFUSAL).await;
    }

    let (status, took, path) = (response.status().as_u16(), started.elapsed(), uri.path());
    app.metrics.answered(status, (path == "/resolve").then_some(took));
    if response.extensions().get::<Altered>().is_some() {
        app.metrics.met_altered_data();
    }
    // The query is left out: it can hold a resource or a session's name.
    let (request_id, method, us) = (id.to_str().unwrap_or_default(), method.as_str(), took.as_micros() as u64);
    match response.extensions().get::<Cause>() {
        Some(Cause(cause)) => tracing::error!(request_id, method, path, status, us, cause = &**cause, "request"),
        None if matches!(path, "/healthz" | "/readyz") => {}
        None => tracing::info!(request_id, method, path, status, us, "request"),
    }
    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, id);
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// The caller's, if it is fit for a log.
fn request_id(request: &Request<Incoming>) -> HeaderValue {
    let is_plain = |id: &&HeaderValue| {
        (1..=128).contains(&id.len()) && id.as_bytes().iter().all(|c| c.is_ascii_alphanumeric() || b"-_.:".contains(c))
    };
    request.headers().get(REQUEST_ID).filter(is_plain).cloned().unwrap_or_else(|| {
        let id = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
        HeaderValue::from_str(id.hyphenated().encode_lower(&mut [0; 36])).unwrap_or(HeaderValue::from_static("-"))
    })
}

fn without_prefix(uri: &Uri) -> Option<Uri> {
    uri.path_and_query()?.as_str().strip_prefix(PREFIX).filter(|rest| rest.starts_with('/'))?.parse().ok()
}
