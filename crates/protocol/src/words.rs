//! Enums that are spelt as one word everywhere: in JSON, policies, flags and the database.

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// A set of words.
pub trait Word: Copy + 'static {
    const ALL: &'static [Self];
    const WORDS: &'static [&'static str];

    fn as_str(self) -> &'static str;
}

#[derive(Debug, thiserror::Error)]
#[error("expected one of: {}", .0.join(", "))]
pub struct UnknownWord(pub(crate) &'static [&'static str]);

/// Variants are ordered as they are listed. A word is a `tt`, as the OpenAPI derive cannot see into a `literal`.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:tt),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant),+
        }

        spell!($name { $($variant = $word),+ });
    };
}

/// Turns an enum's variants into their words, and back.
macro_rules! spell {
    ($name:ident { $($variant:ident = $word:tt),+ } $($other:pat => $text:expr)?) => {
        impl $crate::Word for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),+];
            const WORDS: &'static [&'static str] = &[$($word),+];

            fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                    $($other => $text,)?
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownWord;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::UnknownWord(<Self as $crate::Word>::WORDS)),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::Word::as_str(*self))
            }
        }
    };
}

/// A word that a later release has added to an open set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NewWord(pub(crate) &'static str);

impl NewWord {
    const MOST: usize = 256;
    const LONGEST: usize = 64;

    /// Each word is kept for the life of the process, so past a bound, further ones all read as `unknown`.
    pub(crate) fn of(word: &str) -> Self {
        static SEEN: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());
        let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !seen.contains(&word) && seen.len() < Self::MOST && word.len() <= Self::LONGEST {
            seen.push(word.to_owned().leak());
        }
        Self(seen.iter().copied().find(|known| *known == word).unwrap_or("unknown"))
    }
}

/// As `words!`, for a set that later releases add to. An answer with a word that is new to this one can still be read.
macro_rules! open_words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:tt),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
            /// Only an answer of a later release holds one.
            New($crate::NewWord),
        }

        spell!($name { $($variant = $word),+ } Self::New(word) => word.0);

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str($crate::Word::as_str(*self))
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?;
                Ok(word.parse().unwrap_or_else(|_| Self::New($crate::NewWord::of(&word))))
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $name {}

        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let words = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                words.description(Some("Later releases may add words.")).enum_values(Some([$($word),+])).into()
            }
        }
    };
}

/// Reads a word of an open set from a request, where one that is not known is a mistake.
pub(crate) fn known<'de, D: Deserializer<'de>, W: FromStr<Err = UnknownWord>>(
    deserializer: D,
) -> Result<Option<W>, D::Error> {
    let word = Option::<String>::deserialize(deserializer)?;
    word.map(|word| word.parse().map_err(D::Error::custom)).transpose()
}
