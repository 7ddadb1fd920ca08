//! The credentials before a URL's host. Those in its query are assignments like any other.

use super::shell::{self, OPERATORS};
use super::values::word_length;
use super::{Scan, leading, shapes, trailing};

const LONGEST_CREDENTIALS: usize = 2048;
const ENDS_AUTHORITY: [char; 4] = ['/', '\\', '?', '#'];

impl Scan<'_> {
    /// Reads the URL whose `://` is at `at`. Returns where its host ends, as nothing else in that part may be masked.
    pub(super) fn find_in_url(&mut self, at: usize) -> usize {
        let scheme = trailing(self.before(at), 40, |c| c.is_ascii_alphanumeric() || "+:-.".contains(c));
        let start = at + "://".len();
        let near = crate::cut(self.after(start), LONGEST_CREDENTIALS);
        let next_url = near.match_indices(':').map(|(at, _)| at).find(|at| near.get(*at..at + 3) == Some("://"));
        let url = leading(near.get(..next_url.unwrap_or(near.len())).unwrap_or_default(), is_in_url);
        let has_properties = scheme.contains("jdbc:") || scheme == "sqlserver";
        let is_in_query =
            self.before(at - scheme.len()).ends_with('=') && trailing(self.before(at), 400, is_in_url).contains('?');
        let ends_early = |c| has_properties && c == ';' || is_in_query && c == '&';
        let authority = leading(url, |c| !ENDS_AUTHORITY.contains(&c) && !ends_early(c));

        let Some(credentials) = credentials(url, authority) else { return start + authority.len() };
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if is_token(user, password, scheme) {
            self.found.push(start..start + user.len());
        }
        // Outside quotes, a shell ends the URL at a `;` or `&`.
        let lead = self.before(at - scheme.len());
        let is_quoted = || lead.ends_with(['"', '\'']) && !self.has_operator_in(&(start..start + credentials.len()));
        let is_one_word = lead.is_empty() || !password.contains(OPERATORS) || is_quoted();
        let length = if is_one_word { password.len() } else { word_length(password) };
        if !shapes::is_placeholder(password) && !shell::is_command_line(password) {
            let start = start + user.len() + 1;
            self.found.push(start..start + length.min(shell::maskable_length(password)));
        }
        let host =
            leading(url.get(credentials.len()..).unwrap_or_default(), |c| !ENDS_AUTHORITY.contains(&c) && c != ';');
        start + credentials.len() + host.len()
    }

    /// Masks the password of `user:password@tcp(host)`, as Go's MySQL driver writes it. The `@` is at `at`.
    pub(super) fn find_in_data_source(&mut self, at: usize) {
        let credentials = trailing(self.before(at), 200, |c| is_in_url(c) && c != '(' && !OPERATORS.contains(&c));
        if let Some((_, password)) =
            credentials.split_once(':').filter(|(_, password)| !shapes::is_placeholder(password))
        {
            self.found.push(at - password.len()..at);
        }
    }
}

fn is_in_url(c: char) -> bool {
    !c.is_whitespace() && !matches!(c, '"' | '\'')
}

/// What stands before the `@`, in `url` without its scheme.
fn credentials<'a>(url: &'a str, authority: &'a str) -> Option<&'a str> {
    if let Some((credentials, _)) = authority.rsplit_once('@') {
        return Some(credentials);
    }
    // A password with a bare `/` or `#` is known by standing where only a port could. After a port, the `@` is in the
    // path, and a mask would hide the host.
    let (user, port) = authority.split_once(':')?;
    if port.bytes().all(|c| c.is_ascii_digit()) || port.starts_with(['$', '{', '<']) || user.starts_with('[') {
        return None;
    }
    let first = url.find('@')?;
    let last = leading(url.get(first..)?, |c| !ENDS_AUTHORITY.contains(&c)).rfind('@')?;
    url.get(..first + last)
}

/// Whether the user's name is itself the credential, as in `https://TOKEN@host`.
fn is_token(user: &str, password: &str, scheme: &str) -> bool {
    let is_word = user.chars().all(|c| c.is_ascii_alphanumeric() || "-_=%".contains(c));
    let is_alone = matches!(password, "" | "x" | "X" | "x-oauth-basic");
    let is_unlike_a_name = user.len() >= 20 || user.len() >= 8 && shapes::is_mixed(user);
    is_word && is_alone && is_unlike_a_name && !user.contains("%40") && !scheme.ends_with("ssh")
}
