//! Warnings: what loads, but is unlikely to be what its author meant.

use std::collections::HashMap;

use assent_document::{Keys, Node, Span};
use assent_protocol::{Glob, Verdict, quoted};

use super::Loader;
use crate::cel::{Root, Type};
use crate::index::fold;
use crate::policy::{Fallback, Rule};
use crate::roles::admits;

/// For each action name or glob, the rules that apply to all that it names.
type Peers<'p> = HashMap<&'p str, Vec<&'p Rule>>;

impl<'a> Loader<'a> {
    pub(super) fn lint(&mut self, top: &Keys<'a>) {
        let nodes = top.items("rules");
        let actions_of =
            |node: &'a Node| node.get("action").map(|action| action.names(self.report)).unwrap_or_default();
        let named: Vec<_> = nodes.iter().map(actions_of).collect();
        self.typos(named.iter().flatten().copied().chain(top.items("meters").iter().flat_map(actions_of)));
        self.unused_actions(top);

        let (mut unconditional, mut allowing) = (Peers::new(), Peers::new());
        for (action, _) in named.iter().flatten() {
            unconditional.entry(action).or_insert_with(|| {
                let entries = self.policy.actions.find(action).matching;
                let rules =
                    entries.into_iter().flat_map(|entry| self.policy.rules_at(&entry.rules)).map(|(_, rule)| rule);
                let rules: Vec<_> = rules.collect();
                allowing.insert(action, rules.iter().copied().filter(|rule| rule.effect == Verdict::Allow).collect());
                rules
                    .into_iter()
                    .filter(|rule| rule.when.is_none() && rule.effect > Verdict::Rewrite)
                    .take(100)
                    .collect()
            });
        }
        for ((rule, node), actions) in self.policy.rules.iter().zip(nodes).zip(&named) {
            let at = node.get("id").unwrap_or(node).span.clone();
            self.never_decides(rule, actions, &unconditional, at.clone());
            self.escalates_for_more(rule, actions, &allowing, at);
        }
        for (place, (node, actions)) in nodes.iter().zip(&named).enumerate() {
            self.lacks_meter_key(place, node, actions);
        }
    }

    fn never_decides(&self, rule: &Rule, actions: &[(&str, &Node)], unconditional: &Peers, at: Span) {
        let beats = |other: &&&Rule| {
            other.effect > rule.effect
                && (rule.effect != Verdict::Rewrite || other.effect == Verdict::Deny)
                && self.covers_roles(other, rule)
        };
        let winners: Option<Vec<_>> =
            actions.iter().map(|(action, _)| unconditional.get(action)?.iter().find(beats)).collect();
        let (why, suggestion) = match winners.as_deref() {
            _ if rule.when.as_ref().is_some_and(|when| when.is_unsatisfiable()) => {
                ("its condition never holds".into(), "correct the condition, or remove the rule")
            }
            Some([winner, ..]) => {
                (format!("{} always wins over it", quoted(&winner.id)), "narrow the other rule, or remove this one")
            }
            _ => return,
        };
        self.report.warn(at, format!("the rule {} can never decide anything: {why}", quoted(&rule.id)), suggestion);
    }

    fn escalates_for_more(&self, rule: &Rule, actions: &[(&str, &Node)], allowing: &Peers, at: Span) {
        let is_wider = |allows: &&Vec<&Rule>| {
            let excluded =
                |role| allows.iter().all(|allow| !admits(allow.roles.as_deref(), &self.policy.roles.held_by(role)));
            let roles = rule.roles.iter().flat_map(|roles| self.policy.roles.names(roles));
            !allows.is_empty() && (rule.roles.is_none() && excluded(None) || roles.map(Some).any(excluded))
        };
        if rule.effect == Verdict::Escalate
            && actions.iter().filter_map(|(action, _)| allowing.get(action)).any(|allows| is_wider(&allows))
        {
            let message = format!(
                "the escalate rule {} is open to roles that its action's allow rules exclude",
                quoted(&rule.id)
            );
            self.report.warn(at, message, "give it the same `roles`, or any agent can ask for an approval");
        }
    }

