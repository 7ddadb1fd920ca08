use std::collections::HashSet;

use assent_document::{Kind, Node};
use rust_decimal::Decimal;

use super::{Loader, keys};
use crate::cel::{Program, Scope, Type, compile};
use crate::meter::{Meter, Release};

impl<'a> Loader<'a> {
    pub(super) fn meter(&mut self, node: &'a Node, in_pack: bool, ids: &mut HashSet<&'a str>) {
        let (report, keys) = (self.report, node.keys(self.report, "a meter", keys::METER));
        let id = self.id(&keys, ids);
        let actions = keys.get("action").map_or(vec!["*"], |action| self.actions_named(Some(action)));
        let fields = self.fields_of(&actions);
        let scope = self.scope(&fields);

        let effects = [("deny", false), ("escalate", true)];
        let escalates =
            keys.get("effect").and_then(|effect| effect.choice(report, "effect", &effects)).unwrap_or(false);
        if keys.get("max").is_none() {
            keys.forbid("effect", "has no effect without `max`");
        }
        let releases = [("not_run", Release::NotRun), ("on_error", Release::OnError), ("never", Release::Never)];
        let meter = Meter {
            id: id.map_or("", |(id, _)| id).into(),
            series: "".into(),
            fingerprint: node.fingerprint(),
            at: id.filter(|_| !in_pack).map(|(_, node)| node.span.start),
            when: keys.get("when").and_then(|when| compile(when, &[Type::Bool], scope, report)),
            add: keys.get("add").and_then(|add| self.amount(add, scope)),
            per: keys.get("per").map_or_else(|| vec![Program::agent_id()], |per| self.per(per, scope)),
            window: keys.get("window").and_then(|node| match node.duration(report)? {
                window if window.is_zero() => {
                    report.fail(node.span.clone(), "a window of zero counts nothing", "remove it to count for ever")
                }
                window => Some(window),
            }),
            max: keys.get("max").and_then(|node| match self.decimal(node)? {
                max if max < Decimal::ZERO => {
                    report.fail(node.span.clone(), "a total is never negative", "write 0 or more")
                }
                max => Some(max),
            }),
            escalates,
            reason: keys.text("reason").map(|reason| reason.trim().into()),
            approvers: self.approvers(&keys, escalates),
            release: keys.get("release").and_then(|node| node.choice(report, "release", &releases)).unwrap_or_default(),
        };
        let place = self.policy.meters.len();
        self.policy.meters.push(meter.with_series());
        self.file(&actions, in_pack, |entry| entry.meters.push(place));
    }

    fn amount(&self, node: &Node, scope: Scope) -> Option<Program> {
        let amount = compile(node, &[Type::Number], scope, self.report)?;
        if let Some(read) = amount.reads.iter().find(|read| read.secret) {
            let message = format!("`{}` is secret, and what a meter adds is recorded", read.name);
            self.report.mistake(node.span.clone(), message, "mark the field `secret: false`, or count something else");
        }
        Some(amount)
    }

    fn per(&self, node: &Node, scope: Scope) -> Vec<Program> {
        let scope = Scope { meters: Err("a meter's key reads no meters"), may_need_optional: true, ..scope };
        // Here an empty list means the whole tenant.
        let values = if let Kind::List { items, .. } = &node.kind { items } else { node.one_or_more(self.report) };
        let scalars = [Type::STRING, Type::Number, Type::Bool, Type::Timestamp];
        values.iter().filter_map(|value| compile(value, &scalars, scope, self.report)).collect()
    }
}
