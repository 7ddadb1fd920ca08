use assent_protocol::admin::Role;
use assent_protocol::{Approval, ApprovalFilter, ApprovalNote, ApprovalStatus, AskKind, Json, cut};
use assent_store::Staff;
use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use maud::{Markup, html};
use uuid::Uuid;

use crate::App;
use crate::auth::Approver;
use crate::body::Id;
use crate::console::Routes;
use crate::console::view::layout::{self, Page};
use crate::console::view::text::{glimpse, lines, prose, relative, shown};
use crate::console::view::{call, parts};
use crate::console::visit::Visit;
use crate::problem::{Failure, Result};
use crate::routes::{Shared, approvals};

/// How much of a call's arguments the queue shows.
const GLIMPSE: usize = 120;

pub fn routes() -> Routes {
    let settling = |approves| post(move |app, approver, visit, id| settle(app, approver, visit, id, approves));
    Routes::new()
        .route("/console/{slug}/approvals", get(queue))
        .route("/console/{slug}/approvals/{id}", get(one))
        .route("/console/{slug}/approvals/{id}/approve", settling(true))
        .route("/console/{slug}/approvals/{id}/reject", settling(false))
}

async fn queue(State(app): Shared, Approver(approver): Approver, visit: Visit) -> Result<Page> {
    let is_all = visit.form.text("show") == "all";
    let status = (!is_all).then_some(ApprovalStatus::Pending);
    let filter = ApprovalFilter { status, limit: None, cursor: visit.form.filled("cursor") };
    let page = app.store.approvals(&approver.tenant, &filter).await?;
    let tabs = [(visit.link("approvals"), "Waiting", !is_all), (visit.link("approvals?show=all"), "All", is_all)];
    let content = html! {
        (parts::heading(
            "Approvals",
            "Calls that wait for a person. Nothing runs until you approve it.",
            parts::tabs("Approvals shown", tabs),
        ))
        #queue data-live data-watch {
            .card {
                @if page.items.is_empty() {
                    (parts::empty(
                        "Nothing is waiting",
                        html! { "Leave this page open. A call that needs a person appears here by itself." },
                    ))
                } @else {
                    ul.queue { @for approval in &page.items { li { (entry(&visit, approval)) } } }
                }
            }
            (parts::pager(&visit, page.next.as_deref()))
        }
    };
    Ok(layout::page(&visit, "Approvals", content))
}

async fn one(State(app): Shared, Approver(approver): Approver, visit: Visit, Id(id): Id<Uuid>) -> Result<Page> {
    page(&app, &approver, &visit, id, None).await
}

async fn settle(
    State(app): Shared,
    Approver(approver): Approver,
    visit: Visit,
    Id(id): Id<Uuid>,
    approves: bool,
) -> Result<Response> {
    match approvals::settle(&app, &approver, id, approves, ApprovalNote { note: visit.form.filled("note") }).await {
        Ok(_) => Ok(visit.go_to(&format!("approvals/{id}"))),
        Err(failure) => {
            page(&app, &approver, &visit, id, Some(&failure)).await.map(|page| layout::refused(failure, page))
        }
    }
}

async fn page(app: &App, approver: &Staff, visit: &Visit, id: Uuid, failure: Option<&Failure>) -> Result<Page> {
    let tenant = &approver.tenant;
    let (approval, meters) = tokio::try_join!(app.store.approval(tenant, id), app.store.meters(tenant))?;
    let is_pending = approval.status == ApprovalStatus::Pending;
    let content = html! {
        (parts::back(visit, "approvals", "Approvals"))
        .heading {
            div {
                h1 { (shown(&approval.action)) }
                p.muted {
                    "Asked by the agent " strong { (shown(&approval.agent)) } ", " (relative(approval.created_at))
                }
            }
            span #status data-live data-watch[is_pending && failure.is_none()] { (status(approval.status)) }
        }
        (parts::refusal(failure))
        #standing data-live { (standing(&approval)) }
        .columns {
            div {
                (parts::card("The call", parts::facts([
                    ("Action", Some(shown(&approval.action))),
                    ("On", approval.resource.as_deref().map(shown)),
                    ("Details", Some(call::values(&approval.parameters))),
                    ("Known facts", (!approval.facts.is_empty()).then(|| call::values(&approval.facts))),
                ])))
                (parts::card("What it could do", call::impact(&approval.impact)))
            }
            div {
                @if !approval.meters.is_empty() { (parts::card("Limits", call::readings(&approval.meters, &meters))) }
                @if is_pending { (parts::card("Your answer", answer(visit, id))) }
                @else if approval.status == ApprovalStatus::Approved { (parts::card("Changed your mind?", withdrawal(visit, id))) }
                @else if failure.is_some() && visit.form.filled("note").is_some() {
                    (parts::card("Not saved", visit.form.textarea("note", "Your note", "")))
                }
            }
        }
        (parts::card("About this request", request(visit, &approval)))
    };
    Ok(layout::page(visit, "Approval", content))
}

