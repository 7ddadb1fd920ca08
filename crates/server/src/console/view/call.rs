//! A call, its impact and its meters, in plain words.

use std::collections::BTreeMap;

use assent_protocol::admin::Meter;
use assent_protocol::{BlastRadius, Externality, Impact, ImpactSource, Json, Number, Object, Reversibility, Verb};
use maud::{Markup, html};

use super::parts::{facts, gauge};
use super::text::{counted, duration, lines, number, shown};

/// The share of its limit from which a total is near it.
pub const NEAR: f64 = 0.8;

/// Every value, whole.
pub fn values(object: &Object) -> Markup {
    html! {
        @if object.is_empty() { span.muted { "None" } } @else {
            dl.values { @for (name, inner) in object { dt { (shown(name)) } dd { (value(inner)) } } }
        }
    }
}

fn value(json: &Json) -> Markup {
    html! {
        @match json {
            // In quotes where the text alone would look like a number, or like nothing.
            Json::String(text) if text.trim() != text || is_numeral(text) || Json::parse(text.as_bytes(), 1).is_ok() => {
                q.text { (lines(text)) }
            }
            Json::String(text) => span.text { (lines(text)) },
            Json::Array(items) if !items.is_empty() => ol { @for item in items { li { (value(item)) } } },
            Json::Object(object) if !object.is_empty() => (values(object)),
            other => span.literal { (other) },
        }
    }
}

/// Also true of the empty text.
fn is_numeral(text: &str) -> bool {
    text.trim_start_matches(['+', '-']).chars().all(|c| c.is_ascii_digit() || ".,".contains(c))
}

pub fn impact(impact: &Impact) -> Markup {
    let does = match impact.verb {
        Verb::Read => "Reads data",
        Verb::Create => "Creates something",
        Verb::Update => "Changes something",
        Verb::Delete => "Deletes something",
        Verb::Send => "Sends something",
        Verb::Execute => "Carries out an operation",
    };
    let undoing = match impact.reversibility {
        Reversibility::Reversible => "Nothing to undo, or easily undone",
        Reversibility::Recoverable => "Can be undone with some work",
        Reversibility::Irreversible => "Cannot be undone",
    };
    let reach = match impact.blast_radius {
        BlastRadius::Single => "One thing".into(),
        BlastRadius::Scoped | BlastRadius::Broad if impact.count > 1 => counted(impact.count.into(), "thing"),
        BlastRadius::Scoped => "A few things".into(),
        BlastRadius::Broad => "Many things".into(),
        BlastRadius::Systemic => "Possibly a whole system".into(),
    };
    let source = match impact.source {
        ImpactSource::Mapping => "As the policy describes this action.",
        ImpactSource::Annotation => "As the tool describes itself.",
        ImpactSource::Name => "Judged from the action's name.",
        ImpactSource::Floor => "Nothing describes this action, so the worst is assumed.",
        ImpactSource::New(_) => "As a later release of Assent judged it.",
    };
    let plain = |text: &str| Some(html! { (text) });
    html! {
        (facts([
            ("Does", plain(does)),
            ("Undoing", plain(undoing)),
            ("Touches", plain(&reach)),
            ("Reach", plain(if impact.externality == Externality::Outbound { "Goes outside" } else { "Stays inside" })),
            ("Protected", plain("Touches something protected").filter(|_| impact.protected)),
            ("Authority", plain("Changes permissions, credentials or code").filter(|_| impact.authority)),
        ]))
        p.hint { (source) }
    }
}

/// `meters` gives the limits, where they are known.
pub fn readings(totals: &BTreeMap<String, Number>, meters: &[Meter]) -> Markup {
    html! {
        ul.ranking {
            @for (id, total) in totals { li { (reading(id, total, meters.iter().find(|meter| meter.id == *id))) } }
        }
        p.hint { "The totals before this call." }
    }
}

pub fn reading(id: &str, total: &Number, meter: Option<&Meter>) -> Markup {
    let max = meter.and_then(|meter| meter.max.as_ref());
    html! {
        code { (shown(id)) }
        span.figure {
            (number(total))
            @if let Some(max) = max { " of " (number(max)) }
            @if let Some(window) = meter.and_then(|meter| meter.window) { span.muted { " in " (duration(window)) } }
        }
        @if let Some(share) = max.map(|max| share(total, max)) {
            (gauge(share, if share >= 1.0 { "bad" } else if share >= NEAR { "wait" } else { "info" }))
        }
    }
}

/// A limit of zero is always reached.
pub fn share(total: &Number, max: &Number) -> f64 {
    let [total, max] = [total, max].map(|number| number.as_str().parse::<f64>().unwrap_or_default());
    if max > 0.0 { total / max } else { 1.0 }
}
