//! The person that an agent acts for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Json, Object};

/// OpenID Connect allows 255 bytes.
const LONGEST_SUBJECT: usize = 255;

/// What an identity provider's token says. The service makes one only from a token that verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct User {
    /// The provider's URL.
    pub issuer: String,
    pub sub: String,
    /// A record keeps only those that the policy names. One that the token lacked is null.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub claims: Object,
}

impl User {
    pub fn of(claims: Object) -> Result<Self, String> {
        let text = |name| claims.get(name).and_then(Json::as_str);
        let sub = text("sub").filter(|sub| (1..=LONGEST_SUBJECT).contains(&sub.len()) && !sub.contains('\0'));
        let sub = sub.ok_or_else(|| format!("the claim `sub` must be a string of 1 to {LONGEST_SUBJECT} bytes"))?;
        Ok(Self { issuer: text("iss").unwrap_or_default().into(), sub: sub.into(), claims })
    }

    /// The claim of that name, or else the one that its dots lead to.
    pub fn claim(&self, name: &str) -> Option<&Json> {
        self.claims.get(name).or_else(|| {
            let mut steps = name.split('.');
            let first = self.claims.get(steps.next()?)?;
            steps.try_fold(first, |outer, step| outer.as_object()?.get(step))
        })
    }

    /// The strings of a claim that is one string or a list.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        let items = match self.claim(name) {
            Some(Json::Array(items)) => items.as_slice(),
            one => one.map(std::slice::from_ref).unwrap_or_default(),
        };
        items.iter().filter_map(Json::as_str)
    }
}

/// An identity provider that the policy names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Issuer {
    pub url: String,
    /// A token has to be meant for one of these.
    pub audience: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Identify {
    /// Its name in the policy.
    pub issuer: String,
    pub user_token: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Identity {
    pub sub: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub expires_at: Timestamp,
}
