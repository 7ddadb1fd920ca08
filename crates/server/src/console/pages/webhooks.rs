use assent_protocol::Word;
use assent_protocol::admin::{Delivery, DeliveryStatus, Event, NewWebhook, Paging, Webhook};
use assent_store::{Error, Staff};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use maud::{Markup, html};
use uuid::Uuid;

use crate::App;
use crate::auth::Admin;
use crate::body::Id;
use crate::console::Routes;
use crate::console::form::Form;
use crate::console::view::layout::{self, Page};
use crate::console::view::parts;
use crate::console::view::text::{relative, shown, time};
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::{Shared, webhooks};

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/webhooks", get(list).post(create))
        .route("/console/{slug}/webhooks/{id}", get(deliveries))
        .route("/console/{slug}/webhooks/{id}/delete", post(delete))
}

async fn list(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Page> {
    page(&app, &admin, &visit, html! {}, &blank()).await
}

async fn create(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Response> {
    let form = &visit.form;
    let events: Vec<_> = Event::ALL.iter().copied().filter(|event| is_ticked(form, *event)).collect();
    let created = if events.is_empty() {
        Err(Error::invalid("Choose at least one event.").into())
    } else {
        let new =
            NewWebhook { url: form.text("url").trim().into(), events: Some(events), format: form.optional("format")? };
        webhooks::create(&app, &admin, new).await
    };
    match created {
        Ok(Webhook { secret, .. }) => {
            let what = html! { "The secret that verifies its deliveries." };
            let notice = parts::secret(&visit, "webhooks", what, &secret.unwrap_or_default());
            Ok(page(&app, &admin, &visit, notice, &blank()).await?.into_response())
        }
        Err(failure) => page(&app, &admin, &visit, parts::refusal(Some(&failure)), form)
            .await
            .map(|page| layout::refused(failure, page)),
    }
}

async fn delete(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(id): Id<Uuid>) -> Result<Response> {
    Ok(app.store.delete_webhook(&admin, id).await.map(|()| visit.go_to("webhooks"))?)
}

async fn deliveries(State(app): Shared, Admin(admin): Admin, visit: Visit, Id(id): Id<Uuid>) -> Result<Page> {
    let page =
        app.store.deliveries(&admin.tenant, id, &Paging { limit: None, cursor: visit.form.filled("cursor") }).await?;
    let row = |delivery: &Delivery| {
        let (name, tone) = match delivery.status {
            DeliveryStatus::Pending => ("Pending", "wait"),
            DeliveryStatus::Delivered => ("Delivered", "good"),
            DeliveryStatus::Failed => ("Failed", "bad"),
        };
        let next = delivery.next_attempt_at.filter(|_| delivery.attempts > 0);
        [
            html! { (describe(delivery.event)) },
            html! { span.badge.(tone) { (name) } @if let Some(at) = next { p.hint { "Again " (relative(at)) } } },
            html! { (delivery.attempts) },
            shown(delivery.result.as_deref().unwrap_or("None yet")),
            html! { span.muted { (time(delivery.created_at)) } },
        ]
    };
    let content = html! {
        (parts::back(&visit, "webhooks", "Webhooks"))
        (parts::heading("Deliveries", "What this webhook was sent in the last 30 days.", html! {}))
        .card {
            @if page.items.is_empty() {
                (parts::empty("Nothing was sent yet", html! { "Come back after one of its events has happened." }))
            } @else {
                (parts::table(["Event", "State", "Attempts", "Last answer", "Time"], page.items.iter().map(row)))
            }
        }
        (parts::pager(&visit, page.next.as_deref()))
    };
    Ok(layout::page(&visit, "Deliveries", content))
}

async fn page(app: &App, admin: &Staff, visit: &Visit, notice: Markup, form: &Form) -> Result<Page> {
    let webhooks = app.store.webhooks(&admin.tenant).await?;
    let row = |Webhook { id, origin, events, format, .. }: &Webhook| {
        [
            html! { a href=(visit.link(&format!("webhooks/{id}"))) { (shown(origin)) } },
            html! { @for event in events { p { (describe(*event)) } } },
            html! { (format) },
            parts::confirm(
                visit,
                &format!("webhooks/{id}/delete"),
                "Delete",
                origin,
                "What it has pending is not sent.",
            ),
        ]
    };
    let controls = html! {
        .fields.pair {
            (form.input("url", "Address", "Only its host is shown again."))
            (form.select("format", "Format", [("json", "Signed JSON"), ("slack", "Slack message")]))
        }
        fieldset {
            legend { "Send when" }
            @for event in Event::ALL {
                label {
                    input type="checkbox" name="events" value=(event) checked[is_ticked(form, *event)];
                    (describe(*event))
                }
            }
        }
        button.primary { "Add webhook" }
    };
    let content = html! {
        (parts::heading("Webhooks", "Tell a chat or another system when a call is held or denied.", html! {}))
        (notice)
        .card {
            @if webhooks.is_empty() {
                (parts::empty(
                    "No webhooks yet",
                    html! { "Add one below, so that approvers hear of a held call at once." },
                ))
            } @else { (parts::table(["Destination", "Sent when", "Format", "Actions"], webhooks.iter().map(row))) }
        }
        (parts::card("Add a webhook", visit.post("webhooks", controls)))
    };
    Ok(layout::page(visit, "Webhooks", content))
}

fn blank() -> Form {
    Form::parse(format!("events={}", Event::ApprovalRequested).as_bytes())
}

fn is_ticked(form: &Form, event: Event) -> bool {
    form.all("events").any(|ticked| ticked == event.as_str())
}

fn describe(event: Event) -> &'static str {
    match event {
        Event::ApprovalRequested => "A call is held",
        Event::ApprovalApproved => "A call is approved",
        Event::ApprovalRejected => "A call is rejected",
        Event::DecisionDenied => "A call is denied",
    }
}
