use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use assent_protocol::fold;
use globset::GlobBuilder;

use super::{Read, Regex, regex};

const ALL_REGEXES: usize = 256 << 20;

/// What many rules of one policy have in common, compiled and kept once.
#[derive(Default)]
pub struct Patterns {
    regexes: RefCell<HashMap<String, Result<Arc<Regex>, String>>>,
    reads: RefCell<HashSet<Arc<Read>>>,
    memory: Cell<usize>,
}

impl Patterns {
    pub fn regex(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        let build = || {
            if pattern.contains('\u{8}') {
                return Err("in these quotes `\\b` is a backspace, and not the edge of a word".into());
            }
            if self.memory.get() > ALL_REGEXES {
                return Err(format!(
                    "the policy's regular expressions and globs take more than {} MiB",
                    ALL_REGEXES >> 20
                ));
            }
            let built = Regex::new(pattern);
            // One that is refused may have taken as long as the largest.
            self.memory.set(self.memory.get() + built.as_ref().map_or(regex::LARGEST, Regex::memory));
            built.map(Arc::new)
        };
        self.regexes.borrow_mut().entry(pattern.to_owned()).or_insert_with(build).clone()
    }

    /// Matches paths that have been through [`fold`].
    pub(super) fn glob(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        if pattern.len() > 1024 {
            return Err("a glob has at most 1024 bytes".into());
        }
        let glob = GlobBuilder::new(&fold(pattern)).literal_separator(true).backslash_escape(true).build();
        let glob = glob.map_err(|error| format!("bad glob: {}", error.kind()))?;
        self.regex(&format!("(?s){}", glob.regex())).map_err(|why| format!("the glob is too complex: {why}"))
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
