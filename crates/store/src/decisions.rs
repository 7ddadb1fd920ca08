//! Reading decisions. All that is shown of one comes from the bytes that were hashed.

use std::ops::Range;

use assent_protocol::{DecisionFilter, DecisionRecord, OutcomeRecord, Page, Record};
use jiff::Timestamp;
use sqlx::query;
use uuid::Uuid;

use crate::cells::{CellKey, Cells};
use crate::tags::{self, BLOCK, Tag};
use crate::{Error, Result, Store, Tenant, TenantId, paging};

/// How many blocks one query searches at most.
const BLOCKS_AT_ONCE: usize = 64;

impl Store {
    pub async fn decision(&self, tenant: &Tenant, id: Uuid) -> Result<DecisionRecord> {
        let found = self.decision_at(tenant.id, tenant.hash_key.seq_of(id)).await?;
        let mut record = found.filter(|record| record.decision_id == id).ok_or_else(|| Error::not_found("decision"))?;
        self.add_outcomes(tenant.id, std::slice::from_mut(&mut record)).await?;
        Ok(record)
    }

    /// Newest first.
    pub async fn decisions(&self, tenant: &Tenant, filter: &DecisionFilter) -> Result<Page<DecisionRecord>> {
        let (mut limit, before) = (paging::limit(filter.limit)?, paging::before(filter.cursor.as_deref())?);
        let kept = self.kept(tenant.id).await?;
        let mut range = kept.start..kept.end.min(before);
        if let Some(since) = filter.since {
            range.start = self.first_from(tenant.id, range.clone(), since).await?;
        }
        if let Some(until) = filter.until {
            range.end = self.first_from(tenant.id, range.clone(), until).await?;
        }

        let (tags, mut found, mut bytes) = (tags::of(&tenant.hash_key, filter.values()), Vec::new(), 0);
        for blocks in self.blocks_with(tenant.id, &range, &tags).await?.chunks(BLOCKS_AT_ONCE) {
            while found.len() <= limit {
                let wanted = (limit + 1 - found.len()).min(128);
                let rows = self.search(tenant.id, blocks, &range, &tags, wanted).await?;
                let is_last = rows.len() < wanted && rows.iter().all(|(_, body)| body.is_some());
                for (seq, body) in rows.into_iter().map_while(|(seq, body)| Some((seq, body?))) {
                    (range.end, bytes) = (seq, bytes + body.len());
                    let record = tenant.turns.take_for(body.len(), move || Record::parse(&body)).await??;
                    found.extend(record.into_decision().filter(|one| filter.matches(one)).map(|one| (seq, one)));
                }
                limit = if bytes > paging::BYTES { limit.min(found.len().max(2) - 1) } else { limit };
                if is_last {
                    break;
                }
            }
        }
        let mut page = paging::page(found, limit);
        self.add_outcomes(tenant.id, &mut page.items).await?;
        Ok(page)
    }

    pub(crate) async fn decision_at(&self, tenant: TenantId, seq: i64) -> Result<Option<DecisionRecord>> {
        let Some(body) = self.body_at(tenant, seq).await? else { return Ok(None) };
        Ok(self.turns(tenant).take_for(body.len(), move || Record::parse(&body)).await??.into_decision())
    }

    /// `None` if there is no such record, or it has been pruned.
    pub(crate) async fn body_at(&self, tenant: TenantId, seq: i64) -> Result<Option<Vec<u8>>> {
        let found = self
            .reads
            .first(
                query(
                    "SELECT body FROM records JOIN tenants ON id = tenant WHERE id = $1 AND seq = $2 AND seq >= pruned",
                )
                .bind(tenant)
                .bind(seq),
            )
            .await?;
        Ok(found.map(|(body,)| body))
    }

