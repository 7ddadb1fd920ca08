//! Serving HTTP, whatever the protocol.

use std::convert::Infallible;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::refusal::Rejection;

const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A body that fails ends its connection, so that a client does not take a part for the whole.
pub type Response = hyper::Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

/// Returns when `stopping` is cancelled. An answer is dropped if its client hangs up.
pub async fn accept<F: Future<Output = Response> + Send + 'static>(
    listener: TcpListener,
    stopping: CancellationToken,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) {
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            // Most likely no file descriptor is left, and one will be soon.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let answer = answer.clone();
        let service = service_fn(move |request| {
            let response = answer(request);
            async { Ok::<_, Infallible>(response.await) }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        tokio::spawn(
            stopping.clone().run_until_cancelled_owned(builder.serve_connection(TokioIo::new(stream), service)),
        );
    }
}

pub async fn whole(body: Incoming, limit: usize) -> Result<Bytes, Rejection> {
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(_)) => {
            let why = format!("Send a whole message of at most {} MiB.", limit >> 20);
            Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", why))
        }
        Err(_) => Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "The message took too long to arrive.")),
    }
}

/// In lower case, without parameters. Empty if there is none.
pub fn media_type(headers: &HeaderMap) -> String {
    bare(headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default())
}

pub fn bare(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_lowercase()
}

/// One of the gateway's own.
pub fn document(status: StatusCode, media_type: &'static str, text: String) -> Response {
    let mut response = Response::new(Full::from(text).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