    /// Whether every agent that `rule` applies to is one that `other` applies to.
    fn covers_roles(&self, other: &Rule, rule: &Rule) -> bool {
        let covers = |role| admits(other.roles.as_deref(), &self.policy.roles.held_by(role));
        rule.roles.as_ref().map_or_else(|| covers(None), |roles| self.policy.roles.names(roles).map(Some).all(covers))
    }

    fn lacks_meter_key(&mut self, place: usize, node: &Node, actions: &[(&str, &Node)]) {
        let read = self.policy.rules.get(place).and_then(|rule| rule.when.as_ref()).map(|when| when.meters.to_vec());
        for meter in read.unwrap_or_default() {
            let fields = self.fields_of(&actions.iter().map(|(action, _)| *action).collect::<Vec<_>>());
            let Some(meter) = self.policy.meters.get(meter) else { continue };
            for read in meter.per.iter().flat_map(|per| &per.reads) {
                if let (
                    (Root::Params, Type::Object(declared), _) | (Root::Facts, _, Type::Object(declared)),
                    Some(first),
                ) = ((read.root, &fields.params, &fields.facts), read.steps.first())
                    && !declared.contains_key(first)
                {
                    let message = format!(
                        "the meter {} is kept per `{}`, which this rule's action does not declare",
                        quoted(&meter.id),
                        read.name
                    );
                    self.report.warn(
                        node.get("when").unwrap_or(node).span.clone(),
                        message,
                        "declare it, or every call is denied",
                    );
                }
            }
        }
    }

    fn unused_actions(&self, top: &Keys) {
        for (pattern, key, _) in top.entries("actions").filter(|_| self.policy.fallback == Fallback::Deny) {
            let actions = &self.policy.actions;
            let entries = match Glob(pattern).is_plain() {
                true => actions.find(pattern).matching,
                false => actions.overlapping(pattern).into_iter().map(|(_, entry)| entry).collect(),
            };
            if entries.iter().all(|entry| entry.rules.is_empty()) {
                let message = format!("the action {} is declared and never used", quoted(pattern));
                self.report.warn(key.span.clone(), message, "write a rule for it, or remove it");
            }
        }
    }

    /// Names that are one typo apart become equal when one character is dropped from each, or from one.
    fn typos(&self, used: impl Iterator<Item = (&'a str, &'a Node)>) {
        let actions = &self.policy.actions;
        let is_declared = |name| {
            actions.find(name).matching.first().is_some_and(|entry| entry.declaration.is_some())
                && actions.find(name).is_named
        };
        let undeclared: Vec<_> = used.filter(|(name, _)| Glob(name).is_plain() && !is_declared(name)).collect();
        let mut suspects = HashMap::<_, Vec<_>>::new();
        for (name, node) in undeclared {
            shortenings(name).for_each(|short| suspects.entry(short).or_default().push((name, node)));
        }
        if suspects.is_empty() {
            return;
        }
        let mut warned = std::collections::HashSet::new();
        for (declared, _) in actions.iter().filter(|(_, entry)| entry.declaration.is_some()) {
            for (name, node) in shortenings(declared).filter_map(|short| suspects.remove(&short)).flatten() {
                if warned.insert(node.span.start) {
                    let message =
                        format!("the action {} is not declared, and is one typo away from one that is", quoted(name));
                    self.report.warn(node.span.clone(), message, format!("did you mean {}?", quoted(declared)));
                }
            }
        }
    }
}

/// Hashes of the folded name, and of it without each one of its characters.
fn shortenings(name: &str) -> impl Iterator<Item = u64> {
    use std::hash::{DefaultHasher, Hasher};
    let name = fold(name).into_owned();
    (0..=name.len()).filter_map(move |at| {
        let (before, after) = name.split_at_checked(at)?;
        let (mut hasher, mut after) = (DefaultHasher::new(), after.chars());
        after.next();
        hasher.write(before.as_bytes());
        hasher.write(after.as_str().as_bytes());
        Some(hasher.finish())
    })
}
