//! A shell's quotes. What looks like a value in quotes may be the commands between two strings.

use super::shell::OPERATORS;

/// The places of the operators that stand outside of quotes and comments, in order.
pub(super) fn unquoted_operators(text: &str) -> Vec<usize> {
    let mut operators = Vec::new();
    // The character that ends the string or the comment which is open.
    let mut closing = None;
    let mut previous = ' ';
    let mut characters = text.char_indices();
    while let Some((at, c)) = characters.next() {
        match (closing, c) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (Some(end), _) => closing = closing.filter(|_| c != end),
            (None, '"' | '\'') => closing = Some(c),
            (None, '#') if previous.is_whitespace() => closing = Some('\n'),
            (None, _) => operators.extend(OPERATORS.contains(&c).then_some(at)),
        }
        previous = c;
    }
    operators
}
