//! Signing in, with a key or a link, and out.

use assent_protocol::admin::Role;
use assent_store::{Error, Pass, Refusal, Staff};
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use maud::html;

use super::form::Form;
use super::view::{layout, parts};
use super::visit::Visit;
use super::{Routes, root};
use crate::App;
use crate::auth::Person;
use crate::problem::{Failure, Result};
use crate::routes::Shared;

const COOKIE_NAME: &str = "assent_console";
const LONGEST_FORM: usize = 256 * 1024;

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/sign-in", get(ask_for_key).post(with_key))
        // Whatever only looks at a link must not use it up.
        .route("/console/link", get(with_link).head(async || ()))
}

pub fn routes_for_visitors() -> Routes {
    let go_home = get(async |visit: Visit| visit.go_to(home(&visit.person)));
    Routes::new()
        .route("/console", go_home.clone())
        .route("/console/", go_home.clone())
        .route("/console/{slug}", go_home)
        .route("/console/{slug}/sign-out", post(sign_out))
}

/// The token is in the query, which the request log leaves out.
pub fn link_url(public_url: &str, link: &Pass) -> String {
    format!("{public_url}/console/link?token={}", link.token)
}

pub fn cookie(headers: &HeaderMap) -> Option<String> {
    // Other programs on the same host may have set cookies that are not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let own = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == COOKIE_NAME);
    own.map(|cookie| cookie.value().to_owned())
}

async fn ask_for_key(State(app): Shared, uri: Uri) -> Response {
    page(&app, &Form::parse(uri.query().unwrap_or_default().as_bytes()), None)
}

async fn with_key(State(app): Shared, body: Body) -> Result<Response> {
    let form = Form::read(&app, None, body, LONGEST_FORM).await?;
    Ok(enter(&app, &form, app.store.sign_in_with_key(form.text("key").trim()).await))
}

async fn with_link(State(app): Shared, uri: Uri) -> Response {
    let form = Form::parse(uri.query().unwrap_or_default().as_bytes());
    let signed_in = app.store.sign_in_with_link(form.text("token")).await.map_err(|error| match error {
        Error::Refused { .. } => Refusal::Unauthorized
            .because("unauthorized", "This link has been used or has expired. `assent console` makes a new one."),
        other => other,
    });
    enter(&app, &form, signed_in)
}

async fn sign_out(State(app): Shared, _: Person, headers: HeaderMap) -> Result<Response> {
    app.store.sign_out(&cookie(&headers).unwrap_or_default()).await?;
    Ok(leave_cookie(&app, "", 0, "/sign-in"))
}

fn enter(app: &App, form: &Form, signed_in: Result<(Staff, Pass), Error>) -> Response {
    let (person, pass) = match signed_in {
        Ok(both) => both,
        Err(error) => return page(app, form, Some(error.into())),
    };
    // Only to this tenant's own pages, so that a link to the console cannot send anyone elsewhere.
    let (own, next) = (format!("/{}/", person.tenant.slug), form.text("next"));
    let is_own = next.starts_with(&own) && next.bytes().all(|byte| byte.is_ascii_graphic());
    let next = if is_own { next } else { &(own + home(&person)) };
    leave_cookie(app, &pass.token, pass.expires_at.duration_since(app.store.now()).as_secs(), next)
}

fn leave_cookie(app: &App, token: &str, seconds: i64, next: &str) -> Response {
    // Under `Strict`, an approval's link in a chat would ask for the key every time.
    let cookie = Cookie::build((COOKIE_NAME, token)).path(root(app)).http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.secure(app.config.public_url.starts_with("https:")).max_age(Duration::seconds(seconds));
    ([(SET_COOKIE, cookie.to_string())], Redirect::to(&(root(app) + next))).into_response()
}

fn home(person: &Staff) -> &'static str {
    if person.key.role == Role::Approver { "approvals" } else { "overview" }
}

fn page(app: &App, form: &Form, failure: Option<Failure>) -> Response {
    let content = html! {
        h1 { "Sign in" }
        p.muted { "Use the key that your admin gave you." }
        (parts::refusal(failure.as_ref()))
        form method="post" action={ (root(app)) "/sign-in" } {
            (form.carry(&["next"]))
            .field {
                label for="key" { "Key" }
                input #key name="key" type="password" autocomplete="current-password" placeholder="assent_key_…"
                    required autofocus;
            }
            button.primary { "Sign in" }
        }
        p.hint { "At a terminal, " code { "assent console" } " signs you in with a link." }
    };
    let page = layout::alone(&root(app), "Sign in", content);
    match failure {
        Some(failure) => layout::refused(failure, page),
        None => page.into_response(),
    }
}
