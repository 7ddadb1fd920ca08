//! What would take far longer than its size says is paid for in steps, or refused.

use super::*;
use crate::cel::Regex;
use crate::steps::Steps;

#[test]
fn the_work_of_a_decision_is_bounded() {
    let policy = load(&allowing("{l: {type: list, of: number}}", "params.l.all(a, params.l.all(b, a + b >= 0))"));
    let list = |length| format!(r#"{{"l": {:?}}}"#, vec![1; length]);
    assert_eq!(code(&policy, "t", &list(100)), Code::Allowed);
    assert_eq!(code(&policy, "t", &list(2000)), Code::EvaluationError);
}

fn repeated(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

/// Letters `a` and `b` that do not repeat soon.
fn noise(length: u32) -> String {
    (0..length).map(|n| ['a', 'b'][(n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 31) as usize]).collect()
}

#[test]
fn each_kind_of_work_uses_steps() {
    let text = |text: &str| format!(r#"{{"v": "{text}"}}"#);
    let list = |item: &str| format!(r#"{{"v": [{}]}}"#, repeated(1000, |_| item.into()));
    let keys = format!("{{{}}}", repeated(1000, |n| format!(r#""k{n}": 0"#)));
    let optional = repeated(100, |n| format!("f{n}: {{type: any, optional: true}}"));
    let with = |more: String| allowing("{v: string}", "true") + &more;
    let cases = [
        (allowing("{v: string}", r#"!params.v.matches("a[ab]{200}[cd]")"#), text(&noise(20_000))),
        (
            allowing("{v: path}", &format!(r#"!params.v.glob("**/*a{}[cd]")"#, "?".repeat(200))),
            text(&format!("/{}", noise(20_000))),
        ),
        (allowing("{v: {type: string, pattern: '[ab]*a[ab]{200}[ab]*'}}", "true"), text(&noise(20_000))),
        (allowing("{v: emails}", "true"), text(&repeated(10_000, |_| "a@b".into()))),
        (allowing("{v: {type: list, of: url}}", "true"), list(r#""http://a/""#)),
        (allowing(&format!("{{v: {{type: list, of: {{type: object, fields: {{{optional}}}}}}}}}"), "true"), list("{}")),
        (
            with(format!("meters: [{}]", repeated(100, |n| format!("{{id: m{n}, per: params.v}}")))),
            text(&"a".repeat(10_000)),
        ),
        (
            format!("protected: [{}]\n{}", repeated(100, |n| format!("'aaa*{n}*'")), allowing("{id: any}", "true")),
            list(r#""aaa""#).replace('v', "id"),
        ),
        (
            format!(
                "actions: {{t: {{open: true, params: {{{optional}}}}}}}\nrules:\n- {{id: a, action: t, effect: allow}}\n\
                 - {{id: b, action: t, effect: rewrite, rewrite: [{}]}}",
                repeated(100, |n| format!("{{remove: f{n}}}"))
            ),
            keys,
        ),
    ];
    for (source, params) in cases {
        let within = |steps| {
            let setting = Setting { steps, ..setting(r#"{"id": "a"}"#) };
            decision(&prepare_as(&load(&source), &setting, "t", &format!(r#"{{"parameters": {params}}}"#)))
        };
        assert_eq!(within(1_000_000).code, Code::Allowed, "{source:.200}");
        let Decision { code, reason, .. } = within(10_000);
        assert!(code == Code::EvaluationError && reason.contains("10000 evaluation steps"), "{reason} {source:.200}");
    }
}

#[test]
fn an_ordinary_search_of_a_long_text_is_cheap_and_finds_the_same() {
    let long = "the quick brown fox ".repeat(5000);
    for (pattern, end, found) in [
        (r"(?i)\b(password|secret|\d{3}-\d{2}-\d{4})\b", "", false),
        (r"(?i)\b(password|secret|\d{3}-\d{2}-\d{4})\b", "123-45-6789", true),
        (r"(?i)\b(password|secret|\d{3}-\d{2}-\d{4})\b", "Secret!", true),
        (r"(?i)\bsecret\b", "secreté", false),
        (r"(?i)\bsecret\b", "é secret", true),
        (r"^[a-z ]*\p{Greek}{2,40}$", "αβγ", true),
        (r"^[a-z ]*\p{Greek}{2,40}$", "αβγ.", false),
        (r"^[0-9]{1,255}", "", false),
    ] {
        let searched = Regex::new(pattern).unwrap().is_match(&format!("{long}{end}"), &mut Steps::new(15_000));
        assert_eq!(searched, Ok(found), "{pattern} {end}");
    }
}

#[test]
fn looking_at_the_ends_of_a_long_text_does_not_pay_for_its_middle() {
    let when = vec![r#"!params.v.startsWith("b") && !params.v.endsWith("b")"#; 100].join(" && ");
    let params = format!(r#"{{"v": "{}"}}"#, "a".repeat(1 << 20));
    assert_eq!(code(&load(&allowing("{v: string}", &when)), "t", &params), Code::Allowed);
}

#[test]
fn a_glob_is_found_by_any_of_its_parts() {
    let rules = repeated(300, |n| format!("{{id: r{n}, action: ['x*.{n}.*', '*:{n}', '{n}:*'], effect: allow}}"));
    let policy = load(&format!("rules: [{rules}]"));
    for action in ["xa.17.17.b", "a:17", "17:a"] {
        let found = policy.actions.find(action);
        assert_eq!((found.matching.len(), found.tried), (1, 2), "{action}");
        assert_eq!(decision(&prepare(&policy, action, "{}")).rule.as_deref(), Some("r17"));
    }
    assert_eq!(code(&policy, "a.17.b", "{}"), Code::UnknownAction);
}

#[test]
fn a_policy_whose_checks_would_not_end_is_refused_and_one_whose_warnings_would_not_is_loaded() {
    let spellings = repeated(1000, |n| format!("{n:010b}").replace('0', "a").replace('1', "A"));
    assert!(
        errors(&format!("rules: [{{id: r, action: [{spellings}], effect: deny}}]"))[0]
            .message
            .contains("limit of work")
    );

    let names = repeated(4000, |n| format!("a{n}"));
    let wide = repeated(4000, |n| format!("{{id: r{n}, action: '*', effect: allow}}"));
    let loaded =
        Policy::load(&format!("rules: [{{id: r, action: [{names}], effect: allow}}, {wide}]"), &Limits::DEFAULT);
    assert!(loaded.unwrap().1[0].message.contains("too intricate"));
}

#[test]
fn a_regular_expression_is_measured_before_it_is_parsed() {
    let source = allowing(&format!("{{v: {{type: string, pattern: '{}'}}}}", r"\w".repeat(40_000)), "true");
    assert!(errors(&source)[0].message.contains("at most 65536 bytes"));
}
