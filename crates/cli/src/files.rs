use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// Far past any limit on what is read, so that a wrong path such as /dev/zero ends quickly.
pub const LARGEST: u64 = 256 << 20;

/// The text of a file. `-` is standard input.
pub fn read(path: &Path) -> Result<String> {
    let (mut text, failed) = (String::new(), || format!("could not read {}", path.display()));
    if open(path)?.take(LARGEST).read_to_string(&mut text).with_context(failed)? as u64 == LARGEST {
        bail!("{} is larger than {} MiB", path.display(), LARGEST >> 20);
    }
    Ok(text)
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    let failed = || format!("could not read {}", path.display());
    Ok(if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path).with_context(failed)?) })
}

/// Writes a file that only its owner can read, all at once.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let path = &std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(path);
        create_private_dir(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(std::fs::File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("could not write {}", path.display()))
}

/// Changes a file all at once. It keeps its owner and mode, and a symbolic link to it stays one.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let path = path.canonicalize()?;
        let (before, mut file) = (path.metadata()?, tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?);
        anyhow::ensure!(!before.permissions().readonly(), "it is read-only");
        file.write_all(contents)?;
        std::os::unix::fs::fchown(&file, Some(before.uid()), Some(before.gid()))?;
        file.as_file().set_permissions(before.permissions())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("could not write {}", path.display()))
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("could not create {}", path.display()))
}

/// Where this user's own data is kept.
pub fn data_home() -> Result<PathBuf> {
    let chosen = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(chosen.or_else(|| Some(std::env::home_dir()?.join(".local/share"))).context("HOME is not set")?.join("assent"))
}
