//! The credentials in URLs, wherever in a text those stand.

use assent_protocol::names_a_credential;

use super::MASK;

/// `None` if it has none.
pub fn masked(text: &str) -> Option<String> {
    if !text.contains("://") {
        return None;
    }
    let mut parts = text.split("://");
    let mut shown = parts.next()?.to_owned();
    let mut opens_the_text = shown.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | ':'));
    let (is_jdbc, mut in_query) = (text.starts_with("jdbc:"), false);
    for part in parts {
        let (mut url, after) = part.split_at(part.find(char::is_whitespace).unwrap_or(part.len()));
        shown.push_str("://");
        if let Some((user, password, host)) = with_password(url)
            && (opens_the_text || password.chars().all(is_inert))
        {
            shown.extend([user, ":", MASK]);
            url = host;
        }
        // Before the query, what looks like a pair could be part of the host.
        for pair in url.split_inclusive(['?', '&', ';']) {
            shown.extend(if in_query { masked_pair(pair) } else { [pair, "", "", ""] });
            in_query |= pair.ends_with('?') || is_jdbc && pair.ends_with(';');
        }
        shown.push_str(after);
        (opens_the_text, in_query) = (false, in_query && after.is_empty());
    }
    Some(shown).filter(|shown| shown != text)
}

/// The user, the password, and all from the `@` on.
fn with_password(url: &str) -> Option<(&str, &str, &str)> {
    let (credentials, host) = url.split_at(url.split(['/', '\\', '?', '#']).next()?.rfind('@')?);
    credentials.split_once(':').map(|(user, password)| (user, password, host))
}

fn masked_pair(pair: &str) -> [&str; 4] {
    let masked = pair.split_once('=').filter(|(name, _)| names_a_credential(name)).and_then(|(name, value)| {
        // The text may be a path, which these dots would lead elsewhere.
        let length = value.split("/..").next()?.split(|c| !is_inert(c)).next()?.len();
        Some([name, "=", MASK, value.get(length..).filter(|_| length > 0)?])
    });
    masked.unwrap_or([pair, "", "", ""])
}

/// The text may be a command, and a mask must not hide from an approver what a shell or a database would run.
fn is_inert(character: char) -> bool {
    character.is_alphanumeric() || "-._~%+=/:@!*^,".contains(character)
}
