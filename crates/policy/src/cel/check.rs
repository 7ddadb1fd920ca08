//! Type-checking an expression, and its operators.

use std::sync::Arc;

use assent_document::{Node, Report, Span};
use assent_protocol::{Number, quoted};
use cel::common::ast::{
    CallExpr, EntryExpr, Expr as Ast, IdedEntryExpr, IdedExpr, LiteralValue, SourceInfo, operators,
};

use super::expr::{Binary, Comparison, Expr, Unary};
use super::{Patterns, Program, Read, Text, Type, Value};
use crate::policy::is_almost_production;

/// What an expression may read.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub params: &'a Type,
    pub facts: &'a Type,
    pub attributes: &'a Type,
    pub user: &'a Type,
    pub roles: &'a Type,
    /// The meters' ids, or why meters cannot be read here.
    pub meters: Result<&'a [&'a str], &'static str>,
    /// Whether an optional field may be read without `has()`, so that a call without it is `missing_context`.
    pub may_need_optional: bool,
    pub patterns: &'a Patterns,
}

/// Compiles the text of `node`, whose value has to be one of the `wanted` types.
pub fn compile(node: &Node, wanted: &[Type], scope: Scope, report: &Report) -> Option<Program> {
    let (text, errors) = (node.text(report)?, report.error_count());
    let (ast, info) = super::parse::parse(text, node, report)?;
    let mut checker = Checker {
        node,
        info,
        scope,
        report,
        locals: Vec::new(),
        present: Vec::new(),
        reads: Vec::new(),
        meters: Vec::new(),
    };
    let Typed { expr, ty } = checker.value(&ast);
    if !wanted.iter().any(|wanted| ty.fits(wanted)) {
        let names: Vec<_> = wanted.iter().map(Type::to_string).collect();
        let suggestion = match wanted {
            [Type::Bool] => "compare it with something, as in `… > 0` or `… == \"x\"`",
            _ => "read a field of that type",
        };
        report.error(
            node.span.clone(),
            format!("this gives a {ty}, and must give a {}", names.join(" or ")),
            suggestion,
        );
    }
    let Checker { reads, meters, .. } = checker;
    (report.error_count() == errors).then(|| Program {
        source: text.trim().into(),
        reads: reads.into(),
        meters: meters.into(),
        expr,
    })
}

pub(super) struct Checker<'a> {
    node: &'a Node,
    info: SourceInfo,
    pub scope: Scope<'a>,
    pub report: &'a Report<'a>,
    pub locals: Vec<(String, Type)>,
    /// The optional fields that `has()` has vouched for at this point.
    pub present: Vec<String>,
    pub reads: Vec<Arc<Read>>,
    pub meters: Vec<usize>,
}

pub(super) struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

impl Typed {
    pub const FAULTY: Self = Self { expr: Expr::Const(Value::Opaque), ty: Type::Unknown };

    pub fn boolean(expr: Expr) -> Self {
        Self { expr, ty: Type::Bool }
    }

    pub fn constant_text(&self) -> Option<&str> {
        if let Expr::Const(Value::Text(text)) = &self.expr { Some(text) } else { None }
    }
}

