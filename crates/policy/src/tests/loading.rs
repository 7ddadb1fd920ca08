use assent_protocol::Code;

use super::*;
use crate::load::keys;

const DESK: &str = "\
roles: {support: {}}
actions:
  refund:
    params:
      amount: number
      to: emails
      status: {type: enum, values: [pending, shipped]}
      note: {type: string, optional: true}
      blob: any
meters:
  - {id: daily, action: refund}
rules:
  - id: small
    action: refund
    effect: allow
";

/// The text that the only error points at, and its suggestion.
fn fault(source: &str) -> (String, String) {
    let errors = errors(source);
    let [error] = &errors[..] else { panic!("{}", assent_document::render(&errors, "policy", source)) };
    let line = source.lines().nth(error.line - 1).unwrap();
    (line.chars().skip(error.column - 1).take(error.length).collect(), error.suggestion.clone())
}

#[test]
fn an_error_points_at_its_text_and_says_what_to_do() {
    for (addition, text, suggestion) in [
        ("    wen: true", "wen", "did you mean `when`?"),
        ("    when: params.ammount > 1", "ammount", "did you mean `amount`?"),
        ("    when: \"'é' != \\\"è\\\" && params.ammount > 1\"", "ammount", "did you mean `amount`?"),
        ("    when: >\n      true &&\n      params.ammount > 1", "ammount", "did you mean `amount`?"),
        ("    when: amount > 1", "amount", "did you mean `params.amount`?"),
        ("    when: args.amount > 1", "args", "did you mean `params`?"),
        ("    when: params.amount <= \"100\"", "<=", "remove the quotes"),
        ("    when: params.amount = 1", "=", "`==`"),
        ("    when: params.amount\u{a0}> 1", "\u{a0}", "U+00A0"),
        ("    when:\u{a0}true\n    reason: x", "\u{a0}", "U+00A0"),
        ("    when: params.amount > 1 and true", "and", "`&&`"),
        ("    when: params.amount", "params.amount", "compare it"),
        ("    when: params.status == 'pendng'", "'pendng'", "did you mean `pending`?"),
        ("    when: params.status in ['pending', 'shiped']", "'shiped'", "did you mean `shipped`?"),
        ("    when: params.status > 'pending'", ">", "`in` with a list"),
        ("    when: params.note == 'x'", "note", "has(params.note)"),
        ("    when: has(params.note) || params.note == 'x'", "note", "has(params.note)"),
        ("    when: params.blob == 1", "blob", "one type"),
        ("    when: params.to == 'a@b.c'", "==", ".exists"),
        ("    when: params.to.all(a, a.domain == 'Example.com')", "'Example.com'", "`example.com`"),
        ("    when: params.to.all(a, a.domain == '@example.com')", "'@example.com'", "remove it"),
        ("    when: params.to.all(a, a.domain.endsWith('*.com'))", "'*.com'", "remove it"),
        ("    when: params.to.all(a, a.domain == 'a.test:25')", "'a.test:25'", "`.port`"),
        ("    when: environment == 'prod'", "'prod'", "did you mean `production`?"),
        ("    when: resource.matches('\\bDROP')", "'\\bDROP'", "a raw string"),
        ("    when: resource.matches('(')", "'('", "correct the pattern"),
        ("    when: resource.startswith('a')", "startswith", "did you mean `startsWith`?"),
        ("    when: resource.under('/a')", "under", "`path`"),
        ("    when: meters.dayly > 1", "dayly", "did you mean `daily`?"),
        ("    when: risk.verb == 'delte'", "'delte'", "did you mean `delete`?"),
        ("    when: \"'suport' in agent.roles\"", "'suport'", "did you mean `support`?"),
        ("    when: !has(params.note) && true", "&&", "quotes"),
        ("    roles: [suport]", "suport", "did you mean `support`?"),
        ("    roles: []", "[]", "at least one"),
        ("    effect: deny", "effect", "keep one"),
        ("  - {id: small, action: x, effect: deny}", "small", "its own id"),
        ("  - {id: b, action: x, effect: alow}", "alow", "did you mean `allow`?"),
        ("  - {id: b, action: 'x, y', effect: deny}", "'x, y'", "write a list"),
        ("  - {id: b, action: refund, effect: rewrite, rewrite: [{remove: amount}]}", "amount", "optional: true"),
        ("  - {id: b, action: refund, effect: rewrite, rewrite: [{remove: ntoe}]}", "ntoe", "did you mean `note`?"),
        ("  - {id: b, action: refund, effect: rewrite, rewrite: [{set: status, value: x}]}", "status", "accepts"),
        ("  - {id: b, action: [refund, other], effect: deny, when: params.amount > 1}", "amount", "has(params.amount)"),
        ("defualt: deny", "defualt", "`fallback`"),
        ("systems: {crm: {environment: prod}}", "prod", "did you mean `production`?"),
    ] {
        let (found, advice) = fault(&format!("{DESK}{addition}\n"));
        assert!(text == "&&" || found == text, "{addition}: points at {found}");
        assert!(advice.contains(suggestion), "{addition}: {advice}");
    }
}

