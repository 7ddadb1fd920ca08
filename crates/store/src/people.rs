//! The people that a call is made for or by, who may not approve it.

use assent_policy::Prepared;
use assent_protocol::admin::Key;
use assent_protocol::fold;
use serde::{Deserialize, Serialize};

use crate::hash_key::HashKey;

/// The claims in which identity providers name a person. Entra ID's `sub` differs for each application, and its `oid`
/// does not.
const NAMING_CLAIMS: [&str; 10] = [
    "sub",
    "email",
    "emails",
    "preferred_username",
    "upn",
    "unique_name",
    "oid",
    "uid",
    "username",
    "cognito:username",
];

/// Every name that those people go by, as keyed hashes, since a policy may keep these claims out of the log.
#[derive(Serialize, Deserialize)]
pub struct People {
    #[serde(default)]
    people: Vec<String>,
}

impl People {
    /// The call's user, and whoever its agent is registered or signed in as.
    pub fn behind(prepared: &Prepared, hash_key: &HashKey) -> Self {
        let (agent, call) = (prepared.agent(), prepared.call());
        let tokens = call.user.iter().chain(&call.agent_claims);
        let claimed = tokens.flat_map(|token| NAMING_CLAIMS.iter().flat_map(|claim| token.texts(claim)));
        let names = claimed.chain(agent.subject.as_deref()).chain([agent.id.as_str()]);
        Self { people: names.map(|name| digest(name, hash_key)).collect() }
    }

    pub fn add(&mut self, name: &str, hash_key: &HashKey) {
        self.people.push(digest(name, hash_key));
    }

    /// A key's name says who holds it only by a mail address, as `Ann <ann@example.com>` does.
    pub fn include_holder_of(&self, key: &Key, hash_key: &HashKey) -> bool {
        let addresses = key.name.split([' ', '<', '>', '(', ')']).filter(|word| word.contains('@'));
        key.subject.as_deref().into_iter().chain(addresses).any(|name| self.people.contains(&digest(name, hash_key)))
    }
}

fn digest(name: &str, hash_key: &HashKey) -> String {
    hex::encode(hash_key.short::<16>(&[b"person", fold(name.trim()).as_bytes()]))
}
