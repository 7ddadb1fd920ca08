use std::time::{Duration, Instant};

use assent_verdict::{Authentic, Bindings, Clock, Failure, JwkSet, KeySet, PublicKey, Token, VerifyError};
use jiff::Timestamp;
use parking_lot::RwLock;
use reqwest::Url;

use crate::{Api, Error, http, replay};

const KEYS_LIFETIME: Duration = Duration::from_secs(300);
/// Between two fetches for a `kid` that is not known, so that invented ones cannot flood the service.
const UNKNOWN_KID_COOL_DOWN: Duration = Duration::from_secs(10);
const FAILURE_COOL_DOWN: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_JWKS: usize = 1 << 20;

/// Verifies the verdicts of the tenant whose JWKS is at one URL.
pub struct Verifier {
    http: reqwest::Client,
    jwks_url: Url,
    keys: RwLock<Option<(Instant, KeySet)>>,
    /// Held during a fetch, so that there is one at a time.
    fetching: tokio::sync::Mutex<Fetches>,
}

#[derive(Default)]
struct Fetches {
    for_unknown_kid: Option<Instant>,
    failed: Option<(Instant, VerifyError)>,
}

impl Fetches {
    fn check_recent_failure(&self) -> Result<(), VerifyError> {
        match &self.failed {
            Some((at, error)) if at.elapsed() < FAILURE_COOL_DOWN => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

impl Verifier {
    pub fn new(jwks_url: &str) -> Result<Self, Error> {
        let jwks_url = http::parse_url(jwks_url)?;
        Ok(Self { http: http::client(&jwks_url)?, jwks_url, keys: RwLock::default(), fetching: Default::default() })
    }

    /// Passes a verdict that lets exactly this call through, once in this process.
    pub async fn verify(&self, token: &str, bindings: &Bindings) -> Result<Authentic, VerifyError> {
        self.verify_with(token, bindings, Clock::DEFAULT_LEEWAY, None).await
    }

    /// `leeway` is how many seconds the service's clock may be ahead. With `redeem_at`, the verdict passes once in
    /// all processes.
    pub async fn verify_with(
        &self,
        token: &str,
        bindings: &Bindings,
        leeway: i64,
        redeem_at: Option<&Api>,
    ) -> Result<Authentic, VerifyError> {
        let (verdict, now) = self.check(Token::parse(token)?, bindings, leeway).await?;
        if let Some(api) = redeem_at {
            api.redeem(token).await.map_err(not_redeemed)?;
        }
        replay::use_once(verdict.claims(), now).map(|()| verdict)
    }

    /// As [`Self::verify`], for the answer to this process's own request, which may be a local verdict.
    pub(crate) async fn verify_own(&self, token: &str, bindings: &Bindings) -> Result<Authentic, VerifyError> {
        let (verdict, now) = self.check(Token::parse_own(token)?, bindings, Clock::DEFAULT_LEEWAY).await?;
        replay::use_once(verdict.claims(), now).map(|()| verdict)
    }

    /// Fetches the tenant's keys, unless they are at hand.
    pub(crate) async fn load_keys(&self) -> Result<(), VerifyError> {
        let are_fresh = || self.keys.read().as_ref().is_some_and(|(fetched, _)| fetched.elapsed() < KEYS_LIFETIME);
        if are_fresh() {
            return Ok(());
        }
        let mut fetches = self.fetching.lock().await;
        if !are_fresh() {
            fetches.check_recent_failure()?;
            let keys = self.fetch_noting_failure(&mut fetches).await?;
            *self.keys.write() = Some((Instant::now(), keys));
        }
        Ok(())
    }

    /// The verdict, and the time at which it was in date.
    async fn check(&self, token: Token<'_>, bindings: &Bindings, leeway: i64) -> Result<(Authentic, i64), VerifyError> {
        let (key, now) = (self.key(token.kid()).await?, Timestamp::now().as_second());
        let verdict = token.authenticate(key, Clock { now, leeway })?;
        verdict.permits(bindings).map(|()| (verdict, now))
    }

    async fn key(&self, kid: &str) -> Result<Option<PublicKey>, VerifyError> {
        // The outer `None` is keys that are too old to be used.
        let cached = || {
            self.keys
                .read()
                .as_ref()
                .filter(|(fetched, _)| fetched.elapsed() < KEYS_LIFETIME)
                .map(|(_, keys)| keys.get(kid))
        };
        if let Some(key @ Some(_)) = cached() {
            return Ok(key);
        }
        let mut fetches = self.fetching.lock().await;
        let known = cached();
        if let Some(key @ Some(_)) = known {
            return Ok(key);
        }
        fetches.check_recent_failure()?;
        if known.is_some() && fetches.for_unknown_kid.is_some_and(|at| at.elapsed() < UNKNOWN_KID_COOL_DOWN) {
            return Ok(None);
        }
        let keys = self.fetch_noting_failure(&mut fetches).await?;
        let key = keys.get(kid);
        if key.is_none() || known.is_some() {
            fetches.for_unknown_kid = Some(Instant::now());
        }
        *self.keys.write() = Some((Instant::now(), keys));
        Ok(key)
    }

    async fn fetch_noting_failure(&self, fetches: &mut Fetches) -> Result<KeySet, VerifyError> {
        let failed = |why| Failure::JwksFetchFailed.because(format!("could not fetch the tenant's keys: {why}"));
        self.fetch().await.map_err(failed).inspect_err(|error| fetches.failed = Some((Instant::now(), error.clone())))
    }

    async fn fetch(&self) -> Result<KeySet, Error> {
        let response = self.http.get(self.jwks_url.clone()).timeout(FETCH_TIMEOUT).send().await?;
        if !response.status().is_success() {
            return Err(Error::Unreachable(format!("{} answered {}", self.jwks_url, response.status())));
        }
        let body = http::body(response, LARGEST_JWKS).await?.unwrap_or_default();
        let jwks: JwkSet = serde_json::from_slice(&body)
            .map_err(|_| Error::Unreachable(format!("{} is not a JWK set", self.jwks_url)))?;
        Ok(KeySet::from(&jwks))
    }
}

fn not_redeemed(error: Error) -> VerifyError {
    let failure = match error.code() {
        "replayed" => Failure::Replayed,
        "expired" => Failure::Expired,
        "unknown_kid" => Failure::UnknownKid,
        "paused" => Failure::OutcomeNotAllowed,
        _ => Failure::RedeemFailed,
    };
    failure.because(format!("the verdict was not redeemed: {error}"))
}
