//! JSON that every reader takes the same way: no repeated keys, bounded nesting, and integers of any size.

use std::fmt;

use jiter::{Jiter, JiterError, Peek};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::value::RawValue;

use crate::{Limits, Number, Object, quoted};

/// Equality is that of bindings: `40` equals `40.0` and not `"40"`, and the order of keys is irrelevant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Json>),
    Object(Object),
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("not valid JSON: {0}")]
    Syntax(String),
    #[error("the key {} appears twice in one object", quoted(.0))]
    DuplicateKey(String),
    #[error("the JSON is nested more than {0} levels deep")]
    TooDeep(usize),
    #[error("the number at {0} is out of range")]
    OutOfRange(String),
}

impl Json {
    /// Reads one value, after a byte-order mark if there is one.
    pub fn parse(bytes: &[u8], nesting: usize) -> Result<Self, JsonError> {
        let mut reader = Reader { jiter: Jiter::new(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)), nesting };
        reader.document().map_err(|stop| match stop {
            Stop::Refused(error) => error,
            Stop::Syntax(error) => JsonError::Syntax(error.description(&reader.jiter)),
        })
    }

    /// Any serializable value, with its numbers intact.
    pub fn of(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        serde_json::from_str(&serde_json::to_string(value)?)
    }

    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// What sort of value this is, for messages that must not show the value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::String(_) => "a string",
            Self::Array(_) => "a list",
            Self::Object(_) => "an object",
        }
    }

    /// How many bytes the value takes as compact JSON, before escaping.
    pub fn size(&self) -> usize {
        match self {
            Self::Null | Self::Bool(true) => 4,
            Self::Bool(false) => 5,
            Self::Number(number) => number.as_str().len(),
            Self::String(text) => text.len() + 2,
            Self::Array(items) => 1 + items.iter().map(|item| item.size() + 1).sum::<usize>().max(1),
            Self::Object(object) => object_size(object),
        }
    }

    /// The form of RFC 8785, except that integers are exact. Equal values, and only they, have equal forms.
    pub fn canonical(&self) -> String {
        Canonical(self).to_string()
    }
}

/// See [`Json::size`].
pub fn object_size(object: &Object) -> usize {
    1 + object.iter().map(|(key, value)| key.len() + 4 + value.size()).sum::<usize>().max(1)
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<i64> for Json {
    fn from(integer: i64) -> Self {
        Self::Number(integer.into())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(raw.get().as_bytes(), Limits::DEEPEST).map_err(D::Error::custom)
    }
}

struct Reader<'a> {
    jiter: Jiter<'a>,
    nesting: usize,
}

enum Stop {
    Syntax(JiterError),
    Refused(JsonError),
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Reader<'_> {
    fn document(&mut self) -> Result<Json, Stop> {
        let first = self.jiter.peek()?;
        let value = self.value(first, 0)?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<Json, Stop> {
        match peek {
            Peek::Array | Peek::Object if depth == self.nesting => Err(Stop::Refused(JsonError::TooDeep(self.nesting))),
            Peek::Array => self.array(depth + 1),
            Peek::Object => self.object(depth + 1),
            Peek::String => Ok(self.jiter.known_str()?.into()),
            Peek::True | Peek::False => Ok(Json::Bool(self.jiter.known_bool(peek)?)),
            Peek::Null => Ok(self.jiter.known_null().map(|()| Json::Null)?),
            _ => {
                let number = str::from_utf8(self.jiter.known_number_bytes(peek)?).ok().and_then(Number::from_lexeme);
                let out_of_range = || Stop::Refused(JsonError::OutOfRange(self.jiter.current_position().to_string()));
                number.map(Json::Number).ok_or_else(out_of_range)
            }
        }
    }

    fn array(&mut self, depth: usize) -> Result<Json, Stop> {
        let mut items = Vec::new();
        let mut next = self.jiter.known_array()?;
        while let Some(peek) = next {
            items.push(self.value(peek, depth)?);
            next = self.jiter.array_step()?;
        }
        items.shrink_to_fit();
        Ok(Json::Array(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json, Stop> {
        let mut entries = Vec::new();
        let mut next = self.jiter.known_object()?.map(str::to_owned);
        while let Some(key) = next {
            let peek = self.jiter.peek()?;
            entries.push((key, self.value(peek, depth)?));
            next = self.jiter.next_key()?.map(str::to_owned);
        }
        entries.shrink_to_fit();
        Object::of_distinct(entries).map(Json::Object).map_err(|key| Stop::Refused(JsonError::DuplicateKey(key)))
    }
}

struct Canonical<'a>(&'a Json);

impl fmt::Display for Canonical<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        match self.0 {
            Json::Number(number) => f.write_str(&number.canonical()),
            Json::Array(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{}", comma(index), Self(item))?;
                }
                f.write_str("]")
            }
            Json::Object(object) => {
                let mut entries: Vec<_> = object.iter().collect();
                entries.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
                f.write_str("{")?;
                for (index, (key, value)) in entries.into_iter().enumerate() {
                    write!(f, "{}{}:{}", comma(index), Json::from(key.as_str()), Self(value))?;
                }
                f.write_str("}")
            }
            scalar => scalar.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Json {
        Json::parse(text.as_bytes(), 64).unwrap()
    }

    fn refusal(text: &str) -> String {
        Json::parse(text.as_bytes(), 3).unwrap_err().to_string()
    }

    #[test]
    fn spelling_and_key_order_do_not_matter() {
        assert_eq!(read(r#"{"a": 40, "b": [-0, 0.5]}"#), read(r#"{"b": [0.0, 5e-1], "a": 4.0e1}"#));
        assert_eq!(read("1e30"), read("1000000000000000000000000000000"));
    }

    #[test]
    fn types_and_large_integers_do_matter() {
        for (a, b) in [("40", "\"40\""), ("true", "1"), ("9007199254740992", "9007199254740993.0"), ("{}", "[]")] {
            assert_ne!(read(a), read(b));
            assert_ne!(read(a).canonical(), read(b).canonical());
        }
    }

    #[test]
    fn numbers_are_written_as_they_were_read() {
        let text = "[123456789012345678901234567890,1.50,1E3]";
        assert_eq!(read(text).to_string(), text);
    }

    #[test]
    fn ambiguous_json_is_refused_by_name() {
        assert_eq!(refusal(r#"[{"a": 1, "\u0061": 2}]"#), "the key `a` appears twice in one object");
        assert_eq!(refusal("[[[[]]]]"), "the JSON is nested more than 3 levels deep");
        assert!(refusal("[1e999]").contains("out of range"));
        for broken in ["", "NaN", "{} {}", r#""\ud800""#, "[1,]", "01"] {
            assert!(refusal(broken).starts_with("not valid JSON"), "{broken}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn different_integers_never_bind_alike(a in any::<i128>(), step in 1..1000i128) {
            let (one, other) = (read(&a.to_string()), read(&a.wrapping_add(step).to_string()));
            prop_assert_ne!(one.canonical(), other.canonical());
            prop_assert_eq!(one.canonical(), read(&format!("{a}.00")).canonical());
        }

        #[test]
        fn the_canonical_form_of_a_double_reads_back(x in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
            prop_assert_eq!(read(&format!("{x:e}")).canonical().parse::<f64>().unwrap(), x);
        }
    }
}
