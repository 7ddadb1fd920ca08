//! Published vectors. They are ignored unless asked for, and then read from `ASSENT_TEST_DATA`.

use assent_protocol::Json;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};
use serde_json::Value;

use crate::Signer;
use crate::merkle::Frontier;

fn data(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/{name}", std::env::var("ASSENT_TEST_DATA").unwrap())).unwrap()
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&data(name)).unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

#[test]
#[ignore = "needs ASSENT_TEST_DATA"]
fn signatures_and_thumbprints_follow_rfc_8037() {
    let vectors = json("jose-rfc8037/vectors.json");
    let jws = |name: &str| vectors["jws"][name].as_str().unwrap();
    let signer = Signer::new(&bytes(&vectors["private_key_hex"]).try_into().unwrap());
    let key = signer.public_key();

    assert_eq!(key.kid(), vectors["thumbprint"]["base64url"]);
    assert_eq!(serde_json::to_value(key.jwk()).unwrap()["x"], vectors["public_jwk"]["x"]);
    assert_eq!(signer.jws(&BASE64URL.encode(jws("protected_header")), jws("payload").as_bytes()), jws("compact"));
    assert!(key.verifies(jws("signing_input").as_bytes(), &bytes(&vectors["jws"]["signature_hex"])));
}

#[test]
#[ignore = "needs ASSENT_TEST_DATA"]
fn canonical_json_follows_rfc_8785() {
    for name in ["arrays", "french", "structures", "unicode", "values", "weird"] {
        let input = Json::parse(&data(&format!("jcs/input/{name}.json")), 64).unwrap();
        assert_eq!(input.canonical().into_bytes(), data(&format!("jcs/output/{name}.json")), "{name}");
    }
    for case in json("jcs/numbers.json").as_array().unwrap() {
        let double = f64::from_be_bytes(bytes(&case["ieee754_hex"]).try_into().unwrap());
        assert_eq!(Json::parse(format!("{double:e}").as_bytes(), 1).unwrap().canonical(), case["expected"]);
    }
}

#[test]
#[ignore = "needs ASSENT_TEST_DATA"]
fn the_tree_follows_rfc_6962() {
    let tree = json("merkle-rfc6962/tree.json");
    let mut frontier = Frontier::default();
    assert_eq!(frontier.root().to_vec(), bytes(&tree["roots_by_size_hex"][0]));
    for (index, input) in tree["leaf_inputs_hex"].as_array().unwrap().iter().enumerate() {
        let completed = frontier.append(&bytes(input));
        frontier = Frontier::restore(frontier.size(), frontier.roots()).unwrap();
        assert_eq!(completed[0].to_vec(), bytes(&tree["leaf_hashes_hex"][index]));
        assert_eq!(frontier.root().to_vec(), bytes(&tree["roots_by_size_hex"][index + 1]));
    }
    assert_eq!(frontier.size(), 8);
}
