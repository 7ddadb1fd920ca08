use std::sync::Arc;

use assent_document::{Keys, Node};
use assent_protocol::{Glob, quoted};

use super::{Loader, keys};
use crate::fields::Shape;
use crate::policy::Declaration;
use crate::risk::Mapping;

impl<'a> Loader<'a> {
    pub(super) fn actions(&mut self, top: &Keys<'a>) {
        for (order, (pattern, key, node)) in top.entries("actions").enumerate() {
            self.check_pattern(pattern, key);
            let keys = node.keys(self.report, "an action", keys::ACTION);
            let open = keys.flag("open");
            if !Glob(pattern).is_plain() && open == Some(false) {
                keys.forbid("open", "has no effect under a glob, which closes no action");
            }
            let closed = Glob(pattern).is_plain() && !open.unwrap_or(keys.get("params").is_none());
            let declaration = Declaration {
                pattern: pattern.into(),
                order,
                fingerprint: node.fingerprint(),
                params: self.shape(keys.get("params"), closed),
                facts: self.shape(keys.get("facts"), false),
                risk: keys.get("risk").and_then(|risk| self.mapping(risk)),
            };
            let size = declaration.params.size() + declaration.facts.size();
            for other in self.declared_over(pattern).into_iter().take_while(|_| self.effort.spend(size)) {
                self.agree(keys.get("params"), &declaration.params, &other.params, &other.pattern);
                self.agree(keys.get("facts"), &declaration.facts, &other.facts, &other.pattern);
            }
            if self.effort.is_spent() {
                return;
            }
            let declaration = Arc::new(declaration);
            self.file(&[pattern], false, |entry| entry.declaration = Some(declaration.clone()));
            self.scopes.declare(&declaration);
        }
    }

    /// A field that two declarations give to one action has one type.
    fn agree(&self, node: Option<&Node>, shape: &Shape, other: &Shape, other_pattern: &str) {
        for (name, field) in &shape.fields {
            if other
                .fields
                .get(name)
                .is_some_and(|twin| self.effort.spend(twin.kind.size()) && twin.kind.ty() != field.kind.ty())
                && !self.report.is_full()
                && let Some((key, _)) = node.and_then(|node| node.entry(name))
            {
                let message = format!("{} has another type under {}", quoted(name), quoted(other_pattern));
                self.report.error(key.span.clone(), message, "give it one type, or declare it once");
            }
        }
    }

    fn mapping(&self, node: &'a Node) -> Option<Mapping> {
        let keys = node.keys(self.report, "a risk", keys::RISK);
        let (reversibility, blast_radius, externality) =
            (keys.word("reversibility"), keys.word("blast_radius"), keys.word("externality"));
        let (authority, protected) = (keys.flag("authority"), keys.flag("protected"));
        let verb = keys.require("verb")?.word(self.report, "verb")?;
        Some(Mapping { verb, reversibility, blast_radius, externality, authority, protected })
    }
}
