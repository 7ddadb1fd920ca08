//! The step between a draft and the live policy.

use assent_store::{MOST_REPLAYED, PolicyChange, Staff};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use maud::html;
use similar::TextMerge;

use super::editor::{self, Draft, Feedback, TRIAL, aside};
use crate::App;
use crate::auth::Admin;
use crate::console::Routes;
use crate::console::view::backtest::backtest;
use crate::console::view::diff::{as_edited, diff};
use crate::console::view::text::number;
use crate::console::view::{layout, parts};
use crate::console::visit::Visit;
use crate::problem::{Failure, Result};
use crate::routes::Shared;

/// Few enough for the page to answer at once. A button replays more.
const REPLAYED_AT_FIRST: i64 = 1000;

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/{slug}/policy/review", post(review))
        .route("/console/{slug}/policy/publish", post(publish))
}

async fn review(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Response> {
    let (draft, (version, live)) = (Draft::of(&visit)?, app.store.policy(&admin.tenant, None).await?);
    if version != draft.base {
        return catch_up(&app, &admin, &visit, draft).await;
    }
    let most = if visit.form.filled("further").is_some() { MOST_REPLAYED } else { REPLAYED_AT_FIRST };
    let source = draft.source.clone();
    let (loaded, changes) = tokio::join!(draft.load(&app, &admin), aside(move || diff(&live, &source)));
    let (candidate, warnings) = match loaded {
        Ok(loaded) => loaded,
        Err(failure) => return editor::refuse(&app, &admin, &visit, &draft, failure).await,
    };
    // A log that cannot be read must not keep a policy from being corrected.
    let replay = app.store.replay(&admin.tenant, candidate, None, most).await.map_err(Failure::from);
    let replay = html! {
        @match &replay {
            Ok(replay) => {
                (backtest(&visit, replay))
                @if replay.truncated && most < MOST_REPLAYED {
                    button name="further" value="yes" formaction=(visit.link("policy/review")) {
                        "Replay up to " (number(MOST_REPLAYED)) " records"
                    }
                }
            }
            Err(failure) => (parts::refusal(Some(failure))),
        }
    };
    let choice = html! {
        .buttons {
            button formaction=(visit.link("policy")) { "Keep editing" }
            button.primary { "Publish version " (version + 1) }
        }
    };
    let content = html! {
        (visit.form.carry(&["source", "base"]))
        (visit.form.carry(&TRIAL))
        (parts::heading("Review changes", "Once published, the draft judges every call at once.", choice))
        (editor::faults(&warnings, &draft.source))
        (parts::card("Changes to the live policy", changes?))
        (parts::card("Backtest", replay))
    };
    Ok(layout::page(&visit, "Review changes", visit.post("policy/publish", content)).into_response())
}

async fn publish(State(app): Shared, Admin(admin): Admin, visit: Visit) -> Result<Response> {
    let draft = Draft::of(&visit)?;
    let published: Result<_> =
        async { Ok(app.store.publish(&admin, PolicyChange::Upload(draft.text()?), Some(draft.base)).await?) }.await;
    match published {
        Ok(published) => Ok(visit.go_to(&format!("policy?published={}", published.version))),
        Err(failure) if failure.problem.code == "version_changed" => catch_up(&app, &admin, &visit, draft).await,
        Err(failure) => editor::refuse(&app, &admin, &visit, &draft, failure).await,
    }
}

/// Somebody published since the draft was opened. It goes back to its author with both people's changes in it.
async fn catch_up(app: &App, admin: &Staff, visit: &Visit, draft: Draft) -> Result<Response> {
    let ((_, old), (base, live)) =
        tokio::try_join!(app.store.policy(&admin.tenant, Some(draft.base)), app.store.policy(&admin.tenant, None))?;
    let merge = move || {
        // Without a last line break, a marker would share a line with the text before it.
        let [old, own, live] =
            [&old, &draft.source, &live].map(|text| as_edited(text).trim_end_matches('\n').to_owned() + "\n");
        let merged = TextMerge::from_lines(&old, &own, &live);
        (merged.to_string(), merged.is_conflicted(), diff(&old, &live))
    };
    let (source, is_conflicted, theirs) = aside(merge).await?;
    let notice = html! {
        p.notice.wait role="alert" {
            strong { "Someone published version " (base) " while you were editing, so your draft is not published." }
            @if !is_conflicted { " It now holds their changes and yours. Review it again." } @else {
                " You both changed the same lines. The draft has both, between " code { "<<<<<<<" } " and "
                code { ">>>>>>>" } ", yours first. Keep what is right, and review it again."
            }
        }
        (parts::card("What they changed", theirs))
    };
    let draft = Draft { source, base };
    let page = editor::editor(app, admin, visit, &draft, Feedback { notice, follows_live: true, ..Default::default() })
        .await?;
    Ok((StatusCode::CONFLICT, page).into_response())
}
