use assent_document::{Node, Report};
use assent_protocol::quoted;
use cel::common::ast::{IdedExpr, SourceInfo};

const LONGEST: usize = 256 * 1024;
const DEEPEST: u16 = 32;

/// Parses the text of `node`. Macros such as `has` and `exists` stay calls.
pub(super) fn parse(text: &str, node: &Node, report: &Report) -> Option<(IdedExpr, SourceInfo)> {
    if text.len() > LONGEST {
        let message = format!("the expression has {} bytes, and the limit is {LONGEST}", text.len());
        return report.fail(node.span.clone(), message, "split it over several rules");
    }
    let parser = cel::Env::default().parser().enable_optional_syntax(false).max_recursion_depth(DEEPEST);
    let errors = match parser.error_recovery_limit(1).parse_with_source_info(text) {
        Ok(parsed) => return Some(parsed),
        Err(errors) => errors.errors,
    };
    if errors.iter().any(|error| error.msg.contains("Recursion limit")) {
        let message = format!("the expression is nested more than {DEEPEST} levels deep");
        return report.fail(node.span.clone(), message, "split it over several rules");
    }
    let at = errors.first().map_or(0, |error| offset(text, error.pos));
    let rest = text.get(at..).unwrap_or_default().trim_start();
    let word = rest.split(|c: char| !c.is_alphanumeric()).next().filter(|word| !word.is_empty());
    let Some(found) = word.or_else(|| rest.get(..rest.ceil_char_boundary(1))).filter(|found| !found.is_empty()) else {
        return report.fail(
            node.span.clone(),
            "the expression ends too soon",
            "finish it; in YAML, ` #` starts a comment",
        );
    };
    let suggestion = match found {
        "=" => "compare with `==`",
        "and" | "AND" | "&" => "write `&&`",
        "or" | "OR" | "|" => "write `||`",
        "not" | "NOT" => "write `!(…)`, and put the whole condition in quotes if it starts with `!`",
        "“" | "”" | "‘" | "’" => "use straight quotes",
        _ => "conditions are CEL, as in `params.amount <= 100 && resource != \"x\"`",
    };
    let span = node.span_within(report.source(), at..at + found.len());
    report.unreadable(span, format!("unexpected {} in the expression", quoted(found)), suggestion)
}

/// The byte at a line and a column in characters, both counted from 1.
fn offset(text: &str, (line, column): (isize, isize)) -> usize {
    let before = |count: isize| count.max(1).unsigned_abs() - 1;
    let start: usize = text.split_inclusive('\n').take(before(line)).map(str::len).sum();
    let within = text.get(start..).and_then(|rest| rest.char_indices().nth(before(column)));
    within.map_or(text.len(), |(at, _)| start + at)
}
