use assent_protocol::admin::{Meter, Mode, Paging, Role, Total};
use assent_protocol::{Verdict, Word};
use assent_store::{Cause, Counts, Summary, Tenant, hour_of};
use axum::extract::State;
use axum::routing::get;
use jiff::Timestamp;
use maud::{Markup, html};

use super::switches::switches;
use crate::App;
use crate::auth::Auditor;
use crate::console::Routes;
use crate::console::form::query;
use crate::console::view::chart::{Bar, chart};
use crate::console::view::explanation::{cause, verdict_style};
use crate::console::view::layout::{self, Page};
use crate::console::view::text::{counted, number, shown};
use crate::console::view::{call, parts};
use crate::console::visit::Visit;
use crate::problem::Result;
use crate::routes::Shared;

const RANKED: usize = 6;

/// A tenant may have millions of totals. The page reads this many, shared among its meters.
const TOTALS_READ: usize = 4000;
const METERS_READ: usize = 24;

struct Period {
    id: &'static str,
    name: &'static str,
    bars: i64,
    hours_per_bar: i64,
    label: &'static str,
}

const DAY: Period = Period { id: "24h", name: "24 hours", bars: 24, hours_per_bar: 1, label: "%H:%M" };
const PERIODS: [Period; 3] = [
    DAY,
    Period { id: "7d", name: "7 days", bars: 28, hours_per_bar: 6, label: "%-d %b, %H:%M" },
    Period { id: "30d", name: "30 days", bars: 30, hours_per_bar: 24, label: "%-d %b" },
];

pub fn routes() -> Routes {
    Routes::new().route("/console/{slug}/overview", get(overview))
}

async fn overview(State(app): Shared, Auditor(auditor): Auditor, visit: Visit) -> Result<Page> {
    let period = PERIODS.iter().find(|period| period.id == visit.form.text("period")).unwrap_or(&DAY);
    let first = (hour_of(app.store.now()) / period.hours_per_bar + 1 - period.bars) * period.hours_per_bar;
    let start_of = |hour: i64| Timestamp::from_second(hour * 3600).unwrap_or_default();
    let (mut hours, mut whole, mut bars) =
        (app.store.overview(&auditor.tenant, first).await?, Summary::default(), Vec::new());
    for start in (0..period.bars).rev().map(|place| first + place * period.hours_per_bar) {
        let mut bar = Bar { label: start_of(start).strftime(period.label).to_string(), verdicts: Counts::default() };
        for summary in hours.split_off(&start).into_values() {
            bar.verdicts.merge(summary.verdicts.clone());
            whole.merge(summary);
        }
        bars.insert(0, bar);
    }
    let meters = if visit.acts_as(Role::Admin) { Some(meters(&app, &auditor.tenant).await?) } else { None };

    let since = start_of(first).strftime("%Y-%m-%dT%H:%M").to_string();
    let find = |filters: &[(&str, &str)]| {
        visit.link("decisions") + &query(filters.iter().copied().chain([("since", since.as_str())]))
    };
    let tabs = PERIODS.iter().map(|one| (query([("period", one.id)]), one.name, one.id == period.id));
    let content = html! {
        (parts::heading(
            "Overview",
            "What your agents asked for, and what they were told.",
            parts::tabs("Period", tabs),
        ))
        section.card aria-label="Verdicts" {
            .totals {
                @for verdict in Verdict::ALL {
                    @let (name, tone) = verdict_style(*verdict);
                    a href=(find(&[("verdict", verdict.as_str())])) {
                        span.key.(tone) { (name) } " " strong { (number(whole.verdicts.of(verdict))) }
                    }
                }
            }
            @if whole.verdicts.total() == 0 { (no_calls(&visit, period)) } @else {
                .inside {
                    (chart(&bars))
                    p.hint {
                        "Times are in UTC."
                        @if whole.is_estimate { " Traffic was heavy or varied, so these counts are estimates." }
                    }
                }
            }
        }
        .grid {
            (rankings(&visit, &whole, find))
            @if let Some(meters) = meters { (parts::card("Meters near their limits", meters)) }
        }
        @if visit.acts_as(Role::Admin) { (parts::card("Switches", switches(&visit))) }
    };
    Ok(layout::page(&visit, "Overview", content))
}

