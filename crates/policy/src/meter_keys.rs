//! Naming the totals that a call counts towards or reads.

use assent_protocol::cut;
use assent_protocol::secrets::MASK;

use crate::cel::{Evaluator, Fault, Program, Root, Value};
use crate::decide::is_only_observed;
use crate::meter::{Meter, MeterKey};
use crate::prepare::Prepared;

impl Prepared {
    pub(crate) fn name_keys(&mut self) {
        let policy = self.policy().clone();
        if policy.meters.is_empty()
            || self.refusal.as_ref().is_some_and(|refusal| !is_only_observed(refusal.code, self.mode))
        {
            return;
        }
        let conditions = policy.rules_at(&self.rules).filter_map(|(_, rule)| rule.when.as_ref());
        let amounts = self.counted_meters().flat_map(|(_, meter)| meter.when.iter().chain(&meter.add));
        let mut needed: Vec<_> =
            conditions.chain(amounts).flat_map(|program| &program.meters).chain(&self.counted).copied().collect();
        needed.sort_unstable();
        needed.dedup();

        let (mut keys, mut slots) = (Vec::new(), Vec::new());
        let mut evaluator = Evaluator::without_meters(&self.inputs, self.now, self.steps);
        for (place, meter) in needed.into_iter().filter_map(|place| Some((place, policy.meters.get(place)?))) {
            let values = meter
                .per
                .iter()
                .map(|per| evaluator.run(per).and_then(|value| Value::text(&value).ok_or(Fault::WrongType)));
            let key = values.collect::<Result<_, _>>().map(|values| keys.push(self.key(meter, values)));
            slots.push((place, key.map(|()| keys.len() - 1)));
        }
        (self.steps, self.keys, self.slots) = (evaluator.steps, keys, slots);
    }

    fn key(&self, meter: &Meter, mut values: Vec<String>) -> MeterKey {
        let reads_secret = |per: &Program| {
            per.reads.iter().any(|read| {
                read.root == Root::Resource && self.has_secret_resource()
                    || self
                        .masked(read.root)
                        .is_some_and(|masked| read.steps.first().is_none_or(|name| masked.is_secret(name)))
            })
        };
        let show =
            |(per, value): (&Program, &String)| if reads_secret(per) { MASK } else { cut(value, 256) }.to_owned();
        let mut shown: Vec<_> = meter.per.iter().zip(&values).map(show).collect();
        let (reads, user) = (|| meter.per.iter().flat_map(|per| &per.reads), self.call().user.as_deref());
        // Whoever sets a session's name could otherwise spend, or borrow, another agent's or another user's.
        let is_by_session = reads().any(|read| read.root == Root::Session);
        if is_by_session {
            let owners = [self.inputs.agent.id.clone()].into_iter().chain(self.on_behalf_of());
            values.extend(owners.clone());
            shown.extend(owners);
        }
        // Two providers may give one subject to two people.
        if is_by_session || reads().any(|read| &*read.name == "user.sub") {
            values.extend(user.map(|user| user.issuer.clone()));
        }
        MeterKey { meter: meter.id.clone(), series: meter.series.clone(), window: meter.window, values, shown }
    }
}
