//! Calls that go through all together, or not at all.

use assent_protocol::Limits;

use super::resolve::{Decided, Resolve};
use crate::draft::Draft;
use crate::{Agent, Result, Store};

/// A group is judged in one stretch, so its calls share the steps of this many.
const STEPS_OF: u64 = 10;

/// The limits for each of so many calls.
pub fn shared(limits: Limits, calls: usize) -> Limits {
    Limits { steps: limits.steps.min(limits.steps.saturating_mul(STEPS_OF) / calls.max(1) as u64), ..limits }
}

/// Each call is judged as if those before it had gone through. If one does not, nothing is charged, and only the
/// refusals are recorded. If one is denied, no person is asked about the others. Returns the decisions by the places
/// of their calls.
pub fn stage(calls: &[Resolve], agent: &Agent, draft: &mut Draft, store: &Store) -> Result<Vec<(usize, Decided)>> {
    let mut scratch = Draft::new(draft.head.clone(), draft.cells.copy_of(calls.iter().flat_map(Resolve::cells)));
    let mut rulings = Vec::with_capacity(calls.len());
    for call in calls {
        let ruling = call.judge(&scratch, &store.limits)?;
        call.rehearse(&ruling, &mut scratch)?;
        rulings.push(ruling);
    }
    let strongest = rulings.iter().map(|ruling| ruling.decision.verdict).max();
    let refusal = strongest.filter(|verdict| !verdict.permits());

    let clock = store.now();
    let mut decided = Vec::new();
    for (place, (call, mut ruling)) in calls.iter().zip(rulings).enumerate() {
        if refusal.is_none_or(|refusal| ruling.decision.verdict == refusal) {
            ruling.group_refused = refusal.is_some() && calls.len() > 1;
            decided.push((place, call.record(agent, ruling, draft, clock)?));
        }
    }
    Ok(decided)
}
