//! The input is `?` and a condition, or a policy with its test file after a NUL.

use std::sync::Arc;

use assent_document::{Report, flow, parse, render};
use assent_policy::{Edit, Policy, Sandbox, Setting, Suite, rules_of};
use assent_protocol::{Call, Code, Decision, Json, Limits, RuleResult, Verdict};

use crate::NOW;

const PARAMS: &str = "{n: number, s: string, b: boolean, t: timestamp, e: emails, u: url, p: path, \
    k: {type: enum, values: [x, y]}, o: {type: string, optional: true}, l: {type: list, of: number}, \
    m: {type: map, of: string}, r: {type: object, fields: {a: integer}}}";

const ARGUMENTS: &str = r#"{"n": 2.5, "s": "é, a", "b": true, "t": "2027-03-28T01:30:00+01:00", "e": "A <a@b.c>",
    "u": "https://b.c/d", "p": "/srv/.env", "k": "x", "l": [0, -1, 79228162514264337593543950335], "m": {"a": ""},
    "r": {"a": 7}}"#;

const CONDITIONS: &str = r#"params.n * 2 - 1 / params.r.a <= 100 % 7 && -params.n < int("4") + double(1e3)
has(params.o) && params.o != "" || !params.b ? size(params.s) > 0x1 : params.k in ["x", 'y']
params.s.split(",").map(x, x.trim().upperAscii() + string(params.n)).exists_one(x, x.matches("^[A-Z]\\d+.*$"))
params.s.lowerAscii().contains(r"\a") || resource.startsWith("a") || action.endsWith(session)
params.l.filter(x, x >= 0).all(x, params.l.exists(y, x + y > params.l[1])) && [1, 2] + params.l != []
"a" in params.m && params.m["a"] == params.m.a && params.m.all(k, k.size() == 1u)
params.e.all(to, to.domain == params.u.host) && params.p.under("/srv") && params.p.glob("**/.{env,git}*")
now - params.t > duration("1h30m") && (params.t + duration("-24h")).getDayOfWeek("Europe/Paris") < now.getHours()
timestamp("2027-01-31T09:00:00.5Z").getFullYear("UTC") == 2027 && string(now + duration("1.5s")) > "2"
risk.verb == "read" && !risk.protected && "default" in agent.roles && tokens + risk.count < meters.spent"#;

pub fn seeds() -> Vec<String> {
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples")).unwrap();
    let with_tests = |path: &str| {
        let policy = std::fs::read_to_string(format!("{}.yaml", path.strip_suffix(".test.yaml")?)).ok()?;
        Some(format!("{policy}\0{}", std::fs::read_to_string(path).ok()?))
    };
    let examples = examples.filter_map(|file| with_tests(file.unwrap().path().to_str()?));
    let small = [
        "fallback: risk\nprotected: [p*]\0{action: db.drop_all, resource: prod, params: {ids: [1, 2]}}",
        "rules:\n- &r {id: a, action: 'a*', effect: allow}\n- {<<: *r, id: b, effect: deny}\0action: ab",
        r#"{"rules": [{"id": "a", "action": ["*b"], "effect": "escalate"}], "goals": {"g": {"actions": ["a"]}}}"#,
    ];
    examples.chain(small.map(Into::into)).chain(CONDITIONS.lines().map(|condition| format!("?{condition}"))).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    if let Some(condition) = text.strip_prefix('?') {
        return check_condition(condition);
    }
    let (source, tests) = text.split_once('\0').unwrap_or((text, ""));
    if let Err(errors) = Suite::load(tests) {
        assert!(!render(&errors, "tests", tests).is_empty());
    }
    let document = read(source)?;
    assert_eq!(read(&flow(&document)), Some(document), "what is written does not read back");
    let policy = load(source)?;
    check_edits(source);
    judge_all(&policy, &read(tests)?);
    Some(())
}

fn read(source: &str) -> Option<Json> {
    parse(&Report::new(source), &Limits { policy_bytes: 1 << 20, ..Limits::DEFAULT }).map(|root| root.json())
}

