use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _, ser::Error as _};
use serde_json::value::RawValue;

/// A JSON number, kept as it was written. Two are equal when their [canonical](Self::canonical) forms are.
#[derive(Clone, Debug)]
pub struct Number(Box<str>);

impl Number {
    /// `None` unless `text` is exactly one JSON number. Parsers disagree about `1e999`, so that is none either.
    pub fn parse(text: &str) -> Option<Self> {
        let whole = jiter::Jiter::new(text.as_bytes()).next_number_bytes().ok()?.len() == text.len();
        whole.then(|| Self::from_lexeme(text)).flatten()
    }

    pub(crate) fn from_lexeme(text: &str) -> Option<Self> {
        let in_range = !text.contains(['.', 'e', 'E']) || text.parse::<f64>().is_ok_and(f64::is_finite);
        in_range.then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value, if it is written as plain digits and fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// The value that is bound, if a decimal holds it exactly: 28 digits, and no more than 28 places.
    pub fn to_decimal(&self) -> Option<Decimal> {
        if let Some(integer) = self.as_i64() {
            return Some(integer.into());
        }
        let Scientific { negative, digits, point } = Scientific::read(&self.canonical());
        let Ok(mantissa) = digits.parse::<i128>() else { return digits.is_empty().then_some(Decimal::ZERO) };
        let zeros = point - digits.len() as i64;
        let scaled = mantissa.checked_mul(10i128.checked_pow(zeros.max(0).try_into().ok()?)?)?;
        Decimal::try_from_i128_with_scale(if negative { -scaled } else { scaled }, (-zeros).max(0).try_into().ok()?)
            .ok()
    }

    pub fn is_integer(&self) -> bool {
        Scientific::read(&self.0).is_integer()
    }

    pub fn significant_digits(&self) -> usize {
        Scientific::read(&self.0).digits.len()
    }

    /// The spelling of RFC 8785, except that an integer is never rounded to a double.
    pub fn canonical(&self) -> String {
        let exact = Scientific::read(&self.0);
        match self.0.parse::<f64>() {
            Ok(nearest) if !exact.is_integer() => Scientific::read(&format!("{nearest:e}")).spell(),
            _ => exact.spell(),
        }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(value.to_string().into())
    }
}

impl From<Decimal> for Number {
    fn from(value: Decimal) -> Self {
        Self(value.normalize().to_string().into())
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.canonical() == other.canonical()
    }
}

impl Eq for Number {}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_i64() {
            Some(integer) => serializer.serialize_i64(integer),
            None => serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).ok_or_else(|| D::Error::custom("not a number"))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The value 0.`digits` × 10^`point`. The digits neither start nor end with a zero, so zero has none.
struct Scientific {
    negative: bool,
    digits: String,
    point: i64,
}

impl Scientific {
    fn read(text: &str) -> Self {
        let unsigned = text.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let from_first = all.trim_start_matches('0');
        // In a finite number, an exponent too long to read can only be hugely negative, or belong to zero.
        let exponent = exponent.parse::<i32>().unwrap_or(i32::MIN);
        Self {
            negative: unsigned.len() < text.len(),
            point: from_first.len() as i64 - fraction.len() as i64 + i64::from(exponent),
            digits: from_first.trim_end_matches('0').to_owned(),
        }
    }

    fn is_integer(&self) -> bool {
        self.digits.is_empty() || self.point >= self.digits.len() as i64
    }

    /// The layout of ECMAScript's `Number::toString`.
    fn spell(&self) -> String {
        let Self { digits, point, .. } = self;
        let Some((first, rest)) = digits.split_at_checked(1) else { return "0".into() };
        let sign = if self.negative { "-" } else { "" };
        let places = point.unsigned_abs() as usize;
        match (point, digits.split_at_checked(places)) {
            (1..=21, Some((whole, fraction))) if !fraction.is_empty() => format!("{sign}{whole}.{fraction}"),
            (1..=21, _) => format!("{sign}{digits:0<places$}"),
            (-5..=0, _) => format!("{sign}0.{}{digits}", "0".repeat(places)),
            _ if rest.is_empty() => format!("{sign}{first}e{:+}", point - 1),
            _ => format!("{sign}{first}.{rest}e{:+}", point - 1),
        }
    }
}
