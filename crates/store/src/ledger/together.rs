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

/// Each call is judged as if those before it had gone through. If one does not, only those that do not are recorded,
/// and nothing is charged. Returns the decisions by the places of their calls.
pub fn stage(calls: &[Resolve], agent: &Agent, draft: &mut Draft, store: &Store) -> Result<Vec<(usize, Decided)>> {
    let (clock, cells) = (store.now(), draft.cells.copy_of(calls.iter().flat_map(Resolve::cells)));
    let (mut scratch, mut rulings) = (Draft::new(draft.head.clone(), cells), Vec::with_capacity(calls.len()));
    for call in calls {
        let now = scratch.head.tick(clock)?;
        let ruling = call.judge(&scratch, &store.limits, now)?;
        call.rehearse(&ruling, &mut scratch, now)?;
        rulings.push(ruling);
    }

    let all_pass = rulings.iter().all(|ruling| ruling.decision.verdict.permits());
    let each = calls.iter().zip(rulings).enumerate();
    each.filter(|(_, (_, ruling))| all_pass || !ruling.decision.verdict.permits())
        .map(|(place, (call, mut ruling))| {
            let now = draft.head.tick(clock)?;
            ruling.group_refused = !all_pass && calls.len() > 1;
            Ok((place, call.record(agent, ruling, draft, now, clock)?))
        })
        .collect()
}
