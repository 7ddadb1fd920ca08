//! What changed between two texts of a policy.

use diffy::Line;
use maud::{Markup, html};

use super::text::shown;

/// As a textarea gives it back, so that the way lines end is no change.
pub fn as_edited(source: &str) -> String {
    source.replace("\r\n", "\n").replace('\r', "\n")
}

/// It takes long on large texts that differ everywhere, so it belongs on a thread that may block.
pub fn diff(old: &str, new: &str) -> Markup {
    let (old, new) = (as_edited(old), as_edited(new));
    let patch = diffy::create_patch(&old, &new);
    html! {
        @if patch.hunks().is_empty() { p.muted { "The two texts are the same." } }
        @for hunk in patch.hunks() {
            .diff {
                p { "From line " (hunk.new_range().start().max(1)) }
                @for line in hunk.lines() {
                    @match line {
                        Line::Context(text) => div { (row(" ", text)) },
                        Line::Delete(text) => del { (row("−", text)) },
                        Line::Insert(text) => ins { (row("+", text)) },
                    }
                }
            }
        }
    }
}

fn row(sign: &str, text: &str) -> Markup {
    html! { span.sign { (sign) } (shown(text.trim_end_matches('\n'))) }
}
