use std::time::Duration;

use assent_protocol::Verdict;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rust_decimal::Decimal;

use super::*;
use crate::Tally;
use crate::cel::Fault;

const FIELDS: &str = "{n: number, s: string, b: boolean, l: {type: list, of: number}, m: {type: map, of: string}, at: timestamp, \
                      to: emails, p: path, o: {type: object, fields: {x: {type: number, optional: true}}}, z: {type: list, of: any}}";

fn rule() -> impl Strategy<Value = String> {
    let conditions =
        ["true", "params.n > 3", "params.n <= 6", "6 / params.n > 1", "resource == 'r'", "params.s == 'a'"];
    let parts = (
        select(&["t", "t*", "'*'", "u"][..]),
        select(&["allow", "escalate", "deny"][..]),
        select(conditions.to_vec()),
        any::<bool>(),
    );
    parts.prop_map(|(action, effect, when, for_role)| {
        let when = if action == "u" { "true" } else { when };
        format!("action: {action}, effect: {effect}, when: \"{when}\"{}", if for_role { ", roles: [x]" } else { "" })
    })
}

fn judge(rules: &[String], fallback: &str, action: &str, n: i64) -> Verdict {
    let rules: String = rules.iter().enumerate().map(|(id, rule)| format!("\n- {{id: r{id}, {rule}}}")).collect();
    let policy = load(&format!(
        "fallback: {fallback}\nroles: {{x: }}\nactions: {{t: {{params: {{n: number, s: string}}}}}}\nrules:{rules}"
    ));
    let prepared = prepare(&policy, action, &format!(r#"{{"n": {n}, "s": "a"}}"#));
    assert_eq!(Sandbox::default().explain(&prepared).decision.code, decision(&prepared).code);
    decision(&prepared).verdict
}

/// Expressions put together with no regard for types.
fn expression() -> impl Strategy<Value = String> {
    let leaves = "1 0 2.5 'a' '7' true [] [1] ['a'] {'a':1} now duration('1h') x params params.n params.s params.b params.l params.m \
                  params.at params.to params.p params.o params.o.x params.z params.m.k agent.roles risk.verb has(params.o.x) x.domain";
    let forms = "(A+B) (A-B) (A*B) (A/B) (A==B) (A!=B) (A<B) (A>=B) (A&&B) (A||B) (A?B:A) (params.b?A:B) (A\tin\tB) A[B] [A,B] !A -A size(A) \
                 string(A) int(A) A.all(x,B) A.exists(x,x==B) A.map(x,B) A.filter(x,B) A.contains(B) A.split(B) A.under('/a') A.getHours()";
    select(leaves.split_whitespace().map(str::to_owned).collect::<Vec<_>>()).prop_recursive(3, 8, 2, move |inner| {
        (select(forms.split(' ').filter(|form| !form.is_empty()).collect::<Vec<_>>()), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('A', "\0").replace('B', &b).replace('\0', &a))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_order_of_rules_never_changes_a_verdict(
        (rules, shuffled) in prop::collection::vec(rule(), 0..6).prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
        fallback in select(&["deny", "escalate", "risk"][..]), action in select(&["t", "u", "get_x"][..]), n in 0..9i64,
    ) {
        prop_assert_eq!(judge(&rules, fallback, action, n), judge(&shuffled, fallback, action, n));
    }

    #[test]
    fn adding_a_deny_rule_never_allows_more(
        mut rules in prop::collection::vec(rule(), 0..5), extra in rule(),
        fallback in select(&["deny", "escalate", "risk"][..]), action in select(&["t", "u", "get_x"][..]), n in 0..9i64,
    ) {
        let before = judge(&rules, fallback, action, n);
        rules.insert(0, extra.replace("allow", "deny").replace("escalate", "deny"));
        prop_assert!([before, Verdict::Deny].contains(&judge(&rules, fallback, action, n)));
    }

    #[test]
    fn a_policy_that_loads_never_meets_a_type_error(expressions in prop::collection::vec(expression(), 12)) {
        let values = r#"{"n": "2", "s": "a", "b": true, "l": [0, 1], "m": {"k": "v"}, "at": "2027-01-01T00:00:00Z", "to": "a@b.c",
                         "p": "/a/b", "o": {"x": 1}, "z": [1, "a"]}"#;
        for expression in expressions {
            let Ok((policy, _)) = Policy::load(&allowing(FIELDS, &format!("size([{expression}]) == 1")), &Limits::DEFAULT) else { continue };
            let reason = decision(&prepare(&Arc::new(policy), "t", values)).reason;
            prop_assert!(!reason.contains(&Fault::WrongType.to_string()), "{}", expression);
        }
    }

    #[test]
    fn a_charge_lasts_its_window_and_at_most_a_sixtieth_more(window in 1..100_000u64, gaps in prop::collection::vec(0..40u32, 1..300)) {
        let (window, mut tally, mut now, mut charges) = (Duration::from_secs(window), Tally::default(), NOW, Vec::new());
        for gap in gaps {
            now += Duration::from_micros((window * gap / 1000).as_micros() as u64);
            tally.charge(Decimal::ONE, now, Some(window));
            charges.push(now);
            let within = |span: Duration| Decimal::from(charges.iter().filter(|time| now < **time + span).count());
            prop_assert!((within(window)..=within(window + window / 60)).contains(&tally.total(now, Some(window))));
            prop_assert!(tally.to_bytes().len() <= 61 * 32);
        }
        prop_assert_eq!(tally.total(tally.expiry(Some(window)).unwrap(), Some(window)), Decimal::ZERO);
        prop_assert_eq!(Tally::from_bytes(&tally.to_bytes()), Some(tally));
    }
}
