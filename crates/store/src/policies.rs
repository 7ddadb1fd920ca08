use std::sync::Arc;
use std::time::Duration;

use assent_document::Report;
use assent_policy::{Edit, EditError, Policy};
use assent_protocol::admin::{Paging, PolicyVersion, Published};
use assent_protocol::{Diagnostic, Json, Limits, Page, Severity};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use sqlx::query;

use crate::act::Act;
use crate::policy_cache::Slot;
use crate::{Error, Refusal, Result, Staff, Store, Tenant, TenantId, paging};

pub enum PolicyChange {
    Upload(String),
    Restore(i32),
    /// The shadow of this version, with its text.
    Promote(i32, String),
    Edit(Edit),
}

impl Store {
    /// The version and its text. Version 0 is the empty policy that a tenant starts with.
    pub async fn policy(&self, tenant: &Tenant, version: Option<i32>) -> Result<(i32, String)> {
        let version = match version {
            Some(version) => version,
            None => self.settings(tenant).await?.policy_version,
        };
        Ok((version, self.source(tenant.id, version).await?))
    }

    pub async fn rules(&self, tenant: &Tenant) -> Result<(i32, Vec<Json>)> {
        let (version, source) = self.policy(tenant, None).await?;
        let turn = self.turn_to_edit(tenant.id).await;
        Ok((version, tokio::task::spawn_blocking(move || (assent_policy::rules_of(&source), turn).0).await?))
    }

    /// A tenant loads one at a time, since a large one takes much memory and a thread for seconds.
    pub async fn load_policy(&self, tenant: TenantId, source: String) -> Result<(Policy, Vec<Diagnostic>)> {
        let (turn, limits) = (self.turn_to_edit(tenant).await, self.limits);
        let loaded = tokio::task::spawn_blocking(move || (Policy::load(&source, &limits), turn).0).await?;
        loaded.map_err(Error::InvalidPolicy)
    }

    pub async fn policy_versions(&self, tenant: &Tenant, paging: &Paging) -> Result<Page<PolicyVersion>> {
        let (limit, before) = (paging::limit(paging.limit)?, paging::before(paging.cursor.as_deref())?);
        let all = query(
            "SELECT version, change, author, created, sha256 FROM policies WHERE tenant = $1 AND version < $2 ORDER BY version DESC LIMIT $3",
        );
        let version = |(version, change, by, created, sha256): (_, Vec<u8>, _, _, Vec<u8>)| {
            let (change, created_at) = (text(change)?, Timestamp::from_microsecond(created)?);
            Ok((version, PolicyVersion { version, change, by, created_at, sha256: hex::encode(sha256) }))
        };
        let rows = self.reads.all(all.bind(tenant.id).bind(before).bind(limit as i64 + 1)).await?;
        Ok(paging::page(rows.into_iter().map(version).collect::<Result<_>>()?, limit))
    }

    /// Makes a new version live, if it loads and the live one is `expected`.
    pub async fn publish(&self, admin: &Staff, change: PolicyChange, expected: Option<i32>) -> Result<Published> {
        let (_turn, change, limits) = (self.turn_to_edit(admin.tenant.id).await, Arc::new(change), self.limits);
        // Compiling happens outside the head's lock. An edit starts again if another replica published meanwhile.
        loop {
            let (base, old) = match *change {
                PolicyChange::Upload(_) | PolicyChange::Promote(..) => Default::default(),
                PolicyChange::Restore(version) => self.policy(&admin.tenant, Some(version)).await?,
                PolicyChange::Edit(_) => self.policy(&admin.tenant, None).await?,
            };
            let shared = change.clone();
            let (source, (mut policy, warnings)) = tokio::task::spawn_blocking(move || {
                let source = shared.apply(old.clone())?;
                load_changed(&source, &old, &limits).map(|loaded| (source, loaded)).map_err(Error::InvalidPolicy)
            })
            .await??;

            let mut act = self.act(admin).await?;
            let next = query(
                "UPDATE tenants SET policy_version = policy_version + 1, revision = $2 WHERE id = $1 RETURNING policy_version",
            );
            let (version,): (i32,) =
                act.session.first(next.bind(act.tenant()).bind(act.seq())).await?.unwrap_or_default();
            if expected.is_some_and(|expected| expected != version - 1) {
                return Err(Refusal::Outdated
                    .because("version_changed", format!("The live policy is now version {}.", version - 1)));
            }
            if matches!(*change, PolicyChange::Edit(_)) && base != version - 1 {
                continue;
            }
            if let PolicyChange::Promote(shadow, _) = *change {
                act.end_shadow(shadow).await?;
            }
            act.keep_meanings(&policy, &source).await?;
            let (sha256, description) = (Sha256::digest(&source).to_vec(), change.describe());
            let insert = query("INSERT INTO policies VALUES ($1, $2, $3, $4, $5, $6, $7)")
                .bind(act.tenant())
                .bind(version)
                .bind(source.as_bytes());
            act.session
                .run(insert.bind(&sha256).bind(description.as_bytes()).bind(act.by.clone()).bind(act.micros()))
                .await?;
            act.commit(
                "policy.publish",
                serde_json::json!({"version": version, "change": description, "sha256": hex::encode(&sha256)}),
            )
            .await?;
            policy.version = version;
            self.remember_policy(admin.tenant.id, Slot::Live, sha256, policy);
            return Ok(Published { version, warnings });
        }
    }

