use assent_protocol::admin::{Paging, PolicyVersion};
use assent_store::{PolicyChange, Staff};
use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use maud::html;

use super::editor::{aside, heading};
use crate::App;
use crate::auth::Admin;
use crate::body::Id;
use crate::console::Routes;
use crate::console::view::diff::{as_edited, diff};
use crate::console::view::layout::{self, Page};
use crate::console::view::parts;
use crate::console::view::text::{lines, shown, time};
use crate::console::visit::Visit;
use crate::problem::{Failure, Result};
use crate::routes::Shared;

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/policy/versions", get(list))
        .route("/console/{slug}/policy/versions/{id}", get(one))
        .route("/console/{slug}/policy/versions/{id}/restore", post(restore))
}

async fn list(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Page> {
    let paging = Paging { limit: None, cursor: visit.form.filled("cursor") };
    let (page, keys) =
        tokio::try_join!(app.store.policy_versions(&admin.tenant, &paging), app.store.keys(&admin.tenant))?;
    let row = |PolicyVersion { version, change, by, created_at, .. }: &PolicyVersion| {
        [
            html! {
                a href=(visit.link(&format!("policy/versions/{version}"))) { "Version " (version) }
                @if *version == visit.settings.policy_version { " " span.badge.good { "Live" } }
            },
            shown(change),
            shown(keys.iter().find(|key| key.id.to_string() == *by).map_or(by, |key| &key.name)),
            html! { span.muted { (time(*created_at)) } },
        ]
    };
    let content = html! {
        (heading(&visit, false))
        .card {
            @if page.items.is_empty() {
                (parts::empty(
                    "No versions yet",
                    html! {
                        a href=(visit.link("policy")) { "Publish a policy" } ", and every version of it is kept here."
                    },
                ))
            } @else { (parts::table(["Version", "Change", "By", "Published"], page.items.iter().map(row))) }
        }
        (parts::pager(&visit, page.next.as_deref()))
    };
    Ok(layout::page(&visit, "Policy versions", content))
}

async fn one(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(version): Id<i32>) -> Result<Page> {
    page(&app, &admin, &visit, version, None).await
}

async fn restore(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(version): Id<i32>) -> Result<Response> {
    let published = app.store.publish(&admin, PolicyChange::Restore(version), Some(visit.form.required("base")?)).await;
    match published.map_err(Failure::from) {
        Ok(published) => Ok(visit.go_to(&format!("policy?published={}", published.version))),
        Err(failure) => {
            page(&app, &admin, &visit, version, Some(&failure)).await.map(|page| layout::refused(failure, page))
        }
    }
}

async fn page(app: &App, admin: &Staff, visit: &Visit, version: i32, failure: Option<&Failure>) -> Result<Page> {
    let ((_, source), (base, live)) =
        tokio::try_join!(app.store.policy(&admin.tenant, Some(version)), app.store.policy(&admin.tenant, None))?;
    let (changes, text) = aside(move || (diff(&live, &source), lines(as_edited(&source).trim_end()))).await?;
    let (title, restore) = (
        format!("Version {version}"),
        html! {
            input type="hidden" name="base" value=(base);
            button.primary { "Restore this version" }
        },
    );
    let content = html! {
        (parts::back(visit, "policy/versions", "Versions"))
        @if version == base {
            (parts::heading(&title, "Every call is judged by this version.", html! { span.badge.good { "Live" } }))
        } @else {
            (parts::heading(
                &title,
                "Restoring publishes its text as a new version.",
                visit.post(&format!("policy/versions/{version}/restore"), restore),
            ))
        }
        (parts::refusal(failure))
        @if version != base { (parts::card("What restoring would change", changes)) }
        (parts::card("Text", html! { pre { (text) } }))
    };
    Ok(layout::page(visit, &title, content))
}
