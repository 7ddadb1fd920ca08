//! Verifying the tokens of identity providers, for users and for agents.

mod keys;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use assent_policy::Policy;
use assent_protocol::{Call, Json, Limits, User};
use assent_store::{Agent, Error, KeyDigest, Refusal};
use axum::http::StatusCode;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use parking_lot::Mutex;

use crate::App;
use crate::problem::{Failure, Result};

const ALGORITHMS: [Algorithm; 3] = [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA];
/// How far a provider's clock may be ahead, in seconds. Expiry has no leeway.
const LEEWAY: u64 = 30;
const MOST_REMEMBERED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Identities {
    keys: keys::KeyCache,
    /// Tokens whose signatures need no second look, and their bytes in all.
    verified: Mutex<(HashMap<KeyDigest, Verified>, usize)>,
}

#[derive(Clone)]
pub struct Verified {
    pub user: Arc<User>,
    pub expires_at: Timestamp,
    /// When the key that signed it has to be fetched again.
    until: Instant,
}

enum Fault {
    Invalid(String),
    Unavailable(String),
}

impl App {
    /// Turns the call's token, if it has one, into its user.
    pub async fn identify(&self, policy: &Policy, call: &mut Call) -> Result<()> {
        if let Some(token) = &call.user_token {
            // Boxed, so that the many calls without a token do not carry its state.
            (call.user, call.user_token) = (Some(Box::pin(self.user(policy, token)).await?.user), None);
        }
        Ok(())
    }

    pub async fn user(&self, policy: &Policy, token: &str) -> Result<Verified> {
        self.verify(policy, token).await.map_err(|fault| fault.failure(Error::invalid_user))
    }

    /// The agent that is registered for the token's issuer and subject.
    pub async fn agent_by_token(&self, token: &str, tenant: Option<&str>) -> Result<Arc<Agent>> {
        let refuse = |why: &str| Refusal::Unauthorized.because("unauthorized", format!("The token is refused: {why}."));
        let claimed = unverified(token).map_err(|why| refuse(&why))?;
        let mut agents = self.store.agents_of_subject(&claimed.sub, tenant).await?;
        agents.retain(|agent| {
            agent.policy.accepts(&claimed).is_ok_and(|issuer| agent.setting.agent.issuer.as_ref() == Some(&issuer.name))
        });
        let unknown = || refuse("no agent is registered for its `iss`, `aud` and `sub`");
        let first = agents.first().ok_or_else(unknown)?;
        self.verify(&first.policy, token).await.map_err(|fault| fault.failure(refuse))?;
        match agents.len() {
            1 => Ok(first.clone()),
            _ => Err(refuse("it fits agents of several tenants, so name yours in `Assent-Tenant`").into()),
        }
    }

    async fn verify(&self, policy: &Policy, token: &str) -> Result<Verified, Fault> {
        let digest = KeyDigest::of(token);
        let known = self.identities.verified.lock().0.get(&digest).cloned();
        if let Some(known) = known.filter(|known| Instant::now() < known.until && Timestamp::now() < known.expires_at) {
            policy.accepts(&known.user)?;
            return Ok(known);
        }

        // Nothing is fetched for a token until it names a provider that the policy names too.
        let user = unverified(token)?;
        let header = jsonwebtoken::decode_header(token).ok();
        let header = header.filter(|header| ALGORITHMS.contains(&header.alg) && header.crit.is_none());
        let header =
            header.ok_or_else(|| "its header needs an `alg` of RS256, ES256 or EdDSA, and no `crit`".to_owned())?;
        let (issuer, kid) = (policy.accepts(&user)?, header.kid.as_deref());
        let keys = self.identities.keys.get(&self.outbound, &issuer.url, kid).await;
        let keys =
            keys.map_err(|why| Fault::Unavailable(format!("The issuer `{}` cannot be used: {why}.", issuer.name)))?;
        let expires_at = check(token, header.alg, keys.named(kid))?;

        let verified = Verified { user: user.into(), expires_at, until: keys.until };
        let (all, bytes) = &mut *self.identities.verified.lock();
        *bytes += token.len();
        if *bytes > MOST_REMEMBERED_BYTES {
            (*all, *bytes) = (HashMap::new(), token.len());
        }
        all.insert(digest, verified.clone());
        Ok(verified)
    }
}

pub fn unverified(token: &str) -> Result<User, String> {
    let payload = token.split('.').nth(1).filter(|_| token.len() <= Limits::TOKEN_BYTES);
    let payload = payload.and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    match payload.map(|payload| Json::parse(&payload, Limits::DEFAULT.nesting - 4)) {
        Some(Ok(Json::Object(claims))) => User::of(claims),
        _ => Err("it is not a signed JWT".into()),
    }
}

/// When the token expires, if one of the keys signed it and it is in date.
fn check<'a>(
    token: &str,
    algorithm: Algorithm,
    keys: impl Iterator<Item = &'a jsonwebtoken::DecodingKey>,
) -> Result<Timestamp, String> {
    #[derive(serde::Deserialize)]
    struct Expiry {
        exp: Option<serde_json::Value>,
    }
    let mut validation = Validation::new(algorithm);
    (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (LEEWAY, LEEWAY + 1);
    (validation.validate_nbf, validation.validate_aud) = (true, false);
    for key in keys {
        match jsonwebtoken::decode::<Expiry>(token, key, &validation).map_err(|error| error.into_kind()) {
            Ok(decoded) => {
                let seconds = decoded.claims.exp.and_then(|exp| exp.as_f64()).unwrap_or_default();
                return Ok(Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX));
            }
            Err(ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim)) => {
                return Err(format!("the claim `{claim}` must be a number of seconds"));
            }
            Err(ErrorKind::ExpiredSignature) => return Err("its `exp` has passed".into()),
            Err(ErrorKind::ImmatureSignature) => return Err("its `nbf` has not come yet".into()),
            Err(_) => {}
        }
    }
    Err("none of its issuer's keys signed it".into())
}

impl Fault {
    fn failure(self, refuse: impl FnOnce(&str) -> Error) -> Failure {
        match self {
            Self::Invalid(why) => refuse(&why).into(),
            Self::Unavailable(why) => Failure::new(StatusCode::SERVICE_UNAVAILABLE, "issuer_unavailable", why),
        }
    }
}

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self::Invalid(why)
    }
}
