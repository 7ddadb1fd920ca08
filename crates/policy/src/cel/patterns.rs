use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use assent_protocol::fold;
use globset::GlobBuilder;

use super::{Read, Regex, re2, regex};

const LONGEST_REGEX: usize = 64 * 1024;
const ALL_REGEXES: usize = 256 << 20;

/// What many rules of one policy have in common, compiled and kept once.
#[derive(Default)]
pub struct Patterns {
    /// Whether the policy is a stored version.
    is_stored: bool,
    regexes: RefCell<HashMap<String, Result<Arc<Regex>, String>>>,
    reads: RefCell<HashSet<Arc<Read>>>,
    memory: Cell<usize>,
}

impl Patterns {
    pub fn new(is_stored: bool) -> Self {
        Self { is_stored, ..Self::default() }
    }

    /// Finds `pattern`, as RE2 reads it, anywhere in a text.
    pub fn regex(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        self.compile(&self.translate(pattern)?)
    }

    /// For a field's `pattern`. With no anchor of its own, it has to match the whole value. An anchor holds for all
    /// its alternatives.
    pub fn anchored(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        let inner = self.translate(pattern)?;
        self.compile(&match (pattern.starts_with('^'), pattern.ends_with('$') && !pattern.ends_with("\\$")) {
            (true, false) => format!("^(?:{inner})"),
            (false, true) => format!("(?:{inner})$"),
            _ => format!("^(?:{inner})$"),
        })
    }

    /// The pattern in the syntax of Rust's engine, if it compiles.
    fn translate(&self, pattern: &str) -> Result<String, String> {
        if pattern.len() > LONGEST_REGEX {
            return Err(format!("a regular expression has at most {LONGEST_REGEX} bytes"));
        }
        if pattern.contains('\u{8}') && !self.is_stored {
            return Err("in these quotes `\\b` is a backspace, and not the edge of a word".into());
        }
        let translated = re2::translate(pattern).map_err(|why| format!("bad regular expression: {why}"));
        match translated.and_then(|source| self.compile(&source).map(|_| source)) {
            // The first release stored patterns in Rust's syntax. One that means nothing to RE2 keeps that meaning.
            Err(_) if self.is_stored => Ok(pattern.into()),
            result => result,
        }
    }

    fn compile(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        let build = || {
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
        self.compile(&format!("(?s){}", glob.regex())).map_err(|why| format!("the glob is too complex: {why}"))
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
