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
    tried: String,
}

impl Watch {
    /// Fails if the file does not load.
    pub async fn start(store: Store, admin: Staff, path: PathBuf) -> Result<Self> {
        let watch = Self { tried: files::read(&path)?, store, admin, path };
        watch.publish().await.map(|()| watch)
    }

    pub async fn follow(mut self) {
        let mut seen = None;
        loop {
            tokio::time::sleep(EVERY).await;
            // Half a file can be a valid policy without its deny rules, so a text has to be seen twice.
            let before = std::mem::replace(&mut seen, files::read(&self.path).ok());
            if let Some(text) = before.filter(|text| seen.as_ref() == Some(text) && *text != self.tried) {
                self.tried = text;
                self.publish().await.unwrap_or_else(|error| eprintln!("{error:#}. The running policy stays."));
            }
        }
    }

    async fn publish(&self) -> Result<()> {
        let (source, name) = (&self.tried, self.path.display().to_string());
        if source.trim().is_empty() {
            bail!("{name} is empty");
        }
        if self.store.policy(&self.admin.tenant, None).await?.1 == *source {
            return Ok(());
        }
        match self.store.publish(&self.admin, PolicyChange::Upload(source.clone()), None).await {
            Ok(published) => eprintln!(
                "{}Loaded {name} as version {}.",
                render(&published.warnings, &name, source),
                published.version
            ),
            Err(Error::InvalidPolicy(errors)) => {
                bail!("{name} does not load\n{}", render(&errors, &name, source).trim_end())
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
