use std::collections::HashMap;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64URL, Engine};
use ed25519_dalek::{Signature, VerifyingKey};
use jsonwebtoken::jwk::{
    AlgorithmParameters, CommonParameters, EllipticCurve, Jwk, JwkSet, KeyAlgorithm, OctetKeyPairParameters,
    PublicKeyUse,
};
use sha2::{Digest, Sha256};

use crate::Claims;
use crate::token::{LOCAL_TYPE, TYPE};

/// Tokens travel in HTTP headers, which many servers cap at a little over this.
const LONGEST_TOKEN: usize = 4096;
const SIGNATURE_LENGTH: usize = 86;

/// A tenant's private key. Signing is the largest cost of a decision, and AWS-LC takes half the time over it that
/// `ed25519-dalek` does, for the same bytes.
pub struct Signer {
    key: Ed25519KeyPair,
    public: PublicKey,
    encoded_header: String,
    encoded_local_header: String,
}

impl Signer {
    /// Any 32 bytes are a key, so `None` means that the library has failed.
    pub fn new(seed: &[u8; 32]) -> Option<Self> {
        let key = Ed25519KeyPair::from_seed_unchecked(seed).ok()?;
        let public = PublicKey::from_bytes(key.public_key().as_ref())?;
        let header = |kind| BASE64URL.encode(format!(r#"{{"alg":"EdDSA","typ":"{kind}","kid":"{}"}}"#, public.kid()));
        Some(Self { key, public, encoded_header: header(TYPE), encoded_local_header: header(LOCAL_TYPE) })
    }

    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The compact JWS of `claims`, with as much of the call bound by digest as it takes to fit 4 KiB.
    pub fn sign(&self, claims: Claims) -> Result<String, serde_json::Error> {
        self.sign_under(&self.encoded_header, claims)
    }

    /// As [`Self::sign`], for a verdict that only its own caller accepts.
    pub fn sign_local(&self, claims: Claims) -> Result<String, serde_json::Error> {
        self.sign_under(&self.encoded_local_header, claims)
    }

    fn sign_under(&self, encoded_header: &str, mut claims: Claims) -> Result<String, serde_json::Error> {
        let room = (LONGEST_TOKEN - encoded_header.len() - SIGNATURE_LENGTH - 2) * 3 / 4;
        let mut payload = Vec::with_capacity(512);
        loop {
            serde_json::to_writer(&mut payload, &claims)?;
            if payload.len() <= room || !claims.shrink() {
                return Ok(self.jws(encoded_header, &payload));
            }
            payload.clear();
        }
    }

    pub(crate) fn sign_bytes(&self, message: &[u8]) -> impl AsRef<[u8]> + use<> {
        self.key.sign(message)
    }

    pub(crate) fn jws(&self, encoded_header: &str, payload: &[u8]) -> String {
        let mut token = String::with_capacity(encoded_header.len() + payload.len() * 4 / 3 + SIGNATURE_LENGTH + 4);
        token.push_str(encoded_header);
        token.push('.');
        BASE64URL.encode_string(payload, &mut token);
        let signature = self.sign_bytes(token.as_bytes());
        token.push('.');
        BASE64URL.encode_string(signature, &mut token);
        token
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        VerifyingKey::try_from(bytes).ok().map(Self)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// The RFC 7638 thumbprint.
    pub fn kid(&self) -> String {
        let members = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{}"}}"#, BASE64URL.encode(self.0));
        BASE64URL.encode(Sha256::digest(members))
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }

    pub fn jwk(&self) -> Jwk {
        Jwk {
            common: CommonParameters {
                public_key_use: Some(PublicKeyUse::Signature),
                key_algorithm: Some(KeyAlgorithm::EdDSA),
                key_id: Some(self.kid()),
                ..Default::default()
            },
            algorithm: AlgorithmParameters::OctetKeyPair(OctetKeyPairParameters {
                key_type: Default::default(),
                curve: EllipticCurve::Ed25519,
                x: BASE64URL.encode(self.0),
            }),
        }
    }
}

/// The keys that a tenant's verdicts may be signed with, by `kid`.
#[derive(Debug, Default)]
pub struct KeySet(HashMap<String, PublicKey>);

impl KeySet {
    pub fn get(&self, kid: &str) -> Option<PublicKey> {
        self.0.get(kid).copied()
    }
}

/// Keys of other kinds are left out.
impl From<&JwkSet> for KeySet {
    fn from(jwks: &JwkSet) -> Self {
        let usable = |jwk: &Jwk| match &jwk.algorithm {
            AlgorithmParameters::OctetKeyPair(pair) if pair.curve == EllipticCurve::Ed25519 => {
                Some((jwk.common.key_id.clone()?, PublicKey::from_bytes(&BASE64URL.decode(&pair.x).ok()?)?))
            }
            _ => None,
        };
        Self(jwks.keys.iter().filter_map(usable).collect())
    }
}
