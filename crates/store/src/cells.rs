//! The small pieces of state that decisions depend on. A cell's value is valid for one head.

use std::collections::HashMap;
use std::time::Duration;

use assent_policy::{MeterKey, Tally};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::query;

use crate::database::Session;
use crate::hash_key::HashKey;
use crate::{Error, Result, TenantId};

/// A tenant's cache keeps no more cells than this from one commit to the next.
const MOST_CACHED: usize = 256;

/// A byte for its kind, then keyed hashes of whatever a caller chose.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CellKey(pub Vec<u8>);

#[derive(Default)]
pub struct Cells {
    /// `None` is a cell that is known not to exist.
    known: HashMap<CellKey, Option<Vec<u8>>>,
    changed: HashMap<CellKey, Change>,
}

#[derive(Default)]
pub struct Change {
    pub label: Option<Vec<u8>>,
    pub expires: Option<i64>,
}

impl CellKey {
    pub const METER: u8 = b'm';

    /// What the keys of all of one meter's totals start with.
    pub fn series(hash_key: &HashKey, series: &str) -> Vec<u8> {
        [&[Self::METER], &hash_key.short::<8>(&[b"series", series.as_bytes()])[..]].concat()
    }

    pub fn total(hash_key: &HashKey, key: &MeterKey) -> Self {
        Self::total_under(Self::series(hash_key, &key.series), hash_key, key)
    }

    /// What the keys of all of one shadow policy's totals start with.
    pub fn shadow(version: i32) -> Vec<u8> {
        [b"s", &version.to_be_bytes()[..]].concat()
    }

    pub fn shadow_total(hash_key: &HashKey, version: i32, key: &MeterKey) -> Self {
        Self::total_under(Self::shadow(version), hash_key, key)
    }

    /// A shadow policy's own counterpart of this cell.
    pub fn of_shadow(&self, version: i32) -> Self {
        Self([&Self::shadow(version)[..], &self.0].concat())
    }

    fn total_under(start: Vec<u8>, hash_key: &HashKey, key: &MeterKey) -> Self {
        let parts: Vec<_> =
            [&*key.series].into_iter().chain(key.values.iter().map(String::as_str)).map(str::as_bytes).collect();
        Self([start, hash_key.short::<16>(&parts).to_vec()].concat())
    }

    /// The approvals of one call.
    pub fn holds(hash_key: &HashKey, identity: &str) -> Self {
        Self::hashed(b'h', hash_key, &[identity])
    }

    /// The pending approvals of one agent.
    pub fn pending(hash_key: &HashKey, agent: &str) -> Self {
        Self::hashed(b'p', hash_key, &[agent])
    }

    pub fn idempotency(hash_key: &HashKey, agent: &str, key: &str) -> Self {
        Self::hashed(b'i', hash_key, &[agent, key])
    }

    /// Where the outcome of a decision stands in the log.
    pub fn outcome(decision: u64) -> Self {
        Self([b"o", &decision.to_be_bytes()[..]].concat())
    }

    fn hashed(kind: u8, hash_key: &HashKey, texts: &[&str]) -> Self {
        let parts: Vec<_> =
            [std::slice::from_ref(&kind)].into_iter().chain(texts.iter().map(|text| text.as_bytes())).collect();
        Self([&[kind], &hash_key.short::<16>(&parts)[..]].concat())
    }
}

impl Cells {
    /// Reads, in one query, those of each tenant's cells that are not known yet.
    pub async fn load(session: &mut Session, wanted: &mut [(TenantId, &mut Self, Vec<&CellKey>)]) -> Result<()> {
        let (mut tenants, mut keys, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        for (owner, (tenant, cells, of_tenant)) in wanted.iter_mut().enumerate() {
            for key in of_tenant.iter().copied() {
                if !cells.known.contains_key(key) {
                    cells.known.insert(key.clone(), None);
                    tenants.push(*tenant);
                    keys.push(key.0.as_slice());
                    owners.push((owner, key));
                }
            }
        }
        if keys.is_empty() {
            return Ok(());
        }
        for (place, value) in
            session.all::<(i64, Vec<u8>)>(query("SELECT * FROM read_cells($1, $2)").bind(tenants).bind(keys)).await?
        {
            let (owner, key) = owners.get(place as usize - 1).ok_or_else(|| Error::corrupt("a cell"))?;
            wanted.get_mut(*owner).and_then(|(_, cells, _)| cells.known.insert((*key).clone(), Some(value)));
        }
        Ok(())
    }

    pub async fn read(session: &mut Session, tenant: TenantId, keys: Vec<&CellKey>) -> Result<Self> {
        let mut cells = Self::default();
        Self::load(session, &mut [(tenant, &mut cells, keys)]).await?;
        Ok(cells)
    }

    /// To try changes on.
    pub fn copy_of<'a>(&self, keys: impl Iterator<Item = &'a CellKey>) -> Self {
        let known = keys.filter_map(|key| Some((key.clone(), self.known.get(key)?.clone())));
        Self { known: known.collect(), changed: HashMap::new() }
    }

    /// A cell that was not loaded is an error: taking it for absent would reset a budget.
    pub fn get(&self, key: &CellKey) -> Result<Option<&[u8]>> {
        self.known.get(key).map(Option::as_deref).ok_or_else(|| Error::corrupt("a cell"))
    }

    pub fn json<T: DeserializeOwned>(&self, key: &CellKey) -> Result<Option<T>> {
        Ok(self.get(key)?.map(serde_json::from_slice).transpose()?)
    }

    pub fn tally(&self, key: &CellKey) -> Result<Option<Tally>> {
        self.get(key)?
            .map(|bytes| Tally::from_bytes(bytes).ok_or_else(|| Error::corrupt("a meter's total")))
            .transpose()
    }

    pub fn set_json(&mut self, key: &CellKey, value: &impl Serialize, expires: Option<Timestamp>) -> Result<()> {
        self.set(key, serde_json::to_vec(value)?, None, expires);
        Ok(())
    }

    pub fn set_tally(&mut self, key: &CellKey, tally: &Tally, window: Option<Duration>, label: Option<Vec<u8>>) {
        self.set(key, tally.to_bytes(), label, tally.expiry(window));
    }

    pub fn changes(&self) -> impl Iterator<Item = (&CellKey, &[u8], &Change)> {
        self.changed.iter().filter_map(|(key, change)| Some((key, self.known.get(key)?.as_deref()?, change)))
    }

    /// After a commit, keeps what is likely to be read again.
    pub fn committed(&mut self) {
        self.changed = HashMap::new();
        self.known.retain(|key, _| key.0.first() == Some(&CellKey::METER));
        if self.known.len() > MOST_CACHED {
            self.known = HashMap::new();
        }
    }

    fn set(&mut self, key: &CellKey, value: Vec<u8>, label: Option<Vec<u8>>, expires: Option<Timestamp>) {
        self.known.insert(key.clone(), Some(value));
        let change = self.changed.entry(key.clone()).or_default();
        *change = Change { label: label.or(change.label.take()), expires: expires.map(Timestamp::as_microsecond) };
    }
}
