//! The blocks that several pages share.

use maud::{Markup, html};

use super::text::{prose, shown};
use crate::console::visit::Visit;
use crate::problem::Failure;

pub fn heading(title: &str, lead: &str, tools: Markup) -> Markup {
    html! { .heading { div { h1 { (title) } p.muted { (lead) } } (tools) } }
}

pub fn back(visit: &Visit, page: &str, name: &str) -> Markup {
    html! { a.back href=(visit.link(page)) { span aria-hidden="true" { "← " } (name) } }
}

pub fn card(title: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } .inside { (content) } } }
}

pub fn empty(title: &str, next_step: Markup) -> Markup {
    html! { .empty { p { strong { (title) } } p.muted { (next_step) } } }
}

pub fn refusal(failure: Option<&Failure>) -> Markup {
    html! { @if let Some(failure) = failure { p.notice.bad role="alert" { (prose(&failure.problem.detail)) } } }
}

/// Each is an address, a label and whether it is the one shown.
pub fn tabs<'a>(name: &str, tabs: impl IntoIterator<Item = (String, &'a str, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(name) {
            @for (href, label, is_shown) in tabs { a href=(href) aria-current=[is_shown.then_some("true")] { (label) } }
        }
    }
}

/// On a narrow screen each row is a block, and each cell is labelled with its heading.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        table.rows {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody {
                @for row in rows {
                    tr {
                        @for (heading, cell) in headings.iter().zip(row) { td data-label=(heading) { div { (cell) } } }
                    }
                }
            }
        }
    }
}

/// Those that have a value.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if let Some(value) = value { dt { (name) } dd { (value) } } } } }
}

/// Links to the newest page and to the next one, with the same filters.
pub fn pager(visit: &Visit, next: Option<&str>) -> Markup {
    let is_later = visit.form.filled("cursor").is_some();
    html! {
        @if is_later || next.is_some() {
            .buttons.pager {
                @if is_later { a.button href=(visit.form.query_with("cursor", "")) { "Newest" } }
                @if let Some(next) = next { a.button href=(visit.form.query_with("cursor", next)) { "Older" } }
            }
        }
    }
}

/// A button that asks before it posts to `page`.
pub fn confirm(visit: &Visit, page: &str, verb: &str, subject: &str, consequence: &str) -> Markup {
    let choice = html! {
        .buttons {
            button type="button" popovertarget=(page) popovertargetaction="hide" { "Cancel" }
            button.danger { (verb) }
        }
    };
    html! {
        button.small type="button" popovertarget=(page) { (verb) span.unseen { " " (shown(subject)) } }
        .dialog popover id=(page) role="dialog" aria-label=(verb) {
            p { strong { (verb) " " (shown(subject)) "?" } }
            p.muted { (consequence) }
            (visit.post(page, choice))
        }
    }
}

/// `page` is what a reload shows, instead of posting the form again.
pub fn secret(visit: &Visit, page: &str, what: Markup, secret: &str) -> Markup {
    html! {
        .notice.good.secret role="status" data-address=(visit.link(page)) {
            p { strong { (what) } " Copy it now: it is shown only this once." }
            div { code #secret { (secret) } button.small type="button" data-copy="secret" hidden { "Copy" } }
        }
    }
}

/// `share` is from 0 to 1.
pub fn gauge(share: f64, tone: &str) -> Markup {
    html! {
        svg.gauge.(tone) aria-hidden="true" {
            rect width=(format!("{:.1}%", 100.0 * share.clamp(0.0, 1.0))) height="100%" {}
        }
    }
}
