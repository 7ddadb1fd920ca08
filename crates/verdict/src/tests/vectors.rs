//! Published vectors. They are ignored unless asked for, and then read from `ASSENT_TEST_DATA`.

use assent_protocol::Json;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};
use serde_json::Value;

use crate::merkle::{Frontier, Hash, verify_consistency, verify_inclusion};
use crate::{Checkpoint, LogKey, Signer, decode_hash, encode_hash};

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
    let signer = Signer::new(&bytes(&vectors["private_key_hex"]).try_into().unwrap()).unwrap();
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

#[test]
#[ignore = "needs ASSENT_TEST_DATA"]
fn proofs_verify_exactly_where_the_published_cases_do() {
    let hash = |value: &Value| decode_hash(value.as_str().unwrap());
    let proof = |case: &Value| case["proof"].as_array().into_iter().flatten().map(hash).collect::<Option<Vec<Hash>>>();
    let number = |value: &Value| value.as_u64().unwrap();
    let inclusion = |case: &Value| {
        let (index, size) = (number(&case["leafIdx"]), number(&case["treeSize"]));
        Some(verify_inclusion(&hash(&case["leafHash"])?, index, size, &proof(case)?, &hash(&case["root"])?))
    };
    let consistency = |case: &Value| {
        let (old, size) = (number(&case["size1"]), number(&case["size2"]));
        Some(verify_consistency(old, &hash(&case["root1"])?, size, &hash(&case["root2"])?, &proof(case)?))
    };
    for (file, verify) in [("inclusion", &inclusion as &dyn Fn(&Value) -> Option<bool>), ("consistency", &consistency)]
    {
        let cases = json(&format!("merkle-rfc6962/{file}.json"));
        assert_eq!(cases.as_array().unwrap().len(), 98);
        // That one case is valid with roots of 12 bytes, which are no SHA-256 hashes.
        for case in cases
            .as_array()
            .unwrap()
            .iter()
            .filter(|case| case["name"] != "additional/sizes-are-equal-one-and-proof-is-empty")
        {
            assert_eq!(verify(case) != Some(true), case["wantErr"], "{file} {}", case["name"]);
        }
    }
}

#[test]
#[ignore = "needs ASSENT_TEST_DATA"]
fn notes_and_checkpoints_follow_c2sp() {
    for case in json("c2sp-note/vectors.json").as_array().unwrap() {
        let (note, text) = (case["note"].as_str().unwrap(), case["text"].as_str().unwrap());
        if let Some(key) = case["verifier_key"].as_str() {
            let key: LogKey = key.parse().unwrap();
            assert_eq!((key.signed_text(note), key.signed_text(&format!("x{note}"))), (Some(text), None));
        } else {
            let Checkpoint { origin, size, root } = Checkpoint::parse(text).unwrap();
            assert_eq!(
                serde_json::json!({"origin": origin, "size": size, "root_base64": encode_hash(&root)}),
                case["checkpoint"]
            );
        }
    }
}
