use assent_protocol::{ActRecord, RecordKind};
use jiff::Timestamp;
use serde::Serialize;
use sqlx::query;
use tokio::sync::OwnedMutexGuard;

use crate::cells::Cells;
use crate::database::Session;
use crate::draft::Draft;
use crate::hash_key::HashKey;
use crate::head::Head;
use crate::{Error, Result, Staff, Store, Tenant, TenantId};

pub const OPERATOR: &str = "operator";

/// A transaction that holds a tenant's head. Nothing of it is kept unless it is committed, with its record.
pub struct Act<'a> {
    pub session: Session,
    pub draft: Draft,
    pub now: Timestamp,
    pub by: String,
    pub hash_key: HashKey,
    store: &'a Store,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Store {
    /// The key is checked again under the lock, so a revoked one cannot act after its revocation.
    pub(crate) async fn act(&self, staff: &Staff) -> Result<Act<'_>> {
        let mut act = self.act_as_operator(&staff.tenant).await?;
        let valid = query("SELECT FROM keys WHERE tenant = $1 AND id = $2 AND NOT revoked")
            .bind(staff.tenant.id)
            .bind(staff.key.id);
        act.session.first::<()>(valid).await?.ok_or_else(Error::unauthorized)?;
        Ok(Act { by: staff.key.id.to_string(), ..act })
    }

    pub(crate) async fn act_as_operator(&self, tenant: &Tenant) -> Result<Act<'_>> {
        let turn = tokio::time::timeout(self.writes.timeout, tenant.turns.acting.clone().lock_owned()).await;
        let (turn, mut session) = (turn.map_err(|_| Error::timed_out())?, self.writes.begin().await?);
        self.clock.check(&mut session).await?;
        let head = Head::lock_one(&mut session, &self.vault, tenant.id).await?;
        Ok(Act { _turn: Some(turn), ..Act::new(session, head, tenant.hash_key.clone(), self)? })
    }
}

impl<'a> Act<'a> {
    pub fn new(session: Session, head: Head, hash_key: HashKey, store: &'a Store) -> Result<Self> {
        let mut draft = Draft::new(head, Cells::default());
        Ok(Self {
            session,
            now: draft.head.tick(store.now())?,
            draft,
            by: OPERATOR.into(),
            hash_key,
            store,
            _turn: None,
        })
    }

    pub fn tenant(&self) -> TenantId {
        self.draft.head.tenant
    }

    /// The place that this act's record will have.
    pub fn seq(&self) -> i64 {
        self.draft.seq() as i64
    }

    pub fn micros(&self) -> i64 {
        self.now.as_microsecond()
    }

    /// Commits a change of the configuration, which no replica's cache outlives.
    pub async fn commit(mut self, act: &str, detail: impl Serialize) -> Result<()> {
        self.draft.head.stamp = rand::random();
        let (store, tenant) = (self.store, self.tenant());
        self.record(act, detail).await?;
        store.forget_agents(tenant);
        Ok(())
    }

    /// Commits a change that leaves the configuration as it is.
    pub async fn record(mut self, act: &str, detail: impl Serialize) -> Result<()> {
        let record = ActRecord {
            kind: RecordKind::Act,
            seq: self.draft.seq(),
            time: self.now,
            act: act.into(),
            by: self.by.clone(),
            detail,
        };
        self.draft.append(&self.hash_key, &record, Vec::new())?;
        self.finish().await
    }

    /// Commits housekeeping, which changes no decision and so has no record.
    pub async fn finish(mut self) -> Result<()> {
        if Draft::write(&mut self.session, &self.store.vault, &mut [self.draft]).await?.is_empty() {
            return Err(Error::corrupt("a tenant's head"));
        }
        self.session.finish().await
    }
}
