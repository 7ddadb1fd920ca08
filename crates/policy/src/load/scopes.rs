//! Which fields a rule or meter may read: those that its actions declare.

use std::collections::HashMap;

use assent_protocol::{Glob, quoted};

use super::Loader;
use crate::cel::{Members, Scope, Type};
use crate::fields::Shape;
use crate::policy::Declaration;

#[derive(Clone)]
pub struct Fields {
    pub params: Type,
    pub facts: Type,
}

/// Most rules share their actions with others.
#[derive(Default)]
pub struct Scopes(HashMap<Vec<String>, Fields>);

impl Loader<'_> {
    pub(super) fn fields_of(&mut self, patterns: &[&str]) -> Fields {
        let key: Vec<_> = patterns.iter().map(|pattern| pattern.to_string()).collect();
        if let Some(known) = self.scopes.0.get(&key) {
            return known.clone();
        }
        let cases: Vec<_> = patterns.iter().flat_map(|pattern| self.cases(pattern)).collect();
        let merge = |part: fn(&Declaration) -> &Shape| {
            let each: Vec<_> =
                cases.iter().map(|(_, declarations)| together(declarations.iter().map(|one| part(one)))).collect();
            let named: Vec<_> = cases.iter().map(|(name, _)| quoted(name)).zip(&each).collect();
            // With no action, there is an error already.
            if named.is_empty() { Type::Unknown } else { Type::Object(Type::members_of_any(&named).into()) }
        };
        let fields = Fields { params: merge(|one| &one.params), facts: merge(|one| &one.facts) };
        self.scopes.0.insert(key, fields.clone());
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

    /// Each declared action or glob that `pattern` reaches, with all the declarations that apply to it. An action
    /// that nothing declares has no fields, so a rule that reads one denies it at run time.
    pub(super) fn cases<'s>(&'s self, pattern: &'s str) -> Vec<(&'s str, Vec<&'s Declaration>)> {
        let actions = &self.policy.actions;
        let case = |name| {
            (name, actions.find(name).matching.into_iter().filter_map(|entry| entry.declaration.as_ref()).collect())
        };
        if Glob(pattern).is_plain() {
            return vec![case(pattern)];
        }
        let reached = actions.overlapping(pattern).into_iter().filter(|(_, entry)| entry.declaration.is_some());
        let narrower: Vec<_> = reached.filter(|(name, _)| !Glob(name).matches(pattern)).map(|(name, _)| name).collect();
        let (_, wider): (_, Vec<_>) = case(pattern);
        let with_wider = |name| {
            let (name, own): (_, Vec<_>) = case(name);
            (name, own.into_iter().chain(wider.iter().copied()).collect())
        };
        if narrower.is_empty() { vec![case(pattern)] } else { narrower.into_iter().map(with_wider).collect() }
    }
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