fn no_calls(visit: &Visit, period: &Period) -> Markup {
    let next_step = html! {
        @if visit.acts_as(Role::Admin) {
            a href=(visit.link("policy")) { "Write a policy" } ", "
            a href=(visit.link("agents")) { "register an agent" }
            " and have it send its calls to " code { "/resolve" } "."
        } @else { "Choose a longer period, or come back once agents are at work." }
    };
    parts::empty(&format!("No calls in the last {}", period.name), next_step)
}

/// `find` gives the address of the period's decisions that pass some filters.
fn rankings(visit: &Visit, whole: &Summary, find: impl Fn(&[(&str, &str)]) -> String) -> Markup {
    let named = |name: &str| html! { code { (shown(name)) } };
    let observed = ranking(&whole.observed, "wait", "Enforcing would have stopped no call.", |(action, verdict)| {
        let label = html! { (named(action)) span.muted { " " (verdict_style(*verdict).0.to_lowercase()) } };
        (label, find(&[("action", action), ("observed", verdict.as_str())]))
    });
    let causes = ranking(&whole.causes, "bad", "No call was denied.", |one| match one {
        Cause::Rule(rule) => (named(rule), find(&[("verdict", "deny"), ("rule", rule)])),
        Cause::Code(code) => (html! { (cause(*code)) }, find(&[("verdict", "deny"), ("code", code.as_str())])),
    });
    let agents = ranking(&whole.agents, "bad", "No agent was denied.", |agent| {
        (named(agent), find(&[("verdict", "deny"), ("agent", agent)]))
    });
    let floor = ranking(&whole.floor, "info", "The impact of every call was known.", |action| {
        (named(action), find(&[("source", "floor"), ("action", action)]))
    });
    html! {
        @if visit.settings.mode == Mode::Observe || whole.observed.total() > 0 {
            .wide { (parts::card("What enforcing would have stopped", observed)) }
        }
        (parts::card("Rules that deny most", causes))
        (parts::card("Agents denied most", agents))
        (parts::card("Tools that hit the floor", html! {
            (floor)
            @if whole.floor.total() > 0 {
                p.hint {
                    "Nothing describes these, so the worst is assumed. Give each a " code { "risk" } " in the policy."
                }
            }
        }))
    }
}

/// `describe` gives a name's label and address.
fn ranking<T: Ord + Clone>(
    counts: &Counts<T>,
    tone: &str,
    if_none: &str,
    describe: impl Fn(&T) -> (Markup, String),
) -> Markup {
    let top = counts.top(RANKED);
    html! {
        @if let Some((_, most)) = top.first() {
            ol.ranking {
                @for (name, count) in &top {
                    @let (label, href) = describe(name);
                    li {
                        a href=(href) { (label) }
                        span.figure { (number(count)) }
                        (parts::gauge(*count as f64 / *most as f64, tone))
                    }
                }
            }
        } @else { p.muted { (if_none) } }
    }
}

/// The fullest total of each meter that has a limit.
async fn meters(app: &App, tenant: &Tenant) -> Result<Markup> {
    let limited: Vec<Meter> = app.store.meters(tenant).await?.into_iter().filter(|meter| meter.max.is_some()).collect();
    let each = (TOTALS_READ / limited.len().clamp(1, METERS_READ)).min(1000);
    let (mut fullest, mut is_partial) = (Vec::new(), limited.len() > METERS_READ);
    for meter in limited.iter().take(METERS_READ) {
        let page = app.store.totals(tenant, &meter.id, &Paging { limit: Some(each as u32), cursor: None }).await?;
        let share = |one: &Total| meter.max.as_ref().map_or(0.0, |max| call::share(&one.total, max));
        let mut near: Vec<_> = page.items.into_iter().filter(|one| share(one) >= call::NEAR).collect();
        near.sort_by(|one, other| share(one).total_cmp(&share(other)));
        fullest.extend(near.pop().map(|total| (meter, total, near.len() as u64)));
        is_partial |= page.next.is_some();
    }
    Ok(html! {
        @if fullest.is_empty() { p.muted { "No total is at 80% of its limit or above." } } @else {
            ul.ranking {
                @for (meter, Total { per, total, .. }, others) in &fullest {
                    li {
                        (call::reading(&meter.id, total, Some(meter)))
                        p.hint {
                            @if per.is_empty() { "For the whole tenant" } @else { "For " (shown(&per.join(", "))) }
                            @if *others > 0 { ", and " (counted(*others, "other")) " near the limit" }
                        }
                    }
                }
            }
        }
        @if is_partial {
            p.hint {
                "Only " (number(each)) " totals each of up to " (METERS_READ) " meters were read. "
                code { "assent meters" } " reads them all."
            }
        }
    })
}
