use assent_protocol::User;

use super::*;

const POLICY: &str = "
roles: {finance: {}}
issuers:
  staff: {url: 'https://staff.test', audience: assent, roles: realm.roles, claims: {level: integer}}
  guests: {url: 'https://guests.test', audience: assent}
rules:
  - {id: pay, action: pay, roles: finance, effect: allow}
  - {id: senior, action: sign, when: has(user.level) && user.level > 2 && user.issuer == 'staff', effect: allow}
  - {id: own, action: read, when: resource == user.sub, effect: allow}
  - {id: counted, action: ['once', 'chat'], effect: allow}
meters:
  - {id: once, action: once, per: user.sub, max: 1}
  - {id: chat, action: chat, per: session, max: 1}
";

fn for_user(policy: &Arc<Policy>, action: &str, claims: &str) -> Prepared {
    let user = (!claims.is_empty()).then(|| User::of(serde_json::from_str(claims).unwrap()).unwrap().into());
    let (resource, session) = (Some("u1".into()), Some("s".into()));
    let call = Call { action: action.into(), resource, session, user, ..Call::default() };
    policy.prepare(call.into(), &setting(r#"{"id": "a"}"#), NOW)
}

#[test]
fn conditions_and_roles_come_from_the_issuers_declared_claims() {
    let policy = load(POLICY);
    for (action, claims, code) in [
        ("pay", r#"{"sub": "u1", "realm": {"roles": ["finance", 7]}}"#, Code::Allowed),
        ("pay", r#"{"sub": "u1", "realm.roles": "finance"}"#, Code::Allowed),
        ("pay", r#"{"sub": "u1", "iss": "guests", "realm": {"roles": ["finance"]}}"#, Code::NoMatchingRule),
        ("pay", r#"{"sub": "u1", "iss": "https://other.test"}"#, Code::InvalidContext),
        ("sign", r#"{"sub": "u1", "level": 3}"#, Code::Allowed),
        ("sign", r#"{"sub": "u1", "level": "high"}"#, Code::InvalidContext),
        ("sign", r#"{"sub": "u1", "iss": "guests", "level": 3, "issuer": "staff"}"#, Code::NoMatchingRule),
        ("read", r#"{"sub": "u1"}"#, Code::Allowed),
        ("read", "", Code::MissingContext),
    ] {
        assert_eq!(decision(&for_user(&policy, action, claims)).code, code, "{action} {claims}");
    }
    let unverified = prepare_as(&policy, &setting(r#"{"id": "a"}"#), "chat", r#"{"user_token": "t", "session": "s"}"#);
    assert_eq!(decision(&unverified).code, Code::InvalidContext);
}

#[test]
fn each_person_has_their_own_totals_even_with_one_subject_at_two_issuers() {
    let (policy, mut sandbox) = (load(POLICY), Sandbox::default());
    for action in ["once", "chat"] {
        for expected in [Code::Allowed, Code::BudgetExceeded] {
            for claims in [r#"{"sub": "u1"}"#, r#"{"sub": "u2"}"#, r#"{"sub": "u1", "iss": "guests"}"#] {
                assert_eq!(sandbox.resolve(&for_user(&policy, action, claims)).0.code, expected);
            }
        }
    }
}

#[test]
fn an_issuer_and_its_claims_are_checked_at_load() {
    for (from, to, cause) in [
        ("audience: assent}", "}", "needs `audience`"),
        ("https://guests.test", "guests.test", "not an issuer's URL"),
        ("https://guests.test", "https://staff.test", "two issuers"),
        ("user.sub, effect", "user.email, effect", "unknown claim `email`"),
        ("has(user.level) && ", "", "is not declared for `guests`"),
        ("== 'staff'", "== 'staf'", "staf"),
    ] {
        let found = errors(&POLICY.replace(from, to));
        assert!(found[0].message.contains(cause), "{found:?}");
    }
}

#[test]
fn a_tool_that_a_users_role_could_open_is_not_hidden() {
    let is_possible = |policy: &str, action: &str| {
        let offer = assent_protocol::Offer { action: action.into(), annotations: Default::default() };
        load(policy).prospect(offer, &setting(r#"{"id": "a"}"#), NOW).possible
    };
    assert!(is_possible(POLICY, "pay"));
    assert!(!is_possible(POLICY, "other"));
    assert!(!is_possible(&POLICY.replace("roles: realm.roles, ", ""), "pay"));
}
