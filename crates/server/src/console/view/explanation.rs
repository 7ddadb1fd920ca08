//! A verdict, and what each rule made of the call.

use assent_protocol::{Code, RuleResult, RuleTrace, Verdict};
use maud::{Markup, html};

use super::text::{lines, prose, shown};

/// Its name and its colour.
pub fn verdict_style(verdict: Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Allow => ("Allowed", "good"),
        Verdict::Rewrite => ("Rewritten", "info"),
        Verdict::Escalate => ("Held", "wait"),
        Verdict::Deny => ("Denied", "bad"),
    }
}

pub fn verdict(verdict: Verdict) -> Markup {
    let (name, tone) = verdict_style(verdict);
    html! { span.badge.(tone) { (name) } }
}

pub fn cause(code: Code) -> &'static str {
    match code {
        Code::Allowed => "Allowed",
        Code::Rewritten => "Allowed with changes",
        Code::Approved => "Approved by a person",
        Code::ApprovalRequired => "Needs a person",
        Code::ApprovalRejected => "Rejected by a person",
        Code::RuleDenied => "A rule denies it",
        Code::NoMatchingRule => "No rule matched",
        Code::UnknownAction => "Unknown action",
        Code::MissingContext => "A value is missing",
        Code::InvalidContext => "A value is invalid",
        Code::EvaluationError => "Could not be judged",
        Code::BudgetExceeded => "Over a limit",
        Code::RoleRequired => "Lacks a role",
        Code::OutOfScope => "Outside the agent's scope",
        Code::GoalMismatch => "Outside the goal",
        Code::Paused => "Paused",
        Code::New(_) => "Another reason",
    }
}

pub fn rules(rules: &[RuleTrace], deciding: Option<&str>) -> Markup {
    html! {
        @if rules.is_empty() { p.muted { "No rule names this action." } } @else {
            ol.traces { @for rule in rules { (trace(rule, deciding == Some(&rule.id))) } }
        }
    }
}

fn trace(rule: &RuleTrace, has_decided: bool) -> Markup {
    let (result, tone) = match rule.result {
        RuleResult::Matched => (if has_decided { "Decided" } else { "Matched" }, verdict_style(rule.effect).1),
        RuleResult::NotMatched => ("No match", ""),
        RuleResult::OtherRoles => ("For other roles", ""),
        RuleResult::Failed => ("Failed", "bad"),
        RuleResult::NotReached => ("Not reached", ""),
        RuleResult::Unknown => ("Value not recorded", ""),
    };
    html! {
        li {
            .line { code { strong { (shown(&rule.id)) } } span.muted { (rule.effect) } span.badge.(tone) { (result) } }
            @if let Some(when) = &rule.when { pre { (lines(when.trim())) } }
            @for (name, value) in &rule.values { p.read { code { (shown(name)) " = " (shown(&value.to_string())) } } }
            @if let Some(error) = &rule.error { p { (prose(error)) } }
        }
    }
}
