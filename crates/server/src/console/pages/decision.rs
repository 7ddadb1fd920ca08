//! One decision: its call, its reasons and its receipt.

use assent_protocol::admin::Role;
use assent_protocol::{DecisionRecord, Outcome};
use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use axum::routing::get;
use maud::{Markup, html};
use uuid::Uuid;

use crate::auth::Auditor;
use crate::body::Id;
use crate::console::Routes;
use crate::console::form::query;
use crate::console::view::explanation::{self, cause, verdict, verdict_style};
use crate::console::view::layout::{self, Page};
use crate::console::view::text::{number, prose, shown, time};
use crate::console::view::{call, parts};
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/decisions/{id}", get(one))
        .route("/console/{slug}/decisions/{id}/receipt", get(receipt))
}

async fn one(State(app): Shared, Auditor(auditor): Auditor, visit: Visit, Id(id): Id<Uuid>) -> Result<Page> {
    let tenant = &auditor.tenant;
    let (record, explained) = tokio::try_join!(app.store.decision(tenant, id), app.store.explain_decision(tenant, id))?;
    let content = html! {
        (parts::back(&visit, "decisions", "Decisions"))
        .heading {
            div {
                h1 { (shown(&record.action)) }
                p.muted { "Asked by the agent " strong { (shown(&record.agent)) } ", " (time(record.time)) }
            }
            (verdict(record.verdict))
        }
        p.notice.(verdict_style(record.verdict).1) { strong { (cause(record.code)) ". " } (prose(&record.reason)) }
        .columns {
            div {
                (parts::card("The call", the_call(&visit, &record)))
                (parts::card("Rule by rule", explanation::rules(&explained.rules, record.judged().rule.as_deref())))
                (parts::card("What it could do", call::impact(&record.impact)))
            }
            div {
                (parts::card("Outcome", outcome(&record)))
                @if !record.meters.is_empty() { (parts::card("Meters", meters(&record))) }
                (parts::card("Record", on_record(&visit, &record)))
                (parts::card("Receipt", html! {
                    p.muted {
                        "Proves that this decision is in the log, and shows no other. Check it with "
                        code { "assent log verify --file" } "."
                    }
                    a.button href=(visit.link(&format!("decisions/{id}/receipt"))) { "Download the receipt" }
                }))
            }
        }
    };
    Ok(layout::page(&visit, "Decision", content))
}

async fn receipt(State(app): Shared, Auditor(auditor): Auditor, Id(id): Id<Uuid>) -> Result<impl IntoResponse> {
    let receipt = app.store.receipt(&auditor.tenant, id).await?;
    Ok(([(CONTENT_DISPOSITION, format!("attachment; filename=receipt-{id}.json"))], Json(receipt)))
}

fn the_call(visit: &Visit, record: &DecisionRecord) -> Markup {
    let others =
        |name, value: &str| html! { a href={ (visit.link("decisions")) (query([(name, value)])) } { (shown(value)) } };
    let listed = |names: &[String]| (!names.is_empty()).then(|| shown(&names.join(", ")));
    parts::facts([
        ("Agent", Some(others("agent", &record.agent))),
        ("For", record.on_behalf_of.as_deref().map(|user| others("user", user))),
        ("Its roles", listed(&record.registration.roles)),
        ("Action", Some(others("action", &record.action))),
        ("On", record.resource.as_deref().filter(|text| !text.is_empty()).map(|resource| others("resource", resource))),
        (
            "Session",
            record.session.as_deref().filter(|text| !text.is_empty()).map(|session| others("session", session)),
        ),
        ("Goal", record.goal.as_deref().map(shown)),
        ("Details", Some(call::values(&record.parameters))),
        ("Rewritten to", record.rewritten.as_ref().map(call::values)),
        ("Known facts", (!record.facts.is_empty()).then(|| call::values(&record.facts))),
        ("Missing", listed(&record.required_context)),
        ("Not kept whole", listed(&record.withheld)),
    ])
}

fn outcome(record: &DecisionRecord) -> Markup {
    match record.outcome {
        Some(Outcome { ok, may_have_run, not_run, ms, tokens }) => parts::facts([
            (
                "The tool",
                Some(html! {
                    @if ok { span.badge.good { "Succeeded" } }
                    @else if not_run { span.badge { "Was never started" } }
                    @else if may_have_run { span.badge.wait { "Gave no clear result" } }
                    @else { span.badge.bad { "Failed" } }
                }),
            ),
            ("Its work", (may_have_run && !ok).then(|| html! { "May have been done" })),
            ("Took", ms.map(|ms| html! { (number(format!("{ms:.1}"))) " ms" })),
            ("Tokens", tokens.map(|tokens| html! { (number(tokens)) })),
        ]),
        None if record.went_through() => html! { p.muted { "The agent has not reported what happened." } },
        None => html! { p.muted { "This verdict did not let the tool run." } },
    }
}

fn meters(record: &DecisionRecord) -> Markup {
    html! {
        (call::readings(&record.meters, &[]))
        @for charge in &record.charges {
            p.hint { "It added " (number(&charge.amount)) " to " code { (shown(&charge.meter)) } "." }
        }
    }
}

fn on_record(visit: &Visit, record: &DecisionRecord) -> Markup {
    let version = html! {
        @if visit.acts_as(Role::Admin) {
            a href=(visit.link(&format!("policy/versions/{}", record.policy_version))) {
                "Version " (record.policy_version)
            }
        } @else { "Version " (record.policy_version) }
    };
    let approval = record.approval.as_ref().filter(|_| visit.acts_as(Role::Approver));
    parts::facts([
        ("Id", Some(html! { code { (record.decision_id) } })),
        ("Place in log", Some(html! { (number(record.seq)) })),
        ("Code", Some(html! { code { (record.code) } })),
        ("Policy", Some(version)),
        (
            "Approval",
            approval
                .map(|link| html! { a href=(visit.link(&format!("approvals/{}", link.id))) { "See the approval" } }),
        ),
    ])
}
