use assent_protocol::Word;
use assent_protocol::admin::{self, AdminKey, NewKey, Role, SigningKeyState, TenantChange};
use assent_verdict::merkle::Frontier;
use sqlx::query;

use crate::act::Act;
use crate::hash_key::HashKey;
use crate::head::Head;
use crate::keys::key_of;
use crate::{Error, Refusal, Result, Staff, Store, Tenant, TenantId};

type Row = (String, String, bool, i32, i32, Option<i32>);

impl Store {
    pub async fn create_tenant(&self, slug: &str) -> Result<AdminKey> {
        if !is_slug(slug) {
            return Err(Error::invalid("A slug is up to 63 lower-case letters, digits and inner hyphens."));
        }
        let mut session = self.writes.begin().await?;
        let insert =
            query("INSERT INTO tenants (slug, sealed) VALUES ($1, '') ON CONFLICT DO NOTHING RETURNING id").bind(slug);
        let taken = || Refusal::Conflict.because("already_exists", "A tenant with that slug exists.");
        let (tenant,): (TenantId,) = session.first(insert).await?.ok_or_else(taken)?;
        let hash_key: [u8; 32] = rand::random();
        session
            .run(
                query("UPDATE tenants SET sealed = $2 WHERE id = $1")
                    .bind(tenant)
                    .bind(self.vault.seal(tenant, &hash_key)?),
            )
            .await?;
        session.run(query("INSERT INTO heads VALUES ($1, 0, '', 0, 0, 0, '')").bind(tenant)).await?;

        let head = Head { tenant, log: Frontier::default(), stamp: 0, time: 0, meter_keys: 0, mac: Vec::new() };
        let mut act = Act::new(session, head, HashKey::new(&hash_key), self)?;
        let signing_keys = [
            self.add_signing_key(&mut act, SigningKeyState::Current).await?,
            self.add_signing_key(&mut act, SigningKeyState::Next).await?,
        ];
        let (key, admin_key) = act.add_key(first_admin()).await?;
        act.commit("tenant.create", serde_json::json!({"slug": slug, "key": key, "signing_keys": signing_keys}))
            .await?;
        Ok(AdminKey { slug: slug.to_owned(), admin_key })
    }

    /// Revokes the admin keys that the operator issued before, and issues another.
    pub async fn replace_admin_key(&self, slug: &str) -> Result<AdminKey> {
        let mut act = self.act_as_operator(&self.tenant(slug).await?).await?;
        let revoke = query(
            "UPDATE keys SET revoked = true WHERE tenant = $1 AND from_operator AND NOT revoked
             RETURNING id, name, role, subject, created, expires, revoked",
        );
        let mut revoked = Vec::new();
        for row in act.session.all(revoke.bind(act.tenant())).await? {
            let key = key_of(row)?;
            act.withdraw_approvals_by(&key).await?;
            revoked.push(key.id);
        }
        let (key, admin_key) = act.add_key(first_admin()).await?;
        act.commit("key.replace", serde_json::json!({"key": key, "revoked": revoked})).await?;
        Ok(AdminKey { slug: slug.to_owned(), admin_key })
    }

    pub async fn tenant(&self, slug: &str) -> Result<Tenant> {
        let found = query("SELECT id, sealed FROM tenants WHERE slug = $1").bind(if is_slug(slug) { slug } else { "" });
        let (id, sealed): (_, Vec<u8>) = self.reads.first(found).await?.ok_or_else(|| Error::not_found("tenant"))?;
        self.tenant_from(id, slug.to_owned(), &sealed)
    }

    pub(crate) async fn tenant_by_id(&self, id: TenantId) -> Result<Tenant> {
        let found = self.reads.first(query("SELECT slug, sealed FROM tenants WHERE id = $1").bind(id)).await?;
        let (slug, sealed): (_, Vec<u8>) = found.ok_or_else(|| Error::not_found("tenant"))?;
        self.tenant_from(id, slug, &sealed)
    }

    pub async fn tenants(&self) -> Result<Vec<admin::Tenant>> {
        let rows = self
            .reads
            .all(query(
                "SELECT slug, mode, paused, verdict_ttl, policy_version, shadow_version(id) FROM tenants ORDER BY slug",
            ))
            .await?;
        rows.into_iter().map(settings_of).collect()
    }

    pub async fn settings(&self, tenant: &Tenant) -> Result<admin::Tenant> {
        let found = query(
            "SELECT slug, mode, paused, verdict_ttl, policy_version, shadow_version(id) FROM tenants WHERE id = $1",
        )
        .bind(tenant.id);
        settings_of(self.reads.first(found).await?.ok_or_else(|| Error::not_found("tenant"))?)
    }

    pub async fn change_tenant(&self, admin: &Staff, change: TenantChange) -> Result<admin::Tenant> {
        if change.verdict_ttl.is_some_and(|ttl| !(1..=3600).contains(&ttl)) {
            return Err(Error::invalid("`verdict_ttl` is from 1 to 3,600 seconds."));
        }
        let mut act = self.act(admin).await?;
        act.cover_issued_tokens().await?;
        let update = query(
            "UPDATE tenants SET mode = coalesce($2, mode), paused = coalesce($3, paused), verdict_ttl = coalesce($4, verdict_ttl),
                 revision = CASE WHEN mode <> $2 OR paused <> $3 THEN $5 ELSE revision END
             WHERE id = $1 RETURNING slug, mode, paused, verdict_ttl, policy_version, shadow_version(id)",
        );
        let update = update
            .bind(act.tenant())
            .bind(change.mode.map(Word::as_str))
            .bind(change.paused)
            .bind(change.verdict_ttl)
            .bind(act.seq());
        let settings = settings_of(act.session.first(update).await?.ok_or_else(|| Error::not_found("tenant"))?)?;
        act.commit("tenant.change", &change).await?;
        Ok(settings)
    }
}

fn first_admin() -> NewKey {
    NewKey { name: "admin".into(), role: Role::Admin, subject: None, expires_at: None }
}

fn is_slug(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
        && text.trim_matches('-') == text
}

fn settings_of((slug, mode, paused, verdict_ttl, policy_version, shadow_version): Row) -> Result<admin::Tenant> {
    Ok(admin::Tenant { slug, mode: mode.parse()?, paused, verdict_ttl, policy_version, shadow_version })
}
