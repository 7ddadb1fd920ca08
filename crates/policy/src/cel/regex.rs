//! Regular expressions that pay for their work. Most take a fixed time over a byte. One like `a[ab]{200}c` has to follow
//! hundreds of partial matches at once.

use std::sync::OnceLock;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Input, meta};
use regex_syntax::hir::{Hir, HirKind};

use super::Fault;
use crate::steps::Steps;

/// Of one compiled form.
pub const LARGEST: usize = 4 << 20;

/// Following one partial match over this many bytes is one step.
const BYTES_PER_STEP: usize = 128;
/// A search that can cost no more is charged for its worst case, which is quicker than counting.
const CHEAP: usize = 1024;

#[derive(Debug)]
pub struct Regex {
    source: Box<str>,
    fastest: meta::Regex,
    /// The most partial matches that it can have to follow at once.
    width: usize,
    countable: OnceLock<Option<Box<DFA>>>,
}

impl Regex {
    /// `source` is in the syntax of Rust's engine.
    pub fn new(source: &str) -> Result<Self, String> {
        let hir = syntax::parse_with(source, &over_bytes()).map_err(|error| {
            let error = error.to_string();
            format!(
                "bad regular expression: {}",
                error.lines().last().unwrap_or_default().trim_start_matches("error: ")
            )
        })?;
        let config = meta::Config::new().nfa_size_limit(Some(LARGEST)).utf8_empty(false);
        let fastest = meta::Builder::new().configure(config).build_from_hir(&hir);
        let fastest = fastest.map_err(|_| "the regular expression is too large")?;
        Ok(Self { source: source.into(), fastest, width: width(&hir), countable: OnceLock::new() })
    }

    pub fn memory(&self) -> usize {
        self.fastest.memory_usage()
    }

    /// The steps depend on the text alone, and not on what earlier searches left in a cache.
    pub fn is_match(&self, text: &str, steps: &mut Steps) -> Result<bool, Fault> {
        let worst = (text.len() + 1).saturating_mul(self.width) / BYTES_PER_STEP;
        if worst > CHEAP
            && self.width > 4
            && let Some(found) = self.count(text, steps)
        {
            return Ok(found);
        }
        steps.spend(worst).map(|()| self.fastest.is_match(text))
    }

    /// Searches with an automaton that is built as it goes, and pays for each new transition. `None` if the steps run
    /// out, or at a word boundary beside a letter outside ASCII, which no such automaton can judge.
    fn count(&self, text: &str, steps: &mut Steps) -> Option<bool> {
        steps.spend(CHEAP.max(self.memory() / 64) + text.len() / 32).ok()?;
        let build = || {
            let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
            let automaton = thompson::Config::new().utf8(false);
            DFA::builder()
                .configure(config)
                .syntax(over_bytes())
                .thompson(automaton)
                .build(&self.source)
                .ok()
                .map(Box::new)
        };
        let dfa = self.countable.get_or_init(build).as_ref()?;
        let mut cache = dfa.create_cache();
        let mut state = dfa.start_state_forward(&mut cache, &Input::new(text)).ok()?;
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            state = match dfa.next_state_untagged(&cache, state, byte) {
                next if next.is_unknown() => {
                    steps.spend(2 + self.width / 8).ok()?;
                    dfa.next_state(&mut cache, state, byte).ok()?
                }
                next => next,
            };
        }
        if !state.is_tagged() {
            state = dfa.next_eoi_state(&mut cache, state).ok()?;
        }
        (!state.is_quit()).then_some(state.is_match())
    }
}

/// Globs are translated into expressions that match single bytes.
fn over_bytes() -> syntax::Config {
    syntax::Config::new().utf8(false)
}

fn width(hir: &Hir) -> usize {
    let within = hir.kind().subs().iter().map(width).fold(0, usize::saturating_add);
    match hir.kind() {
        // A second partial match can start inside a literal only where its first byte comes again.
        HirKind::Literal(literal) => literal.0.iter().filter(|byte| Some(*byte) == literal.0.first()).count(),
        HirKind::Repetition(times) => within.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize),
        HirKind::Concat(_) | HirKind::Alternation(_) => within,
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) | HirKind::Capture(_) => within.saturating_add(1),
    }
}
