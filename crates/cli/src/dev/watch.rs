use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use assent_document::render;
use assent_store::{Error, PolicyChange, Staff, Store};

use crate::files;

const EVERY: Duration = Duration::from_millis(150);

/// Publishes a policy file whenever it is saved.
pub struct Watch {
    store: Store,
    admin: Staff,
    path: PathBuf,
    /// The text that was last published or refused. `None` while the database has not answered about one.
    settled: Option<String>,
    /// The version that the file last became.
    published: Option<i32>,
}

impl Watch {
    /// Fails if the file does not load.
    pub async fn start(store: Store, admin: Staff, path: PathBuf) -> Result<Self> {
        let source = files::read(&path)?;
        let mut watch = Self { settled: Some(source.clone()), published: None, store, admin, path };
        watch.publish(&source).await.map(|()| watch)
    }

    pub async fn follow(mut self) {
        let mut seen = None;
        loop {
            tokio::time::sleep(EVERY).await;
            // Half a file can be a valid policy without its deny rules, so a text has to be seen twice.
            let before = std::mem::replace(&mut seen, files::read(&self.path).ok());
            if let Some(text) = before.filter(|text| seen.as_ref() == Some(text) && self.settled.as_ref() != Some(text))
            {
                self.reload(text).await;
            }
        }
    }

    async fn reload(&mut self, text: String) {
        match self.publish(&text).await {
            Ok(()) => self.settled = Some(text),
            Err(error) if matches!(error.downcast_ref(), Some(Error::Unavailable(_))) => {
                if self.settled.take().is_some() {
                    note!("{} is not loaded yet: {error:#}. Trying again.", self.path.display());
                }
            }
            Err(error) => {
                note!("{error:#}. The running policy stays.");
                self.settled = Some(text);
            }
        }
    }

    async fn publish(&mut self, source: &str) -> Result<()> {
        let name = self.path.display().to_string();
        if source.trim().is_empty() {
            bail!("{name} is empty");
        }
        // A publication that got no answer may yet take effect, so after one, reading the live policy proves nothing.
        if self.settled.is_some() {
            let (version, live) = self.store.policy(&self.admin.tenant, None).await?;
            if live == source {
                self.published = Some(version);
                return Ok(());
            }
            if self.published.is_some_and(|own| own != version) {
                note!(
                    "warning: {name} replaces version {version}, which was not made from it. `assent policy restore {version}` brings that back."
                );
            }
        }
        match self.store.publish(&self.admin, PolicyChange::Upload(source.into()), None).await {
            Ok(published) => {
                self.published = Some(published.version);
                note!("{}Loaded {name} as version {}.", render(&published.warnings, &name, source), published.version);
            }
            Err(Error::InvalidPolicy(errors)) => {
                bail!("{name} does not load\n{}", render(&errors, &name, source).trim_end())
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
