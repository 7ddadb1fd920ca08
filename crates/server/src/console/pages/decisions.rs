//! Searching the decisions.

use assent_protocol::{Code, DecisionFilter, DecisionRecord, ImpactSource, Observed, Verdict, Word};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use maud::{Markup, html};

use crate::auth::Auditor;
use crate::console::Routes;
use crate::console::form::Form;
use crate::console::view::explanation::{cause, verdict, verdict_style};
use crate::console::view::layout;
use crate::console::view::parts;
use crate::console::view::text::{glimpse, shown, time};
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

const FIRST_FILTERS: [&str; 4] = ["verdict", "agent", "action", "resource"];
const MORE_FILTERS: [&str; 8] = ["rule", "code", "user", "session", "observed", "source", "since", "until"];

pub fn routes() -> Routes {
    Routes::new().route("/console/{slug}/decisions", get(list))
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
                " " span.muted { (glimpse(resource, 60)) }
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
