//! The log as evidence: checkpoints, proofs and entries.

use std::collections::HashMap;
use std::ops::Range;

use assent_protocol::{EntriesQuery, LogState};
use assent_verdict::merkle::{self, Hash};
use assent_verdict::{Checkpoint, Line, LogError, LogKey, Signer, encode_hash, write_record};
use jiff::Timestamp;
use sqlx::query;
use uuid::Uuid;

use crate::head::Head;
use crate::signing_keys::signer;
use crate::{Error, Refusal, Result, Store, Tenant};

const PAGE_RECORDS: u64 = 4096;
const PAGE_BYTES: i64 = 8 << 20;

/// A stored record whose seal has been checked. Its body has not: that is for whoever holds the checkpoint.
pub struct Entry {
    pub seq: u64,
    pub body: Vec<u8>,
    pub leaf: Hash,
    pub(crate) is_decision: bool,
}

impl Tenant {
    /// It follows from the key that never changes, so it outlives every rotation.
    fn log_signer(&self) -> Result<(String, Signer)> {
        let origin = format!("assent/{}/{}", self.slug, hex::encode(self.hash_key.short::<8>(&[b"log origin"])));
        Ok((origin, signer(&self.hash_key.hash(&[b"log key"]))?))
    }
}

impl Store {
    pub async fn log_state(&self, tenant: &Tenant, at: Option<Timestamp>) -> Result<LogState> {
        let (kept, (origin, signer)) = (self.kept(tenant.id).await?, tenant.log_signer()?);
        let seq = match at {
            Some(time) => Some(self.first_from(tenant.id, kept.clone(), time).await? as u64),
            None => None,
        };
        Ok(LogState {
            step_limit: Some(self.limits.steps),
            key: LogKey::new(origin, &signer).to_string(),
            first: kept.start as u64,
            size: kept.end as u64,
            seq,
        })
    }

    /// The signed note for the log as it is, or as it was at an earlier `size`.
    pub async fn checkpoint(&self, tenant: &Tenant, size: Option<u64>) -> Result<String> {
        let (head, (origin, signer)) = (self.head(tenant).await?, tenant.log_signer()?);
        let size = size.unwrap_or(head.log.size());
        Ok(Checkpoint { origin, size, root: self.root_at(&head, size).await? }.sign(&signer))
    }

    pub async fn inclusion_proof(&self, tenant: &Tenant, seq: u64, size: u64) -> Result<Vec<Hash>> {
        self.within(tenant, seq.saturating_add(1), size).await?;
        self.roots(tenant.id, merkle::inclusion_path(seq, size)).await
    }

    pub async fn consistency_proof(&self, tenant: &Tenant, old: u64, size: u64) -> Result<Vec<Hash>> {
        self.within(tenant, old, size).await?;
        self.roots(tenant.id, merkle::consistency_path(old, size)).await
    }

    /// The line that an export from `seq` starts with.
    pub async fn start(&self, tenant: &Tenant, seq: u64) -> Result<Line> {
        self.within(tenant, seq.max(1), seq.max(1)).await?;
        let subtrees = merkle::pieces(0..seq).map(|(last, level)| last + 1 - (1 << level)..last + 1).collect();
        Ok(Line::Start { seq, frontier: self.roots(tenant.id, subtrees).await?.iter().map(encode_hash).collect() })
    }

    pub async fn receipt(&self, tenant: &Tenant, decision: Uuid) -> Result<Line> {
        let seq = self.decision(tenant, decision).await?.seq;
        let (head, body) = (self.head(tenant).await?, self.body_at(tenant.id, seq as i64).await?.unwrap_or_default());
        let (size, proof) = (head.log.size(), self.inclusion_proof(tenant, seq, head.log.size()).await?);
        if !merkle::verify_inclusion(&merkle::leaf(&body), seq, size, &proof, &head.log.root()) {
            return Err(LogError::at(seq, "or a hash in its proof was altered").into());
        }
        let (record, proof) = (String::from_utf8_lossy(&body).into_owned(), proof.iter().map(encode_hash).collect());
        Ok(Line::Receipt { seq, record, proof, note: self.checkpoint(tenant, Some(size)).await? })
    }

    /// Lines of an export.
    pub async fn entries(&self, tenant: &Tenant, asked: &EntriesQuery) -> Result<Vec<u8>> {
        let kept = self.kept(tenant.id).await?;
        let (start, end) =
            (asked.start.unwrap_or(kept.start as u64), asked.end.unwrap_or(u64::MAX).min(kept.end as u64));
        if start < kept.start as u64 {
            return Err(Refusal::NotFound
                .because("pruned", format!("The records before {} have been archived and pruned.", kept.start)));
        }
        let entries = self.read_entries(tenant, start..end).await?;
        if asked.audit {
            self.audit(tenant, &entries, kept.start).await?;
        }
        let mut lines = Vec::with_capacity(entries.iter().map(|entry| entry.body.len() + 56).sum());
        entries.iter().for_each(|entry| write_record(&mut lines, &entry.body, &entry.leaf));
        Ok(lines)
    }

