use crate::Suite;

use super::*;

fn passes(policy: &str, steps: &str) {
    let source =
        format!("tests:\n- steps:\n{}", steps.lines().map(|line| format!("  {}\n", line.trim())).collect::<String>());
    let suite = Suite::load(&source).unwrap_or_else(|errors| panic!("{errors:?}"));
    let result =
        suite.run(&load(&format!("actions: {{t: {{params: {{n: {{type: number, optional: true}}}}}}}}\n{policy}")));
    assert_eq!(result.failures.iter().map(|failure| (failure.line, &failure.message)).collect::<Vec<_>>(), []);
}

const ALLOW: &str = "rules: [{id: all, action: '*', effect: allow}]";

#[test]
fn amounts_add_up_exactly_and_leave_with_the_window() {
    passes(
        &format!("{ALLOW}\nmeters: [{{id: m, action: t, add: 'has(params.n) ? params.n : 0', window: 1h, max: 0.3}}]"),
        "- {action: t, params: {n: 0.1}, repeat: 3, expect: allow}
         - {action: t, params: {n: 0.0001}, expect: {verdict: deny, code: budget_exceeded, rule: m}}
         - {action: t, params: {n: -1}, expect: {verdict: deny, code: evaluation_error}}
         - {action: t, params: {n: 0.3}, agent: {id: other}, expect: allow}
         - {wait: 3599s}
         - {action: t, params: {n: 0.1}, expect: deny}
         - {wait: 61s}
         - {action: t, params: {n: 0.3}, expect: allow}",
    );
}

#[test]
fn a_failed_tool_gives_its_charge_back_only_where_the_meter_says_so() {
    passes(
        &format!(
            "{ALLOW}\nmeters: [{{id: once, action: t, per: [resource], max: 1, release: on_error}}, {{id: tries, action: t, max: 3}}]"
        ),
        "- {action: t, expect: {verdict: deny, code: missing_context}}
         - {action: t, resource: a, expect: allow}
         - {outcome: {ok: false}}
         - {action: t, resource: a, expect: allow}
         - {outcome: {ok: true}}
         - {action: t, resource: a, expect: {verdict: deny, rule: once}}
         - {action: t, resource: b, expect: allow}
         - {action: t, resource: c, expect: {verdict: deny, rule: tries}}",
    );
}

#[test]
fn a_session_belongs_to_its_agent() {
    passes(
        "meters: [{id: logins, action: login, per: [session]}]\n\
         rules: [{id: in, action: login, effect: allow}, {id: after, action: t, when: meters.logins > 0, effect: allow}]",
        "- {action: t, session: s, expect: deny}
         - {action: login, session: s, expect: allow}
         - {action: t, session: s, expect: allow}
         - {action: t, session: s, agent: {id: other}, expect: deny}
         - {action: t, expect: {verdict: deny, code: missing_context}}",
    );
}

#[test]
fn tokens_count_the_arguments_and_the_outcome() {
    passes(
        &format!("{ALLOW}\nmeters: [{{id: m, add: tokens, max: 100}}]"),
        &format!(
            "- {{action: x, tokens: 1, params: {{text: {}}}, expect: deny}}
             - {{action: x, tokens: 10, expect: allow}}
             - {{outcome: {{ok: true, tokens: 85}}}}
             - {{action: x, tokens: 6, expect: deny}}
             - {{action: x, tokens: 5, expect: allow}}",
            "a".repeat(400)
        ),
    );
}

#[test]
fn an_approval_covers_one_call_for_the_reasons_that_were_shown() {
    passes(
        "rules: [{id: ask, action: t, when: has(params.n), effect: escalate}, {id: rest, action: t, effect: allow}]\n\
         meters: [{id: m, action: t, max: 2, effect: escalate}]",
        "- {action: t, params: {n: 1}, expect: escalate}
         - {approval: approve}
         - {action: t, params: {n: 2}, expect: escalate}
         - {approval: reject}
         - {action: t, params: {n: 2}, expect: {verdict: deny, code: approval_rejected}}
         - {action: t, params: {n: 1.0}, expect: {verdict: allow, code: approved}}
         - {action: t, params: {n: 1}, expect: escalate}
         - {approval: approve}
         - {action: t, expect: allow}
         - {action: t, params: {n: 1}, expect: escalate}
         - {approval: approve}
         - {wait: 4h}
         - {action: t, params: {n: 1}, expect: escalate}
         - {action: t, params: {n: 2}, expect: escalate}",
    );
}

#[test]
fn the_risk_packs_meters_count_only_what_it_decides_and_can_be_overridden() {
    let delete = "action: crm.delete_contact, resource: c";
    passes(
        "fallback: risk\nrules: [{id: own, action: db.delete_row, effect: allow}]",
        &format!(
            "- {{action: db.delete_row, resource: r, repeat: 30, expect: allow}}
             - {{{delete}, repeat: 20, expect: allow}}
             - {{{delete}, expect: {{verdict: escalate, rule: deletions}}}}"
        ),
    );
    passes(
        "fallback: risk\nmeters: [{id: deletions, when: risk.verb == 'delete', max: 25}]",
        &format!("- {{{delete}, repeat: 25, expect: allow}}\n- {{{delete}, expect: deny}}"),
    );
}

#[test]
fn a_wrong_expectation_fails_with_its_line_and_trace() {
    let suite = Suite::load("tests:\n- {action: t, expect: allow}\n- {action: t, expect: deny}").unwrap();
    let result = suite.run(&load("rules: [{id: a, action: t, effect: allow}, {id: b, action: u, effect: allow}]"));
    let [failure] = &result.failures[..] else { panic!() };
    assert_eq!((result.passed, failure.line, failure.message.as_str()), (1, 3, "expected deny, got allow"));
    assert_eq!((failure.explanation.as_ref().unwrap().rules.len(), result.uncovered), (1, vec!["b".to_owned()]));
}
