//! Who may call what: roles, systems and goals.

use std::sync::Arc;

use assent_document::{Keys, Node};
use assent_protocol::quoted;

use super::{Loader, keys};
use crate::cel::{Text, Type};
use crate::policy::{System, is_almost_production};
use crate::roles::{DEFAULT, RoleId};

impl<'a> Loader<'a> {
    pub(super) fn roles(&mut self, top: &Keys<'a>) {
        let defined: Vec<_> = top.entries("roles").collect();
        let nodes: Vec<_> = defined.iter().map(|(name, key, _)| (self.policy.roles.define(name), *key)).collect();
        self.policy.roles.define(DEFAULT);
        for ((_, _, role), (id, _)) in defined.iter().zip(&nodes) {
            let inherits = role.keys(self.report, "a role", keys::ROLE).items("inherits");
            let parents = inherits.iter().filter_map(|parent| self.role_id(parent)).collect();
            self.policy.roles.inherit(*id, parents);
        }
        for cycle in self.policy.roles.cycles() {
            let path: Vec<_> = self.policy.roles.names(&cycle).take(20).collect();
            let at = nodes.iter().find(|(id, _)| Some(id) == cycle.first()).map(|(_, key)| key.span.clone());
            let message = format!("these roles inherit from each other in a cycle: {}", path.join(" → "));
            self.report.error(at.unwrap_or_default(), message, "remove one of the `inherits`");
        }
        let names = self.policy.roles.all().map(str::to_owned).collect();
        self.role_type = Type::List(Type::Text(Text::Enum(Arc::new(names))).into());
    }

    fn role_id(&self, node: &Node) -> Option<RoleId> {
        let name = node.text(self.report)?;
        let id = self.policy.roles.id(name);
        if id.is_none() {
            self.report.unknown(
                node.span.clone(),
                format!("unknown role {}", quoted(name)),
                name,
                self.policy.roles.all(),
            );
        }
        id
    }

    pub(super) fn role_ids(&self, node: Option<&Node>) -> Option<Vec<RoleId>> {
        Some(node?.one_or_more(self.report).iter().filter_map(|role| self.role_id(role)).collect())
    }

    pub(super) fn systems(&mut self, top: &Keys<'a>) {
        for (name, key, node) in top.entries("systems") {
            if name.contains(['.', '*']) {
                self.report.mistake(
                    key.span.clone(),
                    "a system is an action's name up to the first dot",
                    "remove the dot or star",
                );
            }
            let keys = node.keys(self.report, "a system", keys::SYSTEM);
            let environment = keys.text("environment");
            if let (Some(text), Some(node)) = (environment, keys.get("environment"))
                && is_almost_production(text)
            {
                self.report.mistake(
                    node.span.clone(),
                    format!("{} would not count as production", quoted(text)),
                    "did you mean `production`?",
                );
            }
            let system = System {
                environment: environment.map(str::to_owned),
                roles: self.role_ids(keys.get("roles")),
                trusts_annotations: keys.flag("trust_annotations").unwrap_or(false),
            };
            self.policy.systems.insert(name.to_owned(), system);
            // So that the system's name in another case is refused, and does not slip past its roles.
            self.file(&[&format!("{name}.*")], false, |_| {});
        }
    }

    pub(super) fn goals(&mut self, top: &Keys<'a>) {
        for (name, _, node) in top.entries("goals") {
            let actions = self.actions_named(node.keys(self.report, "a goal", keys::GOAL).require("actions"));
            self.policy.goals.insert(name.to_owned(), actions.into_iter().map(str::to_owned).collect());
        }
    }
}
