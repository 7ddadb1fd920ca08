//! Who holds a key.

use std::sync::Arc;

use assent_policy::{Policy, Setting};
use assent_protocol::admin::{Event, Key};
use assent_verdict::Signer;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use sqlx::query;
use uuid::Uuid;

use crate::hash_key::HashKey;
use crate::keys::{KeyRow, key_of};
use crate::policy_cache::Slot;
use crate::signing_keys::signer;
use crate::{Error, Result, Store, TenantId, Turns};

pub const AGENT_PREFIX: &str = "assent_agent_";
pub const STAFF_PREFIX: &str = "assent_key_";

/// All that is stored of an API key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyDigest(pub [u8; 32]);

pub enum Caller {
    Agent(Arc<Agent>),
    Staff(Box<Staff>),
}

#[derive(Clone)]
pub struct Tenant {
    pub id: TenantId,
    pub slug: String,
    pub turns: Arc<Turns>,
    pub(crate) hash_key: HashKey,
}

/// An agent, with all of its tenant's configuration that deciding needs, as it was at one `stamp`.
pub struct Agent {
    pub tenant: Tenant,
    pub setting: Setting,
    pub policy: Arc<Policy>,
    pub(crate) shadow: Option<Arc<Policy>>,
    pub(crate) digest: KeyDigest,
    pub(crate) stamp: i64,
    /// The last record that changed how its calls are judged.
    pub(crate) revision: u64,
    pub(crate) verdict_ttl: i64,
    pub(crate) signer: Signer,
    pub(crate) webhooks: Vec<(Uuid, Event)>,
}

/// An admin, approver, auditor or enforcer.
#[derive(Clone)]
pub struct Staff {
    pub tenant: Tenant,
    pub key: Key,
}

impl KeyDigest {
    pub fn of(key: &str) -> Self {
        Self(Sha256::digest(key).into())
    }

    /// A new key, and its digest.
    pub(crate) fn generate(prefix: &str) -> (String, Self) {
        let key = format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
        let digest = Self::of(&key);
        (key, digest)
    }
}

impl Caller {
    pub fn tenant(&self) -> &Tenant {
        match self {
            Self::Agent(agent) => &agent.tenant,
            Self::Staff(staff) => &staff.tenant,
        }
    }
}

impl Store {
    /// The holder of `key`, as of now.
    pub async fn authenticate(&self, key: &str) -> Result<Caller> {
        match key {
            _ if key.starts_with(AGENT_PREFIX) => self.current_agent(KeyDigest::of(key)).await.map(Caller::Agent),
            _ if key.starts_with(STAFF_PREFIX) => {
                self.staff(KeyDigest::of(key)).await.map(|staff| Caller::Staff(staff.into()))
            }
            _ => Err(Error::unauthorized()),
        }
    }

    /// The agent as this replica last saw it. That is enough to hand a call to the ledger, which checks it.
    pub fn remembered_agent(&self, key: &str) -> Option<Arc<Agent>> {
        self.agents.read().get(&KeyDigest::of(key)).cloned()
    }

    pub async fn staff(&self, digest: KeyDigest) -> Result<Staff> {
        let found = query(
            "SELECT (k.id, k.name, k.role, k.subject, k.created, k.expires, k.revoked), t.id, t.slug, t.sealed
             FROM keys k JOIN tenants t ON t.id = k.tenant WHERE k.digest = $1 AND NOT k.revoked AND (k.expires > $2) IS NOT FALSE",
        );
        let found = self.reads.first(found.bind(digest.0).bind(self.now().as_microsecond())).await?;
        let (key, tenant, slug, sealed): (KeyRow, _, _, Vec<u8>) = found.ok_or_else(Error::unauthorized)?;
        Ok(Staff { tenant: self.tenant_from(tenant, slug, &sealed)?, key: key_of(key)? })
    }

    /// The agent as it is now.
    pub async fn refreshed(&self, agent: &Agent) -> Result<Arc<Agent>> {
        self.current_agent(agent.digest).await
    }

