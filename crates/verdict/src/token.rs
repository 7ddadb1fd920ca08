//! Verifying, in three steps that each need the one before: [`Token`], [`Authentic`], and its authorization.

use assent_protocol::{Json, Limits, Object, Verdict};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};

use crate::{Bindings, Bound, Claims, Failure, PublicKey, VerifyError};

pub(crate) const TYPE: &str = "verdict+jwt";
/// Of a verdict that its caller can give back, and that nobody else may therefore act on.
pub(crate) const LOCAL_TYPE: &str = "local-verdict+jwt";

/// Far above what the service signs, even with its limits raised.
const LONGEST: usize = 1 << 20;

/// A token of the right form. Nothing in it can be believed yet.
pub struct Token<'a> {
    kid: String,
    signed: &'a str,
    payload: Vec<u8>,
    signature: Vec<u8>,
}

/// The verifier's time, in seconds since 1970, and how far the service's clock may be ahead of it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: i64,
    pub leeway: i64,
}

/// A token that the tenant signed and that is in date.
pub struct Authentic {
    claims: Claims,
    payload: Vec<u8>,
}

impl Clock {
    pub const DEFAULT_LEEWAY: i64 = 30;
}

impl<'a> Token<'a> {
    pub fn parse(token: &'a str) -> Result<Self, VerifyError> {
        Self::parse_as(token, &[TYPE])
    }

    /// Takes a local verdict too. Only for a token that this process has itself asked the service for.
    pub fn parse_own(token: &'a str) -> Result<Self, VerifyError> {
        Self::parse_as(token, &[TYPE, LOCAL_TYPE])
    }

    fn parse_as(token: &'a str, types: &[&str]) -> Result<Self, VerifyError> {
        let not_jws = || malformed("the token is not a compact JWS");
        let (signed, signature) = token.rsplit_once('.').filter(|_| token.len() <= LONGEST).ok_or_else(not_jws)?;
        let (header, payload) = signed.split_once('.').ok_or_else(not_jws)?;
        let decode = |part| BASE64URL.decode(part).map_err(|_| not_jws());

        let header = object(&decode(header)?, "header")?;
        let text = |name| header.get(name).and_then(Json::as_str);
        let is_verdict = text("typ").is_some_and(|kind| types.contains(&kind));
        if text("alg") != Some("EdDSA") || !is_verdict || header.contains_key("crit") {
            return Err(malformed(format!("a verdict's header has `alg` EdDSA, `typ` {TYPE} and no `crit`")));
        }
        let kid = text("kid").ok_or_else(|| malformed("the token's header has no `kid`"))?.to_owned();
        // A signature that was tampered with is a bad signature, even if it no longer decodes.
        Ok(Self { kid, signed, payload: decode(payload)?, signature: decode(signature).unwrap_or_default() })
    }

    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// `key` is the one that the tenant publishes under this token's `kid`, if there is one.
    pub fn authenticate(self, key: Option<PublicKey>, clock: Clock) -> Result<Authentic, VerifyError> {
        let key = key.ok_or_else(|| Failure::UnknownKid.because("the token's key is not among this tenant's"))?;
        if !key.verifies(self.signed.as_bytes(), &self.signature) {
            return Err(Failure::BadSignature.because("the token's signature does not match its contents"));
        }
        check_times(&object(&self.payload, "payload")?, clock)?;
        let claims = serde_json::from_slice(&self.payload)
            .map_err(|error| malformed(format!("the token's claims are not a verdict's: {error}")))?;
        Ok(Authentic { claims, payload: self.payload })
    }
}

impl Authentic {
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    /// The claims as the JSON that was signed.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The call that the verdict lets through.
    pub fn authorization(&self) -> Result<&Bound, VerifyError> {
        let refusal = |verdict: Verdict| Failure::OutcomeNotAllowed.because(format!("the verdict is {verdict}"));
        match &self.claims {
            Claims { verdict, .. } if !verdict.permits() => Err(refusal(*verdict)),
            Claims { authorization, .. } => {
                authorization.as_ref().ok_or_else(|| malformed("the token has no `authorization` claim"))
            }
        }
    }

    /// Checks that the verdict lets exactly this call through. Whether it was used before is not known here.
    pub fn permits(&self, bindings: &Bindings) -> Result<(), VerifyError> {
        bindings.check(&self.claims, self.authorization()?)
    }
}

fn check_times(claims: &Object, Clock { now, leeway }: Clock) -> Result<(), VerifyError> {
    let seconds = |name: &str| {
        let whole = if let Some(Json::Number(number)) = claims.get(name) { number.as_i64() } else { None };
        whole.ok_or_else(|| malformed(format!("the token's `{name}` claim must be a whole number of seconds")))
    };
    let (expires, issued) = (seconds("exp")?, seconds("iat")?);
    let starts = if claims.contains_key("nbf") { issued.max(seconds("nbf")?) } else { issued };
    if now >= expires {
        return Err(Failure::Expired.because(format!("the verdict expired {} s ago", now.saturating_sub(expires))));
    }
    match starts.saturating_sub(now) {
        ahead if ahead > leeway => Err(Failure::NotYetValid.because(format!(
            "the verdict is dated {ahead} s in the future: compare the clocks of the service and this machine"
        ))),
        _ => Ok(()),
    }
}

fn object(bytes: &[u8], part: &str) -> Result<Object, VerifyError> {
    match Json::parse(bytes, Limits::DEEPEST + 2) {
        Ok(Json::Object(object)) => Ok(object),
        _ => Err(malformed(format!("the token's {part} is not a JSON object"))),
    }
}

fn malformed(message: impl Into<String>) -> VerifyError {
    Failure::MalformedToken.because(message)
}
