//! Reading a request's body, path and query, with a problem for whatever is wrong with them.

use std::str::FromStr;
use std::sync::Arc;

use assent_protocol::{Json, Limits, Object, cut, printable, read_strictly};
use assent_store::TenantId;
use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use crate::App;
use crate::admission::{Places, Room};
use crate::problem::{Failure, Result};
use crate::sender::Sender;

/// A longer body or answer is counted against its tenant.
pub const SMALL: usize = 64 << 10;

/// A JSON object. No body at all is an empty one.
pub struct Input<T>(pub T);
pub struct Query<T>(pub T);
/// The `{id}` of the path. One that does not parse names nothing.
pub struct Id<T>(pub T);
/// The `{slug}` of a route that no key of that tenant opens.
pub struct Slug(pub String);

/// A body's share of the replica's memory, to be kept for as long as what was parsed from it.
pub type Held = (Places, Room);

pub async fn read(app: &App, sender: TenantId, body: Body, limit: usize) -> Result<(Vec<u8>, Places)> {
    let (mut body, mut places) = (body, app.admission.none(sender));
    let all = async {
        let mut bytes = Vec::new();
        loop {
            let length = bytes.len().saturating_add(body.size_hint().lower() as usize);
            if length > limit {
                let detail = format!("The body is larger than the limit of {limit} bytes.");
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail));
            }
            places.cover(length)?;
            bytes.reserve(length - bytes.len());
            let Some(frame) = body.frame().await else { return Ok(bytes) };
            let frame = frame.map_err(|_| Failure::bad_request("invalid_request", "The body was cut short."))?;
            let data = frame.into_data().unwrap_or_default();
            if length <= SMALL {
                bytes.extend_from_slice(&data);
            } else {
                app.store.turns(sender).take(|| bytes.extend_from_slice(&data)).await;
            }
        }
    };
    let bytes = tokio::time::timeout(app.config.body_timeout, all).await.map_err(|_| {
        let detail = format!("The body did not arrive within {} s.", app.config.body_timeout.as_secs());
        Failure::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", detail)
    })??;
    Ok((bytes, places))
}

/// Reads a JSON body, and parses it in its sender's turn.
pub async fn parse<T: Send + 'static, E: Into<Failure> + Send + 'static>(
    app: &App,
    sender: TenantId,
    body: Body,
    parse: fn(&[u8], &Limits) -> Result<T, E>,
) -> Result<(T, Held)> {
    let limits = app.config.limits;
    let (bytes, places) = read(app, sender, body, limits.body_bytes).await?;
    let room = app.admission.room(sender, bytes.len()).await?;
    let parsed = app.store.turns(sender).take_for(bytes.len(), move || parse(&bytes, &limits)).await?;
    Ok((parsed.map_err(Into::into)?, (places, room)))
}

/// No body at all is an empty object.
pub fn object(bytes: &[u8], limits: &Limits) -> Result<Object> {
    match if bytes.is_empty() { Json::Object(Object::new()) } else { Json::parse(bytes, limits.nesting)? } {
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

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<App>> for Input<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let sender = request.extensions().get().map(Sender::tenant).unwrap_or_default();
        let typed = |bytes: &[u8], limits: &Limits| {
            let text = Json::Object(object(bytes, limits)?).to_string();
            let mut json = serde_json::Deserializer::from_str(&text);
            let mut track = serde_path_to_error::Track::new();
            let input = read_strictly(serde_path_to_error::Deserializer::new(&mut json, &mut track));
            let located = input.map_err(|error| serde_path_to_error::Error::new(track.path(), error));
            located.map_err(|error| Failure::bad_request("invalid_request", describe(&error)))
        };
        Ok(Self(parse(app, sender, request.into_body(), typed).await?.0))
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
