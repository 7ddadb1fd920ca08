//! Reading a request's body, path and query, with a problem for whatever is wrong with them.

use std::str::FromStr;
use std::sync::Arc;

use assent_protocol::{Json, Object, cut, printable};
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::App;
use crate::problem::{Failure, Result};

/// A JSON object. No body at all is an empty one.
pub struct Input<T>(pub T);
pub struct Query<T>(pub T);
/// The `{id}` of the path. One that does not parse names nothing.
pub struct Id<T>(pub T);
/// The `{slug}` of a route that no key of that tenant opens.
pub struct Slug(pub String);

pub async fn read(app: &App, body: Body, limit: usize) -> Result<Bytes> {
    let too_large = || {
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "body_too_large",
            format!("The body is larger than the limit of {limit} bytes."),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(app.config.body_timeout, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Failure::bad_request("invalid_request", "The body was cut short.")),
        Err(_) => {
            let detail = format!("The body did not arrive within {} s.", app.config.body_timeout.as_secs());
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", detail))
        }
    }
}

pub async fn object(app: &App, body: Body) -> Result<Object> {
    let bytes = read(app, body, app.config.limits.body_bytes).await?;
    match if bytes.is_empty() { Json::Object(Object::new()) } else { Json::parse(&bytes, app.config.limits.nesting)? } {
        Json::Object(object) => Ok(object),
        other => {
            Err(Failure::bad_request("invalid_request", format!("the body must be an object, not {}", other.kind())))
        }
    }
}

pub async fn path_part(parts: &mut Parts, name: &str) -> Option<String> {
    let all = RawPathParams::from_request_parts(parts, &()).await.ok()?;
    all.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
}

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Input<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let text = Json::Object(object(app, request.into_body()).await?).to_string();
        let input = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text));
        input.map(Self).map_err(|error| Failure::bad_request("invalid_request", describe(&error)))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map(Self).map_err(|error| Failure::bad_request("invalid_query", describe(&error)))
    }
}

impl<T: FromStr, S: Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let id = path_part(parts, "id").await.and_then(|id| id.parse().ok());
        id.map(Self).ok_or_else(|| assent_store::Error::not_found("id").into())
    }
}

impl<S: Sync> FromRequestParts<S> for Slug {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(path_part(parts, "slug").await.unwrap_or_default()))
    }
}

/// Without the position, which is one in our own copy of the body.
fn describe(error: &impl ToString) -> String {
    let text = error.to_string();
    printable(cut(text.rsplit_once(" at line ").map_or(&text, |(message, _)| message), 500))
}