fn entry(visit: &Visit, approval: &Approval) -> Markup {
    let part = |(name, value): (&String, &Json)| match value.as_str() {
        Some(text) => format!("{name}: {}", cut(text, GLIMPSE + 4)),
        None => format!("{name}: {value}"),
    };
    let arguments =
        approval.parameters.iter().take(GLIMPSE).map(part).collect::<Vec<_>>().join(" · ").replace('\n', " ");
    html! {
        a id=(approval.id) href=(visit.link(&format!("approvals/{}", approval.id))) {
            div {
                p {
                    strong { (shown(&approval.action)) } @if let Some(on) = &approval.resource { " on " (glimpse(on, GLIMPSE)) }
                }
                p { (glimpse(&arguments, GLIMPSE)) }
                p.muted { (shown(&approval.agent)) " · " (prose(&approval.reason)) }
            }
            .aside { (status(approval.status)) span.muted { (relative(approval.created_at)) } }
        }
    }
}

fn status(status: ApprovalStatus) -> Markup {
    let (name, tone) = match status {
        ApprovalStatus::Pending => ("Waiting", "wait"),
        ApprovalStatus::Approved => ("Approved", "good"),
        ApprovalStatus::Used => ("Approved and used", "good"),
        ApprovalStatus::Rejected => ("Rejected", "bad"),
        ApprovalStatus::Expired => ("Expired", ""),
    };
    html! { span.badge.(tone) { (name) } }
}

fn standing(approval: &Approval) -> Markup {
    let (tone, verb, rest) = match approval.status {
        ApprovalStatus::Pending => {
            return html! { p.notice.wait { strong { "Why you are asked: " } (prose(&approval.reason)) } };
        }
        ApprovalStatus::Approved => ("good", "Approved", "The agent may now make this exact call, once."),
        ApprovalStatus::Used => ("good", "Approved", "The call has gone through."),
        ApprovalStatus::Rejected => ("bad", "Rejected", "The call is refused."),
        ApprovalStatus::Expired => ("", "Approved", "It ended unused. The agent has to ask again."),
    };
    html! {
        .notice.(tone) role="status" {
            p {
                @if let Some(settled) = &approval.settled {
                    strong { (verb) " by " (shown(&settled.by)) } ", " (relative(settled.at)) ". "
                }
                (rest)
            }
            @if let Some(note) = approval.settled.as_ref().and_then(|settled| settled.note.as_ref()) {
                p { q { (lines(note)) } }
            }
        }
    }
}

fn request(visit: &Visit, approval: &Approval) -> Markup {
    let asks = html! {
        @for ask in &approval.asked_by {
            p {
                @if ask.kind == AskKind::Fallback { "The policy's fallback" } @else {
                    "The " (ask.kind) " " code { (shown(&ask.id)) }
                }
                @if let Some(names) = &ask.approvers { ", for " (shown(&names.join(" or "))) " to answer" }
            }
        }
    };
    let is_pending = approval.status == ApprovalStatus::Pending;
    let decision = html! { a href=(visit.link(&format!("decisions/{}", approval.decision_id))) { "See the decision" } };
    parts::facts([
        ("Agent", Some(shown(&approval.agent))),
        ("For", approval.on_behalf_of.as_deref().map(shown)),
        ("Session", approval.session.as_deref().map(shown)),
        ("Held by", Some(asks)),
        ("Reason", (!is_pending).then(|| prose(&approval.reason))),
        ("Expires", is_pending.then(|| relative(approval.expires_at))),
        ("Record", visit.acts_as(Role::Auditor).then_some(decision)),
    ])
}

fn answer(visit: &Visit, id: Uuid) -> Markup {
    let controls = html! {
        (visit.form.textarea("note", "Note (optional)", "It is kept on record, and the agent can read it."))
        .buttons.even {
            button.reject formaction=(visit.link(&format!("approvals/{id}/reject"))) { "Reject" }
            button.primary { "Approve" }
        }
    };
    visit.post(&format!("approvals/{id}/approve"), controls)
}

fn withdrawal(visit: &Visit, id: Uuid) -> Markup {
    let controls = html! {
        (visit.form.textarea("note", "Note (optional)", "Until the agent uses the approval, you can withdraw it."))
        .buttons { button.reject { "Withdraw" } }
    };
    visit.post(&format!("approvals/{id}/reject"), controls)
}
