//! What every request for a tenant's page goes through: its cookie, its form's token, and a page for its problem.

use std::sync::Arc;

use assent_protocol::Problem;
use assent_protocol::admin::{self, Role};
use assent_store::{KeyDigest, Staff};
use axum::body::to_bytes;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use maud::{Markup, html};

use super::form::{Form, query};
use super::view::layout;
use super::{root, sign_in};
use crate::App;
use crate::problem::{Failure, Result};
use crate::routes::Shared;

const FORM_TOKEN: &str = "csrf";

/// The navigation counts no further.
pub const MOST_WAITING: i64 = 100;

/// One request of a person who is signed in. It permits nothing: see [`crate::auth`].
#[derive(Clone)]
pub struct Visit {
    pub root: String,
    /// The path and query, below `root`.
    pub here: String,
    pub person: Staff,
    pub settings: admin::Tenant,
    pub waiting: i64,
    /// What was posted, or else the query.
    pub form: Form,
    form_token: String,
}

pub async fn admit(State(app): Shared, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let here = parts.uri.path_and_query().map_or("", |all| all.as_str()).replacen("/console", "", 1);
    let (token, is_read) = (sign_in::cookie(&parts.headers).unwrap_or_default(), parts.method.is_safe());
    let (person, limits) = (app.store.signed_in(&token).await.map_err(Failure::from), &app.config.limits);
    // Encoding makes a policy up to three times as long.
    let limit = if person.is_ok() { limits.policy_bytes.saturating_mul(3) } else { limits.body_bytes };
    let form = match is_read {
        true => Ok(Form::parse(parts.uri.query().unwrap_or_default().as_bytes())),
        false => Form::read(&app, person.as_ref().ok(), body, limit).await,
    };
    let typed = form.as_ref().ok().filter(|_| !is_read).cloned().unwrap_or_default();
    let visit = async { Visit::new(&app, &token, here.clone(), person?, form?, is_read).await };
    let (response, visit) = match visit.await {
        Ok(visit) => {
            parts.extensions.insert(visit.person.clone());
            parts.extensions.insert(visit.clone());
            (next.run(Request::from_parts(parts, Default::default())).await, Some(visit))
        }
        Err(failure) => (failure.into_response(), None),
    };
    let sign_in = format!("{}/sign-in{}", root(&app), query([("next", if is_read { &*here } else { "" })]));
    if response.status() == StatusCode::UNAUTHORIZED && is_read {
        return Redirect::to(&sign_in).into_response();
    }
    if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != "application/problem+json") {
        return response;
    }
    let (head, body) = response.into_parts();
    let problem = to_bytes(body, usize::MAX).await.ok().and_then(|json| serde_json::from_slice::<Problem>(&json).ok());
    let detail = problem.map(|problem| problem.detail).unwrap_or_default();
    let page = layout::problem(&root(&app), visit.as_ref(), head.status, &detail, &sign_in, &typed);
    (head.status, head.extensions, page).into_response()
}

impl Visit {
    async fn new(app: &App, token: &str, here: String, person: Staff, form: Form, is_read: bool) -> Result<Self> {
        // Only the cookie's holder can work it out, and it does not give the cookie away.
        let form_token = BASE64_URL_SAFE_NO_PAD.encode(KeyDigest::of(&format!("form {token}")).0);
        if !is_read && KeyDigest::of(form.text(FORM_TOKEN)) != KeyDigest::of(&form_token) {
            let detail = "This form is from another sign-in, so nothing was changed. Open the page again.";
            return Err(Failure::new(StatusCode::FORBIDDEN, "forbidden", detail));
        }
        let (settings, waiting) = tokio::try_join!(
            app.store.settings(&person.tenant),
            app.store.waiting_approvals(&person.tenant, MOST_WAITING)
        )?;
        Ok(Self { root: root(app), here, person, settings, waiting, form, form_token })
    }

    /// The address of one of the tenant's pages.
    pub fn link(&self, page: &str) -> String {
        format!("{}/{}/{page}", self.root, self.settings.slug)
    }

    pub fn go_to(&self, page: &str) -> Response {
        Redirect::to(&self.link(page)).into_response()
    }

    /// Whether to offer what `role` may do.
    pub fn acts_as(&self, role: Role) -> bool {
        [Role::Admin, role].contains(&self.person.key.role)
    }

    pub fn post(&self, page: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(self.link(page)) {
                input type="hidden" name=(FORM_TOKEN) value=(self.form_token);
                (content)
            }
        }
    }
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self> {
        parts.extensions.remove().ok_or_else(|| Failure::internal("a page was reached without a visit"))
    }
}
