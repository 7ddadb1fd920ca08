//! Text that a client is given, and may bring back unchanged.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Its secret lasts as long as the process.
pub struct Seal(Hmac<Sha256>);

impl Seal {
    pub fn new() -> Self {
        Self(Hmac::new(&rand::random::<[u8; 64]>().into()))
    }

    /// `purpose` says whom and what it is for.
    pub fn close(&self, text: &str, purpose: &str) -> String {
        format!("{text}.{}", hex::encode(self.mac(text, purpose).finalize().into_bytes()))
    }

    /// `None` unless it was closed here, for that purpose.
    pub fn open<'a>(&self, sealed: &'a str, purpose: &str) -> Option<&'a str> {
        let (text, tag) = sealed.rsplit_once('.')?;
        self.mac(text, purpose).verify_slice(&hex::decode(tag).ok()?).is_ok().then_some(text)
    }

    fn mac(&self, text: &str, purpose: &str) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{:?}", (text, purpose)))
    }
}
