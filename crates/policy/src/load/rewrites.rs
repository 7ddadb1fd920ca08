use assent_document::Node;
use assent_protocol::{Json, quoted};

use super::{Loader, keys};
use crate::fields::{Faults, Field, Kind, Shape, Withheld};
use crate::rewrite::{Change, Rewrite, mask};
use crate::steps::Steps;

const OPERATIONS: [&str; 5] = ["remove", "cap", "mask", "default", "set"];

impl<'a> Loader<'a> {
    pub(super) fn rewrites(&self, list: &'a Node, actions: &[&str]) -> Vec<Rewrite> {
        let cases = actions.iter().flat_map(|action| self.cases(action));
        let shapes: Vec<_> = cases.flat_map(|(_, declarations)| declarations).map(|one| &one.params).collect();
        let nodes = list.one_or_more(self.report).iter().take_while(|_| self.effort.spend(shapes.len()));
        nodes.filter_map(|node| self.rewrite(node, &shapes)).collect()
    }

    fn rewrite(&self, node: &'a Node, shapes: &[&Shape]) -> Option<Rewrite> {
        let (errors, keys) = (self.report.error_count(), node.keys(self.report, "a rewrite", keys::REWRITE));
        let given: Vec<_> = OPERATIONS.into_iter().filter_map(|name| Some((name, keys.get(name)?))).collect();
        let [(operation, target)] = given[..] else {
            let message = "a rewrite is exactly one of `remove`, `cap`, `mask`, `default` and `set`";
            return (errors == self.report.error_count())
                .then(|| self.report.fail(node.span.clone(), message, "write `{remove: name}`"))?;
        };
        let name = target.text(self.report)?;
        if operation != "cap" {
            keys.forbid("max", "belongs to `cap`");
        }
        if !matches!(operation, "default" | "set") {
            keys.forbid("value", "belongs to `default` and `set`");
        }
        let (change, result) = match operation {
            "remove" => (Change::Remove, None),
            "mask" => (Change::Mask, Some(mask())),
            "cap" => {
                self.decimal(keys.require("max")?).map(|max| (Change::Cap(max), Some(Json::Number(max.into()))))?
            }
            "default" => keys.require("value").map(|value| (Change::Default(value.json()), Some(value.json())))?,
            _ => keys.require("value").map(|value| (Change::Set(value.json()), Some(value.json())))?,
        };

        let (mut path, fields) = self.find(name, target, shapes)?;
        for field in fields {
            let mut faults = Faults::new(Withheld::default(), Steps::new(self.limits.steps));
            result.iter().for_each(|result| faults.check_one(name, field, result));
            self.effort.spend(faults.steps.spent() as usize).then_some(())?;
            let (message, suggestion) = match (&change, faults.invalid.or(faults.missing.pop())) {
                (Change::Remove | Change::Default(_), _) if !field.optional => (
                    format!("{} is required, so `{operation}` cannot apply to it", quoted(name)),
                    "mark it `optional: true`",
                ),
                (Change::Cap(_), _) if !matches!(field.kind, Kind::Number { .. } | Kind::Faulty) => {
                    (format!("{} is not a number, so it cannot be capped", quoted(name)), "declare it as `number`")
                }
                (_, Some(why)) => {
                    (format!("the rewritten call would be invalid: {why}"), "use a value that the field accepts")
                }
                _ => continue,
            };
            return self.report.fail(target.span.clone(), message, suggestion);
        }
        Some(Rewrite { field: path.pop()?, parents: path, change })
    }

    /// The path of a parameter, and each declaration of it. A dot goes into an object, unless it is part of a name.
    fn find<'s>(&self, name: &str, node: &Node, shapes: &[&'s Shape]) -> Option<(Vec<String>, Vec<&'s Field>)> {
        let declared = |name: &str| shapes.iter().filter_map(|shape| shape.fields.get(name)).collect::<Vec<_>>();
        match name.split_once('.') {
            _ if !declared(name).is_empty() => Some((vec![name.to_owned()], declared(name))),
            Some((outer, inner)) if !declared(outer).is_empty() => {
                let inside: Vec<_> = declared(outer).into_iter().filter_map(|field| field.kind.shape()).collect();
                self.find(inner, node, &inside).map(|(path, fields)| ([vec![outer.to_owned()], path].concat(), fields))
            }
            _ => {
                let known: std::collections::BTreeSet<_> =
                    shapes.iter().flat_map(|shape| shape.fields.keys()).collect();
                let message = format!("unknown field {}: a rewrite changes only declared parameters", quoted(name));
                self.report.unknown(node.span.clone(), message, name.trim_start_matches("params."), known);
                None
            }
        }
    }
}
