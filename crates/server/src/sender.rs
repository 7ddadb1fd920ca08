use std::sync::{Arc, OnceLock};

use assent_store::TenantId;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::Method;
use axum::http::header::CONTENT_LENGTH;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use crate::App;
use crate::admission::{Places, Reader};
use crate::body::SMALL;
use crate::problem::Result;

/// Whose share of the replica a request comes from, once its key has been checked.
#[derive(Clone, Default)]
pub struct Sender(Arc<Known>);

#[derive(Default)]
struct Known {
    tenant: OnceLock<TenantId>,
    turn: OnceCell<OwnedSemaphorePermit>,
}

/// A part of an answer, which keeps its places until it has been sent.
struct Unsent {
    bytes: Bytes,
    _places: Arc<Places>,
}

impl Sender {
    /// The operator and strangers have one share between them.
    pub fn tenant(&self) -> TenantId {
        self.0.tenant.get().copied().unwrap_or_default()
    }

    pub fn is(&self, tenant: TenantId) {
        self.0.tenant.set(tenant).ok();
    }

    /// The turn lasts until the request has its answer.
    pub async fn wait_to_read(&self, app: &App) -> Result<()> {
        self.0.turn.get_or_try_init(|| app.admission.turn_to_read(self.tenant(), Reader::Person)).await.map(drop)
    }

    /// A caller need not read its answer, so a large one is counted like a large body.
    pub fn pay_for(self, app: &App, method: &Method, response: Response) -> Response {
        let length = response.body().size_hint().exact().unwrap_or_default() as usize;
        if length <= SMALL {
            return response;
        }
        let mut places = app.admission.none(self.tenant());
        match places.cover(length) {
            // What has been done has to be told. Its request has just given up about as many places.
            Err(full) if method.is_safe() => full.into_response(),
            _ => {
                let places = Arc::new(places);
                let holding = move |frame: Frame<_>| {
                    frame.map_data(|bytes| Bytes::from_owner(Unsent { bytes, _places: places.clone() }))
                };
                let (mut parts, body) = response.into_parts();
                parts.headers.insert(CONTENT_LENGTH, length.into());
                Response::from_parts(parts, Body::new(body.map_frame(holding)))
            }
        }
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