#[test]
fn a_list_that_would_refuse_its_optional_items_does_not_load() {
    let (_, advice) = fault("actions: {t: {params: {x: {type: list, of: {type: string, optional: true}}}}}");
    assert!(advice.contains("`of: any`"), "{advice}");
}

#[test]
fn misspelt_rule_field() {
    assert_eq!(fault(&format!("{DESK}    whenn: params.amount < 5\n")).0, "whenn");
    assert_eq!(fault(&format!("{DESK}when: params.amount < 5\n")).0, "when");
    assert_eq!(errors(&format!("{DESK}    when:\n"))[0].message, "expected text, found nothing");
}

#[test]
fn every_error_is_reported_together() {
    let source = "roles: {a: {inherits: [b]}, b: {inherits: [a]}}\nactions: {t: {params: {x: strng}}}\nrules: [{id: r, action: t}]";
    let found: Vec<_> = errors(source).into_iter().map(|error| (error.line, error.message)).collect();
    let cycle = "these roles inherit from each other in a cycle: a → b → a";
    assert_eq!(found, [(1, cycle.into()), (2, "unknown type `strng`".into()), (3, "a rule needs `effect`".into())]);
}

#[test]
fn what_is_unlikely_to_be_meant_gets_a_warning() {
    for (addition, warning) in [
        ("  - {id: b, action: '*', effect: deny}", "`small` can never decide anything: `b` always wins"),
        ("    when: params.amount > 100 && params.amount < 50", "its condition never holds"),
        ("  - {id: b, action: refnud, effect: deny}", "`refnud` is not declared, and is one typo away"),
        (
            "    roles: [support]\n  - {id: b, action: refund, when: params.amount > 9, effect: escalate}",
            "open to roles",
        ),
    ] {
        let (_, warnings) = Policy::load(&format!("{DESK}{addition}\n"), &Limits::DEFAULT).unwrap();
        assert!(matches!(&warnings[..], [only] if only.message.contains(warning)), "{addition}: {warnings:?}");
    }
    let (_, warnings) = Policy::load("actions: {t: {}}", &Limits::DEFAULT).unwrap();
    assert_eq!(warnings[0].message, "the action `t` is declared and never used");
    assert_eq!(Policy::load(DESK, &Limits::DEFAULT).unwrap().1, []);
}

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let clean = allowing("{city: {type: enum, values: [no, Zürich]}}", "params.city == \"Zürich\"");
    let anchored = "x: &x {type: enum, values: ['no', \"Z\\u00fcrich\"]}";
    for source in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("# é\n---\n{clean}...\n"),
        format!("agent_attributes:\n  {anchored}\n{}", allowing("{city: {<<: *x}}", "params.city == 'Zürich'")),
        "{\n\t\"actions\": {\"t\": {\"params\": {\"city\": \"string\"}}},\n\t\"rules\": \
         [{\"id\": \"r\", \"action\": \"t\", \"effect\": \"allow\", \"when\": \"params.city == 'Z\\u00fcrich'\"}]\n}"
            .into(),
    ] {
        let policy = load(&source);
        assert_eq!(code(&policy, "t", r#"{"city": "Zürich"}"#), Code::Allowed, "{source}");
        assert_eq!(code(&policy, "t", r#"{"city": "no"}"#), Code::NoMatchingRule, "{source}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let bomb = (1..12).fold("a0: &a0 [xxxxxxxx]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))
    });
    assert!(errors(&bomb)[0].message.contains("aliases written out"));
    assert!(errors(&"[".repeat(100_000))[0].message.contains("nest"));
    assert!(
        errors(&format!("a: &a {0}{1}\nb: {0}*a{1}", "[".repeat(40), "]".repeat(40)))[0]
            .message
            .contains("nested more than 64")
    );
    let few = Limits { rules: 1, ..Limits::DEFAULT };
    assert!(Policy::load(DESK, &few).unwrap_err()[0].message.contains("at most 1 rules"));
}

#[test]
fn the_schema_has_the_keys_that_loading_takes() {
    let schema = crate::schema();
    let parts = [
        ("role", keys::ROLE),
        ("system", keys::SYSTEM),
        ("goal", keys::GOAL),
        ("action", keys::ACTION),
        ("risk", keys::RISK),
        ("declaration", keys::FIELD),
        ("rule", keys::RULE),
        ("rewrite", keys::REWRITE),
        ("meter", keys::METER),
    ];
    for (part, known) in
        parts.map(|(name, known)| (&schema["$defs"][name], known)).into_iter().chain([(&schema, keys::POLICY)])
    {
        let mut known = known.to_vec();
        known.sort_unstable();
        assert_eq!(part["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), known);
    }
}
