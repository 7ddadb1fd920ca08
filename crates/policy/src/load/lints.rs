//! Warnings: what loads, but is unlikely to be what its author meant.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use assent_document::{Keys, Node, Span, is_near};
use assent_protocol::{Glob, Verdict, fold, quoted};

use super::{Effort, Loader};
use crate::cel::{Root, Type};
use crate::policy::{Entry, Fallback, Rule};
use crate::roles::{Held, admits};

/// For each action name or glob, the rules that apply to all that it names.
type Peers<'p> = HashMap<&'p str, Vec<&'p Rule>>;

impl<'a> Loader<'a> {
    pub(super) fn lint(&mut self, top: &Keys<'a>) {
        self.effort = Effort::for_warnings();
        let nodes = top.items("rules");
        let actions_of =
            |node: &'a Node| node.get("action").map(|action| action.names(self.report)).unwrap_or_default();
        let named: Vec<_> = nodes.iter().map(actions_of).collect();
        self.typos(top, named.iter().flatten().copied().chain(top.items("meters").iter().flat_map(actions_of)));
        self.unused_actions(top);
        self.unused_systems(top);

        let (mut unconditional, mut allowing) = (Peers::new(), Peers::new());
        for (action, _) in named.iter().flatten() {
            unconditional.entry(action).or_insert_with(|| {
                let entries =
                    self.effort.find(&self.policy.actions, action).into_iter().flat_map(|found| found.matching);
                let rules = entries.flat_map(|entry| self.policy.rules_at(&entry.rules)).map(|(_, rule)| rule);
                let rules: Vec<_> = rules.take_while(|_| self.effort.spend(1)).collect();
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
        if self.effort.is_spent() {
            let message = "the policy is too intricate for every warning to be looked for";
            self.report.warn(0..0, message, "nothing needs to change: it was checked for all errors");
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
            let excluded = |role| {
                self.held_by(role)
                    .is_some_and(|held| allows.iter().all(|allow| self.admits(allow, &held) == Some(false)))
            };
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
        let covers = |role| self.held_by(role).and_then(|held| self.admits(other, &held)) == Some(true);
        rule.roles.as_ref().map_or_else(|| covers(None), |roles| self.policy.roles.names(roles).map(Some).all(covers))
    }

    /// `None`, here and below, if no effort is left to find out.
    fn held_by(&self, role: Option<&str>) -> Option<Held> {
        self.effort.spend(1).then(|| self.policy.roles.held_by(role)).filter(|held| self.effort.spend(held.len()))
    }

    fn admits(&self, rule: &Rule, held: &Held) -> Option<bool> {
        self.effort.spend(rule.roles.as_ref().map_or(1, Vec::len)).then(|| admits(rule.roles.as_deref(), held))
    }

    fn lacks_meter_key(&mut self, place: usize, node: &Node, actions: &[(&str, &Node)]) {
        let read = self.policy.rules.get(place).and_then(|rule| rule.when.as_ref()).map(|when| when.meters.to_vec());
        for meter in read.unwrap_or_default() {
            if !self.effort.spend(actions.len()) {
                return;
            }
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
            if self.is_unreached(pattern, |entry| !entry.rules.is_empty()) {
                let message = format!("the action {} is declared and never used", quoted(pattern));
                self.report.warn(key.span.clone(), message, "write a rule for it, or remove it");
            }
        }
    }

    fn unused_systems(&self, top: &Keys<'a>) {
        let unlisted = LazyCell::new(|| self.unlisted_systems(&self.all_named(top)));
        let is_used = |entry: &Entry| !entry.rules.is_empty() || entry.declaration.is_some();
        for (name, key, _) in top.entries("systems") {
            if name == "default" || !self.is_unreached(&format!("{name}.*"), is_used) {
                continue;
            }
            let near = unlisted.iter().take_while(|_| self.effort.spend(name.len())).find(|other| is_near(name, other));
            if near.is_some() || self.policy.fallback == Fallback::Deny {
                let suggestion = near.map_or("write a rule for it, or remove it".into(), |other| {
                    format!("did you mean {}?", quoted(other))
                });
                self.report.warn(key.span.clone(), format!("no rule reaches the system {}", quoted(name)), suggestion);
            }
        }
    }

    fn is_unreached(&self, pattern: &str, is_used: impl Fn(&Entry) -> bool) -> bool {
        self.effort.overlapping(&self.policy.actions, pattern).is_some_and(|entries| !entries.into_iter().any(is_used))
    }

    /// Names that are one typo apart become equal when one character is dropped from each, or from one.
    fn typos(&self, top: &Keys, used: impl Iterator<Item = (&'a str, &'a Node)>) {
        let declared: BTreeSet<_> = top.entries("actions").map(|(name, ..)| name).collect();
        let undeclared = used.filter(|(name, _)| Glob(name).is_plain() && !declared.contains(name));
        let undeclared = undeclared.take_while(|(name, _)| !declared.is_empty() && self.effort.spend(2 * name.len()));
        let mut suspects = HashMap::<_, Vec<_>>::new();
        for (name, node) in undeclared {
            shortenings(name).for_each(|short| suspects.entry(short).or_default().push((name, node)));
        }
        if suspects.is_empty() {
            return;
        }
        let mut warned = HashSet::new();
        for declared in &declared {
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
