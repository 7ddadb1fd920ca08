#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use assent_fuzz::{TARGETS, Target};

/// The one that the corpus's folder is named for, with its seeds put there.
static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let corpus = PathBuf::from(std::env::var_os("FUZZ_CORPUS").expect("start this with fuzz/run"));
    let target = TARGETS.iter().find(|target| corpus.ends_with(target.name)).expect("there is no such target");
    for (place, seed) in (target.seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{place}")), seed).expect("the corpus cannot be written");
    }
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |input: &[u8]| { (TARGET.check)(input); });
