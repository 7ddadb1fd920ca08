//! Text formats. Whatever two common parsers would read differently is refused.

use jiff::Timestamp;
use percent_encoding::{percent_decode, percent_decode_str};
use url::{Host, Url};

use crate::cel::Value;

/// How the path of a URL is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// As RFC 3986 compares paths.
    AsWritten,
    /// As many servers route them, so that `//admin`, `/%2Fadmin` and `/admin;x` all are `/admin`.
    Lenient,
    /// The same with every escape undone, as a person writes `/Shared Documents`.
    Decoded,
}

/// A URL, as a condition sees it.
pub struct ParsedUrl {
    pub value: Value,
    /// Whether its readings differ.
    pub is_ambiguous: bool,
}

/// RFC 3339 alone: the library also takes ISO 8601's other forms, and a zone in brackets.
pub fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let fits = |text: &str, form: &str| {
        let fit =
            |(c, wanted): (u8, u8)| if wanted == b'0' { c.is_ascii_digit() } else { c.eq_ignore_ascii_case(&wanted) };
        text.len() == form.len() && text.bytes().zip(form.bytes()).all(fit)
    };
    let (start, rest) = text.split_at_checked(19)?;
    let offset =
        rest.strip_prefix('.').map_or(rest, |fraction| fraction.trim_start_matches(|c: char| c.is_ascii_digit()));
    let has_form =
        fits(start, "0000-00-00T00:00:00") && ["Z", "+00:00", "-00:00"].iter().any(|form| fits(offset, form));
    text.parse().ok().filter(|_| has_form)
}

/// An absolute POSIX path, with `.` and `..` resolved. The disk is not consulted, so links are not.
pub fn resolve_path(text: &str, base: Option<&str>) -> Result<String, &'static str> {
    if text.is_empty() || text.contains(char::is_control) {
        return Err("must be a path with no control characters");
    }
    if text.contains('\\') {
        return Err("has a backslash, which is a separator on some systems and not on others");
    }
    if text.trim() != text {
        return Err("starts or ends with white space, which some tools drop");
    }
    let start = match base {
        _ if text.starts_with('/') => "",
        None => return Err("must be an absolute path"),
        Some(_)
            if text.starts_with(['~', '$', '"', '\''])
                || text.split('/').next().is_some_and(|first| first.contains(':')) =>
        {
            return Err("starts like a home folder, a variable, a drive or a URL, which some tools expand");
        }
        Some(base) => base,
    };
    let mut segments = Vec::new();
    for segment in start.split('/').chain(text.split('/')) {
        match segment {
            "" | "." => {}
            ".." => segments.truncate(segments.len().saturating_sub(1)),
            name => segments.push(name),
        }
    }
    Ok(format!("/{}", segments.join("/")))
}

/// Parses by the WHATWG standard, and accepts the result only if splitting by RFC 3986 gives the same.
pub fn parse_url(text: &str, reading: Reading) -> Result<ParsedUrl, &'static str> {
    const NOT_ABSOLUTE: &str = "must be an absolute URL with a host";
    if text.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control()) {
        return Err("has a backslash, white space or a control character, which URL parsers treat differently");
    }
    let url = Url::parse(text).map_err(|_| NOT_ABSOLUTE)?;
    let rest = text.get(url.scheme().len()..).and_then(|rest| rest.strip_prefix("://")).ok_or(NOT_ABSOLUTE)?;
    let before_query = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = before_query.split_at(before_query.find('/').unwrap_or(before_query.len()));
    if authority.contains('@') {
        return Err("has a user name or password before its host");
    }
    let written =
        authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host);
    let host = Host::parse(written).map_err(|_| NOT_ABSOLUTE)?;
    let is_disguised = matches!(host, Host::Ipv6(address) if address.to_ipv4_mapped().is_some());
    let host = host.to_string();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
    if is_disguised || !host.eq_ignore_ascii_case(written) || !host.chars().all(is_plain) || host.ends_with("..") {
        return Err("must spell its host plainly: in ASCII, unescaped, and an IP address in its usual form");
    }
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    if decoded.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | ".."))) {
        return Err("has `.` or `..` in its path, which only some clients resolve");
    }
    // Some servers drop what follows a `;` before they undo escapes, and others afterwards.
    let mut parameters = path.split('/').filter_map(|segment| Some(segment.split_once(';')?.1));
    if parameters.any(|parameter| percent_decode_str(parameter).any(|byte| matches!(byte, b'/' | b'\\'))) {
        return Err("has an escaped slash after a `;` in its path, which servers read differently");
    }
    let as_written = normalise(url.path(), b"-._~");
    let lenient = routed(&normalise(url.path(), b"-._~!$&'()*+,;=:@/\\"));
    let decoded = percent_decode_str(&lenient).decode_utf8_lossy();
    let path: &str = match reading {
        Reading::AsWritten => &as_written,
        Reading::Lenient => &lenient,
        Reading::Decoded => &decoded,
    };
    let value = Value::record([
        ("scheme", url.scheme().into()),
        ("host", host.trim_end_matches('.').into()),
        ("port", usize::from(url.port_or_known_default().unwrap_or(0)).into()),
        ("path", if path.is_empty() { "/" } else { path }.into()),
    ]);
    Ok(ParsedUrl { value, is_ambiguous: as_written != lenient || lenient != decoded })
}

/// The path without its empty segments, and without the parameters that follow a `;` in a segment.
fn routed(path: &str) -> String {
    let mut routed = String::with_capacity(path.len());
    for segment in path.split(['/', '\\']).skip(1) {
        if !routed.ends_with('/') {
            routed.push('/');
        }
        routed.push_str(segment.split(';').next().unwrap_or_default());
    }
    routed
}

/// Undoes the escapes of letters, digits and `symbols`, and puts the other escapes in upper case.
fn normalise(path: &str, symbols: &[u8]) -> String {
    let mut parts = path.split('%');
    let mut normal = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2).unwrap_or((part, ""));
        match *percent_decode(format!("%{digits}").as_bytes()).collect::<Vec<_>>() {
            [byte] if byte.is_ascii_alphanumeric() || symbols.contains(&byte) => normal.push(byte.into()),
            [_] => normal.extend(["%", &digits.to_ascii_uppercase()]),
            _ => normal.extend(["%", digits]),
        }
        normal += rest;
    }
    normal
}
