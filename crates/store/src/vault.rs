//! What the master key protects.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use sqlx::query;

use crate::hash_key::HashKey;
use crate::{Error, Result, Store, TenantId};

#[derive(Clone)]
pub struct MasterKey {
    cipher: XChaCha20Poly1305,
    heads: HashKey,
}

/// Writes under `current`, and reads under either key, so that replicas can change over one by one.
pub struct Vault {
    pub current: MasterKey,
    pub spare: Option<MasterKey>,
}

impl MasterKey {
    /// A new key, in the form that it is parsed from.
    pub fn generate() -> String {
        BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
    }
}

impl FromStr for MasterKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
        let root = HashKey::new(&bytes.ok_or("must be 32 bytes in base64, as from `openssl rand -base64 32`")?);
        Ok(Self {
            cipher: XChaCha20Poly1305::new(&root.hash(&[b"seal"]).into()),
            heads: HashKey::new(&root.hash(&[b"head"])),
        })
    }
}

impl Vault {
    pub(crate) const NO_TENANT: TenantId = 0;

    /// The nonce, then the ciphertext. It opens only for the same tenant.
    pub(crate) fn seal(&self, tenant: TenantId, secret: &[u8]) -> Result<Vec<u8>> {
        let nonce: [u8; 24] = rand::random();
        let sealed = self.current.cipher.encrypt(&nonce.into(), Payload { msg: secret, aad: &tenant.to_be_bytes() });
        Ok([&nonce, &*sealed.map_err(|_| Error::corrupt("a secret"))?].concat())
    }

    pub(crate) fn open(&self, tenant: TenantId, sealed: &[u8]) -> Result<Vec<u8>> {
        let opened = sealed.split_first_chunk::<24>().and_then(|(nonce, msg)| {
            self.keys()
                .find_map(|key| key.cipher.decrypt(nonce.into(), Payload { msg, aad: &tenant.to_be_bytes() }).ok())
        });
        opened.ok_or_else(|| {
            Error::Corrupt(format!("a secret of tenant {tenant} does not open under the master key").into())
        })
    }

    pub(crate) fn open_key(&self, tenant: TenantId, sealed: &[u8]) -> Result<[u8; 32]> {
        self.open(tenant, sealed)?.try_into().map_err(|_| Error::corrupt("a key"))
    }

    pub(crate) fn mac(&self, parts: &[&[u8]]) -> [u8; 32] {
        self.current.heads.hash(parts)
    }

    pub(crate) fn verifies(&self, parts: &[&[u8]], mac: &[u8]) -> bool {
        self.keys().any(|key| key.heads.verifies(parts, mac))
    }

    fn keys(&self) -> impl Iterator<Item = &MasterKey> {
        [&self.current].into_iter().chain(&self.spare)
    }
}

impl Store {
    /// Puts everything under the current master key, after which the spare is not needed. Returns how many tenants
    /// there are. It can be run again if it is interrupted.
    pub async fn reseal(&self) -> Result<usize> {
        const SEALED: [(&str, &str); 3] = [
            (
                "SELECT sealed FROM tenants WHERE id = $1",
                "UPDATE tenants SET sealed = $3 WHERE id = $1 AND sealed = $2",
            ),
            (
                "SELECT sealed FROM signing_keys WHERE tenant = $1 AND sealed IS NOT NULL",
                "UPDATE signing_keys SET sealed = $3 WHERE tenant = $1 AND sealed = $2",
            ),
            (
                "SELECT sealed FROM webhooks WHERE tenant = $1",
                "UPDATE webhooks SET sealed = $3 WHERE tenant = $1 AND sealed = $2",
            ),
        ];
        let tenants: Vec<(TenantId,)> = self.reads.all(query("SELECT id FROM tenants")).await?;
        for (tenant,) in tenants.iter().copied() {
            let mut act = self.act_as_operator(&self.tenant_by_id(tenant).await?).await?;
            for (select, update) in SEALED {
                for (old,) in act.session.all::<(Vec<u8>,)>(query(select).bind(tenant)).await? {
                    let new = self.vault.seal(tenant, &self.vault.open(tenant, &old)?)?;
                    act.session.run(query(update).bind(tenant).bind(old).bind(new)).await?;
                }
            }
            act.commit("master_key.rotate", ()).await?;
        }
        self.writes
            .run(query("UPDATE master_key_check SET sealed = $1").bind(self.vault.seal(Vault::NO_TENANT, b"")?))
            .await?;
        Ok(tenants.len())
    }
}
