//! The policy that judges live calls beside the live one.

use assent_protocol::admin::Published;
use assent_protocol::{Backtest, Changes, DecisionFilter, Observed, ShadowReport, Shadowed};
use sha2::{Digest, Sha256};
use sqlx::query;

use crate::act::Act;
use crate::policy_cache::Slot;
use crate::{Error, PolicyChange, Refusal, Result, Staff, Store, Tenant};

const MOST_DIFFERENCES: u64 = 10_000;

impl Store {
    /// Runs a policy beside the live one, in place of any other, with its meters at zero.
    pub async fn set_shadow(&self, admin: &Staff, source: String) -> Result<Published> {
        let (mut policy, warnings) = self.load_policy(admin.tenant.id, source.clone()).await?;
        let sha256 = Sha256::digest(&source).to_vec();
        let mut act = self.act(admin).await?;
        let upsert = query(
            "INSERT INTO shadows SELECT id, 1, policy_version, $2, $3 FROM tenants WHERE id = $1 ON CONFLICT (tenant)
             DO UPDATE SET version = shadows.version + 1, base = excluded.base, source = $2, sha256 = $3 RETURNING version",
        );
        (policy.version,) = act
            .session
            .first(upsert.bind(act.tenant()).bind(source.as_bytes()).bind(&sha256))
            .await?
            .unwrap_or_default();
        let version = policy.version;
        act.commit("shadow.set", serde_json::json!({"version": version, "sha256": hex::encode(&sha256)})).await?;
        self.remember_policy(admin.tenant.id, Slot::Shadow, sha256, policy);
        Ok(Published { version, warnings })
    }

    /// Its version, the live version that it was set beside, and its text.
    pub async fn shadow(&self, tenant: crate::TenantId) -> Result<(i32, i32, String)> {
        let found =
            query("SELECT version, base, source FROM shadows WHERE tenant = $1 AND source IS NOT NULL").bind(tenant);
        let (version, base, source) =
            self.reads.first(found).await?.ok_or_else(|| Error::not_found("shadow policy"))?;
        Ok((version, base, String::from_utf8(source).map_err(|_| Error::corrupt("a policy"))?))
    }

    pub async fn remove_shadow(&self, admin: &Staff) -> Result<()> {
        let (version, ..) = self.shadow(admin.tenant.id).await?;
        let mut act = self.act(admin).await?;
        act.end_shadow(version).await?;
        act.commit("shadow.remove", serde_json::json!({"version": version})).await
    }

    /// Makes the shadow the live policy. Unless `force`, not over a change that was made since it was set.
    pub async fn promote_shadow(&self, admin: &Staff, force: bool) -> Result<Published> {
        let (version, base, source) = self.shadow(admin.tenant.id).await?;
        self.publish(admin, PolicyChange::Promote(version, source), (!force).then_some(base)).await
    }

    pub async fn shadow_report(&self, tenant: &Tenant) -> Result<ShadowReport> {
        let ((version, ..), mut changes, mut seen) = (self.shadow(tenant.id).await?, Changes::default(), 0);
        let mut filter = DecisionFilter { shadow: Some(version), limit: Some(1000), ..DecisionFilter::default() };
        loop {
            let page = self.decisions(tenant, &filter).await?;
            for (record, Shadowed { verdict, code, rule, .. }) in
                page.items.iter().filter_map(|record| Some((record, record.shadow.clone()?)))
            {
                changes.add(record, Observed { verdict, code, rule });
            }
            (seen, filter.cursor) = (seen + page.items.len() as u64, page.next);
            if filter.cursor.is_none() || seen >= MOST_DIFFERENCES {
                let Backtest { changed, changes, .. } = changes.finish(seen);
                return Ok(ShadowReport { version, changed, changes, truncated: filter.cursor.is_some() });
            }
        }
    }
}

impl Act<'_> {
    pub async fn end_shadow(&mut self, version: i32) -> Result<()> {
        let end = query(
            "UPDATE shadows SET source = NULL, sha256 = NULL WHERE tenant = $1 AND version = $2 AND source IS NOT NULL",
        );
        match self.session.run(end.bind(self.tenant()).bind(version)).await? {
            0 => Err(Refusal::Outdated.because("version_changed", "The shadow policy has just been changed.")),
            _ => Ok(()),
        }
    }
}
