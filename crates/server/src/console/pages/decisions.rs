use assent_protocol::admin::Role;
use assent_protocol::{Code, DecisionFilter, DecisionRecord, ImpactSource, Observed, Outcome, Verdict, Word, cut};
use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use maud::{Markup, html};
use uuid::Uuid;

use crate::auth::Auditor;
use crate::body::Id;
use crate::console::Routes;
use crate::console::form::{Form, query};
use crate::console::view::explanation::{self, cause, verdict, verdict_style};
use crate::console::view::layout::{self, Page};
use crate::console::view::text::{number, prose, shown, time};
use crate::console::view::{call, parts};
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

const FIRST_FILTERS: [&str; 4] = ["verdict", "agent", "action", "resource"];
const MORE_FILTERS: [&str; 8] = ["rule", "code", "user", "session", "observed", "source", "since", "until"];

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/decisions", get(list))
        .route("/console/{slug}/decisions/{id}", get(one))
        .route("/console/{slug}/decisions/{id}/receipt", get(receipt))
}

async fn list(State(app): Shared, Auditor(auditor): Auditor, visit: Visit) -> Response {
    let found: Result<_> = async { Ok(app.store.decisions(&auditor.tenant, &filter(&visit.form)?).await?) }.await;
    let is_filtered = FIRST_FILTERS.iter().chain(&MORE_FILTERS).any(|name| visit.form.filled(name).is_some());
    let content = html! {
        (parts::heading("Decisions", "Every call on record, newest first.", html! {}))
        (filters(&visit, is_filtered))
        @match &found {
            Err(failure) => (parts::refusal(Some(failure))),
            Ok(page) if page.items.is_empty() && is_filtered => .card {
                (parts::empty(
                    "No decision matches",
                    html! { "Names have to match exactly. Change or clear the filters." },
                ))
            },
            Ok(page) if page.items.is_empty() => .card {
                (parts::empty(
                    "No decisions yet",
                    html! { "Have an agent send a call to " code { "/resolve" } ", and it appears here." },
                ))
            },
            Ok(page) => {
                .card {
                    (parts::table(
                        ["Call", "Verdict", "Why", "Agent", "Time"],
                        page.items.iter().map(|one| row(&visit, one)),
                    ))
                }
                (parts::pager(&visit, page.next.as_deref()))
            }
        }
    };
    let page = layout::page(&visit, "Decisions", content);
    match found {
        Ok(_) => page.into_response(),
        Err(failure) => layout::refused(failure, page),
    }
}

fn filter(form: &Form) -> Result<DecisionFilter> {
    // What an agent chose may start or end with a space.
    let exact = |name| Some(form.text(name).to_owned()).filter(|text| !text.is_empty());
    let utc = |name| -> Result<_> {
        Ok(form.optional::<DateTime>(name)?.map(|time| Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX)))
    };
    Ok(DecisionFilter {
        agent: form.filled("agent"),
        user: exact("user"),
        session: exact("session"),
        action: exact("action"),
        resource: exact("resource"),
        verdict: form.optional("verdict")?,
        code: form.optional("code")?,
        rule: form.filled("rule"),
        observed: form.optional("observed")?,
        source: form.optional("source")?,
        shadow: None,
        since: utc("since")?,
        until: utc("until")?,
        limit: None,
        cursor: form.filled("cursor"),
    })
}

fn filters(visit: &Visit, is_filtered: bool) -> Markup {
    fn any<W: Word>(label: fn(W) -> &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
        [("", "Any")].into_iter().chain(W::ALL.iter().map(move |word| (word.as_str(), label(*word))))
    }
    let (form, verdicts) = (&visit.form, || any::<Verdict>(|verdict| verdict_style(verdict).0));
    html! {
        form.card.padded.filters role="search" action=(visit.link("decisions")) {
            .fields {
                (form.select("verdict", "Verdict", verdicts()))
                (form.input("agent", "Agent", ""))
                (form.input("action", "Action", ""))
                (form.input("resource", "Resource", ""))
            }
            .buttons {
                @if is_filtered { a.button href=(visit.link("decisions")) { "Clear" } }
                button.primary { "Filter" }
            }
            details open[MORE_FILTERS.iter().any(|name| form.filled(name).is_some())] {
                summary { "More filters" }
                .fields {
                    (form.input("rule", "Rule or meter", ""))
                    (form.select("code", "Cause", any::<Code>(cause)))
                    (form.input("user", "User", ""))
                    (form.input("session", "Session", ""))
                    (form.select("observed", "If enforced", verdicts()))
                    (form.select("source", "Impact known by", any::<ImpactSource>(Word::as_str)))
                    @for (name, label) in [("since", "From (UTC)"), ("until", "Before (UTC)")] {
                        .field {
                            label for=(name) { (label) }
                            input id=(name) name=(name) type="datetime-local" value=(form.text(name));
                        }
                    }
                }
            }
        }
    }
}

fn row(visit: &Visit, record: &DecisionRecord) -> [Markup; 5] {
    let Observed { verdict: judged, code, rule } = record.judged();
    [
        html! {
            a href=(visit.link(&format!("decisions/{}", record.decision_id))) { (shown(&record.action)) }
            @if let Some(resource) = &record.resource {
                " " span.muted { (shown(cut(resource, 60))) @if resource.len() > 60 { "…" } }
            }
        },
        html! {
            (verdict(record.verdict))
            @if judged != record.verdict { p.hint { (verdict_style(judged).0) " if enforced" } }
        },
        html! { @if let Some(rule) = &rule { code { (shown(rule)) } } @else { (cause(code)) } },
        shown(&record.agent),
        html! { span.muted { (time(record.time)) } },
    ]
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
        Some(Outcome { ok, ms, tokens }) => parts::facts([
            (
                "The tool",
                Some(html! { @if ok { span.badge.good { "Succeeded" } } @else { span.badge.bad { "Failed" } } }),
            ),
            ("Took", ms.map(|ms| html! { (number(format!("{ms:.1}"))) " ms" })),
            ("Tokens", tokens.map(|tokens| html! { (number(tokens)) })),
        ]),
        None if record.verdict.permits() => html! { p.muted { "The agent has not reported what happened." } },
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
