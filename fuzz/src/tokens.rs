//! The input is a token. Or it is two lines: a header and claims for the real key to sign, or two calls.

use std::sync::LazyLock;

use assent_protocol::{Call, Json, Limits};
use assent_verdict::{Bindings, Bound, Claims, Clock, Secrets, Signer, Token};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};
use ed25519_dalek::{Signer as _, SigningKey};
use serde_json::{Value, json};

use crate::NOW;

const SEED: [u8; 32] = [7; 32];
const REFUND: &str = r#"{"action_type":"refund","context":{"resource":"TX-1","parameters":{"n":40,"pin":["1"]}}}"#;

static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::new(&SEED).unwrap());
static GENUINE: LazyLock<String> = LazyLock::new(|| sign(&call(REFUND).unwrap()));

pub fn seeds() -> Vec<String> {
    let parts = GENUINE.split('.').take(2).map(|part| String::from_utf8(BASE64URL.decode(part).unwrap()).unwrap());
    let many = (0..90).map(|n| format!(r#""{n}token":{n},"#)).collect::<String>();
    let calls = [REFUND, &REFUND.replace("\"n\"", &(many + "\"n\"")), &REFUND.replace("TX-1", &"x".repeat(3100))];
    let pairs = calls.map(|call| format!("{call}\n{}", call.replace("40", "4.0e1")));
    [GENUINE.clone(), parts.collect::<Vec<_>>().join("\n")].into_iter().chain(pairs).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let (text, refund) = (str::from_utf8(input).ok()?, call(REFUND)?);
    let Some((first, second)) = text.split_once('\n') else {
        assert_eq!(permits(text, &refund), text == *GENUINE, "a forged token");
        return Some(());
    };
    if let Some(judged) = call(first) {
        let (token, run) = (sign(&judged), call(second)?);
        let is_same =
            (&judged.action, &judged.resource, &judged.parameters) == (&run.action, &run.resource, &run.parameters);
        assert!(token.len() <= 4096 && permits(&token, &judged));
        assert_eq!(permits(&token, &run), is_same, "what runs is not what was judged");
        return Some(());
    }
    // Signing is slow, so text that cannot be a token's is left out.
    let read = |part| Json::parse(part, 64).ok().map(|json| serde_json::from_str::<Value>(&json.to_string()).ok());
    let (header, claims) = (read(first.as_bytes())??, read(second.as_bytes())??);
    let signed = format!("{}.{}", BASE64URL.encode(first), BASE64URL.encode(second));
    let signature = BASE64URL.encode(SigningKey::from_bytes(&SEED).sign(signed.as_bytes()).to_bytes());
    permits(&format!("{signed}.{signature}"), &refund).then(|| {
        assert!(header["alg"] == "EdDSA" && header["typ"] == "verdict+jwt");
        assert!(claims["verdict"] == "allow" || claims["verdict"] == "rewrite");
        assert!(claims["exp"].as_i64().unwrap() > NOW.as_second());
        assert!(claims["iat"].as_i64().unwrap() <= NOW.as_second());
        assert!(claims["authorization"]["action"] == "refund" && claims["authorization"]["resource"] == "TX-1");
    })
}

fn call(text: &str) -> Option<Call> {
    Call::parse(text.as_bytes(), &Limits::DEFAULT).ok()
}

fn sign(call: &Call) -> String {
    let (Call { action, resource, parameters, facts, .. }, now) = (call.clone(), NOW.as_second());
    let claims = json!({"iss": "i", "sub": "a", "jti": "1", "iat": now, "exp": now + 60, "verdict": "allow", "policy_version": 1});
    let secrets =
        Secrets { resource: false, parameter: &|name| name == "pin" || name.ends_with("token"), fact: &|_| false };
    let bound = Bound::new(action, resource, &parameters, &facts, &secrets, [3; 16]);
    SIGNER.sign(serde_json::from_value::<Claims>(claims).unwrap().about(bound)).unwrap()
}

fn permits(token: &str, call: &Call) -> bool {
    let clock = Clock { now: NOW.as_second(), leeway: 0 };
    let authentic = Token::parse(token).and_then(|token| token.authenticate(Some(SIGNER.public_key()), clock));
    authentic.and_then(|authentic| authentic.permits(&Bindings::from(call.clone()))).is_ok()
}
