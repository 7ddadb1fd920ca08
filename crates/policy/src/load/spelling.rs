//! Names that would slip past a restriction, because the policy spells them in two ways.

use std::collections::{BTreeSet, HashMap, HashSet};

use assent_document::{Keys, Node};
use assent_protocol::{Glob, Verdict, fold, quoted};

use super::Loader;
use crate::policy::{Entry, system_of};

impl<'a> Loader<'a> {
    pub(super) fn check_spelling(&self, top: &Keys<'a>) {
        let (named, mut seen) = (self.all_named(top), HashSet::new());
        for (name, node) in named.iter().filter(|(name, _)| Glob(name).is_plain() && seen.insert(*name)) {
            self.escapes_a_glob(name, node);
        }

        let unlisted: HashMap<_, _> =
            self.unlisted_systems(&named).into_iter().map(|name| (fold(name), name)).collect();
        for (name, key, _) in top.entries("systems") {
            if let Some(other) = unlisted.get(&fold(name)) {
                let message = format!("the system {} is spelt in another letter case in actions", quoted(name));
                self.report.error(key.span.clone(), message, format!("did you mean {}?", quoted(other)));
            }
        }
    }

    /// Each action and glob, wherever a rule, a meter or a declaration names it.
    pub(super) fn all_named(&self, top: &Keys<'a>) -> Vec<(&'a str, &'a Node)> {
        let used = top.items("rules").iter().chain(top.items("meters")).filter_map(|node| node.get("action"));
        let declared = top.entries("actions").map(|(name, key, _)| (name, key));
        used.flat_map(|action| action.names(self.report)).chain(declared).collect()
    }

    /// Those that actions are named in, and that `systems` does not list.
    pub(super) fn unlisted_systems(&self, named: &[(&'a str, &Node)]) -> BTreeSet<&'a str> {
        named.iter().map(|(name, _)| system_of(name)).filter(|used| !self.policy.systems.contains_key(*used)).collect()
    }

    /// A name that the policy does not know is refused when it differs from a glob only by case. One that it names is not.
    fn escapes_a_glob(&self, name: &str, node: &Node) {
        let Some(found) = self.effort.find(&self.policy.actions, name).filter(|found| !found.miscased.is_empty())
        else {
            return;
        };
        let escapes = |places: fn(&Entry) -> &Vec<usize>| {
            let of = |entries: &[&Entry]| -> BTreeSet<_> {
                entries.iter().flat_map(|entry| places(entry)).take_while(|_| self.effort.spend(1)).copied().collect()
            };
            Vec::from_iter(&of(&found.miscased) - &of(&found.matching))
        };
        let (rules, meters) = (escapes(|entry| &entry.rules), escapes(|entry| &entry.meters));
        let rules = self.policy.rules_at(&rules).filter(|(_, rule)| rule.effect != Verdict::Allow);
        let meters = meters.iter().filter_map(|place| Some(self.policy.meters.get(*place)?.id.as_str()));
        if let Some(id) = rules.map(|(_, rule)| &*rule.id).chain(meters).next().filter(|_| !self.effort.is_spent()) {
            let message = format!("only its letter case keeps {} out of the glob of {}", quoted(name), quoted(id));
            self.report.error(node.span.clone(), message, "add the action there, or narrow the glob");
        }
    }
}