    pub(crate) async fn current_agent(&self, digest: KeyDigest) -> Result<Arc<Agent>> {
        let remembered = self.agents.read().get(&digest).cloned();
        if let Some(agent) = remembered {
            let unchanged =
                query("SELECT FROM heads WHERE tenant = $1 AND stamp = $2").bind(agent.tenant.id).bind(agent.stamp);
            if self.reads.first::<()>(unchanged).await?.is_some() {
                return Ok(agent);
            }
            self.agents.write().remove(&digest);
        }
        let agent = Arc::new(self.load_agent(digest).await?);
        self.agents.write().insert(digest, agent.clone());
        Ok(agent)
    }

    pub(crate) fn forget_agents(&self, tenant: TenantId) {
        self.agents.write().retain(|_, agent| agent.tenant.id != tenant);
    }

    /// In one query, so that it is all of one moment.
    async fn load_agent(&self, digest: KeyDigest) -> Result<Agent> {
        let found = query(
            "SELECT (t.id, t.slug, t.sealed), (t.mode, t.paused, t.verdict_ttl, h.stamp, s.sealed),
                    (a.registration, greatest(t.revision, a.revision)),
                    (t.policy_version, p.sha256), (c.version, c.sha256), (w.ids, w.events)
             FROM agents a JOIN tenants t ON t.id = a.tenant JOIN heads h ON h.tenant = t.id
             JOIN signing_keys s ON s.tenant = t.id AND s.state = 'current'
             LEFT JOIN policies p ON p.tenant = t.id AND p.version = t.policy_version
             LEFT JOIN shadows c ON c.tenant = t.id,
             LATERAL (SELECT array_agg(id) AS ids, array_agg(event) AS events FROM webhooks, unnest(events) event WHERE tenant = t.id) w
             WHERE a.key_digest = $1",
        );
        let row = self.reads.first(found.bind(digest.0)).await?;
        let (tenant, settings, agent, live, shadow, webhooks) = row.ok_or_else(Error::unauthorized)?;
        let (id, slug, sealed): (TenantId, String, Vec<u8>) = tenant;
        let (mode, paused, ttl, stamp, seed): (String, bool, i32, i64, Vec<u8>) = settings;
        let (registration, revision): (Vec<u8>, i64) = agent;
        let (version, sha256): (i32, Option<Vec<u8>>) = live;
        let (shadow, shadow_sha256): (Option<i32>, Option<Vec<u8>>) = shadow;
        let (webhooks, events): (Option<Vec<Uuid>>, Option<Vec<String>>) = webhooks;
        let webhooks = webhooks.into_iter().flatten().zip(events.into_iter().flatten());
        Ok(Agent {
            tenant: self.tenant_from(id, slug, &sealed)?,
            setting: Setting {
                agent: serde_json::from_slice(&registration)?,
                mode: mode.parse()?,
                paused,
                steps: self.limits.steps,
            },
            webhooks: webhooks.map(|(webhook, event)| Ok((webhook, event.parse()?))).collect::<Result<_>>()?,
            policy: self.compiled(id, Slot::Live, version, sha256.unwrap_or_default()).await?,
            shadow: match shadow.zip(shadow_sha256) {
                Some((version, sha256)) => match self.compiled(id, Slot::Shadow, version, sha256).await {
                    // A shadow must never fail a live call.
                    Err(Error::Corrupt(cause)) => {
                        tracing::warn!(%cause, "the shadow policy is left out");
                        None
                    }
                    shadow => Some(shadow?),
                },
                None => None,
            },
            digest,
            stamp,
            revision: revision as u64,
            verdict_ttl: ttl.into(),
            signer: signer(&self.vault.open_key(id, &seed)?)?,
        })
    }

    pub(crate) fn tenant_from(&self, id: TenantId, slug: String, sealed: &[u8]) -> Result<Tenant> {
        Ok(Tenant { id, slug, turns: self.turns(id), hash_key: HashKey::new(&self.vault.open_key(id, sealed)?) })
    }
}
