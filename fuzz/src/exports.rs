//! The input is an export or a receipt of one small log. Whatever verifies shows that log's records and no others.

use std::sync::LazyLock;

use assent_verdict::merkle::{self, Frontier};
use assent_verdict::{Checkpoint, ExportVerifier, Line, LogKey, Signer, encode_hash, write_record};
use serde_json::Value;

static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::new(&[1; 32]).unwrap());

pub fn seeds() -> Vec<String> {
    let root = |subtree: std::ops::Range<u64>| {
        let mut part = Frontier::default();
        subtree.for_each(|seq| drop(part.append(record(seq).as_bytes())));
        encode_hash(&part.root())
    };
    let proof = merkle::inclusion_path(2, 7).into_iter().map(root).collect();
    let receipt = line(&Line::Receipt { seq: 2, record: record(2), proof, note: note(7) });
    vec![export(0, 0), export(0, 7), export(5, 7), export(0, 3) + &export(3, 4), receipt]
}

pub fn check(input: &[u8]) -> Option<()> {
    let mut verifier = ExportVerifier::new(LogKey::new("log".into(), &SIGNER));
    let lines = || input.split(|byte| *byte == b'\n');
    lines().try_for_each(|line| verifier.line(line)).ok()?;
    let verified = verifier.finish().ok()?;
    assert_eq!(verified.checkpoint, checkpoint(verified.checkpoint.size));

    let shown = |line: &[u8]| {
        let mut line: Value =
            serde_json::from_slice(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii()).ok()?;
        match line["kind"].as_str().expect("a line with no kind verified") {
            "start" | "checkpoint" => None,
            "receipt" => line["record"].as_str()?.parse().ok(),
            _ => line.as_object_mut()?.remove("hash").and(Some(line)),
        }
    };
    let genuine: Vec<Value> = (verified.first..verified.end).map(|seq| record(seq).parse().unwrap()).collect();
    assert_eq!(lines().filter_map(shown).collect::<Vec<_>>(), genuine);
    Some(())
}

fn record(seq: u64) -> String {
    format!(r#"{{"kind":"act","seq":{seq},"amount":40}}"#)
}

fn log(size: u64) -> Frontier {
    let mut log = Frontier::default();
    (0..size).for_each(|seq| drop(log.append(record(seq).as_bytes())));
    log
}

fn checkpoint(size: u64) -> Checkpoint {
    Checkpoint { origin: "log".into(), size, root: log(size).root() }
}

fn note(size: u64) -> String {
    checkpoint(size).sign(&SIGNER)
}

fn line(line: &Line) -> String {
    serde_json::to_string(line).unwrap() + "\n"
}

fn export(first: u64, end: u64) -> String {
    let frontier = log(first).roots().as_chunks().0.iter().map(encode_hash).collect();
    let mut text = if first > 0 { line(&Line::Start { seq: first, frontier }).into_bytes() } else { Vec::new() };
    (first..end).map(record).for_each(|body| write_record(&mut text, body.as_bytes(), &merkle::leaf(body.as_bytes())));
    String::from_utf8(text).unwrap() + &line(&Line::Checkpoint { note: note(end) })
}
