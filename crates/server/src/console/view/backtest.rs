//! The verdicts on record that a draft would change.

use assent_protocol::{Backtest, Change, Example, Unjudged};
use maud::{Markup, html};

use super::explanation::{cause, verdict};
use super::text::{counted, number, shown};
use crate::console::visit::Visit;

const GROUPS_SHOWN: usize = 20;

pub fn backtest(
    visit: &Visit,
    Backtest { replayed, changed, unknown, unjudged, changes, truncated }: &Backtest,
) -> Markup {
    html! {
        @if *replayed == 0 {
            p.muted { "There are no calls on record to replay yet." }
        } @else {
            p {
                strong {
                    @if *changed == 0 { "No verdict" } @else { (counted(*changed, "verdict")) }
                    @if *unknown > 0 { " could be shown to change" } @else { " would change" }
                }
                ", of " @if *truncated { "the newest " } (counted(*replayed, "call")) " on record."
                @if *unknown > 0 {
                    " " strong { (number(unknown)) " cannot be judged" } ", for want of a value that was not recorded."
                }
            }
        }
        @if !changes.is_empty() {
            ol.traces { @for change in changes.iter().take(GROUPS_SHOWN) { li { (group(visit, change)) } } }
        }
        @if !unjudged.is_empty() {
            ol.traces { @for one in unjudged.iter().take(GROUPS_SHOWN) { li { (unjudged_group(visit, one)) } } }
        }
        @if changes.len() > GROUPS_SHOWN {
            p.hint { "These are the " (GROUPS_SHOWN) " largest of " (number(changes.len())) " groups." }
        }
    }
}

fn group(visit: &Visit, Change { action, from, to, count, examples }: &Change) -> Markup {
    html! {
        p.change {
            code { strong { (shown(action)) } }
            (verdict(*from)) span.muted { "becomes" } (verdict(to.verdict))
            span.muted { @if let Some(rule) = &to.rule { "by " code { (shown(rule)) } } @else { (cause(to.code)) } }
            span.figure { (counted(*count, "call")) }
        }
        (links(visit, examples))
    }
}

fn unjudged_group(visit: &Visit, Unjudged { action, lacking, count, examples }: &Unjudged) -> Markup {
    html! {
        p.change {
            code { strong { (shown(action)) } }
            span.muted { "cannot be judged without " code { (shown(&lacking.join(", "))) } }
            span.figure { (counted(*count, "call")) }
        }
        (links(visit, examples))
    }
}

fn links(visit: &Visit, examples: &[Example]) -> Markup {
    html! {
        @for example in examples {
            p.hint {
                // In another tab, since this one holds the draft.
                a href=(visit.link(&format!("decisions/{}", example.decision_id))) target="_blank" {
                    (shown(&example.agent))
                    @if let Some(resource) = &example.resource { " on " (shown(resource)) }
                }
                " " code { (shown(&example.parameters)) }
            }
        }
    }
}