    /// The first place in `range` whose record is from `time` or later. A tenant's time never goes back.
    pub(crate) async fn first_from(&self, tenant: TenantId, mut range: Range<i64>, time: Timestamp) -> Result<i64> {
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            match self.body_at(tenant, middle).await?.map(|body| Record::parse(&body)).transpose()? {
                Some(record) if record.time() >= time => range.end = middle,
                _ => range.start = middle + 1,
            }
        }
        Ok(range.start)
    }

    /// The blocks that may hold a record with all these tags, newest first.
    async fn blocks_with(&self, tenant: TenantId, range: &Range<i64>, tags: &[Tag]) -> Result<Vec<i64>> {
        let bits: Vec<_> = tags.iter().flat_map(tags::bits).map(|bit| bit as i64).collect();
        let (first, last) = (range.start / BLOCK, (range.end - 1).div_euclid(BLOCK));
        let excluded = query(
            "SELECT coalesce(array_agg(block ORDER BY block), '{}') FROM blocks WHERE tenant = $1 AND block BETWEEN $2 AND $3
             AND EXISTS (SELECT FROM unnest($4::bigint[]) place WHERE get_bit(bloom, place) = 0)",
        );
        let (excluded,): (Vec<i64>,) =
            self.reads.first(excluded.bind(tenant).bind(first).bind(last).bind(bits)).await?.unwrap_or_default();
        Ok((first..=last).rev().filter(|block| excluded.binary_search(block).is_err()).collect())
    }

    /// Past the size of a page, a row comes without its body.
    async fn search(
        &self,
        tenant: TenantId,
        blocks: &[i64],
        range: &Range<i64>,
        tags: &[Tag],
        limit: usize,
    ) -> Result<Vec<(i64, Option<Vec<u8>>)>> {
        let starts: Vec<_> = blocks.iter().map(|block| range.start.max(block * BLOCK)).collect();
        let ends: Vec<_> = blocks.iter().map(|block| range.end.min((block + 1) * BLOCK)).collect();
        let tags: Vec<_> = tags.iter().map(|tag| &tag[..]).collect();
        // The blocks are read in the order given, and no further than the limit needs. Only decisions have tags.
        let found = query(
            "SELECT seq, CASE WHEN sum(octet_length(body)) OVER (ORDER BY seq DESC) - octet_length(body) < $6 THEN body END
             FROM (
                 SELECT r.* FROM unnest($2::bigint[], $3::bigint[]) WITH ORDINALITY AS b (first, beyond, place), LATERAL (
                     SELECT seq, body FROM records WHERE tenant = $1 AND seq >= first AND seq < beyond
                     AND position(coalesce(($4::bytea[])[1], '') IN tags) > 0 AND tags <> ''
                     AND NOT EXISTS (SELECT FROM unnest($4::bytea[]) tag WHERE position(tag IN tags) = 0)
                     ORDER BY seq DESC LIMIT $5
                 ) r ORDER BY b.place, r.seq DESC LIMIT $5
             ) found ORDER BY seq DESC",
        );
        let found = found.bind(tenant).bind(starts).bind(ends).bind(tags).bind(limit as i64);
        self.reads.all(found.bind(paging::BYTES as i64)).await
    }

    pub(crate) async fn add_outcomes(&self, tenant: TenantId, decisions: &mut [DecisionRecord]) -> Result<()> {
        let keys: Vec<_> = decisions.iter().map(|decision| CellKey::outcome(decision.seq)).collect();
        let mut session = self.reads.session().await?;
        let cells = Cells::read(&mut session, tenant, keys.iter().collect()).await?;
        let places = keys.iter().filter_map(|key| cells.json::<i64>(key).transpose()).collect::<Result<Vec<_>>>()?;
        let bodies = query("SELECT body FROM records WHERE tenant = $1 AND seq = ANY($2)").bind(tenant).bind(places);
        for (body,) in session.all::<(Vec<u8>,)>(bodies).await? {
            let record: OutcomeRecord = serde_json::from_slice(&body)?;
            let own = decisions.iter_mut().find(|decision| decision.decision_id == record.decision_id);
            own.into_iter().for_each(|decision| decision.outcome = Some(record.outcome));
        }
        session.finish().await
    }
}