impl Checker<'_> {
    /// Checks an expression whose value is used.
    pub fn value(&mut self, ast: &IdedExpr) -> Typed {
        let typed = self.check(ast);
        if let Type::Unreadable(why) = typed.ty {
            return self.fail(ast, format!("this cannot be read: {why}"), "declare it with one type");
        }
        if let Expr::Read(read) | Expr::IsPresent(read) = &typed.expr
            && !self.reads.contains(read)
        {
            self.reads.push(read.clone());
        }
        typed
    }

    pub fn check(&mut self, ast: &IdedExpr) -> Typed {
        if let Some(global) = self.global(ast) {
            return global;
        }
        match &ast.expr {
            Ast::Literal(literal) => self.literal(ast, literal),
            Ast::Ident(name) => self.local(ast, name),
            Ast::Select(select) => self.select(ast, &select.operand, &select.field),
            Ast::List(list) => self.list(&list.elements),
            Ast::Map(map) => self.map(ast, &map.entries),
            Ast::Call(call) => self.operator(ast, call).unwrap_or_else(|| self.call(ast, call)),
            _ => self.fail(ast, "this part of CEL has no meaning in a policy", "use fields, literals and operators"),
        }
    }

    pub fn expect(&mut self, ast: &IdedExpr, wanted: &Type) -> Expr {
        let Typed { expr, ty } = self.value(ast);
        if !ty.fits(wanted) {
            self.fail(ast, format!("expected a {wanted}, found a {ty}"), format!("put a {wanted} here"));
        }
        expr
    }

    pub fn fail(&self, ast: &IdedExpr, message: impl Into<String>, suggestion: impl Into<String>) -> Typed {
        self.report.error(self.span(ast), message, suggestion);
        Typed::FAULTY
    }

    /// A field is pointed at by its name, a method by its own, and an operation by its operator.
    pub fn span(&self, ast: &IdedExpr) -> Span {
        if self.report.is_full() {
            return self.node.span.clone();
        }
        let (start, stop) = self.info.offset_for(ast.id).unwrap_or_default();
        let (start, end) = (start as usize, stop as usize + 1);
        let part = match &ast.expr {
            Ast::Select(select) => end..end + select.field.len(),
            Ast::Call(call) if call.func_name.starts_with(char::is_alphabetic) => {
                start.saturating_sub(call.func_name.len())..start
            }
            _ => start..end,
        };
        self.node.span_within(self.report.source(), part)
    }

    fn literal(&self, ast: &IdedExpr, literal: &LiteralValue) -> Typed {
        let number = match literal {
            LiteralValue::Boolean(flag) => return Typed::boolean(Expr::Const(Value::Bool(**flag))),
            LiteralValue::String(text) => return Typed { expr: Expr::Const(text.inner().into()), ty: Type::STRING },
            LiteralValue::Null => return self.fail(ast, "a field is never null", "null counts as absent: use `has()`"),
            LiteralValue::Bytes(_) => return self.fail(ast, "no field holds bytes", "remove the `b`"),
            LiteralValue::Int(number) => Some((**number).into()),
            LiteralValue::UInt(number) => Some((**number).into()),
            LiteralValue::Double(number) => {
                Number::parse(&format!("{:e}", **number)).and_then(|number| number.to_decimal())
            }
        };
        match number {
            Some(number) => Typed { expr: Expr::Const(Value::Number(number)), ty: Type::Number },
            None => self.fail(ast, "this number cannot be held exactly", "use at most 28 digits"),
        }
    }

    fn list(&mut self, elements: &[IdedExpr]) -> Typed {
        let (items, ty) = self.alike(elements.iter());
        let constant = |item: &Expr| if let Expr::Const(value) = item { Some(value.clone()) } else { None };
        let constants: Option<Arc<[Value]>> = items.iter().map(constant).collect();
        let expr = constants.map_or_else(|| Expr::List(items.into()), |items| Expr::Const(Value::List(items)));
        Typed { expr, ty: Type::List(ty.into()) }
    }

    fn map(&mut self, ast: &IdedExpr, entries: &[IdedEntryExpr]) -> Typed {
        let (mut keys, mut values, mut seen) = (Vec::new(), Vec::new(), std::collections::HashSet::new());
        for entry in entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
            match self.value(&entry.key).constant_text().map(Arc::<str>::from) {
                Some(key) if seen.insert(key.clone()) => keys.push(key),
                _ => {
                    return self.fail(
                        ast,
                        "a map's keys are quoted strings, all different",
                        "write `{\"a\": 1, \"b\": 2}`",
                    );
                }
            }
            values.push(&entry.value);
        }
        let (values, ty) = self.alike(values.into_iter());
        Typed { expr: Expr::Map(keys.into_iter().zip(values).collect()), ty: Type::Map(ty.into()) }
    }

    /// Expressions that have to be of one type.
    fn alike<'e>(&mut self, asts: impl Iterator<Item = &'e IdedExpr>) -> (Vec<Expr>, Type) {
        let (mut exprs, mut shared) = (Vec::new(), Type::Unknown);
        for ast in asts {
            let Typed { expr, ty } = self.value(ast);
            shared = self.either(ast, &shared, &ty);
            exprs.push(expr);
        }
        (exprs, shared)
    }

    fn either(&self, ast: &IdedExpr, a: &Type, b: &Type) -> Type {
        a.either(b).unwrap_or_else(|| self.fail(ast, format!("a {a} is mixed with a {b}"), "use one type").ty)
    }

    fn operator(&mut self, ast: &IdedExpr, call: &CallExpr) -> Option<Typed> {
        Some(match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::LOGICAL_NOT, [a]) => Typed::boolean(Expr::Not(self.expect(a, &Type::Bool).into())),
            (operators::LOGICAL_AND, [a, b]) => Typed::boolean(Expr::And(self.short_circuit(a, true, b))),
            (operators::LOGICAL_OR, [a, b]) => Typed::boolean(Expr::Or(self.short_circuit(a, false, b))),
            (operators::CONDITIONAL, [test, yes, no]) => {
                let test_expr = self.expect(test, &Type::Bool);
                let yes = self.assuming(test, true, |this| this.value(yes));
                let no = self.assuming(test, false, |this| this.value(no));
                Typed {
                    ty: self.either(ast, &yes.ty, &no.ty),
                    expr: Expr::Choose([test_expr, yes.expr, no.expr].into()),
                }
            }
            (operators::NEGATE, [a]) => {
                Typed { expr: Expr::Unary(Unary::Negate, self.expect(a, &Type::Number).into()), ty: Type::Number }
            }
            (operators::EQUALS, [a, b]) => self.compare(ast, Comparison::Equal, a, b),
            (operators::NOT_EQUALS, [a, b]) => self.compare(ast, Comparison::Unequal, a, b),
            (operators::LESS, [a, b]) => self.compare(ast, Comparison::Less, a, b),
            (operators::LESS_EQUALS, [a, b]) => self.compare(ast, Comparison::AtMost, a, b),
            (operators::GREATER, [a, b]) => self.compare(ast, Comparison::Greater, a, b),
            (operators::GREATER_EQUALS, [a, b]) => self.compare(ast, Comparison::AtLeast, a, b),
            (operators::ADD, [a, b]) => self.arithmetic(ast, Binary::Add, a, b),
            (operators::SUBSTRACT, [a, b]) => self.arithmetic(ast, Binary::Subtract, a, b),
            (operators::MULTIPLY, [a, b]) => self.arithmetic(ast, Binary::Multiply, a, b),
            (operators::DIVIDE, [a, b]) => self.arithmetic(ast, Binary::Divide, a, b),
            (operators::MODULO, [a, b]) => self.arithmetic(ast, Binary::Remainder, a, b),
            (operators::IN, [item, collection]) => self.membership(ast, item, collection),
            (operators::INDEX, [collection, index]) => self.index(ast, collection, index),
            _ => return None,
        })
    }

    /// `second` is evaluated only where `first` came out as `goes_on`.
    fn short_circuit(&mut self, first: &IdedExpr, goes_on: bool, second: &IdedExpr) -> Box<(Expr, Expr)> {
        (self.expect(first, &Type::Bool), self.assuming(first, goes_on, |this| this.expect(second, &Type::Bool))).into()
    }

    fn compare(&mut self, ast: &IdedExpr, comparison: Comparison, left: &IdedExpr, right: &IdedExpr) -> Typed {
        let (a, b) = (self.value(left), self.value(right));
        if matches!(comparison, Comparison::Equal | Comparison::Unequal) {
            self.comparable(ast, (left, &a.ty), (right, &b.ty));
        } else if self.comparable(ast, (left, &a.ty), (right, &b.ty))
            && let Some(ty @ (Type::Bool | Type::Text(Text::Enum(_)) | Type::List(_) | Type::Map(_))) =
                [&a.ty, &b.ty].into_iter().find(|ty| !matches!(ty, Type::Text(Text::Any) | Type::Unknown))
        {
            self.fail(ast, format!("a value of type {ty} has no order"), "use `==`, or `in` with a list");
        }
        Typed::boolean(Expr::Compare(comparison, (a.expr, b.expr).into()))
    }

    fn comparable(&self, ast: &IdedExpr, (left, a): (&IdedExpr, &Type), (right, b): (&IdedExpr, &Type)) -> bool {
        let possible = a.either(b).is_some_and(|shared| shared.is_comparable());
        if possible {
            self.could_equal(a, right);
            self.could_equal(b, left);
        } else {
            let suggestion = match (a, b) {
                (Type::Number, Type::Text(_)) => "remove the quotes, or declare both as numbers",
                (Type::Text(_), Type::Number) => "declare the field as a number, or put the value in quotes",
                (Type::Object(_), _) | (_, Type::Object(_)) => {
                    "compare one of its fields, such as `.domain` or `.host`"
                }
                (Type::List(_), _) | (_, Type::List(_)) => "look into the list with `in`, `.all(…)` or `.exists(…)`",
                (Type::Timestamp, _) | (_, Type::Timestamp) => "write `timestamp(\"2027-01-31T00:00:00Z\")`",
                _ => "compare values of one type",
            };
            self.fail(ast, format!("cannot compare a {a} with a {b}"), suggestion);
        }
        possible
    }

    /// Refuses the literals in `other` that no value of `ty` can equal.
    pub fn could_equal(&self, ty: &Type, other: &IdedExpr) {
        match (ty, &other.expr) {
            _ if self.report.is_stored() => {}
            (Type::List(item), _) => self.could_equal(item, other),
            (_, Ast::List(list)) => list.elements.iter().for_each(|element| self.could_equal(ty, element)),
            (Type::Text(kind), Ast::Literal(LiteralValue::String(text))) => match (kind, text.inner()) {
                (Text::Enum(values), text) if !values.contains(text) => {
                    self.report.unknown(
                        self.span(other),
                        format!("unknown value {}", quoted(text)),
                        text,
                        values.iter(),
                    );
                }
                (Text::Lowercase(lacks), text) if let Some(stray) = text.chars().find(|c| lacks.contains(*c)) => {
                    let suggestion = "remove it; for a subdomain, write `.endsWith(\".example.com\")`";
                    self.fail(other, format!("this never matches, as the other side has no `{stray}`"), suggestion);
                }
                (Text::Lowercase(lacks), text) if !lacks.is_empty() && text.contains('.') && text.contains(':') => {
                    self.fail(other, "this never matches, as a host's name has no port", "compare `.port` by itself");
                }
                (Text::Environment, text) if is_almost_production(text) => {
                    self.fail(other, "no system can have this environment", "did you mean `production`?");
                }
                (Text::Lowercase(_), text) if text.chars().any(char::is_uppercase) => {
                    let suggestion = format!("write {}", quoted(&text.to_lowercase()));
                    self.fail(other, "this never matches, as the other side is in lower case", suggestion);
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn membership(&mut self, ast: &IdedExpr, item_ast: &IdedExpr, collection_ast: &IdedExpr) -> Typed {
        let (item, collection) = (self.value(item_ast), self.value(collection_ast));
        match (&collection.ty, item.constant_text()) {
            (Type::Object(_), Some(field)) => return self.has(item_ast, collection_ast, field),
            (Type::List(ty), _) => self.comparable(ast, (item_ast, &item.ty), (collection_ast, ty)),
            (Type::Map(_), _) => self.comparable(ast, (item_ast, &item.ty), (collection_ast, &Type::STRING)),
            (Type::Unknown, _) => return collection,
            (other, _) => {
                return self.fail(
                    ast,
                    format!("`in` needs a list or a map, not a {other}"),
                    "for text, use `.contains(…)`",
                );
            }
        };
        Typed::boolean(match collection.expr {
            Expr::Const(Value::List(items)) if !matches!(item.ty, Type::List(_) | Type::Map(_)) => {
                Expr::Unary(Unary::InSet(items.iter().cloned().collect()), item.expr.into())
            }
            collection => Expr::Binary(Binary::In, (item.expr, collection).into()),
        })
    }

    fn arithmetic(&mut self, ast: &IdedExpr, operator: Binary, left: &IdedExpr, right: &IdedExpr) -> Typed {
        use Binary::{Add, Subtract};
        let (a, b) = (self.value(left), self.value(right));
        let ty = match (&a.ty, operator, &b.ty) {
            (Type::Unknown, ..) | (.., Type::Unknown) => Type::Unknown,
            (Type::Number, _, Type::Number) => Type::Number,
            (Type::Text(_), Add, Type::Text(_)) => Type::STRING,
            (Type::List(_), Add, Type::List(_)) => self.either(ast, &a.ty, &b.ty),
            (Type::Timestamp, Add | Subtract, Type::Duration) | (Type::Duration, Add, Type::Timestamp) => {
                Type::Timestamp
            }
            (Type::Timestamp, Subtract, Type::Timestamp) | (Type::Duration, Add | Subtract, Type::Duration) => {
                Type::Duration
            }
            (a, _, b) => return self.fail(ast, format!("this operator does not join a {a} and a {b}"), "use numbers"),
        };
        Typed { expr: Expr::Binary(operator, (a.expr, b.expr).into()), ty }
    }
}
