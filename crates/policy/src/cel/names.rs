//! Type-checking names: the call's values, their fields, and whether an optional one is known to be there.

use std::sync::Arc;

use assent_protocol::{BlastRadius, Externality, ImpactSource, Reversibility, Verb, quoted};
use cel::common::ast::{Expr as Ast, IdedExpr, LiteralValue, operators};

use super::check::{Checker, Scope, Typed};
use super::expr::{Binary, Expr};
use super::{Member, Read, Root, Text, Type};

const GLOBALS: &[(&str, Root)] = &[
    ("action", Root::Action),
    ("resource", Root::Resource),
    ("params", Root::Params),
    ("facts", Root::Facts),
    ("user", Root::User),
    ("session", Root::Session),
    ("goal", Root::Goal),
    ("system", Root::System),
    ("environment", Root::Environment),
    ("tokens", Root::Tokens),
    ("now", Root::Now),
    ("agent.id", Root::AgentId),
    ("agent.roles", Root::AgentRoles),
    ("agent.attributes", Root::AgentAttributes),
    ("risk.verb", Root::Verb),
    ("risk.reversibility", Root::Reversibility),
    ("risk.blast_radius", Root::BlastRadius),
    ("risk.externality", Root::Externality),
    ("risk.count", Root::Count),
    ("risk.protected", Root::Protected),
    ("risk.authority", Root::Authority),
    ("risk.source", Root::Source),
];

const GROUPS: &[&str] = &["agent", "risk", "meters"];

impl Scope<'_> {
    fn type_of(&self, root: Root) -> Type {
        match root {
            Root::Action | Root::Resource | Root::System => Type::STRING,
            Root::Environment => Type::Text(Text::Environment),
            Root::Session | Root::Goal | Root::AgentId => Type::STRING,
            Root::Tokens | Root::Count => Type::Number,
            Root::Protected | Root::Authority => Type::Bool,
            Root::Now => Type::Timestamp,
            Root::Params => self.params.clone(),
            Root::Facts => self.facts.clone(),
            Root::AgentRoles => self.roles.clone(),
            Root::AgentAttributes => self.attributes.clone(),
            Root::User => self.user.clone(),
            Root::Verb => Type::one_of::<Verb>(),
            Root::Reversibility => Type::one_of::<Reversibility>(),
            Root::BlastRadius => Type::one_of::<BlastRadius>(),
            Root::Externality => Type::one_of::<Externality>(),
            Root::Source => Type::one_of::<ImpactSource>(),
        }
    }
}

