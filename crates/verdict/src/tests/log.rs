use std::ops::Range;

use crate::merkle::{self, Frontier, Hash};
use crate::{Checkpoint, ExportVerifier, Line, LogError, LogKey, Signer, write_record};

fn record(seq: u64) -> Vec<u8> {
    format!(r#"{{"kind":"act","seq":{seq},"amount":40}}"#).into_bytes()
}

#[test]
fn every_proof_made_from_the_stored_hashes_verifies() {
    let (mut log, mut stored, mut roots) = (Frontier::default(), Vec::new(), vec![[0; 32]]);
    for seq in 0..70 {
        stored.push(log.append(&record(seq)));
        roots.push(log.root());
    }
    let root_of = |subtree| {
        merkle::join(
            merkle::pieces(subtree).map(|(seq, level)| stored[seq as usize][level]).collect::<Vec<_>>().into_iter(),
        )
        .unwrap()
    };
    let proof = |path: Vec<Range<u64>>| path.into_iter().map(root_of).collect::<Vec<Hash>>();
    for (size, old) in (1..=70).flat_map(|size| (1..=size).map(move |old| (size, old))) {
        let (root, leaf) = (&roots[size as usize], merkle::leaf(&record(old - 1)));
        assert!(merkle::verify_inclusion(&leaf, old - 1, size, &proof(merkle::inclusion_path(old - 1, size)), root));
        assert!(merkle::verify_consistency(
            old,
            &roots[old as usize],
            size,
            root,
            &proof(merkle::consistency_path(old, size))
        ));
    }
}

fn verify(lines: &[String]) -> Result<Range<u64>, LogError> {
    let mut verifier = ExportVerifier::new(LogKey::new("log".into(), &Signer::new(&[1; 32]).unwrap()));
    lines.iter().try_for_each(|line| verifier.line(line.as_bytes()))?;
    verifier.finish().map(|verified| verified.first..verified.end)
}

fn line(body: &[u8]) -> String {
    let mut line = Vec::new();
    write_record(&mut line, body, &merkle::leaf(body));
    String::from_utf8(line).unwrap()
}

#[test]
fn an_export_that_was_changed_fails_at_its_first_wrong_record() {
    let mut log = Frontier::default();
    let mut lines: Vec<_> = (0..6).map(record).inspect(|body| drop(log.append(body))).map(|body| line(&body)).collect();
    let signed_by = |seed| {
        let note =
            Checkpoint { origin: "log".into(), size: 6, root: log.root() }.sign(&Signer::new(&[seed; 32]).unwrap());
        serde_json::to_string(&Line::Checkpoint { note }).unwrap()
    };
    lines.push(signed_by(1));
    assert_eq!(verify(&lines).unwrap(), 0..6);

    let fault = |change: &dyn Fn(&mut Vec<String>)| {
        let mut lines = lines.clone();
        change(&mut lines);
        verify(&lines).unwrap_err().record
    };
    assert_eq!(fault(&|lines| lines[3] = lines[3].replace(":40", ":41")), Some(3));
    assert_eq!(fault(&|lines| drop(lines.remove(0))), Some(0));
    assert_eq!(fault(&|lines| drop(lines.remove(5))), Some(5));
    assert_eq!(fault(&|lines| lines.swap(2, 4)), Some(2));
    assert_eq!(fault(&|lines| lines.insert(2, lines[1].clone())), Some(2));
    assert_eq!(fault(&|lines| lines.push(line(&record(6)))), Some(6));
    assert_eq!(fault(&|lines| drop(lines.pop())), Some(0));
    assert_eq!(fault(&|lines| lines.clear()), Some(0));
    assert_eq!(fault(&|lines| lines[3] = line(br#"{"kind":"act","seq":3,"amount":41}"#)), None);
    assert_eq!(fault(&|lines| lines[6] = signed_by(2)), None);
}
