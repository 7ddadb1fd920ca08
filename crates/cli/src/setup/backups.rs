//! Copies of configs as they were. They hold the same secrets, so they are private and outside any project.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::files;

/// Ends the walk back, should two changes have led to each other.
const MOST_STEPS: usize = 100;

pub fn folder() -> Result<PathBuf> {
    Ok(files::data_home()?.join("backups"))
}

/// A wrapping is filed under what it wrote, so that [`original`] finds it for as long as the file has not changed.
pub fn keep(path: &Path, before: &str, after: &str, is_wrapping: bool) -> Result<()> {
    let own = place("copy", path, before)?;
    let place = Some(place("wrapped", path, after)?).filter(|place| is_wrapping && !place.exists()).unwrap_or(own);
    files::write_private(&place, before.as_bytes())
}

/// The text from before the wrappings that led to `text`.
pub fn original(path: &Path, text: &str) -> Result<String> {
    let mut text = text.to_owned();
    for _ in 0..MOST_STEPS {
        let place = place("wrapped", path, &text)?;
        if !place.exists() {
            break;
        }
        text = files::read(&place)?;
    }
    Ok(text)
}

fn place(kind: &str, path: &Path, text: &str) -> Result<PathBuf> {
    let mut digest =
        hex::encode(Sha256::new().chain_update(path.as_os_str().as_encoded_bytes()).chain_update(text).finalize());
    digest.truncate(24);
    Ok(folder()?.join(format!("{kind}-{digest}")).join(path.file_name().unwrap_or_default()))
}
