//! A call as a token holds it: in the clear where that is safe and short, else by salted digest.

use std::collections::BTreeMap;

use assent_protocol::{Json, Object, quoted};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A longer parameter or fact is bound by digest.
const LONGEST_CLEAR_VALUE: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bound {
    pub action: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(default)]
    pub parameters: Object,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub facts: Object,
    /// Apart from the clear values, so that no value can pose as a digest.
    #[serde(default, skip_serializing_if = "Digests::is_empty")]
    digests: Digests,
}

/// Whether the resource, or the parameter or fact of a given name, holds a secret.
pub struct Secrets<'a> {
    pub resource: bool,
    pub parameter: &'a dyn Fn(&str) -> bool,
    pub fact: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Digests {
    salt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource: Option<String>,
    #[serde(default, skip_serializing_if = "Hidden::is_empty")]
    parameters: Hidden,
    #[serde(default, skip_serializing_if = "Hidden::is_empty")]
    facts: Hidden,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Hidden {
    /// The digests of the values that are not in the clear.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    each: BTreeMap<String, String>,
    /// In place of everything else: the digest of the object that maps every name to its value's digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    all: Option<String>,
}

impl Bound {
    /// `salt` has to be random, and new for each token.
    pub fn new(
        action: String,
        mut resource: Option<String>,
        parameters: &Object,
        facts: &Object,
        secrets: &Secrets,
        salt: [u8; 16],
    ) -> Self {
        let salt = BASE64URL.encode(salt);
        let (parameters, hidden_parameters) = Hidden::split(parameters, secrets.parameter, &salt);
        let (facts, hidden_facts) = Hidden::split(facts, secrets.fact, &salt);
        let hidden_resource = resource.take_if(|_| secrets.resource).map(|secret| digest(&salt, &Json::String(secret)));
        let digests = Digests { parameters: hidden_parameters, facts: hidden_facts, resource: hidden_resource, salt };
        Self { action, resource, parameters, facts, digests }
    }

    /// Binds one more part as a single digest. False when none is left.
    pub(crate) fn shrink(&mut self) -> bool {
        let Digests { salt, resource, parameters, facts } = &mut self.digests;
        if let Some(long) = self.resource.take_if(|resource| resource.len() > LONGEST_CLEAR_VALUE) {
            *resource = Some(digest(salt, &Json::String(long)));
            return true;
        }
        parameters.collapse(&mut self.parameters, salt)
            || facts.collapse(&mut self.facts, salt)
            || self.resource.take().map(|clear| *resource = Some(digest(salt, &Json::String(clear)))).is_some()
    }

    pub(crate) fn check_resource(&self, expected: Option<&str>) -> Result<(), String> {
        let same = match (expected, self.resource.as_deref(), &self.digests.resource) {
            (None, None, None) => true,
            (None, ..) => return Err("the verdict names a resource, and the bindings do not".into()),
            (Some(_), None, None) => return Err("the bindings name a resource, and the verdict does not".into()),
            (Some(expected), _, Some(bound)) => digest(&self.digests.salt, &expected.into()) == *bound,
            (expected, clear, None) => expected == clear,
        };
        if same { Ok(()) } else { Err("the verdict is for another resource".into()) }
    }

    pub(crate) fn check_parameters(&self, expected: &Object) -> Result<(), String> {
        let Digests { salt, parameters: hidden, .. } = &self.digests;
        hidden.check(&self.parameters, expected, salt, "parameter")?;
        match self.parameters.keys().chain(hidden.each.keys()).find(|name| !expected.contains_key(name)) {
            Some(name) => Err(format!("the verdict has the parameter {}, and the bindings do not", quoted(name))),
            None => Ok(()),
        }
    }

    pub(crate) fn check_facts(&self, expected: &Object) -> Result<(), String> {
        if expected.is_empty() {
            return Ok(());
        }
        self.digests.facts.check(&self.facts, expected, &self.digests.salt, "fact")
    }
}

impl Digests {
    fn is_empty(&self) -> bool {
        self.resource.is_none() && self.parameters.is_empty() && self.facts.is_empty()
    }
}

impl Hidden {
    /// The values that stay in the clear, and the others.
    fn split(values: &Object, is_secret: &dyn Fn(&str) -> bool, salt: &str) -> (Object, Self) {
        let mut each = BTreeMap::new();
        let clear = values.iter().filter_map(|(name, value)| {
            let is_clear = !is_secret(name) && value.size() <= LONGEST_CLEAR_VALUE;
            each.extend((!is_clear).then(|| (name.clone(), digest(salt, value))));
            is_clear.then(|| (name.clone(), value.clone()))
        });
        (clear.collect(), Self { each, all: None })
    }

    fn is_empty(&self) -> bool {
        self.each.is_empty() && self.all.is_none()
    }

    fn collapse(&mut self, clear: &mut Object, salt: &str) -> bool {
        if clear.is_empty() && self.each.is_empty() {
            return false;
        }
        self.all = Some(digest_of_all(salt, &std::mem::take(clear), std::mem::take(&mut self.each)));
        true
    }

    /// Checks that each expected value is bound. A single digest can only confirm them all together.
    fn check(&self, clear: &Object, expected: &Object, salt: &str, noun: &str) -> Result<(), String> {
        if let Some(all) = &self.all {
            let same = digest_of_all(salt, expected, BTreeMap::new()) == *all;
            return if same { Ok(()) } else { Err(format!("the verdict is for another set of {noun}s")) };
        }
        for (name, value) in expected {
            let same = match (self.each.get(name), clear.get(name)) {
                (Some(bound), _) => digest(salt, value) == *bound,
                (None, Some(bound)) => value == bound,
                (None, None) => return Err(format!("the verdict has no {noun} {}", quoted(name))),
            };
            if !same {
                return Err(format!("the verdict is for another value of the {noun} {}", quoted(name)));
            }
        }
        Ok(())
    }
}

fn digest_of_all(salt: &str, clear: &Object, hidden: BTreeMap<String, String>) -> String {
    let digests = clear.iter().map(|(name, value)| (name.clone(), digest(salt, value))).chain(hidden);
    digest(salt, &Json::Object(digests.map(|(name, digest)| (name, Json::String(digest))).collect()))
}

fn digest(salt: &str, value: &Json) -> String {
    BASE64URL.encode(Sha256::new().chain_update(salt).chain_update(value.canonical()).finalize())
}
