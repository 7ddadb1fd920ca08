//! The verdicts that this process has used.

use std::collections::BTreeSet;

use assent_verdict::{Claims, Failure, VerifyError};
use parking_lot::Mutex;

/// How long after its expiry a verdict is remembered, in case the clock steps back.
const MARGIN: i64 = 300;

/// By expiry, so that the oldest are at the front. A repeat under an idempotency key has the same expiry and id.
static USED: Mutex<BTreeSet<(i64, String)>> = Mutex::new(BTreeSet::new());

pub fn use_once(claims: &Claims, now: i64) -> Result<(), VerifyError> {
    let mut used = USED.lock();
    while used.first().is_some_and(|(expires, _)| *expires < now - MARGIN) {
        used.pop_first();
    }
    if used.insert((claims.exp, claims.jti.clone())) {
        Ok(())
    } else {
        Err(Failure::Replayed.because("the verdict has been used already"))
    }
}
