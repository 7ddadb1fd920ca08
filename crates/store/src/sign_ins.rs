//! Sign-ins to the console. Each stands for a key, and only its digest is stored.

use assent_protocol::admin::Role;
use jiff::{SignedDuration, Timestamp};
use sqlx::query;

use crate::{Caller, Error, KeyDigest, Refusal, Result, Staff, Store};

const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
const COOKIE_LIFETIME: SignedDuration = SignedDuration::from_hours(12);

/// The secret of a link or of a cookie.
pub struct Pass {
    pub token: String,
    pub expires_at: Timestamp,
}

impl Store {
    pub async fn sign_in_link(&self, person: &Staff) -> Result<Pass> {
        self.issue_pass(person, true).await
    }

    pub async fn sign_in_with_key(&self, key: &str) -> Result<(Staff, Pass)> {
        match self.authenticate(key).await? {
            Caller::Staff(person) if person.key.role != Role::Enforcer => self.sign_in(*person).await,
            _ => Err(Refusal::Forbidden
                .because("forbidden", "That key is a program's. Use an admin's, approver's or auditor's key.")),
        }
    }

    /// Uses the link up.
    pub async fn sign_in_with_link(&self, token: &str) -> Result<(Staff, Pass)> {
        let used = "DELETE FROM sign_ins s USING keys k WHERE s.digest = $1 AND s.is_link AND s.expires > $2
                    AND k.tenant = s.tenant AND k.id = s.key RETURNING k.digest";
        self.sign_in(self.holder(used, token).await?).await
    }

    /// Whose cookie this is, as of now.
    pub async fn signed_in(&self, token: &str) -> Result<Staff> {
        let found = "SELECT k.digest FROM sign_ins s JOIN keys k ON k.tenant = s.tenant AND k.id = s.key
                     WHERE s.digest = $1 AND NOT s.is_link AND s.expires > $2";
        self.holder(found, token).await
    }

    pub async fn sign_out(&self, token: &str) -> Result<()> {
        self.writes.run(query("DELETE FROM sign_ins WHERE digest = $1").bind(KeyDigest::of(token).0)).await.map(drop)
    }

    async fn sign_in(&self, person: Staff) -> Result<(Staff, Pass)> {
        self.issue_pass(&person, false).await.map(|cookie| (person, cookie))
    }

    async fn issue_pass(&self, person: &Staff, is_link: bool) -> Result<Pass> {
        let (token, digest) = KeyDigest::generate("");
        let expires_at = self.now().checked_add(if is_link { LINK_LIFETIME } else { COOKIE_LIFETIME })?;
        let insert = query("INSERT INTO sign_ins VALUES ($1, $2, $3, $4, $5)").bind(digest.0).bind(person.tenant.id);
        self.writes.run(insert.bind(person.key.id).bind(is_link).bind(expires_at.as_microsecond())).await?;
        Ok(Pass { token, expires_at })
    }

    async fn holder(&self, sql: &'static str, token: &str) -> Result<Staff> {
        let found = self.reads.first(query(sql).bind(KeyDigest::of(token).0).bind(self.now().as_microsecond()));
        let (key,) = found.await?.ok_or_else(Error::unauthorized)?;
        self.staff(KeyDigest(key)).await
    }
}
