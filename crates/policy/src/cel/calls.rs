//! Type-checking functions and loops.

use assent_protocol::quoted;
use cel::common::ast::{CallExpr, Expr as Ast, IdedExpr};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::check::{Checker, Typed};
use super::eval::convert;
use super::expr::{Binary, Expr, Loop, Unary};
use super::{Text, Type, Value};
use crate::fields::resolve_path;

/// Each function, and how it is written.
const USAGE: &[(&str, &str)] = &[
    ("has", "has(params.name)"),
    ("size", "size(x)"),
    ("all", "list.all(x, condition)"),
    ("exists", "list.exists(x, condition)"),
    ("exists_one", "list.exists_one(x, condition)"),
    ("filter", "list.filter(x, condition)"),
    ("map", "list.map(x, value)"),
    ("contains", "text.contains(\"part\")"),
    ("startsWith", "text.startsWith(\"part\")"),
    ("endsWith", "text.endsWith(\"part\")"),
    ("matches", "text.matches(\"regex\")"),
    ("split", "text.split(\",\")"),
    ("lowerAscii", "text.lowerAscii()"),
    ("upperAscii", "text.upperAscii()"),
    ("trim", "text.trim()"),
    ("under", "path.under(\"/folder\")"),
    ("glob", "path.glob(\"**/name*\")"),
    ("int", "int(x)"),
    ("double", "double(x)"),
    ("string", "string(x)"),
    ("timestamp", "timestamp(\"2027-01-31T00:00:00Z\")"),
    ("duration", "duration(\"90m\")"),
];

type CalendarField = fn(DateTime) -> i16;

/// As in CEL, months, days of the month and days of the week count from 0, and `getDate` from 1.
const CALENDAR: &[(&str, CalendarField)] = &[
    ("getFullYear", DateTime::year),
    ("getMonth", |time| i16::from(time.month()) - 1),
    ("getDate", |time| time.day().into()),
    ("getDayOfMonth", |time| i16::from(time.day()) - 1),
    ("getDayOfYear", |time| time.day_of_year() - 1),
    ("getDayOfWeek", |time| time.weekday().to_sunday_zero_offset().into()),
    ("getHours", |time| time.hour().into()),
    ("getMinutes", |time| time.minute().into()),
    ("getSeconds", |time| time.second().into()),
];

