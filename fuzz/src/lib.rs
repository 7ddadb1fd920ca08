//! What has to hold of each parser, whatever it is fed. `fuzz/run` looks for an input of which it does not.

mod exports;
mod fields;
mod framing;
mod policy;
mod tokens;

use jiff::Timestamp;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub struct Target {
    pub name: &'static str,
    pub seeds: fn() -> Vec<String>,
    /// Panics if the input breaks a promise. `None` if the input was refused early.
    pub check: fn(&[u8]) -> Option<()>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "policy", seeds: policy::seeds, check: policy::check },
    Target { name: "fields", seeds: fields::seeds, check: fields::check },
    Target { name: "tokens", seeds: tokens::seeds, check: tokens::check },
    Target { name: "framing", seeds: framing::seeds, check: framing::check },
    Target { name: "exports", seeds: exports::seeds, check: exports::check },
];

#[test]
fn every_seed_reaches_the_last_check_of_its_target_and_passes() {
    for Target { name, seeds, check } in TARGETS {
        let seeds = seeds();
        assert!(seeds.len() > 2, "{name}");
        seeds.iter().for_each(|seed| assert!(check(seed.as_bytes()).is_some(), "{name}: {seed}"));
    }
}
