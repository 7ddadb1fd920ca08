//! Identity providers' signing keys, found through OpenID Connect discovery.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_protocol::quoted;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::outbound::{Outbound, describe};

/// How long a key that its provider has withdrawn can still be believed.
const LIFETIME: Duration = Duration::from_secs(300);
/// Between two fetches from one provider, however many tokens name keys that it does not have.
const PAUSE: Duration = Duration::from_secs(2);
const LARGEST_DOCUMENT: usize = 1 << 20;

type Fetched = Result<Arc<Keys>, String>;

#[derive(Default)]
pub struct KeyCache(Mutex<HashMap<String, Arc<Provider>>>);

#[derive(Default)]
struct Provider {
    keys: Mutex<Option<Arc<Keys>>>,
    /// Held during a fetch. When the last one ended, and how.
    last: tokio::sync::Mutex<Option<(Instant, Fetched)>>,
}

pub struct Keys {
    all: Vec<(Option<String>, DecodingKey)>,
    pub until: Instant,
}

impl KeyCache {
    /// The keys of the provider at `issuer`: those in hand if they have `kid`, else new ones.
    pub async fn get(&self, outbound: &Outbound, issuer: &str, kid: Option<&str>) -> Fetched {
        let provider = self.0.lock().entry(issuer.into()).or_default().clone();
        let in_hand = provider.keys.lock().clone();
        if let Some(keys) = in_hand.filter(|keys| Instant::now() < keys.until && keys.named(kid).next().is_some()) {
            return Ok(keys);
        }
        let mut last = provider.last.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(ended, _)| ended.elapsed() < PAUSE) {
            return result.clone();
        }
        let result = fetch(outbound, issuer).await.map(Arc::new);
        result.iter().for_each(|keys| *provider.keys.lock() = Some(keys.clone()));
        last.insert((Instant::now(), result)).1.clone()
    }
}

impl Keys {
    /// A token that names no key may be signed by any.
    pub fn named(&self, kid: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        self.all.iter().filter(move |(own, _)| kid.is_none() || own.as_deref() == kid).map(|(_, key)| key)
    }
}

async fn fetch(outbound: &Outbound, issuer: &str) -> Result<Keys, String> {
    #[derive(Deserialize)]
    struct Discovery {
        issuer: String,
        jwks_uri: String,
    }
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<serde_json::Value>,
    }
    let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let found: Discovery = document(outbound, &url).await.map_err(|why| format!("its discovery document: {why}"))?;
    if found.issuer != issuer {
        return Err(format!("its discovery document names another issuer, {}", quoted(&found.issuer)));
    }
    let KeySet { keys } = document(outbound, &found.jwks_uri).await.map_err(|why| format!("its keys: {why}"))?;
    // A set may hold keys of other kinds, and for other uses.
    let signing = keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok()).filter_map(|key| {
        let is_for_signing = key.common.public_key_use.as_ref().is_none_or(|used| *used == PublicKeyUse::Signature);
        Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok().filter(|_| is_for_signing)?))
    });
    Ok(Keys { all: signing.collect(), until: Instant::now() + LIFETIME })
}

async fn document<T: DeserializeOwned>(outbound: &Outbound, url: &str) -> Result<T, String> {
    let request = outbound.request(Method::GET, url)?;
    if !url.starts_with("https://") && !outbound.allows_private() {
        return Err("the URL is not https".into());
    }
    let (mut response, mut bytes) = (request.send().await.map_err(describe)?, Vec::new());
    if !response.status().is_success() {
        return Err(format!("the answer was {}", response.status()));
    }
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        bytes.extend(chunk);
        if bytes.len() > LARGEST_DOCUMENT {
            return Err(format!("the answer is larger than {LARGEST_DOCUMENT} bytes"));
        }
    }
    serde_json::from_slice(&bytes).map_err(|_| "the answer is not the JSON that OpenID Connect describes".into())
}
