//! Which fields a rule or meter may read: those that its actions declare.

use std::collections::HashMap;
use std::sync::Arc;

use assent_protocol::{Glob, quoted};

use super::Loader;
use crate::cel::{Members, Scope, Type};
use crate::fields::Shape;
use crate::index::Index;
use crate::policy::Declaration;

#[derive(Clone)]
pub struct Fields {
    pub params: Type,
    pub facts: Type,
}

#[derive(Default)]
pub struct Scopes {
    /// Most rules share their actions with others.
    known: HashMap<Vec<String>, Fields>,
    forwards: Index<Option<Arc<Declaration>>>,
    /// With each pattern reversed, to find what shares an end with a glob.
    backwards: Index<Option<Arc<Declaration>>>,
}

/// A declared action or glob, with all the declarations that apply to it.
type Case<'s> = (&'s str, Vec<&'s Declaration>);

/// The effort of reading one field's type, and of keeping it.
const PER_FIELD_READ: usize = 4;
const PER_FIELD_KEPT: usize = 32;

impl Scopes {
    pub fn declare(&mut self, declaration: &Arc<Declaration>) {
        let entries =
            [self.forwards.entry(&declaration.pattern), self.backwards.entry(&reversed(&declaration.pattern))];
        entries.into_iter().flatten().for_each(|entry| *entry = Some(declaration.clone()));
    }
}

impl Loader<'_> {
    pub(super) fn fields_of(&mut self, patterns: &[&str]) -> Fields {
        let key: Vec<_> = patterns.iter().map(|pattern| pattern.to_string()).collect();
        if let Some(known) = self.scopes.known.get(&key) {
            return known.clone();
        }
        let cases: Vec<_> = patterns.iter().flat_map(|pattern| self.cases(pattern)).collect();
        let merge = |part: fn(&Declaration) -> &Shape| {
            let is_affordable = |shape: &&Shape| self.effort.spend(PER_FIELD_READ * shape.size());
            let members = |(_, all): &Case| together(all.iter().map(|one| part(one)).take_while(is_affordable));
            let each: Vec<_> = cases.iter().take_while(|_| self.effort.spend(PER_FIELD_READ)).map(members).collect();
            let named: Vec<_> = cases.iter().map(|(name, _)| quoted(name)).zip(&each).collect();
            let merged = Type::Object(Type::members_of_any(&named).into());
            // With no action, or no effort left, there is an error anyway.
            if !named.is_empty() && self.effort.spend(PER_FIELD_KEPT * merged.size()) { merged } else { Type::Unknown }
        };
        let fields = Fields { params: merge(|one| &one.params), facts: merge(|one| &one.facts) };
        self.scopes.known.insert(key, fields.clone());
        fields
    }

    pub(super) fn scope<'s>(&'s self, fields: &'s Fields) -> Scope<'s> {
        Scope {
            params: &fields.params,
            facts: &fields.facts,
            attributes: &self.attribute_type,
            user: &self.user_type,
            roles: &self.role_type,
            meters: Ok(&self.meter_ids),
            may_need_optional: false,
            patterns: &self.patterns,
        }
    }

    /// Those that `pattern` reaches. An action that nothing declares has no fields, so a rule that reads one denies it
    /// at run time.
    pub(super) fn cases<'s>(&'s self, pattern: &'s str) -> Vec<Case<'s>> {
        let applying =
            |name| self.effort.find(&self.scopes.forwards, name).map(|found| found.matching).unwrap_or_default();
        let reached = if Glob(pattern).is_plain() { Vec::new() } else { self.declared_over(pattern) };
        let narrower = reached.into_iter().map(|one| &*one.pattern).filter(|name| !Glob(name).matches(pattern));
        let wider = applying(pattern);
        let case = |name, own: Vec<&'s Option<Arc<Declaration>>>| {
            (name, own.iter().chain(&wider).filter_map(|one| one.as_deref()).collect())
        };
        let narrower = narrower.take_while(|_| self.effort.spend(PER_FIELD_READ + wider.len()));
        let cases: Vec<_> = narrower.map(|name| case(name, applying(name))).collect();
        if cases.is_empty() { vec![case(pattern, Vec::new())] } else { cases }
    }

    /// The declarations that share an action with `pattern`, in the policy's order.
    pub(super) fn declared_over(&self, pattern: &str) -> Vec<&Declaration> {
        let found = match Glob(pattern).end().len() > Glob(pattern).start().len() {
            true => self.effort.overlapping(&self.scopes.backwards, &reversed(pattern)),
            false => self.effort.overlapping(&self.scopes.forwards, pattern),
        };
        let mut all: Vec<_> = found.into_iter().flatten().filter_map(Option::as_deref).collect();
        all.sort_unstable_by_key(|declaration| declaration.order);
        all
    }
}

fn reversed(pattern: &str) -> String {
    pattern.chars().rev().collect()
}

/// The fields of one action. One that any declaration requires is required.
fn together<'s>(shapes: impl Iterator<Item = &'s Shape>) -> Members {
    let mut all = Members::new();
    for (name, member) in shapes.flat_map(Shape::members) {
        let both = all.entry(name).or_insert_with(|| member.clone());
        both.optional = both.optional.take().and(member.optional);
        both.secret |= member.secret;
    }
    all
}
