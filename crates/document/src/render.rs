use assent_protocol::{Diagnostic, printable};

/// How much of a line is shown on each side of a fault. A JSON file may be a single line.
const REACH: usize = 100;

/// The diagnostics as a compiler prints them: the place, the source line, a caret and the suggestion.
pub fn render(diagnostics: &[Diagnostic], file: &str, source: &str) -> String {
    let lines = source.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let lines: Vec<_> = lines.collect();
    let render = |Diagnostic { severity, message, line, column, length, suggestion }: &Diagnostic| {
        let (at, skipped) = (column.saturating_sub(1), column.saturating_sub(1 + REACH));
        let text = line.checked_sub(1).and_then(|index| lines.get(index)).unwrap_or(&"");
        let mut characters = text.chars().skip(skipped).map(|c| if c == '\t' { ' ' } else { c });
        let mut take = |count| printable(&characters.by_ref().take(count).collect::<String>());
        let (before, fault, after) = (take(at - skipped), take(*length), take(REACH));
        let (indent, carets) = (" ".repeat(before.chars().count()), "^".repeat(fault.chars().count().max(1)));
        let margin = " ".repeat(line.to_string().len());
        format!(
            "{severity}: {}\n{margin}--> {}:{line}:{column}\n{line} | {before}{fault}{after}\n{margin} | {indent}{carets} {}\n",
            printable(message),
            printable(file),
            printable(suggestion)
        )
    };
    diagnostics.iter().map(render).collect::<Vec<_>>().join("\n")
}