impl Checker<'_> {
    pub(super) fn call(&mut self, ast: &IdedExpr, call: &CallExpr) -> Typed {
        let name = call.func_name.as_str();
        let arguments: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let calendar = CALENDAR.iter().find(|(known, _)| *known == name);
        match (name, arguments.as_slice(), calendar) {
            ("has", [field], _) => self.presence(field),
            ("all", [over, item, test], _) => self.repeat(Loop::All, over, item, Some(test), None),
            ("exists", [over, item, test], _) => self.repeat(Loop::Exists, over, item, Some(test), None),
            ("exists_one" | "existsOne", [over, item, test], _) => {
                self.repeat(Loop::ExistsOne, over, item, Some(test), None)
            }
            ("filter", [over, item, test], _) => self.repeat(Loop::Map, over, item, Some(test), Some(item)),
            ("map", [over, item, to], _) => self.repeat(Loop::Map, over, item, None, Some(to)),
            ("map", [over, item, test, to], _) => self.repeat(Loop::Map, over, item, Some(test), Some(to)),
            ("contains", [text, part], _) => self.on_texts(Binary::Contains, text, part),
            ("startsWith", [text, part], _) => self.on_texts(Binary::StartsWith, text, part),
            ("endsWith", [text, part], _) => self.on_texts(Binary::EndsWith, text, part),
            ("split", [text, part], _) => {
                Typed { ty: Type::List(Type::STRING.into()), ..self.on_texts(Binary::Split, text, part) }
            }
            ("matches" | "under" | "glob", [text, pattern], _) => self.pattern(ast, name, text, pattern),
            (_, [time, zone @ ..], Some((_, field))) if zone.len() < 2 => {
                self.calendar(*field, time, zone.first().copied())
            }
            (_, [argument], _) => self.unary(ast, name, argument).unwrap_or_else(|| self.misused(ast, name)),
            _ => self.misused(ast, name),
        }
    }

    fn misused(&self, ast: &IdedExpr, name: &str) -> Typed {
        if let Some((_, usage)) = USAGE.iter().find(|(known, _)| *known == name) {
            return self.fail(ast, format!("`{name}` does not take these arguments"), format!("write `{usage}`"));
        }
        let known = USAGE.iter().map(|(name, _)| name).chain(CALENDAR.iter().map(|(name, _)| name));
        self.report.unknown(self.span(ast), format!("unknown function {}", quoted(name)), name, known);
        Typed::FAULTY
    }

    fn unary(&mut self, ast: &IdedExpr, name: &str, argument: &IdedExpr) -> Option<Typed> {
        let Typed { expr, ty } = self.value(argument);
        let (function, ty) = match (name, ty) {
            (_, Type::Unknown) => return Some(Typed::FAULTY),
            ("size", Type::Text(_) | Type::List(_) | Type::Map(_)) => (Unary::Size, Type::Number),
            ("lowerAscii", Type::Text(_)) => (Unary::Lowercase, Type::STRING),
            ("upperAscii", Type::Text(_)) => (Unary::Uppercase, Type::STRING),
            ("trim", Type::Text(_)) => (Unary::Trim, Type::STRING),
            ("int", Type::Number | Type::Text(_) | Type::Timestamp) => (Unary::Int, Type::Number),
            ("double", Type::Number | Type::Text(_)) => (Unary::Double, Type::Number),
            ("string", Type::Bool | Type::Number | Type::Text(_) | Type::Timestamp) => (Unary::String, Type::STRING),
            ("timestamp", Type::Text(_)) => (Unary::Timestamp, Type::Timestamp),
            ("duration", Type::Text(_)) => (Unary::Duration, Type::Duration),
            _ => return None,
        };
        if let Expr::Const(constant) = &expr {
            match convert(&function, constant) {
                Ok(value) => return Some(Typed { expr: Expr::Const(value), ty }),
                // It then fails when it is evaluated, which denies only the calls that reach it.
                Err(_) if self.report.is_stored() => {}
                Err(_) => return Some(self.misused(ast, name)),
            }
        }
        Some(Typed { expr: Expr::Unary(function, expr.into()), ty })
    }

    fn on_texts(&mut self, function: Binary, text: &IdedExpr, part: &IdedExpr) -> Typed {
        let Typed { expr, ty } = self.value(text);
        match ty {
            Type::Text(Text::Lowercase(_)) => self.could_equal(&ty, part),
            Type::Text(_) | Type::Unknown => {}
            Type::List(_) => {
                return self.fail(text, "expected a string, found a list", "use `in`, `.all(…)` or `.exists(…)`");
            }
            other => return self.fail(text, format!("expected a string, found a {other}"), "put a string here"),
        }
        Typed::boolean(Expr::Binary(function, (expr, self.expect(part, &Type::STRING)).into()))
    }

    fn pattern(&mut self, ast: &IdedExpr, name: &str, text: &IdedExpr, pattern_ast: &IdedExpr) -> Typed {
        let (subject, pattern) = (self.value(text), self.value(pattern_ast));
        let Some(pattern) = pattern.constant_text() else {
            return self.fail(pattern_ast, format!("`{name}` takes a string in quotes"), "write the pattern out");
        };
        let function = match (name, &subject.ty) {
            (_, Type::Unknown) => return subject,
            ("matches", Type::Text(_)) => self.scope.patterns.regex(pattern).map(Unary::Matches),
            ("under", Type::Text(Text::Path)) => {
                resolve_path(pattern, None).map(Unary::Under).map_err(|why| format!("the folder {why}"))
            }
            ("glob", Type::Text(Text::Path)) => {
                if !pattern.starts_with('/') && !pattern.starts_with("**") {
                    let suggestion = format!("write {}", quoted(&format!("**/{pattern}")));
                    self.report.mistake(
                        self.span(pattern_ast),
                        "this never matches, as paths are absolute",
                        suggestion,
                    );
                }
                self.scope.patterns.glob(pattern).map(Unary::Glob)
            }
            ("matches", _) => return self.misused(ast, name),
            (_, other) => {
                return self.fail(ast, format!("`{name}` needs a path, not a {other}"), "declare the field as `path`");
            }
        };
        match function {
            Ok(function) => Typed::boolean(Expr::Unary(function, subject.expr.into())),
            Err(why) => {
                self.fail(pattern_ast, why, "correct the pattern; a raw string, as in r\"\\d+\", keeps backslashes")
            }
        }
    }

    fn calendar(&mut self, field: CalendarField, time: &IdedExpr, zone_ast: Option<&IdedExpr>) -> Typed {
        let time = self.expect(time, &Type::Timestamp);
        let zone = match zone_ast
            .map(|ast| (ast, self.value(ast).constant_text().and_then(|name| TimeZone::get(name).ok())))
        {
            None => TimeZone::UTC,
            Some((_, Some(zone))) => zone,
            Some((ast, None)) => {
                return self.fail(ast, "unknown time zone", "write its IANA name, as in \"Europe/Paris\"");
            }
        };
        Typed { expr: Expr::Unary(Unary::Calendar(field, zone), time.into()), ty: Type::Number }
    }

    fn repeat(
        &mut self,
        kind: Loop,
        over: &IdedExpr,
        item: &IdedExpr,
        test: Option<&IdedExpr>,
        to: Option<&IdedExpr>,
    ) -> Typed {
        let collection = self.value(over);
        let item_type = match &collection.ty {
            Type::List(item) => (**item).clone(),
            Type::Map(_) => Type::STRING,
            Type::Unknown => Type::Unknown,
            other => {
                return self.fail(over, format!("a {other} has no items"), "declare the field as `list` or `emails`");
            }
        };
        let Ast::Ident(name) = &item.expr else {
            return self.fail(item, "expected a name for each item", "write `.exists(x, x == 1)`");
        };
        self.locals.push((name.clone(), item_type));
        let always = || Expr::Const(Value::Bool(true));
        let test_expr = test.map_or_else(always, |test| self.expect(test, &Type::Bool));
        let result = to.map(|to| self.assuming(test.unwrap_or(item), true, |this| this.value(to)));
        self.locals.pop();
        let (to, ty) = result.map_or((always(), Type::Bool), |Typed { expr, ty }| (expr, Type::List(ty.into())));
        Typed { expr: Expr::Loop(kind, [collection.expr, test_expr, to].into()), ty }
    }
}
