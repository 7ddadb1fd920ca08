use std::sync::Arc;

use assent_protocol::Json;
use assent_protocol::admin::{Agent, AgentChange, IssuedKey};
use sqlx::query;

use crate::caller::AGENT_PREFIX;
use crate::database::Query;
use crate::{Error, KeyDigest, Refusal, Result, Staff, Store, Tenant};

/// Each decision's record holds a copy.
const LARGEST_REGISTRATION: usize = 16 * 1024;
const MOST_NAMESAKES: i64 = 16;

const REGISTRATION: &str = "SELECT registration FROM agents WHERE tenant = $1 AND id = $2";

impl Store {
    pub async fn create_agent(&self, admin: &Staff, agent: Agent) -> Result<IssuedKey> {
        let (registration, (api_key, digest)) = (registration(&agent)?, KeyDigest::generate(AGENT_PREFIX));
        let mut act = self.act(admin).await?;
        let insert = query("INSERT INTO agents VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING");
        let insert = insert.bind(act.tenant()).bind(&agent.id).bind(digest.0).bind(registration).bind(act.seq());
        if act.session.run(insert.bind(&agent.subject).bind(&agent.issuer)).await? == 0 {
            return Err(Refusal::Conflict
                .because("already_exists", "An agent with that id, or that issuer and subject, exists."));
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
        found(self.reads.first(on_agent(REGISTRATION, tenant, id)?).await?)
    }

    /// Ready to decide for, without its key.
    pub async fn agent_named(&self, tenant: &Tenant, id: &str) -> Result<Arc<crate::Agent>> {
        let found = on_agent("SELECT key_digest FROM agents WHERE tenant = $1 AND id = $2", tenant, id)?;
        let (digest,) = self.reads.first(found).await?.ok_or_else(|| Error::not_found("agent"))?;
        self.current_agent(KeyDigest(digest)).await
    }

    /// The agents that a token with this subject could stand for, in one tenant or in any.
    pub async fn agents_of_subject(&self, subject: &str, slug: Option<&str>) -> Result<Vec<Arc<crate::Agent>>> {
        let found = query(
            "SELECT key_digest FROM agents a JOIN tenants t ON t.id = a.tenant
             WHERE subject = $1 AND ($2::text IS NULL OR slug = $2) LIMIT $3",
        );
        let digests: Vec<([u8; 32],)> = self.reads.all(found.bind(subject).bind(slug).bind(MOST_NAMESAKES + 1)).await?;
        if digests.len() > MOST_NAMESAKES as usize {
            return Err(Refusal::Unauthorized.because("unauthorized", "Name the token's tenant in `Assent-Tenant`."));
        }
        let mut agents = Vec::new();
        for (digest,) in digests {
            agents.push(self.current_agent(KeyDigest(digest)).await?);
        }
        Ok(agents)
    }

    pub async fn change_agent(&self, admin: &Staff, id: &str, change: AgentChange) -> Result<Agent> {
        let mut act = self.act(admin).await?;
        let before = found(act.session.first(on_agent(REGISTRATION, &admin.tenant, id)?).await?)?;
        let agent = change.apply(before.clone());
        if (&agent.issuer, &agent.subject) != (&before.issuer, &before.subject) {
            act.withdraw_approvals_of(id).await?;
        }
        let update = on_agent(
            "UPDATE agents SET registration = $3, revision = $4, subject = $5, issuer = $6 WHERE tenant = $1 AND id = $2
             AND NOT EXISTS (SELECT FROM agents WHERE tenant = $1 AND id <> $2 AND subject = $5 AND issuer = $6)",
            &admin.tenant,
            id,
        )?;
        let update = update.bind(registration(&agent)?).bind(act.seq()).bind(&agent.subject).bind(&agent.issuer);
        if act.session.run(update).await? == 0 {
            return Err(Refusal::Conflict.because("already_exists", "Another agent has that issuer and subject."));
        }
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
        act.withdraw_approvals_of(id).await?;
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
    let is_name = |text: &String| (1..=255).contains(&text.len()) && !text.contains('\0');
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
        Agent { issuer, subject, .. } if issuer.is_some() != subject.is_some() => "`issuer` and `subject` go together.",
        Agent { issuer, subject, .. } if !issuer.iter().chain(subject).all(is_name) => {
            "`issuer` and `subject` have 1 to 255 bytes each."
        }
        _ if json.len() > LARGEST_REGISTRATION => {
            "An agent's roles, scopes and attributes take at most 16 KiB together."
        }
        _ => return Ok(json),
    };
    Err(Error::invalid(fault))
}
