use std::collections::HashSet;

use assent_document::Node;
use assent_protocol::Verdict;

use super::{Loader, keys};
use crate::cel::{Scope, Type, compile};
use crate::policy::{Entry, Rule};

impl<'a> Loader<'a> {
    pub(super) fn rule(&mut self, node: &'a Node, in_pack: bool, ids: &mut HashSet<&'a str>) {
        let keys = node.keys(self.report, "a rule", keys::RULE);
        let id = self.id(&keys, ids);
        let actions = self.actions_named(keys.require("action"));
        let effect = keys.require("effect").and_then(|effect| effect.word(self.report, "effect"));

        let fields = self.fields_of(if keys.get("when").is_some() { &actions } else { &[] });
        let mut scope: Scope = self.scope(&fields);
        let rewrites = match effect {
            Some(Verdict::Rewrite) => {
                scope.meters = Err("a rewrite rule reads no meters");
                keys.require("rewrite").map(|list| self.rewrites(list, &actions))
            }
            Some(_) => {
                keys.forbid("rewrite", "needs `effect: rewrite`");
                None
            }
            None => None,
        };
        let rule = Rule {
            fingerprint: node.fingerprint(),
            id: id.map_or("", |(id, _)| id).into(),
            effect: effect.unwrap_or(Verdict::Deny),
            roles: self.role_ids(keys.get("roles")),
            when: keys.get("when").and_then(|when| compile(when, &[Type::Bool], scope, self.report)),
            reason: keys.text("reason").map(|reason| reason.trim().into()),
            rewrites: rewrites.unwrap_or_default(),
            approvers: self.approvers(&keys, effect.is_none_or(|effect| effect == Verdict::Escalate)),
        };
        let place = self.policy.rules.len();
        self.policy.rules.push(rule);
        self.file(&actions, in_pack, |entry| entry.rules.push(place));
    }

    pub(super) fn file(&mut self, actions: &[&str], in_pack: bool, add: impl Fn(&mut Entry)) {
        let index = if in_pack { &mut self.policy.pack } else { &mut self.policy.actions };
        for action in actions {
            if self.effort.spend(index.spellings(action).pow(2)) {
                index.entry(action).into_iter().for_each(&add);
            }
        }
    }
}
