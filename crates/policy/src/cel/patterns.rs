use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use regex_automata::meta::Regex;

use super::Read;
use crate::index::fold;

const LARGEST_REGEX: usize = 4 << 20;
const ALL_REGEXES: usize = 256 << 20;

/// What many rules of one policy have in common, compiled and kept once.
#[derive(Default)]
pub struct Patterns {
    regexes: RefCell<HashMap<String, Arc<Regex>>>,
    globs: RefCell<HashMap<String, Arc<GlobMatcher>>>,
    reads: RefCell<HashSet<Arc<Read>>>,
    memory: Cell<usize>,
}

impl Patterns {
    pub fn regex(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        if let Some(known) = self.regexes.borrow().get(pattern) {
            return Ok(known.clone());
        }
        if self.memory.get() > ALL_REGEXES {
            return Err(format!("the policy's regular expressions take more than {} MiB", ALL_REGEXES >> 20));
        }
        let built = Regex::builder().configure(Regex::config().nfa_size_limit(Some(LARGEST_REGEX))).build(pattern);
        let regex = Arc::new(built.map_err(|error| match error.syntax_error() {
            Some(syntax) => format!("bad regular expression: {}", last_line(&syntax.to_string())),
            None => "the regular expression is too large".to_owned(),
        })?);
        self.memory.set(self.memory.get() + regex.memory_usage());
        self.regexes.borrow_mut().insert(pattern.to_owned(), regex.clone());
        Ok(regex)
    }

    /// Matches paths that have been through [`fold`].
    pub(super) fn glob(&self, pattern: &str) -> Result<Arc<GlobMatcher>, String> {
        if let Some(known) = self.globs.borrow().get(pattern) {
            return Ok(known.clone());
        }
        if pattern.len() > 1024 {
            return Err("a glob has at most 1024 bytes".into());
        }
        let glob = GlobBuilder::new(&fold(pattern)).literal_separator(true).backslash_escape(true).build();
        let glob = glob.map_err(|error| format!("bad glob: {}", error.kind()))?;
        // The glob library panics on what its own regex engine refuses, such as braces nested too deeply.
        let syntax = regex_automata::util::syntax::Config::new().utf8(false);
        regex_automata::util::syntax::parse_with(glob.regex(), &syntax).map_err(|_| "the glob is too complex")?;
        let matcher = Arc::new(glob.compile_matcher());
        self.globs.borrow_mut().insert(pattern.to_owned(), matcher.clone());
        Ok(matcher)
    }

    pub(super) fn read(&self, read: Read) -> Arc<Read> {
        let mut reads = self.reads.borrow_mut();
        reads.get(&read).cloned().unwrap_or_else(|| {
            let read = Arc::new(read);
            reads.insert(read.clone());
            read
        })
    }
}

fn last_line(error: &str) -> &str {
    error.lines().last().unwrap_or_default().trim_start_matches("error: ")
}
