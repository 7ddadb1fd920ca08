//! What changed between two texts of a policy.

use std::time::Duration;

use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

use super::text::shown;

/// After this, the rest of a diff is still right, and longer than it need be.
const SEARCH: Duration = Duration::from_millis(30);
const CONTEXT_LINES: usize = 3;

/// As a textarea gives it back, so that the way lines end is no change.
pub fn as_edited(source: &str) -> String {
    source.replace("\r\n", "\n").replace('\r', "\n")
}

/// It grows with the texts, so it belongs on a thread that may block.
pub fn diff(old: &str, new: &str) -> Markup {
    let (old, new) = (as_edited(old), as_edited(new));
    let diff = TextDiff::configure().timeout(SEARCH).diff_lines(&old, &new);
    let hunks = diff.grouped_ops(CONTEXT_LINES);
    html! {
        @if hunks.is_empty() { p.muted { "The two texts are the same." } }
        @for hunk in &hunks {
            .diff {
                p { "From line " (hunk.first().map_or(0, |first| first.new_range().start) + 1) }
                @for line in hunk.iter().flat_map(|step| diff.iter_changes(step)) {
                    @match line.tag() {
                        ChangeTag::Equal => div { (row(" ", line.value())) },
                        ChangeTag::Delete => del { (row("−", line.value())) },
                        ChangeTag::Insert => ins { (row("+", line.value())) },
                    }
                }
            }
        }
    }
}

fn row(sign: &str, text: &str) -> Markup {
    html! { span.sign { (sign) } (shown(text.trim_end_matches('\n'))) }
}
