//! Editing the policy. The draft lives in the form alone, with the version that it started from.
//!
//! On Back, a browser fetches the page again and puts the typed text into it. That text must never end up beside a
//! newer version than its own, or publishing it would silently undo that version. So a page that starts from whatever
//! is live tells the browser to restore nothing, until the script has put its version into the address.

use std::sync::Arc;

use assent_policy::Policy;
use assent_protocol::{Call, Diagnostic, Explanation, Json, Severity};
use assent_store::{Error, Staff};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use maud::{Markup, html};

use crate::App;
use crate::auth::Admin;
use crate::console::Routes;
use crate::console::view::diff::as_edited;
use crate::console::view::layout::{self, Page};
use crate::console::view::text::{counted, prose, shown};
use crate::console::view::{call, explanation, parts};
use crate::console::visit::Visit;
use crate::problem::{Failure, Result};
use crate::routes::Shared;

/// The fields of the call that is tried.
pub const TRIAL: [&str; 6] = ["agent", "action", "resource", "parameters", "facts", "session"];

/// How much of a line is shown on each side of a fault.
const REACH: usize = 80;

#[derive(Clone)]
pub struct Draft {
    pub source: String,
    pub base: i32,
}

/// What the editor shows beside the draft.
#[derive(Default)]
pub struct Feedback<'a> {
    pub notice: Markup,
    pub faults: &'a [Diagnostic],
    pub trial: Markup,
    /// Whether the same request could be answered with a draft of another version later.
    pub follows_live: bool,
}

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/policy", get(open).post(resume))
        .route("/console/{slug}/policy/try", post(try_call))
}

