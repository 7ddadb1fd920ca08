use assent_protocol::admin::Event;
use assent_protocol::{Word, printable};
use jiff::Timestamp;
use serde::Serialize;
use sqlx::query;
use uuid::Uuid;

use crate::cells::{CellKey, Cells};
use crate::database::Session;
use crate::hash_key::HashKey;
use crate::head::Head;
use crate::vault::Vault;
use crate::{Result, TenantId};

const RECORDS: &str = "SELECT commit_records($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
const WITH_CELLS: &str = "SELECT with_cells(
    commit_records($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14), $15, $16, $17, $18, $19)";
const WITH_EVENTS: &str = "SELECT with_events(
    with_cells(commit_records($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14), $15, $16, $17, $18, $19),
    $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32)";

/// What one tenant is about to write. It is written whole, and only if the head is still the one that it grew from.
pub struct Draft {
    pub head: Head,
    pub cells: Cells,
    expected: Vec<u8>,
    records: Vec<Row>,
    pub opened: Vec<Opened>,
    /// The approvals that calls used or made needless, by their place.
    pub used: Vec<i64>,
    deliveries: Vec<Announcement>,
}

struct Row {
    seq: i64,
    seal: i64,
    tags: Vec<u8>,
    hashes: Vec<u8>,
    body: Vec<u8>,
}

pub struct Opened {
    pub seq: i64,
    pub expires: i64,
    pub cell: CellKey,
    pub body: Vec<u8>,
}

struct Announcement {
    webhook: Uuid,
    seq: i64,
    event: Event,
    decision: i64,
    time: i64,
}

impl Draft {
    pub fn new(head: Head, cells: Cells) -> Self {
        Self {
            expected: head.mac.clone(),
            head,
            cells,
            records: Vec::new(),
            opened: Vec::new(),
            used: Vec::new(),
            deliveries: Vec::new(),
        }
    }

    /// The place of the next record.
    pub fn seq(&self) -> u64 {
        self.head.log.size()
    }

    pub fn append(&mut self, hash_key: &HashKey, record: &impl Serialize, tags: Vec<u8>) -> Result<()> {
        let mut body = Vec::with_capacity(1024);
        serde_json::to_writer(&mut body, record)?;
        // An export shows these very bytes, so they hold nothing that could steer a terminal or end a line.
        if !body.is_ascii() || body.contains(&0x7f) {
            body = printable(&String::from_utf8_lossy(&body)).into_bytes();
        }
        let (seq, hashes) = (self.seq(), self.head.log.append(&body).into_flattened());
        self.records.push(Row { seq: seq as i64, seal: hash_key.seal(seq, &tags, &hashes), tags, hashes, body });
        Ok(())
    }

    /// Puts the event of the next record in the outbox of each webhook that wants it.
    pub fn announce(&mut self, webhooks: &[(Uuid, Event)], event: Event, decision: i64, time: Timestamp) {
        let seq = self.seq() as i64;
        let time = time.as_microsecond();
        let wanting = webhooks.iter().filter(|(_, wanted)| *wanted == event);
        self.deliveries.extend(wanting.map(|&(webhook, _)| Announcement { webhook, seq, event, decision, time }));
    }

    /// Writes the drafts in one statement, and returns the tenants whose heads were swapped.
    pub async fn write(session: &mut Session, vault: &Vault, drafts: &mut [Self]) -> Result<Vec<TenantId>> {
        drafts.iter_mut().for_each(|draft| draft.head.seal(vault));
        let heads: Vec<_> = drafts.iter().map(|draft| (draft.head.tenant, draft)).collect();
        let records = rows(drafts, |draft| draft.records.iter());
        let cells = rows(drafts, |draft| draft.cells.changes());
        let opened = rows(drafts, |draft| draft.opened.iter());
        let used = rows(drafts, |draft| draft.used.iter());
        let deliveries = rows(drafts, |draft| draft.deliveries.iter());
        // Each array costs time even if it is empty, so the statement goes only as far as it has to.
        let has_events = !(opened.is_empty() && used.is_empty() && deliveries.is_empty());
        let has_cells = has_events || !cells.is_empty();
        let mut statement = query(if has_events {
            WITH_EVENTS
        } else if has_cells {
            WITH_CELLS
        } else {
            RECORDS
        })
        .bind(tenants(&heads))
        .bind(column(&heads, |draft| &*draft.expected))
        .bind(column(&heads, |draft| draft.seq() as i64))
        .bind(column(&heads, |draft| draft.head.log.roots()))
        .bind(column(&heads, |draft| draft.head.stamp))
        .bind(column(&heads, |draft| draft.head.time))
        .bind(column(&heads, |draft| draft.head.meter_keys))
        .bind(column(&heads, |draft| &*draft.head.mac))
        .bind(tenants(&records))
        .bind(column(&records, |row| row.seq))
        .bind(column(&records, |row| row.seal))
        .bind(column(&records, |row| &*row.tags))
        .bind(column(&records, |row| &*row.hashes))
        .bind(column(&records, |row| &*row.body));
        if has_cells {
            statement = statement
                .bind(tenants(&cells))
                .bind(column(&cells, |(key, ..)| &*key.0))
                .bind(column(&cells, |(_, value, _)| *value))
                .bind(column(&cells, |(.., change)| change.label.as_deref()))
                .bind(column(&cells, |(.., change)| change.expires));
        }
        if has_events {
            statement = statement
                .bind(tenants(&opened))
                .bind(column(&opened, |approval| approval.seq))
                .bind(column(&opened, |approval| approval.expires))
                .bind(column(&opened, |approval| &*approval.cell.0))
                .bind(column(&opened, |approval| &*approval.body))
                .bind(tenants(&used))
                .bind(column(&used, |seq| **seq))
                .bind(tenants(&deliveries))
                .bind(column(&deliveries, |delivery| delivery.webhook))
                .bind(column(&deliveries, |delivery| delivery.seq))
                .bind(column(&deliveries, |delivery| delivery.event.as_str()))
                .bind(column(&deliveries, |delivery| delivery.decision))
                .bind(column(&deliveries, |delivery| delivery.time));
        }
        Ok(session.first(statement).await?.map(|(moved,)| moved).unwrap_or_default())
    }
}

fn rows<'a, I: Iterator>(drafts: &'a [Draft], of: impl Fn(&'a Draft) -> I) -> Vec<(TenantId, I::Item)> {
    drafts.iter().flat_map(|draft| of(draft).map(|row| (draft.head.tenant, row))).collect()
}

fn tenants<R>(rows: &[(TenantId, R)]) -> Vec<TenantId> {
    rows.iter().map(|(tenant, _)| *tenant).collect()
}

fn column<'a, R, T>(rows: &'a [(TenantId, R)], of: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(|(_, row)| of(row)).collect()
}
