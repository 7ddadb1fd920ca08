use std::path::Path;

use anyhow::{Context, Result, ensure};
use assent_protocol::admin::Agent;
use assent_store::{Error, KeyDigest, MasterKey, PolicyChange, Staff, Store};
use serde::{Deserialize, Serialize};

use crate::files;

pub const TENANT: &str = "demo";
const AGENT: &str = "desk";
const FILE: &str = "secrets.json";

/// The service keeps only digests of keys, so those that `dev` prints at each start are kept here.
#[derive(Serialize, Deserialize)]
pub struct Secrets {
    pub master_key: String,
    pub operator_key: String,
    pub admin_key: String,
    pub agent_key: String,
}

impl Secrets {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        if path.exists() {
            return serde_json::from_str(&files::read(&path)?)
                .with_context(|| format!("{} is damaged", path.display()));
        }
        ensure!(
            !dir.join(super::postgres::DATA).exists(),
            "{} is missing, and the database cannot be opened without it",
            path.display()
        );
        let secrets = Self {
            master_key: MasterKey::generate(),
            operator_key: MasterKey::generate(),
            admin_key: String::new(),
            agent_key: String::new(),
        };
        secrets.save(dir).map(|()| secrets)
    }

    /// Creates whatever is missing, and replaces the keys that no longer work. Returns the admin.
    pub async fn set_up(&mut self, store: &Store, dir: &Path, with_example: bool) -> Result<Staff> {
        if !exists(store.authenticate(&self.admin_key).await)? {
            let has_tenant = exists(store.tenant(TENANT).await)?;
            self.admin_key =
                if has_tenant { store.replace_admin_key(TENANT).await } else { store.create_tenant(TENANT).await }?
                    .admin_key;
        }
        let admin = store.staff(KeyDigest::of(&self.admin_key)).await?;
        if !exists(store.authenticate(&self.agent_key).await)? {
            let agent = Agent { id: AGENT.into(), roles: vec!["support".into()], ..Agent::default() };
            let has_agent = exists(store.agent(&admin.tenant, AGENT).await)?;
            self.agent_key = if has_agent {
                store.rotate_agent_key(&admin, AGENT).await
            } else {
                store.create_agent(&admin, agent).await
            }?
            .api_key;
        }
        self.save(dir)?;
        if with_example && store.settings(&admin.tenant).await?.policy_version == 0 {
            store.publish(&admin, PolicyChange::Upload(include_str!("example.yaml").into()), None).await?;
        }
        Ok(admin)
    }

    fn save(&self, dir: &Path) -> Result<()> {
        files::write_private(&dir.join(FILE), &serde_json::to_vec_pretty(self)?)
    }
}

fn exists<T>(found: Result<T, Error>) -> Result<bool, Error> {
    if let Err(Error::Refused { .. }) = found { Ok(false) } else { found.map(|_| true) }
}