    pub(crate) async fn source(&self, tenant: TenantId, version: i32) -> Result<String> {
        match self
            .reads
            .first(query("SELECT source FROM policies WHERE tenant = $1 AND version = $2").bind(tenant).bind(version))
            .await?
        {
            Some((source,)) => text(source),
            None if version == 0 => Ok(String::new()),
            None => Err(Error::not_found("version")),
        }
    }
}

/// Loads a text that was made from the stored version `old`. What only a later release finds wrong with that version
/// does not stand in the way of a new rule, or of restoring it.
fn load_changed(source: &str, old: &str, limits: &Limits) -> Result<(Policy, Vec<Diagnostic>), Vec<Diagnostic>> {
    let errors = |found: &[Diagnostic]| -> Vec<String> {
        found.iter().filter(|one| one.severity == Severity::Error).map(|one| one.message.clone()).collect()
    };
    Policy::load(source, limits).or_else(|found| {
        let are_inherited = Policy::load(old, limits).is_err_and(|before| errors(&before) == errors(&found));
        if !are_inherited {
            return Err(found);
        }
        let warnings = found.into_iter().map(|one| Diagnostic { severity: Severity::Warning, ..one });
        Ok((Policy::load_stored(source)?, warnings.collect()))
    })
}

impl Act<'_> {
    /// Refuses a policy that gives a meter's id another meaning, and notes the meanings that it gives.
    async fn keep_meanings(&mut self, policy: &Policy, source: &str) -> Result<()> {
        let own: Vec<_> = policy.meters().iter().filter(|meter| !meter.is_built_in()).collect();
        let ids: Vec<_> = own.iter().map(|meter| meter.id.as_bytes()).collect();
        let known = query(
            "SELECT place, series, window_seconds FROM unnest($2::bytea[]) WITH ORDINALITY AS m (id, place) JOIN meters USING (id) WHERE tenant = $1",
        );
        let known: Vec<(i64, Vec<u8>, Option<i64>)> = self.session.all(known.bind(self.tenant()).bind(&ids)).await?;
        let conflicts = {
            let report = Report::new(source);
            for (place, series, window) in known {
                let (series, window) = (text(series)?, window.map(|seconds| Duration::from_secs(seconds as u64)));
                own.get(place as usize - 1).into_iter().for_each(|meter| meter.check_against(&series, window, &report));
            }
            report.finish()
        };
        if !conflicts.is_empty() {
            return Err(Error::InvalidPolicy(conflicts));
        }
        let series: Vec<_> = own.iter().map(|meter| meter.series.as_bytes()).collect();
        let windows: Vec<_> = own.iter().map(|meter| meter.window.map(|window| window.as_secs() as i64)).collect();
        let note = query(
            "INSERT INTO meters SELECT $1, * FROM unnest($2::bytea[], $3::bytea[], $4::bigint[])
             ON CONFLICT (tenant, id) DO UPDATE SET window_seconds = excluded.window_seconds",
        );
        self.session.run(note.bind(self.tenant()).bind(ids).bind(series).bind(windows)).await.map(drop)
    }
}

impl PolicyChange {
    fn apply(&self, old: String) -> Result<String> {
        match self {
            Self::Upload(source) | Self::Promote(_, source) => Ok(source.clone()),
            Self::Restore(_) => Ok(old),
            Self::Edit(edit) => edit.apply(&old).map_err(|error| match error {
                EditError::NoSuchRule => Error::not_found("rule"),
                EditError::IdTaken => Refusal::Conflict.because("already_exists", "A rule with that id exists."),
                EditError::Entangled => Refusal::Conflict.because(
                    "rule_entangled",
                    "Through a YAML anchor, this would change other parts too. Edit the whole policy.",
                ),
            }),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Upload(_) => "upload".into(),
            Self::Promote(version, _) => format!("promote shadow {version}"),
            Self::Restore(version) => format!("restore {version}"),
            Self::Edit(Edit::Add(rule)) => {
                format!("add rule {}", rule.get("id").and_then(Json::as_str).unwrap_or_default())
            }
            Self::Edit(Edit::Replace(id, _)) => format!("replace rule {id}"),
            Self::Edit(Edit::Delete(id)) => format!("delete rule {id}"),
        }
    }
}

fn text(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Error::corrupt("a policy"))
}
