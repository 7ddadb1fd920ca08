//! The tenant's pause and mode.

use std::sync::Arc;

use assent_protocol::admin::{Mode, TenantChange};
use axum::extract::State;
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use maud::{Markup, html};

use crate::App;
use crate::auth::Admin;
use crate::console::Routes;
use crate::console::view::parts;
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/pause", switch(Some(true), None))
        .route("/console/{slug}/resume", switch(Some(false), None))
        .route("/console/{slug}/observe", switch(None, Some(Mode::Observe)))
        .route("/console/{slug}/enforce", switch(None, Some(Mode::Enforce)))
}

fn switch(paused: Option<bool>, mode: Option<Mode>) -> MethodRouter<Arc<App>> {
    post(async move |State(app): Shared, Admin(admin): Admin, visit: Visit| -> Result<Response> {
        app.store.change_tenant(&admin, TenantChange { paused, mode, ..Default::default() }).await?;
        Ok(visit.go_to("overview"))
    })
}

pub fn switches(visit: &Visit) -> Markup {
    let row = |title: &str, meaning: &str, control: Markup| {
        html! {
            .switch { div { strong { (title) } p.muted { (meaning) } } (control) }
        }
    };
    let slug = &visit.settings.slug;
    html! {
        @match visit.settings.mode {
            Mode::Enforce => (row(
                "The policy is enforced",
                "Observe mode lets calls through, and records what the policy would have done.",
                parts::confirm(
                    visit,
                    "observe",
                    "Observe",
                    slug,
                    "Calls that the policy denies or holds will go through.",
                ),
            )),
            Mode::Observe => (row(
                "The policy is only observed",
                "Enforce it once it stops nothing that should go through.",
                parts::confirm(visit, "enforce", "Enforce", slug, "Calls will be denied and held as the policy says."),
            )),
        }
        @if visit.settings.paused {
            (row(
                "All agents are paused",
                "Every call is denied.",
                visit.post("resume", html! { button.small { "Resume" } }),
            ))
        } @else {
            (row(
                "Agents are running",
                "A pause denies every call of every agent, at once.",
                parts::confirm(visit, "pause", "Pause", slug, "Every call of every agent is denied until you resume."),
            ))
        }
    }
}