impl Checker<'_> {
    /// `ast` as one of the names that every condition has, if it is written like one.
    pub(super) fn global(&mut self, ast: &IdedExpr) -> Option<Typed> {
        let name = match (self.free_name(ast), as_field(ast)) {
            (Some(name), _) => name.to_owned(),
            (_, Some((operand, field))) => match self.free_name(operand).filter(|group| GROUPS.contains(group))? {
                "meters" => return Some(self.meter(ast, field)),
                group => format!("{group}.{field}"),
            },
            _ => return None,
        };
        let Some((_, root)) = GLOBALS.iter().find(|(known, _)| *known == name) else {
            return Some(self.unknown(ast, &name));
        };
        let read = Read { root: *root, steps: Vec::new(), name: name.into(), secret: false };
        Some(Typed { expr: Expr::Read(self.scope.patterns.read(read)), ty: self.scope.type_of(*root) })
    }

    pub(super) fn local(&self, ast: &IdedExpr, name: &str) -> Typed {
        match self.locals.iter().enumerate().rfind(|(_, (local, _))| local == name) {
            Some((slot, (_, ty))) => Typed { expr: Expr::Local(slot), ty: ty.clone() },
            None => self.unknown(ast, name),
        }
    }

    pub(super) fn select(&mut self, ast: &IdedExpr, operand: &IdedExpr, field: &str) -> Typed {
        let owner = self.check(operand);
        let Some(member) = self.member(ast, operand, &owner.ty, field) else { return Typed::FAULTY };
        if let Some(why) = &member.optional
            && !self.scope.may_need_optional
            && !self.identity(operand).is_some_and(|owner| self.present.contains(&format!("{owner}.{field}")))
        {
            let name = format!("{}.{field}", spell(operand));
            let suggestion = format!("test `has({name})` first, as in `has({name}) && …`");
            self.fail(ast, format!("{} {why}", quoted(&name)), suggestion);
        }
        let expr = match self.deeper(&owner, field, &member) {
            Some(read) => Expr::Read(read),
            None => Expr::Binary(Binary::Index, (self.used(owner), Expr::Const(field.into())).into()),
        };
        Typed { expr, ty: member.ty }
    }

    pub(super) fn index(&mut self, ast: &IdedExpr, collection: &IdedExpr, index: &IdedExpr) -> Typed {
        if let Some((_, field)) = as_field(ast) {
            return self.select(ast, collection, field);
        }
        let collection = self.value(collection);
        let (index, item) = match &collection.ty {
            Type::List(item) => (self.expect(index, &Type::Number), item),
            Type::Map(item) => (self.expect(index, &Type::STRING), item),
            Type::Unknown => return collection,
            other => return self.fail(ast, format!("a {other} cannot be indexed by a value"), "use a list or a map"),
        };
        Typed { ty: (**item).clone(), expr: Expr::Binary(Binary::Index, (collection.expr, index).into()) }
    }

    /// `has(x.field)`, and also `has(resource)`, `has(user)`, `has(session)` and `has(goal)`.
    pub(super) fn presence(&mut self, argument: &IdedExpr) -> Typed {
        match (self.global(argument), as_field(argument)) {
            (Some(Typed { expr: Expr::Read(read), .. }), _) => Typed::boolean(Expr::IsPresent(read)),
            (Some(Typed { ty: Type::Unknown, .. }), _) => Typed::FAULTY,
            (None, Some((operand, field))) => self.has(argument, operand, field),
            _ => self.fail(argument, "`has` takes a field", "write `has(params.name)`"),
        }
    }

    pub(super) fn has(&mut self, ast: &IdedExpr, operand: &IdedExpr, field: &str) -> Typed {
        let owner = self.check(operand);
        let Some(member) = self.member(ast, operand, &owner.ty, field) else { return Typed::FAULTY };
        Typed::boolean(match self.deeper(&owner, field, &member) {
            Some(read) => Expr::IsPresent(read),
            None => Expr::Binary(Binary::In, (Expr::Const(field.into()), self.used(owner)).into()),
        })
    }

    /// Runs `check` knowing that `test` came out as `outcome`.
    pub(super) fn assuming<T>(&mut self, test: &IdedExpr, outcome: bool, check: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.present.len();
        self.learn(test, outcome);
        let checked = check(self);
        self.present.truncate(before);
        checked
    }

    fn learn(&mut self, test: &IdedExpr, outcome: bool) {
        let Ast::Call(call) = &test.expr else { return };
        match (call.func_name.as_str(), call.args.as_slice(), outcome) {
            ("has", [field], true) => self.present.extend(self.identity(field)),
            (operators::IN, [field, owner], true) => {
                let both = self.identity(owner).zip(as_text(field));
                self.present.extend(both.map(|(owner, field)| format!("{owner}.{field}")));
            }
            (operators::LOGICAL_NOT, [inner], _) => self.learn(inner, !outcome),
            (operators::LOGICAL_AND, both, true) | (operators::LOGICAL_OR, both, false) => {
                both.iter().for_each(|side| self.learn(side, outcome));
            }
            _ => {}
        }
    }

    /// Equal for two expressions only if they name the same value.
    fn identity(&self, ast: &IdedExpr) -> Option<String> {
        match (&ast.expr, as_field(ast)) {
            (_, Some((operand, field))) => Some(format!("{}.{field}", self.identity(operand)?)),
            (Ast::Ident(name), _) => {
                Some(format!("{name}{:?}", self.locals.iter().rposition(|(local, _)| local == name)))
            }
            (Ast::Literal(LiteralValue::Int(index)), _) => Some(index.to_string()),
            (Ast::Call(call), _) if call.func_name == operators::INDEX => {
                let parts: Option<Vec<_>> = call.args.iter().map(|part| self.identity(part)).collect();
                Some(format!("[{}]", parts?.join(" ")))
            }
            _ => None,
        }
    }

    fn member(&self, ast: &IdedExpr, operand: &IdedExpr, owner: &Type, field: &str) -> Option<Member> {
        let name = quoted(&spell(operand));
        let (message, suggestion) = match owner {
            Type::Map(item) => return Some(Member::required((**item).clone())),
            Type::Unknown => return None,
            Type::Object(members) if members.contains_key(field) => return members.get(field).cloned(),
            Type::Object(members)
                if spell(operand) == "user" && !members.keys().any(|known| assent_document::is_near(field, known)) =>
            {
                (format!("unknown claim {}", quoted(field)), "declare it under the issuer's `claims`")
            }
            Type::Object(members) if members.is_empty() => (
                format!("unknown field {}: nothing is declared in {name}", quoted(field)),
                "a condition reads only declared fields: declare it under `actions`",
            ),
            Type::Object(members) => {
                self.report.unknown(
                    self.span(ast),
                    format!("unknown field {} in {name}", quoted(field)),
                    field,
                    members.keys(),
                );
                return None;
            }
            Type::Unreadable(why) => {
                (format!("{name} cannot be read: {why}"), "declare it as an `object` with `fields`")
            }
            Type::List(_) => (
                format!("{name} is a list, and has no fields"),
                "look at each item with `.all(x, …)` or `.exists(x, …)`",
            ),
            other => (format!("{name} is a {other}, and has no fields"), "declare it as an `object` with `fields`"),
        };
        self.report.fail(self.span(ast), message, suggestion)
    }

    /// A declared field of a plain name is a plain name too.
    fn deeper(&self, owner: &Typed, field: &str, member: &Member) -> Option<Arc<Read>> {
        let Typed { expr: Expr::Read(read), ty: Type::Object(_) } = owner else { return None };
        Some(self.scope.patterns.read(Read {
            root: read.root,
            steps: read.steps.iter().cloned().chain([field.into()]).collect(),
            name: format!("{}.{field}", read.name).into(),
            secret: read.secret || member.secret,
        }))
    }

    fn used(&mut self, owner: Typed) -> Expr {
        if let Expr::Read(read) = &owner.expr {
            self.reads.push(read.clone());
        }
        owner.expr
    }

    fn meter(&mut self, ast: &IdedExpr, id: &str) -> Typed {
        let meters = match self.scope.meters {
            Ok(meters) => meters,
            Err(why) => return self.fail(ast, why, "read the meter in an allow, deny or escalate rule"),
        };
        let Some(meter) = meters.iter().position(|known| *known == id) else {
            self.report.unknown(self.span(ast), format!("unknown meter {}", quoted(id)), id, meters);
            return Typed::FAULTY;
        };
        self.meters.push(meter);
        Typed { expr: Expr::Meter(meter), ty: Type::Number }
    }

    fn unknown(&self, ast: &IdedExpr, name: &str) -> Typed {
        let message = format!("unknown name {}", quoted(name));
        let declares = |ty: &Type| matches!(ty, Type::Object(members) if members.contains_key(name));
        let meant = match name {
            _ if GROUPS.contains(&name) => {
                return self.fail(ast, format!("`{name}` is not a value"), format!("write `{name}.NAME`"));
            }
            _ if declares(self.scope.params) => format!("params.{name}"),
            _ if declares(self.scope.facts) => format!("facts.{name}"),
            "args" | "arguments" | "parameters" | "metrics" | "input" | "payload" => "params".into(),
            _ => {
                let group = name.split_once('.').map(|(group, _)| group);
                let globals = GLOBALS.iter().map(|(known, _)| *known);
                let peers = globals.filter(|known| known.split_once('.').map(|(group, _)| group) == group);
                let others = GROUPS.iter().copied().chain(self.locals.iter().map(|(local, _)| local.as_str()));
                self.report.unknown(self.span(ast), message, name, peers.chain(others.filter(|_| group.is_none())));
                return Typed::FAULTY;
            }
        };
        self.fail(ast, message, format!("did you mean `{meant}`?"))
    }

    fn free_name<'e>(&self, ast: &'e IdedExpr) -> Option<&'e str> {
        let Ast::Ident(name) = &ast.expr else { return None };
        self.locals.iter().all(|(local, _)| local != name).then_some(name)
    }
}

/// `a.b` or `a["b"]`.
fn as_field(ast: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &ast.expr {
        Ast::Select(select) => Some((&select.operand, &select.field)),
        Ast::Call(call) if call.func_name == operators::INDEX => {
            Some((call.args.first()?, as_text(call.args.get(1)?)?))
        }
        _ => None,
    }
}

fn as_text(ast: &IdedExpr) -> Option<&str> {
    if let Ast::Literal(LiteralValue::String(text)) = &ast.expr { Some(text.inner()) } else { None }
}

fn spell(ast: &IdedExpr) -> String {
    match (&ast.expr, as_field(ast)) {
        (_, Some((operand, field))) => format!("{}.{field}", spell(operand)),
        (Ast::Ident(name), _) => name.clone(),
        _ => "(…)".into(),
    }
}
