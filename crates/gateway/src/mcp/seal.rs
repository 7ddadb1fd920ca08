//! Keeping one person out of another's session.
//!
//! A session's id goes to its client with a seal that names the user, and counts only when it comes back with it.

use hyper::HeaderMap;
use sha2::{Digest, Sha256};

use super::mirror::SESSION_ID;
use crate::guard::User;

pub struct Seal {
    secret: String,
}

impl Seal {
    pub fn new() -> Self {
        Self { secret: crate::random_name() }
    }

    /// On a reply's headers.
    pub fn put(&self, headers: &mut HeaderMap, user: &User) {
        let sealed = headers.remove(SESSION_ID).and_then(|id| self.sealed(id.to_str().ok()?, user).parse().ok());
        headers.extend(sealed.map(|sealed| (SESSION_ID, sealed)));
    }

    /// From a request's headers. `None` if they name a session that was not given to this user.
    pub fn take(&self, headers: &mut HeaderMap, user: &User) -> Option<()> {
        let Some(sent) = headers.remove(SESSION_ID) else { return Some(()) };
        let (id, _) = sent.to_str().ok()?.rsplit_once('.')?;
        headers.insert(SESSION_ID, id.parse().ok()?);
        (Sha256::digest(&sent) == Sha256::digest(self.sealed(id, user))).then_some(())
    }

    fn sealed(&self, id: &str, user: &User) -> String {
        format!("{id}.{}", hex::encode(Sha256::digest(format!("{:?}", (&self.secret, user.sub(), id, &self.secret)))))
    }
}
