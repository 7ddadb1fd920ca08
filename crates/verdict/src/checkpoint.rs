//! Signed checkpoints, in the C2SP formats `signed-note` and `tlog-checkpoint`.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use sha2::{Digest, Sha256};

use crate::merkle::Hash;
use crate::{LogError, PublicKey, Signer};

const ED25519: u8 = 1;

/// A log's size and root.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

/// The public key of a log. Its name is the log's origin.
#[derive(Clone, Debug)]
pub struct LogKey {
    name: String,
    key: PublicKey,
}

impl Checkpoint {
    pub fn sign(&self, signer: &Signer) -> String {
        let Self { origin, size, root } = self;
        let (text, key) = (format!("{origin}\n{size}\n{}\n", BASE64.encode(root)), LogKey::new(origin.clone(), signer));
        format!(
            "{text}\n— {origin} {}\n",
            BASE64.encode([&key.id()[..], signer.sign_bytes(text.as_bytes()).as_ref()].concat())
        )
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split('\n');
        let (origin, size, root) = (lines.next()?, lines.next()?, lines.next()?);
        let size = size.parse().ok().filter(|parsed: &u64| parsed.to_string() == size)?;
        Some(Self { origin: origin.to_owned(), size, root: decode_hash(root)? })
    }
}

impl LogKey {
    pub fn new(origin: String, signer: &Signer) -> Self {
        Self { name: origin, key: signer.public_key() }
    }

    /// The checkpoint in a note that this key signed.
    pub fn open(&self, note: &str) -> Result<Checkpoint, LogError> {
        let text =
            self.signed_text(note).ok_or_else(|| LogError::new("the checkpoint is not signed by this log's key"))?;
        Checkpoint::parse(text)
            .filter(|checkpoint| checkpoint.origin == self.name)
            .ok_or_else(|| LogError::new("the note is not a checkpoint of this log"))
    }

    /// Signatures by other keys, such as witnesses', are passed over.
    pub(crate) fn signed_text<'a>(&self, note: &'a str) -> Option<&'a str> {
        let (text, signatures) = note.split_at_checked(note.rfind("\n\n")? + 1)?;
        let is_ours = |line: &str| {
            let signature =
                BASE64.decode(line.strip_prefix("— ")?.strip_prefix(&self.name)?.strip_prefix(' ')?).ok()?;
            Some(self.key.verifies(text.as_bytes(), signature.strip_prefix(&self.id())?))
        };
        signatures.lines().find_map(is_ours)?.then_some(text)
    }

    fn id(&self) -> [u8; 4] {
        let [a, b, c, d, ..]: Hash =
            Sha256::digest([self.name.as_bytes(), &[b'\n', ED25519], self.key.as_bytes()].concat()).into();
        [a, b, c, d]
    }
}

impl fmt::Display for LogKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}+{:08x}+{}",
            self.name,
            u32::from_be_bytes(self.id()),
            BASE64.encode([&[ED25519], &self.key.as_bytes()[..]].concat())
        )
    }
}

impl FromStr for LogKey {
    type Err = LogError;

    fn from_str(text: &str) -> Result<Self, LogError> {
        let parse = || {
            let (name, rest) = text.trim().split_once('+')?;
            let key = PublicKey::from_bytes(BASE64.decode(rest.split_once('+')?.1).ok()?.strip_prefix(&[ED25519])?)?;
            Some(Self { name: name.to_owned(), key }).filter(|parsed| parsed.to_string() == text.trim())
        };
        parse().ok_or_else(|| LogError::new("that is not a log's key, which looks like NAME+0123abcd+BASE64"))
    }
}

pub fn encode_hash(hash: &Hash) -> String {
    BASE64.encode(hash)
}

pub fn decode_hash(text: impl AsRef<[u8]>) -> Option<Hash> {
    let mut hash = [0; 32];
    (BASE64.decode_slice(text, &mut hash).ok()? == hash.len()).then_some(hash)
}
