use std::collections::HashMap;
use std::sync::Arc;

use assent_document::{Report, parse};
use assent_protocol::{Diagnostic, Limits, Verdict, fold};

use crate::cel::{Evaluator, Fault, Program};
use crate::fields::Shape;
use crate::index::Index;
use crate::issuer::Issuer;
use crate::load::keys;
use crate::meter::Meter;
use crate::rewrite::Rewrite;
use crate::risk::Mapping;
use crate::roles::{RoleId, Roles};

/// A checked and compiled policy.
#[derive(Debug, Default)]
pub struct Policy {
    /// What decisions report as `policy_version`.
    pub version: i32,
    pub(crate) fallback: Fallback,
    pub(crate) roles: Roles,
    pub(crate) systems: HashMap<String, System>,
    pub(crate) goals: HashMap<String, Vec<String>>,
    pub(crate) protected: Index<()>,
    pub(crate) protected_fingerprint: Option<u64>,
    pub(crate) attributes: Shape,
    pub(crate) issuers: Vec<Issuer>,
    pub(crate) actions: Index<Entry>,
    /// The policy's own, in its order, then the risk pack's.
    pub(crate) rules: Vec<Rule>,
    pub(crate) own_rules: usize,
    pub(crate) meters: Vec<Meter>,
    /// Where the risk pack's rules and meters apply. Empty unless it is the fallback.
    pub(crate) pack: Index<Entry>,
    /// The fingerprints of the parts that bear on every action, such as `roles`.
    pub(crate) shared_parts: Vec<Option<u64>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fallback {
    #[default]
    Deny,
    Escalate,
    Risk,
}

#[derive(Debug, Default)]
pub(crate) struct System {
    pub environment: Option<String>,
    pub roles: Option<Vec<RoleId>>,
    pub trusts_annotations: bool,
}

/// Everything that is said under one action name or glob.
#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub declaration: Option<Arc<Declaration>>,
    pub rules: Vec<usize>,
    pub meters: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Declaration {
    pub pattern: Box<str>,
    /// Its place under `actions`. Of several globs that map a risk, the first does.
    pub order: usize,
    pub fingerprint: u64,
    pub params: Shape,
    pub facts: Shape,
    pub risk: Option<Mapping>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub id: Box<str>,
    pub fingerprint: u64,
    pub effect: Verdict,
    pub roles: Option<Vec<RoleId>>,
    pub when: Option<Program>,
    pub reason: Option<Box<str>>,
    pub rewrites: Vec<Rewrite>,
    pub approvers: Approvers,
}

/// Who may approve what a rule or meter escalates.
#[derive(Debug, Default)]
pub(crate) struct Approvers {
    pub names: Option<Vec<String>>,
    pub self_approval: bool,
}

impl Policy {
    /// Returns the policy with its warnings, or every fault that was found.
    pub fn load(source: &str, limits: &Limits) -> Result<(Self, Vec<Diagnostic>), Vec<Diagnostic>> {
        crate::load::load(source, limits)
    }

    /// Loads a version that was published before, perhaps by an earlier release. It is not checked for mistakes.
    pub fn load_stored(source: &str) -> Result<Self, Vec<Diagnostic>> {
        crate::load::load_stored(source).map(|(policy, _)| policy)
    }

    /// Whether the text is meant to be a policy, however many errors it has. Those errors quote it.
    pub fn resembles(source: &str) -> bool {
        let report = Report::new(source);
        let Some(root) = parse(&report, &Limits::DEFAULT) else { return false };
        let (known, unknown): (Vec<_>, Vec<_>) =
            root.entries(&report).partition(|(key, ..)| keys::POLICY.contains(key));
        !known.is_empty() && known.len() >= unknown.len()
    }

    /// The ids of its own rules, in order.
    pub fn rule_ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.rules.iter().take(self.own_rules).map(|rule| &*rule.id)
    }

    /// What to tell whoever tries a call with roles that are not defined, and so grant nothing.
    pub fn unknown_roles(&self, roles: &[String]) -> Vec<String> {
        let hint = |role: &String| {
            let choice = assent_document::closest(role, self.roles.all()).unwrap_or_default();
            format!("the policy has no role {}: {choice}", assent_protocol::quoted(role))
        };
        roles.iter().filter(|role| self.roles.id(role).is_none()).map(hint).collect()
    }

    pub fn meters(&self) -> &[Meter] {
        &self.meters
    }

    pub fn meter(&self, id: &str) -> Option<&Meter> {
        self.meters.iter().find(|meter| meter.id == id)
    }

    pub(crate) fn system(&self, action: &str) -> &System {
        const UNDECLARED: &System = &System { environment: None, roles: None, trusts_annotations: false };
        self.systems.get(system_of(action)).unwrap_or(UNDECLARED)
    }
}

impl Rule {
    /// Whether its condition holds. Where a URL can be read in several ways, a rule that allows has to hold in each, and
    /// any other applies if it holds in one.
    pub fn matches<'a>(&'a self, evaluator: &mut Evaluator<'a>) -> Result<bool, Fault> {
        match self.effect {
            Verdict::Allow => evaluator.holds_in_every_reading(self.when.as_ref()),
            _ => evaluator.holds_in_any_reading(self.when.as_ref()),
        }
    }

    /// Whether it can let a call through, with a person or without.
    pub fn grants(&self) -> bool {
        matches!(self.effect, Verdict::Allow | Verdict::Escalate)
    }
}

pub(crate) fn system_of(action: &str) -> &str {
    action.split_once('.').map_or("default", |(system, _)| system)
}

/// The risk pack is lenient everywhere but in `production`, spelt so.
pub fn is_almost_production(environment: &str) -> bool {
    environment != "production"
        && (matches!(&*fold(environment), "prod" | "prd") || assent_document::is_near(environment, "production"))
}
