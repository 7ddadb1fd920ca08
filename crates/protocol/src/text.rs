//! Showing text that somebody else wrote.

use std::borrow::Cow;

const LONGEST_QUOTE: usize = 80;

/// The start of `text` in backticks, for a message that has to stay short whatever the caller sent.
pub fn quoted(text: &str) -> String {
    let start = cut(text, LONGEST_QUOTE);
    format!("`{}{}`", printable(start), if start.len() < text.len() { "…" } else { "" })
}

/// As much of `text` as fits in `bytes`.
pub fn cut(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or(text)
}

/// `text` with control, invisible and direction-changing characters as `\uXXXX`, which is also valid inside JSON
/// strings.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            shown.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Equal for texts that differ only by letter case. Going through upper case also folds `ſ` and `ß`.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return text.into();
    }
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{feff}')
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(c, '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}')
        || matches!(c, '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}')
        || matches!(c, '\u{fff0}'..='\u{ffff}' | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_a_terminal_or_hide_itself() {
        assert_eq!(printable("é\u{1b}[2J\u{202e}\u{e0041}"), r"é\u001b[2J\u202e\udb40\udc41");
    }

    #[test]
    fn selectors_and_fillers_that_draw_nothing_are_escaped() {
        assert_eq!(printable("a\u{fe00}\u{180b}\u{ffa0}\u{1d173}"), r"a\ufe00\u180b\uffa0\ud834\udd73");
    }

    #[test]
    fn a_quote_is_cut_between_characters() {
        assert_eq!(quoted(&"€".repeat(100)), format!("`{}…`", "€".repeat(26)));
    }
}
