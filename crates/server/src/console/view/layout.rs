//! The frame around every page.

use assent_protocol::admin::{Mode, Role};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::text::{prose, shown};
use crate::console::form::Form;
use crate::console::visit::{MOST_WAITING, Visit};
use crate::problem::Failure;

pub type Page = Html<String>;

/// Each with its path, and the role that it is for.
const SECTIONS: [(&str, &str, Role); 7] = [
    ("Overview", "overview", Role::Auditor),
    ("Approvals", "approvals", Role::Approver),
    ("Decisions", "decisions", Role::Auditor),
    ("Policy", "policy", Role::Admin),
    ("Agents", "agents", Role::Admin),
    ("Keys", "keys", Role::Admin),
    ("Webhooks", "webhooks", Role::Admin),
];

pub fn page(visit: &Visit, title: &str, content: Markup) -> Page {
    let (key, section) = (&visit.person.key, visit.here.split(['/', '?']).nth(2));
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header.top {
            .bar {
                a.brand href=(visit.root) { (brand(&visit.root)) }
                span.tenant { (visit.settings.slug) }
                span #state data-live { (state(visit)) }
                span.person { (shown(&key.name)) @if key.name != key.role.to_string() { " · " (key.role) } }
                (visit.post("sign-out", html! { button.quiet { "Sign out" } }))
            }
            nav aria-label="Sections" {
                @for (name, path, _) in SECTIONS.iter().filter(|(.., role)| visit.acts_as(*role)) {
                    a href=(visit.link(path)) aria-current=[(section == Some(path)).then_some("page")] {
                        (name)
                        @if *path == "approvals" { span #waiting data-live { (waiting(visit.waiting)) } }
                    }
                }
            }
        }
        main #content tabindex="-1" {
            #banners data-live { (banners(visit)) }
            (content)
        }
    };
    document(&visit.root, title, body)
}

/// For somebody who is not signed in.
pub fn alone(root: &str, title: &str, content: Markup) -> Page {
    document(root, title, html! { main.alone { p.brand { (brand(root)) } .card.padded { (content) } } })
}

/// A page that shows `failure`, with its status and with its cause for the log.
pub fn refused(failure: Failure, page: Page) -> Response {
    let (head, _) = failure.into_response().into_parts();
    (head.status, head.extensions, page).into_response()
}

pub fn problem(
    root: &str,
    visit: Option<&Visit>,
    status: StatusCode,
    detail: &str,
    sign_in: &str,
    form: &Form,
) -> Page {
    let (title, detail, offer) = match status {
        StatusCode::UNAUTHORIZED => ("You are signed out", "Nothing was changed.", Some("Sign in")),
        StatusCode::FORBIDDEN => ("Not allowed", detail, Some("Sign in with another key")),
        StatusCode::NOT_FOUND => {
            ("Not found", "There is nothing here, or it is another tenant's.", Some("Sign in with another key"))
        }
        _ => ("That did not work", detail, None),
    };
    let content = html! {
        h1 { (title) }
        p.muted { (prose(detail)) }
        @for name in ["source", "note"].into_iter().filter(|name| form.filled(name).is_some()) {
            (form.textarea(name, "What you wrote", "Copy it before you leave this page."))
        }
        .buttons {
            @if visit.is_some() || offer.is_none() { a.button href=(root) { "Go to the console" } }
            @if let Some(offer) = offer { a.button href=(sign_in) { (offer) } }
        }
    };
    match visit {
        Some(visit) => page(visit, title, html! { .card.padded { (content) } }),
        None => alone(root, title, content),
    }
}

fn document(root: &str, title: &str, body: Markup) -> Page {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Assent" }
                link rel="icon" href={ (root) "/icon.svg" };
                link rel="stylesheet" href={ (root) "/style.css" };
                script type="module" src={ (root) "/script.js" } {}
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}

fn brand(root: &str) -> Markup {
    html! { img src={ (root) "/icon.svg" } alt="" width="22" height="22"; "Assent" }
}

fn state(Visit { settings, .. }: &Visit) -> Markup {
    html! {
        @if settings.paused { span.badge.bad { "Paused" } }
        @else if settings.mode == Mode::Observe { span.badge.wait { "Observing" } }
        @else { span.badge.good { "Enforcing" } }
    }
}

fn waiting(count: i64) -> Markup {
    html! {
        @if count > 0 {
            " " span.count { (count) @if count == MOST_WAITING { "+" } span.unseen { " waiting" } }
        }
    }
}

fn banners(Visit { settings, .. }: &Visit) -> Markup {
    html! {
        @if settings.paused {
            p.notice.bad { strong { "Paused." } " Every call of every agent is denied until an admin resumes." }
        }
        @if settings.mode == Mode::Observe {
            p.notice.wait {
                strong { "Observe mode." } " The policy stops no call. What it would have done is recorded."
            }
        }
    }
}
