//! One request's way to the upstream, and its response's way back.

use std::sync::Arc;

use assent_client::http::{self, root_cause};
use assent_client::{Report, ToolError};
use assent_protocol::{Call, Object, Outcome};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::CONTENT_LENGTH;
use hyper::http::request::Parts;
use hyper::{HeaderMap, StatusCode};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::request::{Request, is_json};
use super::{Upstream, fhir, openapi};
use crate::config::{Config, Scope};
use crate::guard::{Guard, User};
use crate::listen::{self, Response};
use crate::refusal::Rejection;
use crate::seal::Seal;
use crate::{Access, Clearance, Gate, note};

pub enum Dialect {
    OpenApi(openapi::Document),
    Fhir,
}

pub struct Proxy {
    pub(super) name: String,
    pub(super) config: Config,
    pub(super) gate: Gate,
    pub(super) upstream: Upstream,
    /// On the links to pages.
    pub(super) seal: Seal,
    dialect: Dialect,
    guard: Guard,
}

/// Who sent a request, and with which headers.
pub(super) struct Caller<'a> {
    pub headers: &'a HeaderMap,
    pub user: Option<&'a User>,
}

/// A request that may be sent. The first clearance is that of the whole.
pub(super) struct Cleared {
    pub request: Request,
    pub clearances: Vec<Clearance>,
    pub paging: Option<fhir::Paging>,
}

/// Reports a success once its response has been sent, or abandoned.
struct Tally {
    clearances: Vec<Clearance>,
    bytes: usize,
}

impl Proxy {
    /// `name` is the API's, and starts its actions.
    pub fn new(name: String, config: Config, gate: Gate, upstream: Upstream, dialect: Dialect, access: Access) -> Self {
        let guard = Guard::new(access, &config.origins, "");
        Self { name, config, gate, upstream, seal: Seal::new(), dialect, guard }
    }

    pub async fn serve(self, listener: TcpListener, stopping: CancellationToken) {
        let proxy = Arc::new(self);
        let serving = proxy.clone();
        listen::accept(listener, stopping, move |request| serving.clone().answer(request)).await;
        proxy.gate.finish().await;
    }

    /// The call, with who makes it and in which conversation.
    pub(super) fn attribute(&self, call: Call, caller: &Caller) -> Call {
        let scope = Scope { params: &Object::new(), meta: None, headers: caller.headers, facts: None, item: None };
        let user_token = caller.user.map(|user| user.token().into());
        Call { session: self.config.session_of(scope, None), user_token, ..call }
    }

    async fn answer(self: Arc<Self>, request: hyper::Request<Incoming>) -> Response {
        let (parts, body) = request.into_parts();
        let response = self.attempt(&parts, body).await.unwrap_or_else(|rejection| match self.dialect {
            Dialect::OpenApi(_) => problem(&rejection),
            Dialect::Fhir => fhir::outcome(&rejection),
        });
        self.guard.challenge(&parts.headers, response)
    }

    async fn attempt(self: &Arc<Self>, parts: &Parts, body: Incoming) -> Result<Response, Rejection> {
        if let Some(metadata) = self.guard.metadata(parts, &self.gate).await {
            return metadata;
        }
        let user = self.guard.admit(&parts.headers, &self.gate).await?;
        let request = Request::read(parts, listen::whole(body, self.config.message_bytes).await?)?;
        let caller = Caller { headers: &parts.headers, user: user.as_deref() };
        let cleared = match &self.dialect {
            Dialect::OpenApi(document) => openapi::judge(self, document, request, &caller).await?,
            Dialect::Fhir => fhir::judge(self, request, &caller).await?,
        };
        self.forward(cleared).await
    }

    async fn forward(self: &Arc<Self>, cleared: Cleared) -> Result<Response, Rejection> {
        let Cleared { request, mut clearances, paging } = cleared;
        clearances.iter_mut().for_each(Clearance::start);
        let sent = self.upstream.send(request, clearances.first().map(|whole| whole.token())).await;
        let mut tally = Tally { clearances: Vec::new(), bytes: 0 };
        match sent.as_ref().map(reqwest::Response::status) {
            Ok(status) if status < StatusCode::BAD_REQUEST => tally.clearances = clearances,
            Ok(status) => end_all(clearances, |one| one.end(ToolError::of_status(status.as_u16()).outcome(), 0)).await,
            Err(error) if error.is_connect() => end_all(clearances, Clearance::release).await,
            Err(_) => end_all(clearances, |one| one.end(Outcome::MAY_HAVE_RUN, 0)).await,
        }
        let response = sent.map_err(unanswered)?;
        // To a client, that would be about its own sign-in.
        if response.status() == StatusCode::UNAUTHORIZED {
            return Err(failed("The API does not accept the gateway's credentials."));
        }
        let (status, mut headers) = (response.status(), self.upstream.relayed(response.headers()));
        let body = match paging.filter(|_| status == StatusCode::OK && is_json(&listen::media_type(&headers))) {
            Some(paging) => {
                let bytes = http::body(response, self.config.message_bytes).await.map_err(unanswered)?;
                let bytes =
                    bytes.ok_or_else(|| failed("The call ran, and its answer is larger than `message_mib`."))?;
                let rewritten = str::from_utf8(&bytes).ok().and_then(|text| paging.rewrite(self, text));
                headers.remove(CONTENT_LENGTH);
                reqwest::Body::from(rewritten.map_or(bytes, String::into_bytes))
            }
            None => response.into(),
        };
        let body = body.map_frame(move |frame| {
            tally.add(frame.data_ref().map_or(0, |data| data.len()));
            frame
        });
        let mut response = Response::new(body.boxed_unsync());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl Tally {
    fn add(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let share = self.bytes.div_ceil(self.clearances.len().max(1));
        self.clearances.drain(..).for_each(|clearance| drop(clearance.end(Outcome::OK, share)));
    }
}

/// Waits for the reports, so that a retry finds what was given back.
pub(super) async fn end_all(clearances: Vec<Clearance>, end: impl Fn(Clearance) -> Report) {
    futures_util::future::join_all(clearances.into_iter().map(|one| end(one).recorded())).await;
}

fn unanswered(error: reqwest::Error) -> Rejection {
    note(format_args!("the API did not answer: {}", root_cause(&error)));
    failed(if error.is_connect() {
        "The API could not be reached. The call did not run."
    } else {
        "The API did not answer. The call may have run."
    })
}

fn failed(why: &str) -> Rejection {
    Rejection::new(StatusCode::BAD_GATEWAY, "upstream_failed", why)
}

fn problem(Rejection { status, code, detail, decision_id }: &Rejection) -> Response {
    let (number, title) = (status.as_u16(), status.canonical_reason());
    let problem = json!({"status": number, "title": title, "code": code, "detail": detail, "decision_id": decision_id});
    listen::document(*status, "application/problem+json", problem.to_string())
}
