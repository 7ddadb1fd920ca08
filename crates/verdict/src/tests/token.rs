use assent_protocol::{Json, Object, Verdict};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Bindings, Bound, Claims, Clock, Failure, Secrets, Signer, Token, VerifyError};

const NOW: i64 = 1_800_000_000;

fn signer() -> Signer {
    Signer::new(&[7; 32]).unwrap()
}

fn bindings(value: Value) -> Bindings {
    Bindings::from_json(Json::parse(value.to_string().as_bytes(), 64).unwrap()).unwrap()
}

fn refund() -> Bindings {
    bindings(json!({"action": "refund", "resource": "TX-1", "parameters": {"amount": 40, "pin": "8642"}}))
}

fn claims(verdict: Verdict, call: &Bindings) -> Claims {
    let Bindings { action, resource, parameters, facts, .. } = call.clone();
    let secrets = Secrets { resource: false, parameter: &|name| name == "pin", fact: &|_| false };
    let claims = Claims {
        on_behalf_of: None,
        iss: "https://assent.example.com/tenants/acme".into(),
        sub: "desk".into(),
        jti: "1".into(),
        iat: NOW,
        exp: NOW + 60,
        verdict,
        policy_version: 1,
        authorization: None,
        request: None,
        observed: None,
    };
    claims.about(Bound::new(action, resource, &parameters, &facts, &secrets, [3; 16]))
}

fn allow(call: &Bindings) -> String {
    signer().sign(claims(Verdict::Allow, call)).unwrap()
}

fn verify_at(now: i64, token: &str, expected: &Bindings) -> Result<(), VerifyError> {
    let clock = Clock { now, leeway: Clock::DEFAULT_LEEWAY };
    Token::parse(token)?.authenticate(Some(signer().public_key()), clock)?.permits(expected)
}

fn failure(token: &str, expected: &Bindings) -> Option<Failure> {
    verify_at(NOW, token, expected).err().map(|error| error.failure)
}

fn payload(token: &str) -> Value {
    serde_json::from_slice(&BASE64URL.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

#[test]
fn the_bindings_and_the_token_cover_each_other() {
    let token = allow(&refund());
    let same = json!({"action": "refund", "resource": "TX-1", "parameters.amount": 40.0, "parameters.pin": "8642"});
    assert_eq!(failure(&token, &bindings(same.clone())), None);

    let changes = [("action", json!("Refund")), ("resource", json!(null)), ("parameters.amount", json!("40"))];
    let additions = [("parameters.pin", json!("8643")), ("parameters.note", json!(null)), ("facts.x", json!(1))];
    for (name, value) in changes.into_iter().chain(additions) {
        let mut other = same.clone();
        other[name] = value;
        assert_eq!(failure(&token, &bindings(other)), Some(Failure::BindingMismatch), "{name}");
    }
    for name in ["amount", "pin"] {
        let mut fewer = refund();
        fewer.parameters.remove(name);
        assert_eq!(failure(&token, &fewer), Some(Failure::BindingMismatch), "{name}");
    }
    assert_eq!(failure(&token, &Bindings { actor: Some("other".into()), ..refund() }), Some(Failure::ActorMismatch));
}

#[test]
fn what_follows_parameters_is_one_name() {
    let token = allow(&bindings(json!({"action": "a", "parameters": {"x": {"y": 1}}})));
    assert_eq!(failure(&token, &bindings(json!({"action": "a", "parameters.x.y": 1}))), Some(Failure::BindingMismatch));
}

#[test]
fn bindings_that_make_no_sense_are_errors() {
    for text in
        [r#"{}"#, r#"{"action": "a", "amount": 1}"#, r#"{"action": "a", "parameters": {"x": 1}, "parameters.x": 1}"#]
    {
        assert!(Bindings::from_json(Json::parse(text.as_bytes(), 64).unwrap()).is_err(), "{text}");
    }
}

#[test]
fn a_secret_is_not_in_the_token() {
    assert_eq!(payload(&allow(&refund()))["authorization"]["parameters"], json!({"amount": 40}));
}

#[test]
fn a_refusal_authorizes_nothing() {
    for verdict in [Verdict::Deny, Verdict::Escalate] {
        let token = signer().sign(claims(verdict, &refund())).unwrap();
        assert!(payload(&token).get("authorization").is_none());
        assert_eq!(failure(&token, &refund()), Some(Failure::OutcomeNotAllowed));
    }
}

#[test]
fn expiry_has_no_leeway() {
    let token = allow(&refund());
    assert!(verify_at(NOW + 59, &token, &refund()).is_ok());
    assert_eq!(verify_at(NOW + 60, &token, &refund()).unwrap_err().failure, Failure::Expired);
}

#[test]
fn only_a_verdict_header_is_accepted() {
    let claims = payload(&allow(&refund())).to_string();
    for header in [
        json!({"alg": "none", "typ": "verdict+jwt", "kid": "k"}),
        json!({"alg": "EdDSA", "typ": "JWT", "kid": "k"}),
        json!({"alg": "EdDSA", "typ": "verdict+jwt"}),
        json!({"alg": "EdDSA", "typ": "verdict+jwt", "kid": "k", "crit": ["b64"]}),
    ] {
        let token = signer().jws(&BASE64URL.encode(header.to_string()), claims.as_bytes());
        assert_eq!(failure(&token, &refund()), Some(Failure::MalformedToken), "{header}");
    }
}

fn values() -> impl Strategy<Value = Object> {
    let value = prop_oneof![any::<i64>().prop_map(Json::from), ".{0,40}|[\0-\x1f]{900}|a{2000}".prop_map(Json::String)];
    prop::collection::btree_map("[a-z.]{1,60}", value, 0..40).prop_map(Object::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_call_fits_4_kib_and_binds_exactly(
        parameters in values(), facts in values(), resource in "r{1,9}|\0{900}|r{4096}", pick in any::<prop::sample::Index>()
    ) {
        let call = Bindings { action: "\0".repeat(256), resource: Some(resource), parameters, facts, ..Bindings::default() };
        let token = allow(&call);
        prop_assert!(token.len() <= 4096);
        prop_assert_eq!(failure(&token, &call), None);

        let mut changed = call.clone();
        match changed.parameters.values_mut().nth(pick.index(40)) {
            Some(value) => *value = Json::Null,
            None => changed.resource = Some("other".into()),
        }
        prop_assert_eq!(failure(&token, &changed), Some(Failure::BindingMismatch));
    }

    #[test]
    fn a_token_with_any_character_changed_fails(at in any::<prop::sample::Index>(), to in "[A-Za-z0-9_.-]") {
        let mut token = allow(&refund());
        let at = at.index(token.len());
        prop_assume!(token.get(at..=at) != Some(&to));
        token.replace_range(at..=at, &to);
        prop_assert!(failure(&token, &refund()).is_some());
    }
}