async fn open(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Page> {
    let pinned = visit.form.filled("base").and_then(|base| base.parse().ok());
    let (base, source) = app.store.policy(&admin.tenant, pinned).await?;
    let live = visit.settings.policy_version;
    let notice = html! {
        @if pinned.is_none() { span hidden data-pin=(base) {} }
        @if base < live {
            p.notice.wait role="status" data-outdated {
                strong { "Version " (live) " is live now." } " Reviewing this draft brings in its changes. "
                a href=(visit.link("policy")) { "Start again from version " (live) } "."
            }
        } @else if base == 0 {
            p.notice.info {
                strong { "There is no policy yet, so every call is denied." }
                " Write your first rule below, then review and publish it."
            }
        } @else if visit.form.text("published") == base.to_string() {
            p.notice.good role="status" { strong { "Version " (base) " is live." } " Every call is now judged by it." }
        }
    };
    let draft = Draft { source: as_edited(&source), base };
    editor(&app, &admin, &visit, &draft, Feedback { notice, follows_live: pinned.is_none(), ..Default::default() })
        .await
}

async fn resume(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Page> {
    editor(&app, &admin, &visit, &Draft::of(&visit)?, Feedback::default()).await
}

async fn try_call(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Response> {
    let draft = Draft::of(&visit)?;
    let (policy, warnings) = match draft.load(&app, &admin).await {
        Ok(loaded) => loaded,
        Err(failure) => return refuse(&app, &admin, &visit, &draft, failure).await,
    };
    let explained: Result<_> = async {
        let agent = app.store.agent(&admin.tenant, visit.form.text("agent")).await?;
        Ok(Arc::new(policy).explain(call_of(&app, &visit)?, agent, app.store.now()))
    }
    .await;
    let trial = explained.as_ref().map_or_else(|failure| parts::refusal(Some(failure)), result);
    let page =
        editor(&app, &admin, &visit, &draft, Feedback { faults: &warnings, trial, ..Default::default() }).await?;
    Ok(match explained {
        Ok(_) => page.into_response(),
        Err(failure) => layout::refused(failure, page),
    })
}

impl Draft {
    pub fn of(visit: &Visit) -> Result<Self> {
        Ok(Self { source: visit.form.text("source").into(), base: visit.form.required("base")? })
    }

    /// An editor that was cleared by mistake must not take a tenant's rules away.
    pub fn text(&self) -> Result<String> {
        if self.source.trim().is_empty() {
            return Err(Error::invalid("The policy is empty. To deny everything, write `rules: []`.").into());
        }
        Ok(self.source.clone())
    }

    /// The policy and its warnings.
    pub async fn load(&self, app: &App, admin: &Staff) -> Result<(Policy, Vec<Diagnostic>)> {
        Ok(app.store.load_policy(admin.tenant.id, self.text()?).await?)
    }
}

/// Does work that grows with a policy's size where it holds up no decision.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(Error::from)?)
}

/// Gives the draft back, with what is wrong with it.
pub async fn refuse(app: &App, admin: &Staff, visit: &Visit, draft: &Draft, failure: Failure) -> Result<Response> {
    let faults = &failure.problem.errors;
    let errors = faults.iter().filter(|fault| fault.severity == Severity::Error).count() as u64;
    let notice = html! {
        @if errors == 0 { (parts::refusal(Some(&failure))) } @else {
            p.notice.bad role="alert" {
                strong { "The draft has " (counted(errors, "error")) "." } " The live policy is unchanged."
            }
        }
    };
    let page = editor(app, admin, visit, draft, Feedback { notice, faults, ..Default::default() }).await?;
    Ok(layout::refused(failure, page))
}

pub async fn editor(app: &App, admin: &Staff, visit: &Visit, draft: &Draft, feedback: Feedback<'_>) -> Result<Page> {
    let (agents, form) = (app.store.agents(&admin.tenant).await?, &visit.form);
    let trial = html! {
        @if agents.is_empty() {
            p.muted { a href=(visit.link("agents")) { "Register an agent" } " to try its calls here." }
        } @else {
            .fields.pair {
                (form.select("agent", "Agent", agents.iter().map(|agent| (&*agent.id, &*agent.id))))
                (form.input("action", "Action", ""))
            }
            (form.textarea("parameters", "Arguments", r#"As JSON, such as {"amount": 40}."#))
            details open[["resource", "facts", "session"].iter().any(|name| form.filled(name).is_some())] {
                summary { "Resource, session and facts" }
                .fields.pair { (form.input("resource", "Resource", "")) (form.input("session", "Session", "")) }
                (form.textarea("facts", "Facts", "As JSON."))
            }
            .buttons { button formaction=(visit.link("policy/try#trial")) { "Try the call" } }
            p.hint { "Judged by the draft, with every meter at zero. Nothing is recorded." }
        }
    };
    let controls = html! {
        input type="hidden" name="base" value=(draft.base);
        // The first button is the one that Enter presses, and every one-line field belongs to the trial.
        button hidden formaction=(visit.link("policy/try#trial")) {}
        .columns.editing {
            div {
                (faults(feedback.faults, &draft.source))
                section.card {
                    h2 {
                        label for="source" { "Draft" }
                        @if draft.base > 0 { span.muted { " from version " (draft.base) } }
                    }
                    .editor {
                        pre.gutter aria-hidden="true" {}
                        textarea #source name="source" wrap="off" spellcheck="false" autocapitalize="off"
                            autocomplete=[feedback.follows_live.then_some("off")]
                            data-unpublished[form.filled("source").is_some()]
                            placeholder="rules:\n  - id: read-customers\n    action: customer.get\n    effect: allow" {
                            "\n" (draft.source)
                        }
                    }
                    .foot { span.hint { "Nothing changes until you publish." } button.primary { "Review changes" } }
                }
                #trial { (feedback.trial) }
            }
            div { (parts::card("Try a call", trial)) }
        }
    };
    let content = html! { (heading(visit, true)) (feedback.notice) (visit.post("policy/review", controls)) };
    Ok(layout::page(visit, "Policy", content))
}

pub fn heading(visit: &Visit, is_editor: bool) -> Markup {
    let tabs = [(visit.link("policy"), "Editor", is_editor), (visit.link("policy/versions"), "Versions", !is_editor)];
    parts::heading("Policy", "The rules that every call is judged by.", parts::tabs("Policy pages", tabs))
}

pub fn faults(faults: &[Diagnostic], source: &str) -> Markup {
    let lines: Vec<_> = source.trim_start_matches('\u{feff}').lines().collect();
    let fault = |Diagnostic { severity, message, line, column, length, suggestion }: &Diagnostic| {
        let (at, skipped) = (column.saturating_sub(1), column.saturating_sub(1 + REACH));
        let mut characters = lines.get(line.saturating_sub(1)).unwrap_or(&"").chars().skip(skipped);
        let [before, faulty, after]: [String; 3] =
            [at - skipped, *length, REACH].map(|count| characters.by_ref().take(count).collect());
        html! {
            li.(if *severity == Severity::Error { "bad" } else { "wait" }) {
                p {
                    a href="#source" data-line=(line) data-column=(column) { "Line " (line) }
                    " " (severity) ": " (prose(message))
                }
                pre { (shown(before.trim_start())) u { (shown(&faulty)) } (shown(&after)) }
                p.muted { (prose(suggestion)) }
            }
        }
    };
    html! {
        @if !faults.is_empty() {
            ul.card.faults aria-label="Errors and warnings" { @for one in faults { (fault(one)) } }
        }
    }
}

fn call_of(app: &App, Visit { form, .. }: &Visit) -> Result<Call> {
    let json = |name, label| {
        let parsed = form.filled(name).map(|text| Json::parse(text.as_bytes(), app.config.limits.nesting)).transpose();
        parsed.map_err(|why| Error::invalid(format!("The {label} cannot be read: {why}")))
    };
    let text = |name| form.filled(name).map(Json::String);
    let context = [
        ("parameters", json("parameters", "arguments")?),
        ("facts", json("facts", "facts")?),
        ("resource", text("resource")),
        ("session", text("session")),
    ];
    Ok(Call::of(&form.required::<String>("action")?, context)?)
}

fn result(Explanation { decision, rules }: &Explanation) -> Markup {
    let content = html! {
        p { (explanation::verdict(decision.verdict)) " " (prose(&decision.reason)) }
        @if let Some(parameters) = &decision.parameters { (call::values(parameters)) }
        (explanation::rules(rules, decision.rule.as_deref()))
    };
    parts::card("What the draft makes of the call", content)
}
