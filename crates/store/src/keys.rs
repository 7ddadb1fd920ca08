use assent_protocol::admin::{IssuedKey, Key, NewKey};
use assent_protocol::{Word, printable};
use jiff::Timestamp;
use sqlx::query;
use uuid::{Builder, Uuid};

use crate::act::{Act, OPERATOR};
use crate::caller::STAFF_PREFIX;
use crate::{Error, KeyDigest, Result, Staff, Store, Tenant};

pub type KeyRow = (Uuid, String, String, Option<String>, i64, Option<i64>, bool);

impl Store {
    pub async fn create_key(&self, admin: &Staff, new: NewKey) -> Result<IssuedKey> {
        let is_name = |text: &String| !text.trim().is_empty() && text.len() <= 256 && printable(text) == *text;
        if !is_name(&new.name) || !new.subject.as_ref().is_none_or(is_name) {
            return Err(Error::invalid("A key's `name` and `subject` are 1 to 256 bytes of visible text."));
        }
        if new.expires_at.is_some_and(|expiry| expiry <= self.now()) {
            return Err(Error::invalid("`expires_at` has passed."));
        }
        let mut act = self.act(admin).await?;
        let (key, api_key) = act.add_key(new).await?;
        act.commit("key.create", &key).await?;
        Ok(IssuedKey { id: key.id.to_string(), api_key })
    }

    pub async fn keys(&self, tenant: &Tenant) -> Result<Vec<Key>> {
        let all = query(
            "SELECT id, name, role, subject, created, expires, revoked FROM keys WHERE tenant = $1 ORDER BY created",
        );
        self.reads.all(all.bind(tenant.id)).await?.into_iter().map(key_of).collect()
    }

    pub async fn revoke_key(&self, admin: &Staff, id: Uuid) -> Result<()> {
        let mut act = self.act(admin).await?;
        let revoke = query(
            "UPDATE keys SET revoked = true WHERE tenant = $1 AND id = $2
             RETURNING id, name, role, subject, created, expires, revoked",
        );
        let revoked = act.session.first(revoke.bind(act.tenant()).bind(id)).await?;
        act.withdraw_approvals_by(&key_of(revoked.ok_or_else(|| Error::not_found("key"))?)?).await?;
        act.commit("key.revoke", serde_json::json!({"id": id})).await
    }
}

impl Act<'_> {
    /// Returns what is stored, and the key itself.
    pub async fn add_key(&mut self, NewKey { name, role, subject, expires_at }: NewKey) -> Result<(Key, String)> {
        let (id, (api_key, digest)) =
            (Builder::from_random_bytes(rand::random()).into_uuid(), KeyDigest::generate(STAFF_PREFIX));
        let insert = query("INSERT INTO keys VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)")
            .bind(self.tenant())
            .bind(id)
            .bind(digest.0);
        let insert =
            insert.bind(&name).bind(role.as_str()).bind(&subject).bind(self.by == OPERATOR).bind(self.micros());
        self.session.run(insert.bind(expires_at.map(Timestamp::as_microsecond))).await?;
        Ok((Key { id, name, role, subject, created_at: self.now, expires_at, revoked: false }, api_key))
    }
}

pub fn key_of((id, name, role, subject, created, expires, revoked): KeyRow) -> Result<Key> {
    let (created_at, expires_at) =
        (Timestamp::from_microsecond(created)?, expires.map(Timestamp::from_microsecond).transpose()?);
    Ok(Key { id, name, role: role.parse()?, subject, created_at, expires_at, revoked })
}
