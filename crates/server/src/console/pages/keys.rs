use assent_protocol::admin::{Key, NewKey};
use assent_store::Staff;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use uuid::Uuid;

use crate::App;
use crate::auth::Admin;
use crate::body::Id;
use crate::console::Routes;
use crate::console::form::Form;
use crate::console::view::layout::{self, Page};
use crate::console::view::parts;
use crate::console::view::text::{relative, shown};
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

const ROLES: [(&str, &str); 4] = [
    ("approver", "Approver: answers held calls"),
    ("auditor", "Auditor: reads the record"),
    ("admin", "Admin: does everything"),
    ("enforcer", "Enforcer: a gateway"),
];
const LIFETIMES: [(&str, &str); 5] =
    [("", "Never"), ("7", "In 7 days"), ("30", "In 30 days"), ("90", "In 90 days"), ("365", "In a year")];

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/keys", get(list).post(create))
        .route("/console/{slug}/keys/{id}/revoke", post(revoke))
}

async fn list(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Page> {
    page(&app, &admin, &visit, html! {}, &Form::default()).await
}

async fn create(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Response> {
    let (form, name) = (&visit.form, visit.form.text("name").trim());
    let lifetime = form.optional::<u16>("days")?.map(|days| SignedDuration::from_hours(24 * i64::from(days)));
    let expires_at = lifetime.map(|lifetime| app.store.now() + lifetime);
    let new = NewKey { name: name.into(), role: form.required("role")?, subject: form.filled("subject"), expires_at };
    match app.store.create_key(&admin, new).await.map_err(Into::into) {
        Ok(issued) => {
            let notice = parts::secret(&visit, "keys", html! { "The key of " (shown(name)) "." }, &issued.api_key);
            Ok(page(&app, &admin, &visit, notice, &Form::default()).await?.into_response())
        }
        Err(failure) => page(&app, &admin, &visit, parts::refusal(Some(&failure)), form)
            .await
            .map(|page| layout::refused(failure, page)),
    }
}

async fn revoke(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(id): Id<Uuid>) -> Result<Response> {
    Ok(app.store.revoke_key(&admin, id).await.map(|()| visit.go_to("keys"))?)
}

async fn page(app: &App, admin: &Staff, visit: &Visit, notice: Markup, form: &Form) -> Result<Page> {
    let keys = app.store.keys(&admin.tenant).await?;
    let controls = html! {
        .fields {
            (form.input("name", "Name", "Shown beside what it approves."))
            (form.select("role", "Role", ROLES))
            (form.input("subject", "Holder", "Optional: their email or user id."))
            (form.select("days", "Expires", LIFETIMES))
        }
        button.primary { "Create key" }
    };
    let content = html! {
        (parts::heading("Keys", "Who may sign in, approve and audit. Give each person their own.", html! {}))
        (notice)
        .card {
            (parts::table(["Name", "State", "Role", "Created", "Actions"], keys.iter().map(|key| row(visit, key))))
        }
        (parts::card("Create a key", visit.post("keys", controls)))
    };
    Ok(layout::page(visit, "Keys", content))
}

fn row(visit: &Visit, key: &Key) -> [Markup; 5] {
    let (is_own, has_expired) =
        (key.id == visit.person.key.id, key.expires_at.is_some_and(|at| at <= Timestamp::now()));
    let consequence = match is_own {
        true => "You are signed in with this key. You will be signed out, and cannot use it again.",
        false => "It stops working at once, and whoever is signed in with it is signed out.",
    };
    [
        html! {
            strong { (shown(&key.name)) } @if is_own { span.muted { " (you)" } }
            @if let Some(subject) = &key.subject { p.hint { (shown(subject)) } }
        },
        html! {
            @if key.revoked { span.badge { "Revoked" } } @else if has_expired { span.badge { "Expired" } } @else {
                span.badge.good { "Active" }
                @if let Some(at) = key.expires_at { p.hint { "Expires " (relative(at)) } }
            }
        },
        html! { (key.role) },
        html! { span.muted { (relative(key.created_at)) } },
        html! {
            @if !key.revoked && !has_expired {
                (parts::confirm(visit, &format!("keys/{}/revoke", key.id), "Revoke", &key.name, consequence))
            }
        },
    ]
}
