//! Regular expressions in RE2's syntax, which CEL prescribes, rewritten in the syntax of Rust's engine.
//!
//! The two look alike and differ in meaning. In Rust, `\d`, `\w`, `\s` and `\b` reach beyond ASCII, `\<` and `\>` are
//! the edges of a word, and `&&`, `--` and `[` are operators inside a class.

use std::str::Chars;

const MOST_REPEATS: u32 = 1000;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

/// The expression that means to Rust's engine what `pattern` means to RE2, or why RE2 rejects `pattern`. Faults that
/// both engines find, such as an unclosed group, are left for Rust's to report.
pub fn translate(pattern: &str) -> Result<String, String> {
    let mut translator = Translator { rest: pattern.chars(), written: String::new() };
    while let Some(c) = translator.rest.next() {
        translator.item(c)?;
    }
    Ok(translator.written)
}

struct Translator<'a> {
    rest: Chars<'a>,
    written: String,
}

impl<'a> Translator<'a> {
    fn item(&mut self, c: char) -> Result<(), String> {
        match c {
            '\\' => self.escape()?,
            '[' => self.class()?,
            '(' => self.group()?,
            '*' | '+' | '?' => self.repetition(&c.to_string())?,
            '{' if let Some(bounds) = bounds(self.rest.as_str()) => {
                if bounds
                    .split(',')
                    .any(|count| !count.is_empty() && !count.parse().is_ok_and(|n: u32| n <= MOST_REPEATS))
                {
                    return Err(format!("a repetition counts to {MOST_REPEATS} at most"));
                }
                self.take_until("}");
                self.repetition(&format!("{{{bounds}}}"))?;
            }
            ')' | '|' | '.' | '^' | '$' => self.written.push(c),
            _ => self.literal(c),
        }
        Ok(())
    }

    fn repetition(&mut self, operator: &str) -> Result<(), String> {
        self.written.push_str(operator);
        if self.skip("?") {
            self.written.push('?');
        }
        let rest = self.rest.as_str();
        if rest.starts_with(['*', '+', '?']) || rest.strip_prefix('{').and_then(bounds).is_some() {
            return Err("a repetition of a repetition needs brackets".into());
        }
        Ok(())
    }

    /// Nothing reads what a group captures, so none does.
    fn group(&mut self) -> Result<(), String> {
        let is_named = self.skip("?P<") || self.skip("?<");
        if is_named {
            let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            self.take_until(">")
                .filter(is_name)
                .ok_or("look-behind is not supported, and a group's name is one word")?;
        }
        if is_named || !self.skip("?") {
            self.written.push_str("(?:");
            return Ok(());
        }
        self.written.push_str("(?");
        loop {
            let c = self.rest.next().ok_or("unclosed group")?;
            self.written.push(c);
            match c {
                'i' | 'm' | 's' | 'U' | '-' => {}
                ':' | ')' => return Ok(()),
                '=' | '!' => return Err("look-ahead is not supported".into()),
                _ => return Err("the flags are `i`, `m`, `s` and `U`".into()),
            }
        }
    }

    fn escape(&mut self) -> Result<(), String> {
        let assertions = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if let Some((_, meaning)) = assertions.into_iter().find(|(name, _)| self.skip(name)) {
            self.written.push_str(meaning);
        } else if self.skip("Q") {
            let quoted =
                self.take_until(r"\E").unwrap_or_else(|| std::mem::replace(&mut self.rest, "".chars()).as_str());
            quoted.chars().for_each(|c| self.literal(c));
        } else if !self.escaped_class()? {
            let c = self.escaped_character()?;
            self.literal(c);
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), String> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.written.push_str(opening);
        // A `]` that comes first is a member.
        loop {
            self.member()?;
            if self.skip("]") {
                self.written.push(']');
                return Ok(());
            }
        }
    }

    fn member(&mut self) -> Result<(), String> {
        if self.rest.as_str().starts_with("[:") && self.posix_class()? {
            return Ok(());
        }
        let low = match self.rest.next().ok_or("unclosed character class")? {
            '\\' if self.escaped_class()? => return Ok(()),
            '\\' => self.escaped_character()?,
            c => c,
        };
        self.literal(low);
        if !self.rest.as_str().starts_with("-]") && self.skip("-") {
            let high = match self.rest.next().ok_or("unclosed character class")? {
                '\\' => self.escaped_character()?,
                c => c,
            };
            self.written.push('-');
            self.literal(high);
        }
        Ok(())
    }

