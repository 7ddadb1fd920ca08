use assent_protocol::{Code, Json};
use serde_json::json;

use super::*;

fn codes(field: &str, when: &str, cases: &[(Code, &[&str])]) {
    let policy = load(&allowing(&format!("{{x: {field}}}"), when));
    for (expected, values) in cases {
        for value in *values {
            assert_eq!(code(&policy, "t", &format!(r#"{{"x": {value}}}"#)), *expected, "{value}");
        }
    }
}

fn texts(field: &str, when: &str, cases: &[(Code, &[&str])]) {
    for (expected, values) in cases {
        values.iter().for_each(|value| codes(field, when, &[(*expected, &[&json!(value).to_string()])]));
    }
}

#[test]
fn a_number_is_a_number_or_exactly_one_in_a_string() {
    codes(
        "{type: number, min: 0.01}",
        "params.x <= 100",
        &[
            (Code::Allowed, &["40", "\"40\"", "1e2", "0.01", "100.000"]),
            (Code::NoMatchingRule, &["\"5000\"", "100.01", "9007199254740993"]),
            (Code::MissingContext, &["null"]),
            (
                Code::InvalidContext,
                &["-50", "true", "[40]", "\"40 EUR\"", "\"NaN\"", "\" 40\"", "\"0x28\"", "\"\"", "1e40"],
            ),
            (Code::InvalidContext, &["100.00000000000000000001"]),
        ],
    );
    codes(
        "integer",
        "params.x == 9007199254740993",
        &[
            (Code::Allowed, &["9007199254740993", "9007199254740993.0"]),
            (Code::NoMatchingRule, &["9007199254740992"]),
            (Code::InvalidContext, &["1.5", "9007199254740992.5"]),
        ],
    );
}

#[test]
fn a_null_hides_a_key_of_a_map_only_if_its_items_are_optional() {
    let (when, sent) = ("!('hold' in params.x)", &[r#"{"hold": null}"#][..]);
    codes("{type: map, of: string}", when, &[(Code::InvalidContext, sent)]);
    codes("map", "size(params.x) == 0", &[(Code::NoMatchingRule, sent)]);
    codes("{type: map, of: {type: string, optional: true}}", when, &[(Code::Allowed, sent)]);
}

#[test]
fn a_pattern_without_anchors_covers_the_whole_string() {
    texts(
        "{type: string, pattern: 'TX-\\d+', max_length: 5}",
        "true",
        &[(Code::Allowed, &["TX-12"]), (Code::InvalidContext, &["aTX-1", "TX-1\n", "TX-123"])],
    );
    let either = [(Code::Allowed, &["main", "dev"][..]), (Code::InvalidContext, &["main; x", "x dev"])];
    texts("{type: string, pattern: '^main|dev$'}", "true", &either);
    texts("{type: string, pattern: '^TX-'}", "true", &[(Code::Allowed, &["TX-any"]), (Code::InvalidContext, &["a"])]);
}

#[test]
fn no_recipient_goes_unseen() {
    let inside = "params.x.all(a, a.domain == 'example.com')";
    texts(
        "emails",
        inside,
        &[
            (
                Code::Allowed,
                &["a@example.com", "Bob <BOB@Example.com>; josé@example.com,", "\"Doe, J\" <j@example.com>"],
            ),
            (Code::Allowed, &["\"a@example.com\" <a@example.com>", "Bob (Sales) <b@example.com>"]),
            (
                Code::NoMatchingRule,
                &["Bob <BOB@External.com>", "a@example.com, b@external.com", "a@example.com.external.com"],
            ),
            (Code::InvalidContext, &["\"b@example.c\"om <b@example.com>", "b@example.c(x)om <b@example.com>"]),
            (Code::InvalidContext, &["", "bob", "a@example.com b@external.com", "b@external.com <a@example.com>"]),
            (
                Code::InvalidContext,
                &["a@example.com (b@external.com)", "\"b@external.com\"@example.com", "b%external.com@example.com"],
            ),
            (
                Code::InvalidContext,
                &["a@example.com\nBcc: b@external.com", "team: a@example.com;", "a@exa(x)mple.com", "a@ｅxample.com"],
            ),
        ],
    );
    codes(
        "emails",
        inside,
        &[(Code::NoMatchingRule, &[r#"["a@example.com", "b@external.com"]"#]), (Code::InvalidContext, &["[1]", "[]"])],
    );
}

#[test]
fn path_allow_list() {
    texts(
        "path",
        "params.x.under('/srv/app') && !params.x.glob('**/.env*')",
        &[
            (Code::Allowed, &["/srv/app/./src/a.rs", "/srv//app", "/srv/db/../app/a"]),
            (Code::NoMatchingRule, &["/srv/app-old/k", "/srv/app/../db/k", "/srv/app/a/.ENV.local", "/srv/app/.env/"]),
            (Code::InvalidContext, &["src/a.rs", "", "/srv/app/..\\db", "/srv/app/a\0", "/srv/app/.. "]),
        ],
    );
    texts(
        "{type: path, base: /srv/app}",
        "params.x.under('/srv/app/')",
        &[
            (Code::Allowed, &["src/a.rs", "."]),
            (Code::NoMatchingRule, &["../db", "/etc/passwd"]),
            (Code::InvalidContext, &["~/.ssh/id", "C:/x", "file:///etc/passwd", "$HOME/x"]),
        ],
    );
}

#[test]
fn url_host_confusion() {
    texts(
        "url",
        "params.x.host == 'docs.test' && params.x.port == 443 && !params.x.path.startsWith('/admin')",
        &[
            (Code::Allowed, &["https://DOCS.test/a", "https://docs.test.:443", "https://docs.test?q=@other.test"]),
            (
                Code::NoMatchingRule,
                &["https://other.test/@docs.test", "https://docs.test.other.test/", "https://docs.test/%61dmin"],
            ),
            (Code::NoMatchingRule, &["https://[::1]/", "https://127.0.0.1:8/"]),
            (
                Code::InvalidContext,
                &["https://docs.test:x@other.test/", "https://docs.test\\@other.test/", "docs.test/a"],
            ),
            (
                Code::InvalidContext,
                &["https:docs.test", "https:///docs.test", "https://do\tcs.test", "https://%64ocs.test"],
            ),
            (
                Code::InvalidContext,
                &[
                    "https://0x7f.1/",
                    "https://[::ffff:7f00:1]/",
                    "https://ｄocs.test/",
                    "https://docs.test/a/%2e%2e/admin",
                    "file:///a",
                ],
            ),
        ],
    );
}

#[test]
fn a_timestamp_is_rfc_3339() {
    texts(
        "timestamp",
        "params.x == timestamp('2027-01-31T09:00:00Z')",
        &[
            (Code::Allowed, &["2027-01-31T10:00:00+01:00", "2027-01-31t09:00:00.000z"]),
            (Code::InvalidContext, &["2027-01-31", "2027-01-31T09:00:00", "20270131T090000Z", "2027-02-30T09:00:00Z"]),
        ],
    );
}

#[test]
fn undeclared_arguments_are_refused_at_any_depth() {
    let policy = load(&allowing("{to: string, o: {type: list, of: {type: object, fields: {a: string}}}}", "true"));
    let reason = |params| decision(&prepare(&policy, "t", params)).reason;
    assert_eq!(reason(r#"{"to": "a", "o": [], "cc": "b"}"#), "`params.cc` is not declared.");
    assert_eq!(reason(r#"{"to": "a", "o": [{"a": "", "b": 1}]}"#), "`params.o[0].b` is not declared.");
    assert_eq!(decision(&prepare(&policy, "t", r#"{"o": [{}]}"#)).required_context, ["params.o[0].a", "params.to"]);

    let open = load("actions: {t: {open: true, params: {pass: string}}}\nrules: [{id: r, action: t, effect: allow}]");
    assert_eq!(code(&open, "t", r#"{"pass": "a", "cc": "b"}"#), Code::Allowed);
    assert_eq!(code(&open, "t", r#"{"pass": "a", "Pass": "b"}"#), Code::InvalidContext);
    assert_eq!(code(&open, "t", r#"{"pass": "a", "paſs": "b"}"#), Code::InvalidContext);
}

#[test]
fn undeclared_facts_are_dropped_at_any_depth() {
    let policy = load(
        "actions: {'t*': {facts: {o: {type: object, fields: {a: number}}}}}\nrules: [{id: r, action: t, effect: allow}]",
    );
    let prepared =
        prepare_as(&policy, &setting(r#"{"id": "a"}"#), "t", r#"{"facts": {"o": {"a": 1, "b": 2}, "c": 3}}"#);
    assert_eq!(decision(&prepared).code, Code::Allowed);
    assert_eq!(Json::Object(prepared.facts().to_object()).to_string(), r#"{"o":{"a":1}}"#);
}

#[test]
fn a_secret_is_masked_whatever_is_wrong_with_the_call() {
    let policy = load(&allowing(
        "{pin: {type: integer, secret: true}, card: {type: object, fields: {no: {type: string, secret: true}}}, extra: any}",
        "params.pin == 0 || params.card.no == ''",
    ));
    for (action, params) in [
        ("t", r#"{"pin": 4321, "card": {"no": "4321"}, "extra": [{"a": {"Api-Key": [4321]}}]}"#),
        ("t", r#"{"pin": "4321x", "card": "4321", "extra": 1}"#),
        ("t", r#"{"PIN": 4321, "pni": 4321, "card": [{"no": 4321}]}"#),
        ("T", r#"{"pin": 4321}"#),
        ("other", r#"{"password": {"4321": 4321}}"#),
    ] {
        let prepared = prepare(&policy, action, params);
        let explanation = serde_json::to_string(&Sandbox::default().explain(&prepared)).unwrap();
        let shown = Json::Object(prepared.parameters().to_object()).to_string();
        assert!(!shown.contains("4321") && !explanation.contains("4321"), "{shown} {explanation}");
    }
    let unmarked = load(&allowing("{token: {type: string, secret: false}, max_tokens: integer}", "true"));
    let prepared = prepare(&unmarked, "t", r#"{"token": "USDC", "max_tokens": 5}"#);
    assert_eq!(prepared.parameters().to_object(), prepared.call().parameters);
}

#[test]
fn credentials_in_urls_and_pairs_are_masked_and_the_rest_is_not() {
    let shown = |sent: serde_json::Value| {
        let prepared = prepare(&load(""), "t", &json!({"x": sent}).to_string());
        prepared.parameters().to_object().get("x").unwrap().to_string()
    };
    for (sent, expected) in [
        ("postgres://u:p@s$s@db.test/x?a=b@c", "postgres://u:[secret]@db.test/x?a=b@c"),
        ("jdbc:postgresql://u:pw@db.test/x", "jdbc:postgresql://u:[secret]@db.test/x"),
        ("é A=a://u:pw@h B=b://v:qx@i run", "é A=a://u:[secret]@h B=b://v:[secret]@i run"),
        ("curl 'https://h/?n=1&access_token=abc'; ls", "curl 'https://h/?n=1&access_token=[secret]'; ls"),
        ("https://h/?to=https://i&token=abc", "https://h/?to=https://i&token=[secret]"),
        ("jdbc:postgresql://u:p$w@db.test/x", "jdbc:postgresql://u:[secret]@db.test/x"),
        ("jdbc:sqlserver://h;user=a;password=pw;b=c", "jdbc:sqlserver://h;user=a;password=[secret];b=c"),
        ("/tmp/a://h?token=x/../../etc/job", "/tmp/a://h?token=[secret]/../../etc/job"),
        ("curl https://h/?token=a;reboot", "curl https://h/?token=[secret];reboot"),
    ] {
        assert_eq!(shown(sent.into()), json!(expected).to_string());
    }
    for plain in ["https://docs.test/a:b@c", "https://u@h:80/?page_token=1", "echo x://u:;reboot;@h", "://://", "a://"]
    {
        assert_eq!(shown(plain.into()), json!(plain).to_string());
    }
    for host in ["https://a.test;token=x@b.test/", "https://a.test&token=x.b.test/"] {
        assert_eq!(shown(host.into()), json!(host).to_string());
    }
    let pairs = json!([{"name": "Authorization", "value": "Bearer a"}, {"name": "Accept", "value": "b"}]);
    assert_eq!(shown(pairs), r#"[{"name":"Authorization","value":"[secret]"},{"name":"Accept","value":"b"}]"#);
    let setting = prepare(&load(""), "t", r#"{"name": "DB_PASSWORD", "value": "pw"}"#);
    assert!(setting.parameters().is_secret("value"));
}