    /// One page from the start of `range`. It ends before a record that is not as Assent stored it, which the next page
    /// then names.
    pub(crate) async fn read_entries(&self, tenant: &Tenant, range: Range<u64>) -> Result<Vec<Entry>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let page = query(
            "SELECT seq, seal, tags, hashes, body FROM (
                 SELECT *, sum(octet_length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - octet_length(body) AS before
                 FROM records WHERE tenant = $1 AND seq >= $2 AND seq < $3
             ) page WHERE before < $4 ORDER BY seq",
        );
        let page = page
            .bind(tenant.id)
            .bind(range.start as i64)
            .bind(range.end.min(range.start + PAGE_RECORDS) as i64)
            .bind(PAGE_BYTES);
        type Row = (i64, i64, Vec<u8>, Vec<u8>, Vec<u8>);
        let rows: Vec<Row> = self.reads.all(page).await?;
        let is_there = rows.first().is_some_and(|(seq, ..)| *seq as u64 == range.start);
        let sound = |(seq, (stored_seq, seal, tags, hashes, body)): (u64, Row)| {
            let is_sealed =
                stored_seq as u64 == seq && seal == tenant.hash_key.seal(seq, &tags, &hashes) && !body.is_empty();
            Some(Entry { seq, body, leaf: *hashes.first_chunk().filter(|_| is_sealed)?, is_decision: !tags.is_empty() })
        };
        let entries: Vec<_> = range.clone().zip(rows).map_while(sound).collect();
        if entries.is_empty() {
            Err(LogError::at(range.start, if is_there { "was altered or moved" } else { "is missing" }).into())
        } else {
            Ok(entries)
        }
    }

    /// The places of the records that have not been pruned.
    pub(crate) async fn kept(&self, tenant: crate::TenantId) -> Result<Range<i64>> {
        let found = query("SELECT pruned, size FROM tenants JOIN heads ON tenant = id WHERE id = $1").bind(tenant);
        Ok(self.reads.first(found).await?.map_or(0..0, |(pruned, size)| pruned..size))
    }

    /// An earlier root is vouched for only if the head extends it.
    pub(crate) async fn root_at(&self, head: &Head, size: u64) -> Result<Hash> {
        let (now, root_now) = (head.log.size(), head.log.root());
        if size == now {
            return Ok(root_now);
        }
        check_range(size, now, now)?;
        let mut proof = self
            .roots(head.tenant, [merkle::consistency_path(size, now), Vec::from_iter(Some(0..size))].concat())
            .await?;
        let root = proof.pop().filter(|root| merkle::verify_consistency(size, root, now, &root_now, &proof));
        Ok(root.ok_or_else(|| LogError::new("the stored hashes do not add up to the log's head"))?)
    }

    pub(crate) async fn head(&self, tenant: &Tenant) -> Result<Head> {
        let head = query("SELECT tenant, size, frontier, stamp, time, meter_keys, mac FROM heads WHERE tenant = $1")
            .bind(tenant.id);
        let head = Head::verified(
            self.reads.first(head).await?.ok_or_else(|| Error::corrupt("a tenant's head"))?,
            &self.vault,
        );
        let head = head.map_err(|_| LogError::new("the log's head was altered"))?;
        let beyond = query(
            "SELECT seq FROM records WHERE tenant = $1 AND seq >= (SELECT size FROM heads WHERE tenant = $1) ORDER BY seq LIMIT 1",
        );
        match self.reads.first::<(i64,)>(beyond.bind(tenant.id)).await? {
            Some((seq,)) => Err(LogError::at(seq as u64, "was inserted beyond the log's head").into()),
            None => Ok(head),
        }
    }

    async fn within(&self, tenant: &Tenant, smaller: u64, size: u64) -> Result<()> {
        check_range(smaller, size, self.kept(tenant.id).await?.end as u64)
    }

    async fn roots(&self, tenant: crate::TenantId, subtrees: Vec<Range<u64>>) -> Result<Vec<Hash>> {
        let places: Vec<_> = subtrees.iter().cloned().flat_map(merkle::pieces).map(|(seq, _)| seq as i64).collect();
        let stored =
            query("SELECT seq, hashes FROM records WHERE tenant = $1 AND seq = ANY($2)").bind(tenant).bind(places);
        let stored: HashMap<i64, Vec<u8>> = self.reads.all(stored).await?.into_iter().collect();
        let piece = |(seq, level): (u64, usize)| {
            let hash = stored.get(&(seq as i64)).and_then(|hashes| hashes.as_chunks().0.get(level).copied());
            hash.ok_or_else(|| LogError::at(seq, "is missing"))
        };
        let root = |subtree| {
            merkle::pieces(subtree)
                .map(piece)
                .collect::<Result<Vec<_>, _>>()
                .map(|pieces| merkle::join(pieces.into_iter()))
        };
        Ok(subtrees.into_iter().map(root).filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }
}

fn check_range(smaller: u64, size: u64, now: u64) -> Result<()> {
    if (1..=size).contains(&smaller) && size <= now {
        Ok(())
    } else {
        Err(Error::invalid(format!("That is outside the log, which has {now} records.")))
    }
}
