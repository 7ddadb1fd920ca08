//! From a policy's text to a [`Policy`], with every fault reported at its place.

mod actions;
mod agents;
mod effort;
mod fields;
mod issuers;
pub mod keys;
mod lints;
mod meters;
mod rewrites;
mod rules;
mod scopes;
mod spelling;

use std::collections::HashSet;

use assent_document::{Keys, Node, Report, parse};
use assent_protocol::{Diagnostic, Limits, fold, quoted};

use crate::cel::{Patterns, Type};
use crate::policy::{Approvers, Fallback, Policy};
use crate::risk::PACK;

use effort::Effort;
pub use fields::TYPES;

const LONGEST_ID: usize = 128;

/// The CEL parser takes over 100 KiB of stack for each level of nesting when it is not optimised.
const STACK: usize = 64 << 20;

type Loaded = Result<(Policy, Vec<Diagnostic>), Vec<Diagnostic>>;

pub fn load(source: &str, limits: &Limits) -> Loaded {
    on_a_large_stack(source, || read(Report::new(source), limits))
}

pub fn load_stored(source: &str) -> Loaded {
    on_a_large_stack(source, || read(Report::for_stored(source), &Limits::STORED))
}

fn on_a_large_stack(source: &str, read: impl FnOnce() -> Loaded + Send) -> Loaded {
    let loaded = std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, read).ok()?.join().ok()
    });
    loaded.unwrap_or_else(|| {
        let report = Report::new(source);
        report.error(0..0, "the policy could not be checked", "try again, and report it if it stays so");
        Err(report.finish())
    })
}

fn read(report: Report, limits: &Limits) -> Loaded {
    let pack = parse(&Report::new(PACK), &Limits::DEFAULT);
    let policy = parse(&report, limits).zip(pack).map(|(root, pack)| Loader::new(&report, limits).policy(&root, &pack));
    match policy.filter(|_| report.error_count() == 0) {
        Some(policy) => Ok((policy, report.finish())),
        None => Err(report.finish()),
    }
}

struct Loader<'a> {
    report: &'a Report<'a>,
    limits: &'a Limits,
    effort: Effort,
    patterns: Patterns,
    policy: Policy,
    scopes: scopes::Scopes,
    /// Of all meters, in the order that they will have.
    meter_ids: Vec<&'a str>,
    role_type: Type,
    attribute_type: Type,
    user_type: Type,
}

impl<'a> Loader<'a> {
    fn new(report: &'a Report<'a>, limits: &'a Limits) -> Self {
        Self {
            report,
            limits,
            effort: Effort::for_errors(limits),
            patterns: Patterns::new(report.is_stored()),
            policy: Policy::default(),
            scopes: scopes::Scopes::default(),
            meter_ids: Vec::new(),
            role_type: Type::Unknown,
            attribute_type: Type::Unknown,
            user_type: Type::Unknown,
        }
    }

