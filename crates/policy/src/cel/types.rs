use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use assent_protocol::Word;

pub type Members = BTreeMap<Arc<str>, Member>;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Bool,
    Number,
    Text(Text),
    Timestamp,
    Duration,
    List(Arc<Type>),
    Map(Arc<Type>),
    Object(Arc<Members>),
    /// With the reason that it cannot be read.
    Unreadable(&'static str),
    /// Fits anywhere: the items of an empty list, or an expression whose fault has been reported.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Text {
    Any,
    Path,
    /// A part of an address or a URL, and the characters that it never has.
    Lowercase(&'static str),
    Environment,
    Enum(Arc<BTreeSet<String>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub ty: Type,
    /// Why a call may lack it, if it may.
    pub optional: Option<Arc<str>>,
    pub secret: bool,
}

impl Member {
    pub fn required(ty: Type) -> Self {
        Self { ty, optional: None, secret: false }
    }
}

impl Type {
    pub const STRING: Self = Self::Text(Text::Any);

    pub fn one_of<W: Word>() -> Self {
        Self::Text(Text::Enum(Arc::new(W::WORDS.iter().map(|word| word.to_string()).collect())))
    }

    pub fn record<const N: usize>(members: [(&str, Self); N]) -> Self {
        Self::Object(Arc::new(members.into_iter().map(|(name, ty)| (name.into(), Member::required(ty))).collect()))
    }

    /// How many types it is made of.
    pub fn size(&self) -> usize {
        match self {
            Self::List(item) | Self::Map(item) => 1 + item.size(),
            Self::Object(members) => 1 + members.values().map(|member| member.ty.size()).sum::<usize>(),
            _ => 1,
        }
    }

    /// Whether a value of this type can stand where `wanted` is needed. Lists and maps fit whatever they hold.
    pub fn fits(&self, wanted: &Self) -> bool {
        *self == Self::Unknown
            || *wanted == Self::Unknown
            || std::mem::discriminant(self) == std::mem::discriminant(wanted)
    }

    /// Whether `==` is sure to have an answer.
    pub fn is_comparable(&self) -> bool {
        match self {
            Self::List(item) | Self::Map(item) => item.is_comparable(),
            Self::Object(_) | Self::Unreadable(_) => false,
            _ => true,
        }
    }

    /// The type of a value that is either. `None` if they have nothing in common.
    pub fn either(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => known.clone(),
            _ if self == other => self.clone(),
            (Self::Text(Text::Enum(a)), Self::Text(Text::Enum(b))) => Self::Text(Text::Enum(Arc::new(&**a | &**b))),
            (Self::Text(_), Self::Text(_)) => Self::STRING,
            (Self::List(a), Self::List(b)) => Self::List(a.either(b)?.into()),
            (Self::Map(a), Self::Map(b)) => Self::Map(a.either(b)?.into()),
            (Self::Object(a), Self::Object(b)) => {
                Self::Object(Self::members_of_any(&[("every action".into(), a), ("every action".into(), b)]).into())
            }
            _ => return None,
        })
    }

    /// The members of an object that is any one of these. Each comes with the name of its owner, for messages.
    pub fn members_of_any(objects: &[(String, &Members)]) -> Members {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for (name, member) in objects.iter().flat_map(|(_, members)| members.iter()) {
            named.entry(name).or_default().push(member);
        }
        let merge = |(name, all): (&Arc<str>, Vec<&Member>)| {
            let lacking = objects.iter().find(|(_, members)| !members.contains_key(name));
            let optional = lacking.map(|(owner, _)| format!("is not declared for {owner}").into());
            let optional = optional.or_else(|| all.iter().find_map(|member| member.optional.clone()));
            (name.clone(), Member { ty: Self::of_any(&all), optional, secret: all.iter().any(|member| member.secret) })
        };
        named.into_iter().map(merge).collect()
    }

    /// By halves, so that a union that grows is not copied once for each member.
    fn of_any(members: &[&Member]) -> Self {
        match members.split_at(members.len() / 2) {
            ([], rest) => rest.first().map_or(Self::Unknown, |only| only.ty.clone()),
            (left, right) => Self::of_any(left)
                .either(&Self::of_any(right))
                .unwrap_or(Self::Unreadable("its type differs between the actions that this covers")),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("boolean"),
            Self::Number => f.write_str("number"),
            Self::Text(Text::Path) => f.write_str("path"),
            Self::Text(Text::Enum(_)) => f.write_str("enum"),
            Self::Text(_) => f.write_str("string"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Duration => f.write_str("duration"),
            Self::List(item) => write!(f, "list of {item}"),
            Self::Map(item) => write!(f, "map of {item}"),
            Self::Object(_) => f.write_str("object"),
            Self::Unreadable(_) | Self::Unknown => f.write_str("any"),
        }
    }
}