pub fn load(source: &str) -> Option<Arc<Policy>> {
    let loaded = Policy::load(source, &Limits::DEFAULT);
    let diagnostics = loaded.as_ref().map_or_else(|errors| errors, |(_, warnings)| warnings);
    assert!(loaded.is_ok() || !diagnostics.is_empty(), "refused without a cause");
    assert!(!render(diagnostics, "policy", source).contains('\u{1b}'), "an error can steer a terminal");
    Some(loaded.ok()?.0.into())
}

fn check_edits(source: &str) {
    let rules = rules_of(source);
    let Some(Json::Object(rule)) = rules.last() else { return };
    let Some(id) = rule.get("id").and_then(Json::as_str) else { return };
    if let Ok(same) = Edit::Replace(id.into(), rule.clone()).apply(source) {
        assert_eq!(rules_of(&same), rules);
    }
    if let Ok(back) = Edit::Delete(id.into()).apply(source).and_then(|less| Edit::Add(rule.clone()).apply(&less)) {
        assert_eq!(rules_of(&back), rules);
    }
}

/// A condition and its negation are never both true, and one that fails lets nothing through under any effect.
fn check_condition(condition: &str) -> Option<()> {
    let (plain, negated) = (Json::from(condition), Json::String(format!("!({condition}\n)")));
    let policy = load(&format!(
        "actions: {{'*': {{params: {PARAMS}}}}}
meters: [{{id: spent, action: other, window: 1h}}]
rules:
- {{id: if, action: if, effect: allow, when: {plain}}}
- {{id: else, action: else, effect: allow, when: {negated}}}
- {{id: all, action: unless, effect: allow}}
- {{id: unless, action: unless, effect: deny, when: {plain}}}"
    ))?;
    if ["action", "risk"].iter().any(|name| condition.contains(name)) {
        // These differ among the three calls.
        judge(&policy, call("if", ARGUMENTS));
        return Some(());
    }
    let codes = ["if", "else", "unless"].map(|action| judge(&policy, call(action, ARGUMENTS)).code);
    match codes {
        [Code::Allowed, Code::NoMatchingRule, Code::RuleDenied]
        | [Code::NoMatchingRule, Code::Allowed, Code::Allowed] => {}
        [Code::EvaluationError, Code::EvaluationError, Code::EvaluationError] => {}
        [Code::MissingContext, Code::MissingContext, Code::MissingContext] => {}
        _ => panic!("{codes:?}"),
    }
    Some(())
}

fn call(action: &str, arguments: &str) -> Call {
    Call::of(action, [("parameters", Json::parse(arguments.as_bytes(), 64).ok())]).unwrap()
}

fn judge_all(policy: &Arc<Policy>, tests: &Json) {
    match tests {
        Json::Array(items) => items.iter().for_each(|item| judge_all(policy, item)),
        Json::Object(step) => match step.get("action").and_then(Json::as_str) {
            Some(action) => {
                let keys =
                    [("parameters", "params"), ("facts", "facts"), ("resource", "resource"), ("session", "session")];
                let call = Call::of(action, keys.map(|(key, written)| (key, step.get(written).cloned())));
                call.into_iter().for_each(|call| drop(judge(policy, call)));
            }
            None => step.values().for_each(|value| judge_all(policy, value)),
        },
        _ => {}
    }
}

pub fn setting() -> Setting {
    Setting::enforcing(serde_json::from_str(r#"{"id": "a", "roles": ["support"]}"#).unwrap())
}

/// No call gets past a rule that failed or that forbids it, and running out of steps can only deny.
pub fn judge(policy: &Arc<Policy>, call: Call) -> Decision {
    let call = Arc::new(call);
    let explain =
        |steps| Sandbox::default().explain(&policy.prepare(call.clone(), &Setting { steps, ..setting() }, NOW));
    let (full, hurried) = (explain(20_000), explain(6));
    for rule in full.rules.iter().filter(|_| full.decision.verdict.permits()) {
        let stops = rule.result == RuleResult::Matched && matches!(rule.effect, Verdict::Deny | Verdict::Escalate);
        assert!(!stops && rule.result != RuleResult::Failed, "{full:?}");
    }
    assert!(hurried.decision == full.decision || hurried.decision.code == Code::EvaluationError, "{hurried:?}");
    full.decision
}
