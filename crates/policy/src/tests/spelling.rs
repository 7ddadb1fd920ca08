//! No other spelling of a name gets past a restriction.

use super::*;

#[test]
fn a_named_action_cannot_escape_a_glob_by_its_letter_case() {
    let rules =
        "rules:\n- {id: all, action: 'crm.*', effect: allow}\n- {id: no, action: ['*.delete*'], effect: deny}\n";
    let named = format!("actions: {{crm.DeleteUser: {{}}}}\n{rules}");
    assert!(errors(&named)[0].message.contains("keeps `crm.DeleteUser` out of the glob of `no`"));
    let listed = load(&named.replace("['*.delete*']", "['*.delete*', crm.DeleteUser]"));
    assert_eq!(code(&listed, "crm.DeleteUser", "{}"), Code::RuleDenied);
    let counted = "rules: [{id: a, action: a.Pay, effect: allow}]\nmeters: [{id: m, action: '*.pay', max: 1}]";
    assert!(errors(counted)[0].message.contains("the glob of `m`"));
}

#[test]
fn a_system_in_another_spelling_is_reported() {
    let policy = |system: &str| {
        format!(
            "roles: {{f: {{}}}}\nsystems: {{{system}: {{roles: f}}}}\nrules: [{{id: a, action: 'billing.*', effect: allow}}]"
        )
    };
    assert_eq!(errors(&policy("Billing"))[0].suggestion, "did you mean `billing`?");
    let warnings = |system| Policy::load(&policy(system), &Limits::DEFAULT).unwrap().1;
    assert_eq!(warnings("biling")[0].suggestion, "did you mean `billing`?");
    assert!(warnings("billing").is_empty());
}

#[test]
fn an_action_that_a_tool_might_trim_is_refused() {
    let policy = load("rules: [{id: a, action: '*', effect: allow}, {id: b, action: db.drop, effect: deny}]");
    for action in ["db.drop ", " db.drop", "db.drop\\n", "db.drop\\u0000", "db.drop\u{a0}"] {
        assert_eq!(code(&policy, action, "{}"), Code::UnknownAction, "{action:?}");
    }
}

#[test]
fn a_value_in_another_letter_case_does_not_pass_for_absent() {
    let policy = |rule: &str| {
        let declared =
            "{params: {bccList: {type: string, optional: true}}, facts: {frozen: {type: boolean, optional: true}}}";
        load(&format!(
            "actions: {{mail.send: {declared}}}\nrules: [{{id: a, action: '*', effect: allow}}, {{id: b, {rule}}}]"
        ))
    };
    let denying = policy("action: '*.send', when: has(params.bccList), effect: deny");
    assert_eq!(code(&denying, "sms.send", "{}"), Code::Allowed);
    for name in ["bccList", "BCCLIST", "bcclist"] {
        assert_eq!(code(&denying, "sms.send", &format!(r#"{{"{name}": "x"}}"#)), Code::EvaluationError, "{name}");
    }
    let removing = policy("action: '*.send', effect: rewrite, rewrite: {remove: bccList}");
    assert_eq!(code(&removing, "sms.send", r#"{"BccList": "x"}"#), Code::EvaluationError);
    let frozen = prepare_as(&denying, &setting(r#"{"id": "a"}"#), "mail.send", r#"{"facts": {"Frozen": true}}"#);
    assert_eq!(decision(&frozen).code, Code::InvalidContext);
}
