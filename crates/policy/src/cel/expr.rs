use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Regex, Value};

/// A checked expression.
#[derive(Debug)]
pub struct Program {
    pub source: Box<str>,
    /// What it reads of the call.
    pub reads: Box<[Arc<Read>]>,
    /// The meters that it reads, by their place in the policy.
    pub meters: Box<[usize]>,
    pub(super) expr: Expr,
}

/// A name such as `params.order.status`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    pub root: Root,
    pub steps: Vec<Arc<str>>,
    pub name: Arc<str>,
    pub secret: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Action,
    Resource,
    System,
    Environment,
    Session,
    Goal,
    Tokens,
    Now,
    Params,
    Facts,
    AgentId,
    AgentRoles,
    AgentAttributes,
    User,
    Verb,
    Reversibility,
    BlastRadius,
    Externality,
    Count,
    Protected,
    Authority,
    Source,
}

#[derive(Debug)]
pub(super) enum Expr {
    Const(Value),
    Read(Arc<Read>),
    IsPresent(Arc<Read>),
    Meter(usize),
    /// A variable of an enclosing loop, counted from the outermost.
    Local(usize),
    Not(Box<Expr>),
    And(Box<(Expr, Expr)>),
    Or(Box<(Expr, Expr)>),
    Choose(Box<[Expr; 3]>),
    Compare(Comparison, Box<(Expr, Expr)>),
    Binary(Binary, Box<(Expr, Expr)>),
    Unary(Unary, Box<Expr>),
    List(Box<[Expr]>),
    Map(Box<[(Arc<str>, Expr)]>),
    /// The collection, the test, and for `map` what each item becomes.
    Loop(Loop, Box<[Expr; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Index,
    In,
    Contains,
    StartsWith,
    EndsWith,
    Split,
}

#[derive(Debug)]
pub(super) enum Unary {
    Negate,
    Size,
    Lowercase,
    Uppercase,
    Trim,
    Int,
    Double,
    String,
    Timestamp,
    Duration,
    InSet(BTreeSet<Value>),
    Matches(Arc<Regex>),
    Under(String),
    Glob(Arc<Regex>),
    Calendar(fn(DateTime) -> i16, TimeZone),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Loop {
    All,
    Exists,
    ExistsOne,
    Map,
}

impl Comparison {
    pub(super) fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::Unequal => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }
}

impl Program {
    pub fn agent_id() -> Self {
        let read = Arc::new(Read { root: Root::AgentId, steps: Vec::new(), name: "agent.id".into(), secret: false });
        Self { source: "agent.id".into(), reads: [read.clone()].into(), meters: [].into(), expr: Expr::Read(read) }
    }

    pub fn is_just(&self, root: Root) -> bool {
        matches!(&self.expr, Expr::Read(read) if read.root == root)
    }

    /// Whether it plainly never holds: it needs `false`, or bounds on one value that exclude each other.
    pub fn is_unsatisfiable(&self) -> bool {
        let (mut needed, mut bounds) = (vec![&self.expr], HashMap::<_, (Vec<_>, Vec<_>)>::new());
        while let Some(expr) = needed.pop() {
            match expr {
                Expr::Const(Value::Bool(false)) => return true,
                Expr::And(both) => needed.extend([&both.0, &both.1]),
                Expr::Compare(comparison, sides) => {
                    let (Expr::Read(read), Expr::Const(limit)) = &**sides else { continue };
                    // Each bound is a value, and whether it lies just below it, at it or just above it.
                    let (floors, ceilings) = bounds.entry(&read.name).or_default();
                    match comparison {
                        Comparison::Greater => floors.push((limit, 1)),
                        Comparison::AtLeast => floors.push((limit, 0)),
                        Comparison::Less => ceilings.push((limit, -1)),
                        Comparison::AtMost => ceilings.push((limit, 0)),
                        Comparison::Equal => [floors, ceilings].into_iter().for_each(|side| side.push((limit, 0))),
                        Comparison::Unequal => {}
                    }
                }
                _ => {}
            }
        }
        let mut tightest =
            bounds.values().filter_map(|(floors, ceilings)| floors.iter().max().zip(ceilings.iter().min()));
        tightest.any(|(floor, ceiling)| floor > ceiling)
    }
}
