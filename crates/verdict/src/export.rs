//! The lines of an export, and checking them with nothing but the log's public key.

use serde::{Deserialize, Serialize};

use crate::merkle::{self, Frontier, Hash};
use crate::{Checkpoint, LogKey, decode_hash, encode_hash};

/// A record's line is its bytes, with this and the leaf hash before the closing brace.
const HASH_MEMBER: &[u8] = b",\"hash\":\"";
const SUFFIX_LENGTH: usize = HASH_MEMBER.len() + 44 + 2;

const ALONE: &str = "a receipt has to be alone in its file";

/// A line that is not a record.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Line {
    /// Where an export starts that does not start at 0: the roots of the perfect subtrees before that, largest first.
    Start {
        seq: u64,
        frontier: Vec<String>,
    },
    Checkpoint {
        note: String,
    },
    /// Proves one record, and shows no other.
    Receipt {
        seq: u64,
        record: String,
        proof: Vec<String>,
        note: String,
    },
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct LogError {
    pub message: String,
    /// The first record that is wrong, where that can be known.
    pub record: Option<u64>,
}

/// What a signed checkpoint vouches for: the records from `first`, and before `end`.
#[derive(Debug, Serialize)]
pub struct Verified {
    pub first: u64,
    pub end: u64,
    #[serde(skip)]
    pub checkpoint: Checkpoint,
}

/// Takes an export line by line, in constant memory. Exports that follow on from each other may be joined.
pub struct ExportVerifier {
    key: LogKey,
    log: Frontier,
    /// `None` until a line has said where the export starts.
    first: Option<u64>,
    verified: Option<Verified>,
    is_receipt: bool,
}

pub fn write_record(line: &mut Vec<u8>, body: &[u8], leaf: &Hash) {
    [body.strip_suffix(b"}").unwrap_or(body), HASH_MEMBER, encode_hash(leaf).as_bytes(), b"\"}\n"]
        .iter()
        .for_each(|part| line.extend(*part));
}

impl LogError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), record: None }
    }

    pub fn at(record: u64, fault: &str) -> Self {
        Self { message: format!("record {record} {fault}"), record: Some(record) }
    }
}

impl ExportVerifier {
    pub fn new(key: LogKey) -> Self {
        Self { key, log: Frontier::default(), first: None, verified: None, is_receipt: false }
    }

    /// The place of the record that has to come next.
    pub fn next_seq(&self) -> u64 {
        self.log.size()
    }

    pub fn line(&mut self, line: &[u8]) -> Result<(), LogError> {
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
        let (start, suffix) = line.split_at(line.len().saturating_sub(SUFFIX_LENGTH));
        match suffix.strip_prefix(HASH_MEMBER).and_then(|rest| rest.strip_suffix(b"\"}")) {
            _ if line.is_empty() => Ok(()),
            _ if self.is_receipt => Err(LogError::new(ALONE)),
            Some(hash) => self.record(&[start, b"}"].concat(), decode_hash(hash)),
            None => self.other(
                serde_json::from_slice(line)
                    .map_err(|_| LogError::at(self.next_seq(), "is not a line of an export"))?,
            ),
        }
    }

    pub fn finish(self) -> Result<Verified, LogError> {
        let covered = self.verified.as_ref().map_or(self.first.unwrap_or(0), |verified| verified.end);
        let whole = self.verified.filter(|verified| verified.end >= self.log.size());
        whole.ok_or_else(|| {
            LogError::at(covered, "and those after it are under no signed checkpoint: the export was cut short")
        })
    }

    fn record(&mut self, body: &[u8], hash: Option<Hash>) -> Result<(), LogError> {
        let seq = self.next_seq();
        self.first.get_or_insert(seq);
        // Every record starts with its kind and its place, so nothing has to be parsed.
        let after_kind = body.splitn(2, |byte| *byte == b',').nth(1).unwrap_or_default();
        if !after_kind.starts_with(format!("\"seq\":{seq},").as_bytes()) {
            return Err(LogError::at(seq, "is missing, or another stands in its place"));
        }
        if self.log.append(body).first() == hash.as_ref() { Ok(()) } else { Err(LogError::at(seq, "was altered")) }
    }

    fn other(&mut self, line: Line) -> Result<(), LogError> {
        let hashes = |texts: Vec<String>| texts.iter().map(decode_hash).collect::<Option<Vec<_>>>().unwrap_or_default();
        match line {
            Line::Start { seq, frontier } => {
                let start = Frontier::restore(seq, hashes(frontier).as_flattened()).filter(|_| seq < 1 << 62);
                let follows_on = |start: &Frontier| self.first.is_none() || *start == self.log;
                self.log = start
                    .filter(follows_on)
                    .ok_or_else(|| LogError::at(self.next_seq(), "is not where the next export starts"))?;
                self.first.get_or_insert(seq);
            }
            Line::Checkpoint { note } => {
                let (checkpoint, first, end) = (self.key.open(&note)?, *self.first.get_or_insert(0), self.next_seq());
                let sound = self.verified.as_ref().map_or(first, |verified| verified.end);
                match checkpoint.size {
                    size if size > end => return Err(LogError::at(end, "is missing")),
                    size if size < end => {
                        return Err(LogError::at(size, "is not covered by the checkpoint that follows it"));
                    }
                    _ if checkpoint.root != self.log.root() => {
                        return Err(LogError::new(format!(
                            "records {sound} to {} do not add up to the signed root",
                            end.saturating_sub(1)
                        )));
                    }
                    _ => self.verified = Some(Verified { first, end, checkpoint }),
                }
            }
            Line::Receipt { seq, record, proof, note } => {
                let checkpoint = self.key.open(&note)?;
                if self.first.replace(seq).is_some() {
                    return Err(LogError::new(ALONE));
                }
                if !merkle::verify_inclusion(
                    &merkle::leaf(record.as_bytes()),
                    seq,
                    checkpoint.size,
                    &hashes(proof),
                    &checkpoint.root,
                ) {
                    return Err(LogError::at(seq, "is not in the signed log as this receipt shows it"));
                }
                (self.is_receipt, self.verified) = (true, Some(Verified { first: seq, end: seq + 1, checkpoint }));
            }
        }
        Ok(())
    }
}
