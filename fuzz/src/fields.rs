//! The input is a value, as JSON or as bare text. It is sent as a field of each type.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use assent_policy::{Policy, Sandbox};
use assent_protocol::{Call, Json, Object};
use serde_json::Value;

use crate::NOW;
use crate::policy::{judge, load, setting};

const SECRET: &str = "hunter2";

static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    let source = r#"
actions:
  number: {params: {v: {type: number, min: 0}}}
  time: {params: {v: timestamp}}
  mail: {params: {v: emails}}
  url: {params: {v: url}}
  path: {params: {v: {type: path, base: /srv}}}
  nested:
    params:
      v:
        type: object
        fields:
          pin: {type: string, secret: true, optional: true, pattern: '\w+', max_length: 9}
          all: {type: list, optional: true, of: {type: map, of: {type: integer}}}
rules:
  - {id: number, action: number, effect: allow, when: params.v <= 100}
  - {id: time, action: time, effect: allow, when: 'params.v < timestamp("2028-01-01T00:00:00Z")'}
  - {id: mail, action: mail, effect: allow, when: 'params.v.all(to, to.domain == "example.com")'}
  - {id: url, action: url, effect: allow, when: 'params.v.host == "example.com" && params.v.path.startsWith("/a/")'}
  - {id: path, action: path, effect: allow, when: 'params.v.under("/srv")'}
  - {id: nested, action: nested, effect: allow, when: 'has(params.v.pin) && params.v.pin != ""'}"#;
    load(source).unwrap()
});

pub fn seeds() -> Vec<String> {
    let seeds = [
        "99.5e0",
        r#""12""#,
        "[-0, 1E-7, 123456789012345678901234567890, true, null, \"\\ud83d\\ude00\\n\"]",
        "2027-01-31T09:00:00.25-03:30",
        "A B <a@example.com>, \"b@example.com\" <b@example.com>; c@example.com (c)",
        r#"["a@example.com", "b@example.org"]"#,
        "https://example.com:8443/a/%7Eb;c/%2e.d?e#f",
        "postgres://me:pass@[::1]/a",
        "/srv/a/../b//./c",
        "a/../../srv/b",
        r#"{"pin": "hunter2", "all": [{"a": 1, "api_key": 2}, {}]}"#,
    ];
    seeds.map(Into::into).into()
}

pub fn check(input: &[u8]) -> Option<()> {
    let value = match Json::parse(input, 32) {
        Ok(value) => check_json(input, value),
        Err(_) => str::from_utf8(input).ok()?.into(),
    };
    let call = |action: &str| Call {
        action: action.into(),
        parameters: Object::from([("v".into(), value.clone())]),
        ..Call::default()
    };
    let allows = |action| judge(&POLICY, call(action)).verdict.permits();
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);

    // What is allowed has to be within its rule as another reader takes it.
    assert!(!allows("number") || (0.0..=100.0).contains(&text.parse::<f64>().unwrap()));
    assert!(!allows("time") || *text < *"2028-01-03");
    assert!(!allows("mail") || text.split('@').skip(1).all(is_our_domain));
    assert!(!allows("path") || resolve(&Path::new("/srv").join(&text)).starts_with("/srv"));
    if allows("url") {
        let (url, host) = (url::Url::parse(&text).unwrap(), text.split('/').nth(2).unwrap());
        assert!(is_our_domain(host) && is_our_domain(url.host_str().unwrap()) && !host.contains('@'));
        assert!(resolve(Path::new(&url.path().replace("%61", "a"))).starts_with("/a"));
    }

    let prepared = POLICY.prepare(call("nested").into(), &setting(), NOW);
    let shown = format!("{:?} {:?}", prepared.parameters().to_object(), Sandbox::default().explain(&prepared));
    let mut others = value.as_object().cloned().unwrap_or_default();
    others.remove("pin");
    assert!(!shown.contains(SECRET) || format!("{others:?}").contains(SECRET), "{shown}");
    Some(())
}

/// Another parser reads the same, and so does ours from either way of writing it.
fn check_json(input: &[u8], value: Json) -> Json {
    let (written, canonical) = (value.to_string(), value.canonical());
    for text in [&written, &canonical] {
        // An integer too large for a double is written with an exponent, which is refused.
        let Ok(again) = Json::parse(text.as_bytes(), 32) else { return value };
        assert_eq!((&again, &again.canonical()), (&value, &canonical));
    }
    let theirs = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap().to_string().replace("-0.0", "0");
    assert_eq!(theirs(input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(input)), theirs(written.as_bytes()));
    assert!(written.contains('\\') || written.len() <= value.size());
    value
}

fn is_our_domain(text: &str) -> bool {
    let domain = text.split(|c: char| !c.is_alphanumeric() && !".-".contains(c)).next().unwrap();
    domain.trim_end_matches('.').eq_ignore_ascii_case("example.com")
}

fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = resolved.pop(),
            _ => resolved.push(part),
        }
    }
    resolved
}
