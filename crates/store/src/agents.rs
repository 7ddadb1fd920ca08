use assent_protocol::Json;
use assent_protocol::admin::{Agent, AgentChange, IssuedKey};
use sqlx::query;

use crate::caller::AGENT_PREFIX;
use crate::database::Query;
use crate::{Error, KeyDigest, Refusal, Result, Staff, Store, Tenant};

/// Each decision's record holds a copy.
const LARGEST_REGISTRATION: usize = 16 * 1024;

impl Store {
    pub async fn create_agent(&self, admin: &Staff, agent: Agent) -> Result<IssuedKey> {
        let (registration, (api_key, digest)) = (registration(&agent)?, KeyDigest::generate(AGENT_PREFIX));
        let mut act = self.act(admin).await?;
        let insert = query("INSERT INTO agents VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
        if act
            .session
            .run(insert.bind(act.tenant()).bind(&agent.id).bind(digest.0).bind(registration).bind(act.seq()))
            .await?
            == 0
        {
            return Err(Refusal::Conflict.because("already_exists", "An agent with that id exists."));
        }
        act.commit("agent.create", for_the_log(&agent)).await?;
        Ok(IssuedKey { id: agent.id, api_key })
    }

    pub async fn agents(&self, tenant: &Tenant) -> Result<Vec<Agent>> {
        let rows: Vec<(Vec<u8>,)> = self
            .reads
            .all(query("SELECT registration FROM agents WHERE tenant = $1 ORDER BY id").bind(tenant.id))
            .await?;
        rows.iter().map(|(registration,)| Ok(serde_json::from_slice(registration)?)).collect()
    }

    pub async fn agent(&self, tenant: &Tenant, id: &str) -> Result<Agent> {
        found(
            self.reads
                .first(on_agent("SELECT registration FROM agents WHERE tenant = $1 AND id = $2", tenant, id)?)
                .await?,
        )
    }

    pub async fn change_agent(&self, admin: &Staff, id: &str, change: AgentChange) -> Result<Agent> {
        let mut act = self.act(admin).await?;
        let agent = change.apply(self.agent(&admin.tenant, id).await?);
        let update = on_agent(
            "UPDATE agents SET registration = $3, revision = $4 WHERE tenant = $1 AND id = $2",
            &admin.tenant,
            id,
        )?;
        act.session.run(update.bind(registration(&agent)?).bind(act.seq())).await?;
        act.commit("agent.change", for_the_log(&agent)).await?;
        Ok(agent)
    }

    /// The old key stops working at once.
    pub async fn rotate_agent_key(&self, admin: &Staff, id: &str) -> Result<IssuedKey> {
        let (mut act, (api_key, digest)) = (self.act(admin).await?, KeyDigest::generate(AGENT_PREFIX));
        let update = on_agent(
            "UPDATE agents SET key_digest = $3 WHERE tenant = $1 AND id = $2 RETURNING registration",
            &admin.tenant,
            id,
        )?;
        let id = found(act.session.first(update.bind(digest.0)).await?)?.id;
        act.commit("agent.rotate_key", serde_json::json!({"id": id})).await?;
        Ok(IssuedKey { id, api_key })
    }

    pub async fn delete_agent(&self, admin: &Staff, id: &str) -> Result<()> {
        let mut act = self.act(admin).await?;
        found(
            act.session
                .first(on_agent(
                    "DELETE FROM agents WHERE tenant = $1 AND id = $2 RETURNING registration",
                    &admin.tenant,
                    id,
                )?)
                .await?,
        )?;
        act.commit("agent.delete", serde_json::json!({"id": id})).await
    }
}

/// A later policy may declare an attribute secret, so the record names them and no more.
fn for_the_log(agent: &Agent) -> Agent {
    Agent { attributes: agent.attributes.keys().map(|name| (name.clone(), Json::Null)).collect(), ..agent.clone() }
}

fn on_agent<'q>(sql: &'static str, tenant: &Tenant, id: &'q str) -> Result<Query<'q>> {
    if is_id(id) { Ok(query(sql).bind(tenant.id).bind(id)) } else { Err(Error::not_found("agent")) }
}

fn found(row: Option<(Vec<u8>,)>) -> Result<Agent> {
    Ok(serde_json::from_slice(&row.ok_or_else(|| Error::not_found("agent"))?.0)?)
}

fn is_id(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"._:@-".contains(&c))
}

fn registration(agent: &Agent) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(agent)?;
    let fault = match agent {
        Agent { id, .. } if !is_id(id) => {
            "An agent's id is up to 128 letters, digits and `. _ : @ -`, and starts with a letter or digit."
        }
        Agent { scopes: Some(scopes), .. } if scopes.is_empty() => {
            "`scopes` cannot be empty. Leave it out to restrict nothing."
        }
        Agent { verbs: Some(verbs), .. } if verbs.is_empty() => {
            "`verbs` cannot be empty. Leave it out to restrict nothing."
        }
        _ if json.len() > LARGEST_REGISTRATION => {
            "An agent's roles, scopes and attributes take at most 16 KiB together."
        }
        _ => return Ok(json),
    };
    Err(Error::invalid(fault))
}
