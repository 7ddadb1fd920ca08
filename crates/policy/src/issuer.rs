//! Identity providers, and what a policy takes from their tokens.

use assent_protocol::{Json, Object, User, quoted};

use crate::Policy;
use crate::cel::Value;
use crate::fields::{Faults, Shape, masks};

#[derive(Debug)]
pub struct Issuer {
    pub name: String,
    pub url: String,
    pub audience: Vec<String>,
    /// The claim whose values count as roles.
    pub(crate) roles: Option<String>,
    pub(crate) claims: Shape,
}

/// The claims that a policy names, and masked copies of those that hold a secret.
#[derive(Default)]
pub(crate) struct Claims {
    pub values: Object,
    pub masks: Object,
}

impl Policy {
    pub fn issuer(&self, name: &str) -> Option<&Issuer> {
        self.issuers.iter().find(|issuer| issuer.name == name)
    }

    /// The provider whose token this claims to be, if it is meant for us. Its signature is not looked at here.
    pub fn accepts(&self, user: &User) -> Result<&Issuer, String> {
        let issuer = self.issuers.iter().find(|issuer| issuer.url == user.issuer);
        let issuer = issuer.ok_or_else(|| format!("its `iss`, {}, is not among the issuers", quoted(&user.issuer)))?;
        match user.texts("aud").any(|audience| issuer.audience.iter().any(|ours| ours == audience)) {
            true => Ok(issuer),
            false => Err(format!("its `aud` is not an audience of the issuer {}", quoted(&issuer.name))),
        }
    }

    /// A user that an author made up may give the issuer's name, or leave it out to mean the first.
    pub(crate) fn issuer_of(&self, user: &User) -> Option<&Issuer> {
        let by_url = self.issuers.iter().find(|issuer| issuer.url == user.issuer);
        by_url.or_else(|| self.issuer(&user.issuer)).or(self.issuers.first().filter(|_| user.issuer.is_empty()))
    }
}

impl Issuer {
    pub(crate) fn roles_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = &'a str> {
        self.roles.iter().flat_map(|claim| user.texts(claim))
    }

    /// The names of the claims that it reads.
    pub(crate) fn named(&self) -> impl Iterator<Item = &str> {
        self.claims.fields.keys().map(|name| &**name).chain(self.roles.as_deref())
    }

    /// What conditions read as `user`, and what a record keeps of it.
    pub(crate) fn read(&self, user: &User, faults: &mut Faults) -> (Value, Claims) {
        let mut values = Shape::declared(&[&self.claims], &user.claims);
        let mut value = faults.check("user", &[&self.claims], &values);
        if let Value::Map(entries) = &mut value {
            let own = [("sub", &user.sub), ("issuer", &self.name)];
            std::sync::Arc::make_mut(entries).extend(own.map(|(name, text)| (name.into(), text.as_str().into())));
        }
        let masks = masks(&[&self.claims], &values);
        if let Some(claim) = &self.roles {
            values.fill_in(claim, Json::Array(self.roles_of(user).map(Json::from).collect()));
        }
        self.named().for_each(|name| values.fill_in(name, Json::Null));
        (value, Claims { values, masks })
    }
}
