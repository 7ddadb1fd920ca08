use assent_protocol::{Code, Json, RuleResult, Verdict};

use super::*;

const COMPANY: &str = r#"
roles: {read: {}, code: {inherits: [read]}, admin: {inherits: [code]}}
systems: {vault: {roles: [admin]}}
goals: {triage: {actions: ["issues.*"]}}
agent_attributes: {limit: number}
actions:
  pay.send: {params: {amount: number}}
rules:
  - {id: reads, action: ["*.get*", "issues.*"], roles: [read], effect: allow}
  - {id: pay, action: pay.send, when: params.amount <= agent.attributes.limit, effect: allow}
  - {id: large, action: "*", when: has(params.amount) && params.amount > 500, effect: escalate}
  - {id: never, action: "issues.delete*", effect: deny, reason: Issues stay.}
"#;

#[test]
fn each_step_refuses_with_its_own_code() {
    let policy = load(COMPANY);
    for (agent, action, context, code) in [
        (r#""roles": ["admin"]"#, "vault.get", "{}", Code::Allowed),
        (r#""roles": ["code"]"#, "vault.get", "{}", Code::RoleRequired),
        (r#""roles": ["code"]"#, "Vault.get", "{}", Code::UnknownAction),
        (r#""roles": ["code"]"#, "issues.Delete", "{}", Code::UnknownAction),
        (r#""roles": ["code"]"#, "issues.delete", "{}", Code::RuleDenied),
        (r#""roles": ["unheard-of"]"#, "crm.get", "{}", Code::NoMatchingRule),
        (r#""roles": ["read"], "paused": true"#, "crm.get", "{}", Code::Paused),
        (r#""roles": ["read"], "scopes": ["issues.*"]"#, "crm.get", "{}", Code::OutOfScope),
        (r#""roles": ["read"], "verbs": ["read"]"#, "issues.create", "{}", Code::OutOfScope),
        (r#""roles": ["read"], "goal": "triage""#, "crm.get", r#"{"goal": "other"}"#, Code::GoalMismatch),
        (r#""roles": ["read"], "goal": "triage""#, "issues.get", r#"{"goal": "other"}"#, Code::Allowed),
        (r#""roles": ["read"]"#, "issues.get", r#"{"goal": "other"}"#, Code::GoalMismatch),
        (r#""attributes": {"limit": 900}"#, "pay.send", r#"{"parameters": {"amount": 500}}"#, Code::Allowed),
        (r#""attributes": {"limit": 900}"#, "pay.send", r#"{"parameters": {"amount": 501}}"#, Code::ApprovalRequired),
        (r#""attributes": {"limit": "x"}"#, "pay.send", r#"{"parameters": {"amount": 5}}"#, Code::InvalidContext),
        (r#""roles": []"#, "pay.send", r#"{"parameters": {"amount": 5}}"#, Code::MissingContext),
        // A rule under a glob never takes an argument that it cannot read for an absent one.
        (r#""roles": ["read"]"#, "crm.get", r#"{"parameters": {"amount": 9000}}"#, Code::EvaluationError),
    ] {
        let prepared = prepare_as(&policy, &setting(&format!(r#"{{"id": "a", {agent}}}"#)), action, context);
        assert_eq!(decision(&prepared).code, code, "{agent} {action} {context}");
    }
}

#[test]
fn the_fallback_judges_only_actions_that_no_grant_names() {
    let rules = "rules: [{id: a, action: named, when: 'false', effect: allow}, {id: b, action: denied, effect: deny}]";
    for (fallback, unnamed) in
        [("deny", Code::UnknownAction), ("escalate", Code::ApprovalRequired), ("risk", Code::Allowed)]
    {
        let policy = load(&format!("fallback: {fallback}\n{rules}"));
        let codes = ["get_thing", "named", "denied"].map(|action| code(&policy, action, "{}"));
        assert_eq!(codes, [unnamed, Code::NoMatchingRule, Code::RuleDenied]);
    }
    assert_eq!(code(&load(""), "t", "{}"), Code::UnknownAction);
}

const MAIL: &str = r#"
actions:
  t:
    params:
      n: number
      bcc: {type: string, optional: true}
      card: {type: string, optional: true}
      o: {type: object, optional: true, fields: {dry: {type: boolean, optional: true}}}
rules:
  - {id: tidy, action: t, effect: rewrite, rewrite: [{remove: bcc}, {cap: n, max: 10}, {mask: card}]}
  - {id: dry, action: t, when: params.n > 50, effect: rewrite, rewrite: [{default: o.dry, value: true}]}
  - {id: small, action: t, when: params.n <= 10 && params.n > 0, effect: allow}
"#;

#[test]
fn later_steps_see_the_rewritten_call() {
    let policy = load(MAIL);
    let rewritten = decision(&prepare(&policy, "t", r#"{"n": "99", "bcc": "x", "card": "4111"}"#));
    assert_eq!((rewritten.verdict, rewritten.code), (Verdict::Rewrite, Code::Rewritten));
    assert_eq!(Json::Object(rewritten.parameters.unwrap()).to_string(), r#"{"card":"***","n":10,"o":{"dry":true}}"#);
    assert_eq!(code(&policy, "t", r#"{"n": 10}"#), Code::Allowed);

    let refused = decision(&prepare(&policy, "t", r#"{"n": 0, "bcc": "x"}"#));
    assert_eq!((refused.code, refused.parameters), (Code::NoMatchingRule, None));
}

#[test]
fn observe_mode_lets_through_all_but_a_pause_and_an_agents_bounds() {
    let observing = |agent| Setting { mode: Mode::Observe, ..setting(agent) };
    let answer = |setting: &Setting, params| {
        decision(&prepare_as(&load(MAIL), setting, "t", &format!(r#"{{"parameters": {params}}}"#)))
    };
    for (params, real) in
        [(r#"{"n": 99}"#, Code::Rewritten), (r#"{"n": 0}"#, Code::NoMatchingRule), ("{}", Code::MissingContext)]
    {
        let answer = answer(&observing(r#"{"id": "a"}"#), params);
        assert_eq!((answer.verdict, answer.parameters, answer.observed.unwrap().code), (Verdict::Allow, None, real));
    }
    for agent in [r#"{"id": "a", "paused": true}"#, r#"{"id": "a", "scopes": ["x"]}"#] {
        assert_eq!(answer(&observing(agent), r#"{"n": 1}"#).verdict, Verdict::Deny);
    }
}

#[test]
fn an_explanation_shows_what_each_rule_read() {
    let explanation = Sandbox::default().explain(&prepare(&load(MAIL), "t", r#"{"n": 20}"#));
    let shown: Vec<_> =
        explanation.rules.into_iter().map(|rule| (rule.result, Json::Object(rule.values).to_string())).collect();
    let expected = [
        (RuleResult::Matched, "{}"),
        (RuleResult::NotMatched, r#"{"params.n":20}"#),
        (RuleResult::Matched, r#"{"params.n":10}"#),
    ];
    assert_eq!(shown, expected.map(|(result, values)| (result, values.to_owned())));
}