    fn policy(mut self, root: &'a Node, pack: &'a Node) -> Policy {
        let (report, top) = (self.report, root.keys(self.report, "the policy", keys::POLICY));
        if root.is_null() {
            report.warn(0..0, "the policy is empty, so it refuses every call", "if you mean that, write `rules: []`");
        }
        let fallbacks = [("deny", Fallback::Deny), ("escalate", Fallback::Escalate), ("risk", Fallback::Risk)];
        self.policy.fallback =
            top.get("fallback").and_then(|node| node.choice(report, "fallback", &fallbacks)).unwrap_or_default();
        let protected = top.get("protected").filter(|node| !node.is_null()).map(|node| node.names(report));
        protected.into_iter().flatten().for_each(|(glob, _)| _ = self.policy.protected.entry(&fold(glob)));
        self.policy.protected_fingerprint = top.get("protected").map(Node::fingerprint);
        let shared = keys::POLICY.iter().filter(|key| !matches!(**key, "actions" | "rules" | "meters"));
        self.policy.shared_parts = shared.map(|key| top.get(key).map(Node::fingerprint)).collect();
        self.roles(&top);
        self.systems(&top);
        self.goals(&top);
        self.policy.attributes = self.shape(top.get("agent_attributes"), false);
        self.attribute_type = Type::Object(self.policy.attributes.members().into());
        self.issuers(&top);
        self.actions(&top);

        let (rules, meters) = (top.items("rules"), top.items("meters"));
        if let Some(extra) = rules.iter().chain(meters).nth(self.limits.rules) {
            let message = format!("a policy has at most {} rules and meters", self.limits.rules);
            report.error(extra.span.clone(), message, "merge some with globs and lists, or raise the limit");
            return self.policy;
        }
        let from_pack = |key| {
            pack.get(key).filter(|_| self.policy.fallback == Fallback::Risk).map_or(&[][..], |list| list.items(report))
        };
        let id_of = |node: &'a Node| node.get("id").and_then(Node::scalar).unwrap_or_default();
        let is_overridden = |built_in: &&'a Node| meters.iter().any(|own| id_of(own) == id_of(built_in));
        let (pack_rules, pack_meters) =
            (from_pack("rules"), from_pack("meters").iter().filter(|meter| !is_overridden(meter)));
        let all_meters: Vec<_> =
            meters.iter().map(|meter| (meter, false)).chain(pack_meters.map(|meter| (meter, true))).collect();

        self.meter_ids = all_meters.iter().map(|(meter, _)| id_of(meter)).collect();
        let mut ids = HashSet::new();
        all_meters.into_iter().for_each(|(meter, in_pack)| self.meter(meter, in_pack, &mut ids));
        let mut ids = HashSet::new();
        rules.iter().for_each(|rule| self.rule(rule, false, &mut ids));
        self.policy.own_rules = self.policy.rules.len();
        pack_rules.iter().for_each(|rule| self.rule(rule, true, &mut HashSet::new()));

        if report.is_stored() {
            return self.policy;
        }
        // What is found in a policy with errors would mostly be echoes of them.
        if report.error_count() == 0 {
            self.check_spelling(&top);
        }
        if self.effort.is_spent() {
            let message = "checking the policy's actions and globs against each other passes the limit of work";
            report.error(0..0, message, "use fewer or narrower globs, or raise the limit of rules");
        }
        if report.error_count() == 0 {
            self.lint(&top);
        }
        self.policy
    }

    fn actions_named(&self, node: Option<&'a Node>) -> Vec<&'a str> {
        let names = node.into_iter().flat_map(|node| node.names(self.report));
        names.inspect(|(name, node)| self.check_pattern(name, node)).map(|(name, _)| name).collect()
    }

    /// A deny rule on a name that no call has would silently deny nothing.
    fn check_pattern(&self, pattern: &str, node: &Node) {
        let (message, suggestion) = match pattern {
            _ if pattern.len() > self.limits.action_bytes => ("this is longer than any action may be", "shorten it"),
            _ if pattern.contains([',', '|']) => {
                ("this reads as several actions in one name", "write a list, as in `[a.x, a.y]`")
            }
            _ if pattern.contains(['?', '[', '\\', '^']) || pattern.trim() != pattern => {
                ("this reads as a regular expression or a shell glob", "only `*` is special in an action")
            }
            _ => return,
        };
        self.report.mistake(node.span.clone(), message, suggestion);
    }

    fn id(&self, keys: &Keys<'a>, taken: &mut HashSet<&'a str>) -> Option<(&'a str, &'a Node)> {
        let node = keys.require("id")?;
        let id = node.text(self.report)?;
        if id.len() > LONGEST_ID || id != assent_protocol::printable(id) || id.trim_matches('.').is_empty() {
            self.report.mistake(
                node.span.clone(),
                format!("an id is up to {LONGEST_ID} bytes of visible text"),
                "choose another",
            );
        } else if !taken.insert(id) {
            self.report.mistake(
                node.span.clone(),
                format!("the id {} is used twice", quoted(id)),
                "give each its own id",
            );
        }
        Some((id, node))
    }

    fn approvers(&self, keys: &Keys<'a>, escalates: bool) -> Approvers {
        if !escalates {
            ["approvers", "self_approval"].iter().for_each(|key| keys.forbid(key, "needs `effect: escalate`"));
        }
        let names = keys.get("approvers").map(|names| names.names(self.report));
        Approvers {
            names: names.map(|names| names.into_iter().map(|(name, _)| name.to_owned()).collect()),
            self_approval: keys.flag("self_approval").unwrap_or(false),
        }
    }
}
