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
                order,
                params: self.shape(keys.get("params"), closed),
                facts: self.shape(keys.get("facts"), false),
                risk: keys.get("risk").and_then(|risk| self.mapping(risk)),
            };
            for (other_pattern, other) in self.policy.actions.overlapping(pattern) {
                let Some(other) = &other.declaration else { continue };
                self.agree(keys.get("params"), &declaration.params, &other.params, other_pattern);
                self.agree(keys.get("facts"), &declaration.facts, &other.facts, other_pattern);
            }
            if let Some(entry) = self.policy.actions.entry(pattern) {
                entry.declaration = Some(declaration);
            }
        }
    }

    /// A field that two declarations give to one action has one type.
    fn agree(&self, node: Option<&Node>, shape: &Shape, other: &Shape, other_pattern: &str) {
        for (name, field) in &shape.fields {
            if other.fields.get(name).is_some_and(|twin| twin.kind.ty() != field.kind.ty())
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
