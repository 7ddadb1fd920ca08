//! Names that would slip past a restriction, because the policy spells them in two ways.

use assent_document::{Keys, Node, is_near};
use assent_protocol::{Glob, Verdict, fold, quoted};

use super::Loader;
use crate::policy::{Entry, Fallback, system_of};

impl<'a> Loader<'a> {
    pub(super) fn check_spelling(&self, top: &Keys<'a>) {
        let used = top.items("rules").iter().chain(top.items("meters")).filter_map(|node| node.get("action"));
        let declared = top.entries("actions").map(|(name, key, _)| (name, key));
        let named: Vec<_> = used.flat_map(|action| action.names(self.report)).chain(declared).collect();
        let mut seen = std::collections::HashSet::new();
        for (name, node) in named.iter().filter(|(name, _)| Glob(name).is_plain() && seen.insert(*name)) {
            self.escapes_a_glob(name, node);
        }

        let mut systems: Vec<_> = named.iter().map(|(name, _)| system_of(name)).collect();
        systems.sort_unstable();
        systems.dedup();
        systems.retain(|used| !self.policy.systems.contains_key(*used));
        top.entries("systems").for_each(|(name, key, _)| self.misses_its_actions(name, key, &systems));
    }

    /// A name that the policy does not know is refused when it differs from a glob only by case. One that it names is not.
    fn escapes_a_glob(&self, name: &str, node: &Node) {
        let found = self.policy.actions.find(name);
        let escapes = |places: fn(&Entry) -> &Vec<usize>| {
            let applies = |place: &usize| found.matching.iter().any(|entry| places(entry).contains(place));
            found
                .miscased
                .iter()
                .flat_map(|entry| places(entry))
                .copied()
                .filter(|one| !applies(one))
                .collect::<Vec<_>>()
        };
        let (rules, meters) = (escapes(|entry| &entry.rules), escapes(|entry| &entry.meters));
        let rules = self.policy.rules_at(&rules).filter(|(_, rule)| rule.effect != Verdict::Allow);
        let meters = meters.iter().filter_map(|place| Some(self.policy.meters.get(*place)?.id.as_str()));
        if let Some(id) = rules.map(|(_, rule)| &*rule.id).chain(meters).next() {
            let message = format!("only its letter case keeps {} out of the glob of {}", quoted(name), quoted(id));
            self.report.error(node.span.clone(), message, "add the action there, or narrow the glob");
        }
    }

    /// `others` are the systems that actions are named in, and that `systems` does not list.
    fn misses_its_actions(&self, name: &str, key: &Node, others: &[&str]) {
        let meant = |other: &str| format!("did you mean {}?", quoted(other));
        if let Some(other) = others.iter().find(|other| fold(other) == fold(name)) {
            let message = format!("the system {} is spelt in another letter case in actions", quoted(name));
            return self.report.error(key.span.clone(), message, meant(other));
        }
        let is_used = |(_, entry): &(&str, &Entry)| !entry.rules.is_empty() || entry.declaration.is_some();
        if name == "default" || self.policy.actions.overlapping(&format!("{name}.*")).iter().any(is_used) {
            return;
        }
        let near = others.iter().find(|other| is_near(name, other));
        if near.is_some() || self.policy.fallback == Fallback::Deny {
            let suggestion = near.map_or("write a rule for it, or remove it".into(), |other| meant(other));
            self.report.warn(key.span.clone(), format!("no rule reaches the system {}", quoted(name)), suggestion);
        }
    }
}
