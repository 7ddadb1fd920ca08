use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use assent_policy::Policy;
use assent_protocol::{Diagnostic, Json, Limits};

use crate::files;

/// A policy's text, and what to call it.
pub struct Source {
    pub name: String,
    pub text: String,
}

/// A policy file, as it was when it last loaded.
pub struct Copy {
    path: PathBuf,
    policy: Arc<Policy>,
    /// The text that was tried last, and why it did not load.
    tried: (String, Option<String>),
}

impl Source {
    /// An object, a policy's text, or a file's path.
    pub fn of(given: &Json) -> Result<Self> {
        let inline = |text| Self { name: "the policy".into(), text };
        match given.as_str() {
            Some(path)
                if !path.contains('\n')
                    && (Path::new(path).exists() || !path.contains(':') && !path.starts_with('{')) =>
            {
                Self::file(path.as_ref())
            }
            Some(text) => Ok(inline(text.to_owned())),
            None => Ok(inline(given.to_string())),
        }
    }

    /// A model can name any file, so nothing is said of the contents of one that is not a policy.
    pub fn file(path: &Path) -> Result<Self> {
        ensure!(path.is_file(), "{} is not a file", path.display());
        let text = files::read(&std::path::absolute(path)?)?;
        ensure!(Policy::resembles(&text), "{} is not a policy, or is not valid YAML or JSON", path.display());
        Ok(Self { name: path.display().to_string(), text })
    }

    pub fn check(&self) -> Result<(Policy, Vec<Diagnostic>), Vec<Diagnostic>> {
        Policy::load(&self.text, &Limits::DEFAULT)
    }

    pub fn load(&self) -> Result<Arc<Policy>> {
        let describe = |one: &Diagnostic| {
            format!("\nline {}, column {}: {} ({})", one.line, one.column, one.message, one.suggestion)
        };
        let loaded = self.check().map_err(|errors| {
            anyhow!("{} does not load:{}", self.name, errors.iter().take(20).map(describe).collect::<String>())
        });
        Ok(loaded?.0.into())
    }
}

impl Copy {
    pub fn open(path: &Path) -> Result<Self> {
        let source = Source::file(path)?;
        Ok(Self { path: std::path::absolute(path)?, policy: source.load()?, tried: (source.text, None) })
    }

    pub fn source(&self) -> Result<Source> {
        Source::file(&self.path)
    }

    /// The policy as it is saved now. If that does not load: the last one that did, and why.
    pub fn current(&mut self) -> (Arc<Policy>, Option<String>) {
        match self.source() {
            Ok(source) if source.text == self.tried.0 => {}
            Ok(source) => {
                let loaded = source.load().map(|policy| self.policy = policy);
                self.tried = (source.text, loaded.err().map(|error| format!("{error:#}")));
            }
            Err(error) => self.tried = (String::new(), Some(format!("{error:#}"))),
        }
        (
            self.policy.clone(),
            self.tried.1.as_ref().map(|why| format!("This answer is from the last good policy, because {why}")),
        )
    }
}
