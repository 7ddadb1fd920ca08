use assent_protocol::admin::{Agent, AgentChange, IssuedKey};
use assent_store::Staff;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use maud::{Markup, html};

use crate::App;
use crate::auth::Admin;
use crate::body::Id;
use crate::console::Routes;
use crate::console::form::{Form, query};
use crate::console::view::layout::{self, Page};
use crate::console::view::parts;
use crate::console::view::text::shown;
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

pub fn routes() -> Routes {
    let pausing = |paused| post(move |app, admin, visit, id| pause(app, admin, visit, id, paused));
    Routes::new()
        .route("/console/{slug}/agents", get(list).post(create))
        .route("/console/{slug}/agents/{id}/pause", pausing(true))
        .route("/console/{slug}/agents/{id}/resume", pausing(false))
        .route("/console/{slug}/agents/{id}/rotate-key", post(rotate_key))
        .route("/console/{slug}/agents/{id}/delete", post(delete))
}

async fn list(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Page> {
    page(&app, &admin, &visit, html! {}, &Form::default()).await
}

async fn create(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Response> {
    let form = &visit.form;
    let issued: Result<_> = async {
        let agent = Agent {
            id: form.text("id").trim().into(),
            roles: form.list("roles"),
            scopes: form.filled("scopes").map(|_| form.list("scopes")),
            rate_limit: form.optional("rate_limit")?,
            ..Agent::default()
        };
        Ok(app.store.create_agent(&admin, agent).await?)
    }
    .await;
    match issued {
        Ok(issued) => Ok(with_key(&app, &admin, &visit, issued).await?.into_response()),
        Err(failure) => page(&app, &admin, &visit, parts::refusal(Some(&failure)), form)
            .await
            .map(|page| layout::refused(failure, page)),
    }
}

async fn pause(
    State(app): Shared,
    Admin(admin): Admin,
    visit: Visit,
    Id(id): Id<String>,
    paused: bool,
) -> Result<Response> {
    app.store.change_agent(&admin, &id, AgentChange { paused: Some(paused), ..Default::default() }).await?;
    Ok(visit.go_to("agents"))
}

async fn rotate_key(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(id): Id<String>) -> Result<Page> {
    with_key(&app, &admin, &visit, app.store.rotate_agent_key(&admin, &id).await?).await
}

async fn delete(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(id): Id<String>) -> Result<Response> {
    Ok(app.store.delete_agent(&admin, &id).await.map(|()| visit.go_to("agents"))?)
}

async fn with_key(app: &App, admin: &Staff, visit: &Visit, IssuedKey { id, api_key }: IssuedKey) -> Result<Page> {
    let notice = parts::secret(visit, "agents", html! { "The key of " (shown(&id)) "." }, &api_key);
    page(app, admin, visit, notice, &Form::default()).await
}

async fn page(app: &App, admin: &Staff, visit: &Visit, notice: Markup, form: &Form) -> Result<Page> {
    let agents = app.store.agents(&admin.tenant).await?;
    let controls = html! {
        .fields {
            (form.input("id", "Name", "Letters, digits and . _ : @ -"))
            (form.input("roles", "Roles", "From the policy, split by commas."))
            (form.input("scopes", "Only these actions", "Optional, such as crm.*, email.send"))
            (form.input("rate_limit", "Calls a second", "Optional, on each replica."))
        }
        button.primary { "Register agent" }
    };
    let content = html! {
        (parts::heading("Agents", "The programs that ask before they act. Each has a key of its own.", html! {}))
        (notice)
        .card {
            @if agents.is_empty() {
                (parts::empty(
                    "No agents yet",
                    html! { "Register one below, and give its key to the code that runs its tools." },
                ))
            } @else {
                (parts::table(
                    ["Agent", "State", "Roles", "Bounds", "Actions"],
                    agents.iter().map(|agent| row(visit, agent)),
                ))
            }
        }
        (parts::card("Register an agent", visit.post("agents", controls)))
    };
    Ok(layout::page(visit, "Agents", content))
}

fn row(visit: &Visit, agent: &Agent) -> [Markup; 5] {
    let (id, at) = (&agent.id, |act: &str| format!("agents/{}/{act}", agent.id));
    let (switch, verb) = if agent.paused { ("resume", "Resume") } else { ("pause", "Pause") };
    let bounds = [
        agent.scopes.as_ref().map(|scopes| scopes.join(", ")),
        agent.verbs.as_ref().map(|verbs| verbs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
        agent.goal.as_ref().map(|goal| format!("goal {goal}")),
        agent.rate_limit.map(|limit| format!("{limit} a second")),
        agent.subject.as_ref().zip(agent.issuer.as_ref()).map(|(subject, issuer)| format!("{subject} at {issuer}")),
    ];
    let or_none = |text: String| html! { @if text.is_empty() { span.muted { "None" } } @else { (shown(&text)) } };
    [
        html! { a href={ (visit.link("decisions")) (query([("agent", id.as_str())])) } { (shown(id)) } },
        html! { @if agent.paused { span.badge.bad { "Paused" } } @else { span.badge.good { "Running" } } },
        or_none(agent.roles.join(", ")),
        or_none(bounds.into_iter().flatten().collect::<Vec<_>>().join(" · ")),
        html! {
            (visit.post(&at(switch), html! { button.small { (verb) span.unseen { " " (id) } } }))
            (parts::confirm(
                visit,
                &at("rotate-key"),
                "Replace key",
                &format!("of {id}"),
                "The old key stops working at once.",
            ))
            (parts::confirm(visit, &at("delete"), "Delete", id, "Its key stops working at once. Its records stay."))
        },
    ]
}