    /// Reads a member such as `[:alpha:]`. False if no `:]` follows, which makes the `[` a member by itself.
    fn posix_class(&mut self) -> Result<bool, String> {
        let Some((name, rest)) = self.rest.as_str().get(2..).and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(format!("there is no class {}", assent_protocol::quoted(name)));
        }
        self.written.extend(["[:", name, ":]"]);
        self.rest = rest.chars();
        Ok(true)
    }

    /// Reads the rest of a class such as `\d` or `\p{Greek}`. False if the escape is something else.
    fn escaped_class(&mut self) -> Result<bool, String> {
        let Some(letter) = self.rest.clone().next().filter(|letter| "dDsSwWpP".contains(*letter)) else {
            return Ok(false);
        };
        self.rest.next();
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            's' => r"\t\n\f\r ".into(),
            'w' => "0-9A-Za-z_".into(),
            _ if self.skip("{") => {
                is_negated ^= self.skip("^");
                unicode_class(self.take_until("}").ok_or("unclosed Unicode class")?)?
            }
            _ => unicode_class(&self.rest.next().map(String::from).unwrap_or_default())?,
        };
        self.written.extend([if is_negated { "[^" } else { "[" }, &members, "]"]);
        Ok(true)
    }

    /// Reads what follows a backslash, if it stands for one character.
    fn escaped_character(&mut self) -> Result<char, String> {
        let escape = self.rest.as_str();
        let first = self.rest.next().ok_or("it ends with a backslash")?;
        let octal = escape.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        let code = match first {
            'x' if self.skip("{") => self.take_until("}").and_then(|digits| number(digits, 16)),
            'x' => self.take(2).and_then(|digits| number(digits, 16)),
            // A single digit other than 0 would be a back-reference.
            _ if first == '0' || octal > 1 => self.take(octal - 1).and_then(|_| number(escape.get(..octal)?, 8)),
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            _ => Some(first).filter(|c| c.is_ascii() && !c.is_ascii_alphanumeric()),
        };
        code.ok_or_else(|| match first {
            '1'..='9' => "back-references are not supported".into(),
            'Z' => "the end of the text is `\\z`".into(),
            _ => format!("`\\{first}` is no escape here; write a character's code as `\\x{{e9}}`"),
        })
    }

    fn literal(&mut self, c: char) {
        regex_syntax::escape_into(c.encode_utf8(&mut [0; 4]), &mut self.written);
    }

    /// Passes over `text` if it comes next.
    fn skip(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.as_str().strip_prefix(text) else { return false };
        self.rest = rest.chars();
        true
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.as_str().split_at_checked(bytes)?;
        self.rest = rest.chars();
        Some(taken)
    }

    /// Also passes over `end`.
    fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.as_str().split_once(end)?;
        self.rest = rest.chars();
        Some(taken)
    }
}

/// The `2,5` of `{2,5}`, given what follows the `{`. Any other `{` is an ordinary character.
fn bounds(text: &str) -> Option<&str> {
    let (bounds, rest) = text.split_at_checked(text.find(|c: char| !c.is_ascii_digit() && c != ',')?)?;
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    let is_count = |count: &str| count == "0" || !count.is_empty() && !count.starts_with('0') && !count.contains(',');
    (rest.starts_with('}') && is_count(least) && (most.is_empty() || is_count(most))).then_some(bounds)
}

/// RE2 knows general categories, such as `Lu`, and scripts, such as `Greek`.
fn unicode_class(name: &str) -> Result<String, String> {
    let is_word =
        name.starts_with(|c: char| c.is_ascii_uppercase()) && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    match name {
        _ if !is_word => Err(format!("there is no Unicode class {}", assent_protocol::quoted(name))),
        "Any" => Ok(r"\p{Any}".into()),
        // Rust's includes the code points that are not assigned.
        "C" => Ok(r"\p{Cc}\p{Cf}\p{Co}".into()),
        _ if name.len() <= 2 && name != "Yi" => Ok(format!(r"\p{{gc={name}}}")),
        _ => Ok(format!(r"\p{{sc={name}}}")),
    }
}

fn number(digits: &str, radix: u32) -> Option<char> {
    let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    char::from_u32(code)
}
