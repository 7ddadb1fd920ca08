//! Text, numbers and times, as a person reads them.

use std::fmt::Display;

use assent_protocol::{cut, printable};
use jiff::Timestamp;
use maud::{Markup, html};

/// Somebody else's text. Its invisible and direction-changing characters are escapes, marked so that they differ from
/// a typed backslash, and its direction does not leak into what follows.
pub fn shown(text: &str) -> Markup {
    if printable(text) == text {
        return html! { bdi { (text) } };
    }
    html! {
        bdi {
            @for character in text.split_inclusive(|_| true) {
                @let escape = printable(character);
                @if escape == character { (character) } @else { mark title="An invisible character" { (escape) } }
            }
        }
    }
}

/// As [`shown`], up to so many bytes.
pub fn glimpse(text: &str, bytes: usize) -> Markup {
    html! { (shown(cut(text, bytes))) @if text.len() > bytes { "…" } }
}

/// As [`shown`], but a line break is one.
pub fn lines(text: &str) -> Markup {
    html! { @for (place, line) in text.split('\n').enumerate() { @if place > 0 { br; } (shown(line)) } }
}

/// A message, with what it has between backticks as code.
pub fn prose(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return shown(text);
    }
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (shown(part)) } } @else { (shown(part)) }
        }
    }
}

/// With commas between its thousands.
pub fn number(value: impl Display) -> String {
    let mut text = value.to_string();
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..digits).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    text
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// In its largest whole unit. One day is "24 hours".
pub fn duration(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let fits = |(size, _): &(u64, _)| seconds.is_multiple_of(*size) && seconds > *size;
    let (size, unit) = units.into_iter().find(fits).unwrap_or((1, "second"));
    counted(seconds / size, unit)
}

pub fn time(time: Timestamp) -> Markup {
    html! { time datetime=(format!("{time:.3}")) { (time.strftime("%-d %b %Y, %H:%M:%S UTC")) } }
}

/// Such as "5 minutes ago" or "in 3 hours".
pub fn relative(time: Timestamp) -> Markup {
    let seconds = time.duration_since(Timestamp::now()).as_secs();
    let span = match seconds.unsigned_abs() {
        ..60 => "under a minute".into(),
        seconds @ ..5400 => counted(seconds / 60, "minute"),
        seconds @ ..172_800 => counted((seconds + 1800) / 3600, "hour"),
        seconds => counted((seconds + 43_200) / 86_400, "day"),
    };
    html! {
        time datetime=(format!("{time:.3}")) title=(time.strftime("%-d %b %Y, %H:%M:%S UTC")) {
            @if seconds > 0 { "in " (span) } @else if seconds > -60 { "just now" } @else { (span) " ago" }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_thousands_are_grouped() {
        assert_eq!(["0", "999", "1000", "1234567.1234"].map(number), ["0", "999", "1,000", "1,234,567.1234"]);
    }
}
