use assent_protocol::Code;

use super::*;

const FIELDS: &str = "{n: number, s: string, l: {type: list, of: integer}, m: {type: map, of: string}, at: timestamp, \
                      o: {type: object, fields: {x: {type: number, optional: true}}}, note: {type: string, optional: true}}";
const VALUES: &str =
    r#"{"n": 5, "s": "Héllo", "l": [1, 2, 3], "m": {"a-b": "c"}, "at": "2027-01-04T23:30:00Z", "o": {}}"#;

#[test]
fn conditions_mean_what_they_say() {
    for when in [
        "params.n == 5.0 && params.n / 2 == 2.5 && params.n % 2 == 1 && -params.n < 0",
        "0.1 + 0.2 == 0.3 && 9007199254740993 > 9007199254740992 && 5u == 5",
        "params.n in [4, 5] && !(params.n in []) && 2 in params.l && params.l == [1, 2, 3] && params.l[0] == 1",
        "size(params.s) == 5 && params.s.startsWith('Hé') && params.s.endsWith('lo') && params.s.contains('ll')",
        "params.s.lowerAscii() == 'héllo' && params.s.matches('^H.llo$') && 'a,b'.split(',') == ['a', 'b']",
        "params.l.all(x, x > 0) && params.l.exists(x, x == 2) && params.l.exists_one(x, x > 2)",
        "params.l.filter(x, x > 1).map(x, x * 2) == [4, 6] && params.l.map(x, x > 2, string(x)) == ['3']",
        "params.l.exists(action, params.l.all(y, action >= y)) && action == 't'",
        "params.m['a-b'] == 'c' && 'a-b' in params.m && !has(params.m.z) && params.m.all(k, k == 'a-b')",
        "!has(params.note) || params.note == 'x'",
        "has(params.o.x) ? params.o.x > 1 : !('note' in params)",
        "{'Héllo': 7}[params.s] == 7 && int('12') == 12 && int(2.9) == 2 && double('1.5') == 1.5",
        "params.at > now && params.at - now == duration('11h30m') && now + duration('1d') > params.at",
        "params.at.getHours() == 23 && params.at.getHours('Europe/Paris') == 0 && now.getDayOfWeek() == 1",
        "agent.id == 'a' && 'default' in agent.roles && system == 'default' && environment == 'production'",
        "!has(resource) && !has(session) && tokens > 0 && risk.source == 'floor'",
    ] {
        assert_eq!(code(&load(&allowing(FIELDS, when)), "t", VALUES), Code::Allowed, "{when}");
        assert_eq!(code(&load(&allowing(FIELDS, &format!("!({when})"))), "t", VALUES), Code::NoMatchingRule, "{when}");
    }
}

#[test]
fn a_condition_that_fails_denies() {
    for when in [
        "1 / (params.n - 5) > 0 || true",
        "params.l[3] == 1",
        "params.m.z == 'c'",
        "int(params.s) == 1",
        "params.n * 7e28 > 1",
    ] {
        assert_eq!(code(&load(&allowing(FIELDS, when)), "t", VALUES), Code::EvaluationError, "{when}");
    }
}

#[test]
fn a_condition_that_needs_what_the_call_lacks_says_so() {
    for name in ["resource", "session", "goal"] {
        let decision = decision(&prepare(&load(&allowing("{}", &format!("{name} != 'x'"))), "t", "{}"));
        assert_eq!((decision.code, decision.required_context), (Code::MissingContext, vec![name.to_owned()]));
    }
}

#[test]
fn int_versus_float() {
    let policy = load(
        "actions: {t: {params: {n: number}}}\nrules:\n\
         - {id: big, action: t, when: params.n + 1 > 10, effect: deny}\n- {id: rest, action: t, effect: allow}",
    );
    for n in ["10", "10.0", "1e1", "10.5", "\"10\""] {
        assert_eq!(code(&policy, "t", &format!(r#"{{"n": {n}}}"#)), Code::RuleDenied, "{n}");
    }
    for n in ["3", "3.0"] {
        assert_eq!(code(&policy, "t", &format!(r#"{{"n": {n}}}"#)), Code::Allowed, "{n}");
    }
}

#[test]
fn malformed_cel() {
    let repeated = ["{", "(", "[", "!(", "-(", "a.", "1 + ", "true ? 1 : ", "f(", "a[", "x.all(y, "];
    let repeated: Vec<_> =
        repeated.iter().flat_map(|part| [300, 20_000].map(|times| part.repeat(times) + "1")).collect();
    let balanced = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    for when in ["params.n *", ")", "'open", "1e999 > 1", "99999999999999999999 > 1", &balanced]
        .into_iter()
        .chain(repeated.iter().map(String::as_str))
    {
        assert_eq!(errors(&allowing(FIELDS, when))[0].line, 9, "{when:.20}");
    }
}

#[test]
fn the_deepest_condition_that_loads_also_runs() {
    let when = format!("{}params.n{} == 5", "(".repeat(30), ")".repeat(30));
    assert_eq!(code(&load(&allowing(FIELDS, &when)), "t", VALUES), Code::Allowed);
    let when = vec!["params.n == 1"; 2000].join(" || ");
    assert_eq!(code(&load(&allowing(FIELDS, &when)), "t", VALUES), Code::NoMatchingRule);
}
