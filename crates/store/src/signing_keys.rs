use assent_protocol::Word;
use assent_protocol::admin::{SigningKey, SigningKeyState};
use assent_verdict::{JwkSet, PublicKey, Signer};
use jiff::Timestamp;
use sqlx::query;

use crate::act::Act;
use crate::{Error, Result, Staff, Store, Tenant};

const SEAL: &[u8] = b"signing key";

impl Store {
    /// The current key first, then the next, then the retired ones whose tokens may still be in date.
    pub async fn jwks(&self, tenant: &Tenant) -> Result<JwkSet> {
        let published = query(
            "SELECT public, seal FROM signing_keys WHERE tenant = $1 AND (state IN ('next', 'current') OR state = 'retired' AND needed_until > $2)
             ORDER BY state, created DESC",
        );
        let rows: Vec<(Vec<u8>, Vec<u8>)> =
            self.reads.all(published.bind(tenant.id).bind(self.now().as_microsecond())).await?;
        let key = |(public, seal): &(Vec<u8>, Vec<u8>)| {
            PublicKey::from_bytes(public).filter(|_| tenant.hash_key.verifies(&[SEAL, public], seal))
        };
        let keys: Option<_> = rows.iter().map(|row| key(row).map(|key| key.jwk())).collect();
        Ok(JwkSet { keys: keys.ok_or_else(|| Error::corrupt("a public key"))? })
    }

    pub async fn signing_keys(&self, tenant: &Tenant) -> Result<Vec<SigningKey>> {
        let all =
            query("SELECT kid, state, created FROM signing_keys WHERE tenant = $1 ORDER BY created DESC, state DESC");
        let key = |(kid, state, created): (_, String, _)| {
            Ok(SigningKey { kid, state: state.parse()?, created_at: Timestamp::from_microsecond(created)? })
        };
        self.reads.all(all.bind(tenant.id)).await?.into_iter().map(key).collect()
    }

    /// The next key takes over, and a new one is published in its place.
    pub async fn rotate_signing_key(&self, admin: &Staff) -> Result<()> {
        let mut act = self.act(admin).await?;
        act.cover_issued_tokens().await?;
        let retire = query(
            "UPDATE signing_keys SET state = 'retired', sealed = NULL WHERE tenant = $1 AND state = 'current' RETURNING kid",
        );
        let retired: Option<(String,)> = act.session.first(retire.bind(act.tenant())).await?;
        let added = self.fill_vacancies(&mut act).await?;
        act.commit("signing_key.rotate", serde_json::json!({"retired": retired.map(|(kid,)| kid), "added": added}))
            .await
    }

    /// Takes a key out of the JWKS at once. If it was in use or next, another takes its place.
    pub async fn revoke_signing_key(&self, admin: &Staff, kid: &str) -> Result<()> {
        let mut act = self.act(admin).await?;
        let revoke =
            query("UPDATE signing_keys SET state = 'revoked', seal = '', sealed = NULL WHERE tenant = $1 AND kid = $2");
        if kid.contains('\0') || act.session.run(revoke.bind(act.tenant()).bind(kid)).await? == 0 {
            return Err(Error::not_found("signing key"));
        }
        let added = self.fill_vacancies(&mut act).await?;
        act.commit("signing_key.revoke", serde_json::json!({"revoked": kid, "added": added})).await
    }

    /// Returns the `kid` of the new next key, if one was needed.
    async fn fill_vacancies(&self, act: &mut Act<'_>) -> Result<Option<String>> {
        let promote = query(
            "UPDATE signing_keys SET state = 'current' WHERE tenant = $1 AND state = 'next'
             AND NOT EXISTS (SELECT FROM signing_keys WHERE tenant = $1 AND state = 'current')",
        );
        act.session.run(promote.bind(act.tenant())).await?;
        match act
            .session
            .first::<()>(query("SELECT FROM signing_keys WHERE tenant = $1 AND state = 'next'").bind(act.tenant()))
            .await?
        {
            Some(()) => Ok(None),
            None => self.add_signing_key(act, SigningKeyState::Next).await.map(Some),
        }
    }

    pub(crate) async fn add_signing_key(&self, act: &mut Act<'_>, state: SigningKeyState) -> Result<String> {
        let seed: [u8; 32] = rand::random();
        let public = signer(&seed)?.public_key();
        let insert = query("INSERT INTO signing_keys VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(act.tenant())
            .bind(public.kid())
            .bind(state.as_str())
            .bind(public.as_bytes())
            .bind(act.hash_key.hash(&[SEAL, public.as_bytes()]))
            .bind(self.vault.seal(act.tenant(), &seed)?);
        act.session.run(insert.bind(act.micros())).await?;
        Ok(public.kid())
    }
}

impl Act<'_> {
    /// Notes how long the tokens that were signed so far can live, before the key or their lifetime changes.
    pub async fn cover_issued_tokens(&mut self) -> Result<()> {
        let cover = query(
            "UPDATE signing_keys SET needed_until = greatest(needed_until, $2 + verdict_ttl * 1000000::bigint)
             FROM tenants WHERE id = $1 AND tenant = $1 AND state = 'current'",
        );
        self.session.run(cover.bind(self.tenant()).bind(self.micros())).await.map(drop)
    }
}

pub fn signer(seed: &[u8; 32]) -> Result<Signer> {
    Signer::new(seed).ok_or_else(|| Error::corrupt("a signing key"))
}
