//! A request, in the one reading that it can have.

use assent_protocol::{Json, Limits, quoted};
use hyper::body::Bytes;
use hyper::header::{CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, TRANSFER_ENCODING};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;

pub const FORM: &str = "application/x-www-form-urlencoded";

/// They say how to answer, or make a request conditional. None changes what is asked for.
const HARMLESS: &[&str] = &[
    "accept",
    "accept-encoding",
    "accept-language",
    "idempotency-key",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "range",
    "traceparent",
    "tracestate",
    "user-agent",
    "x-request-id",
];

/// Commas stay, as they part the items of a list.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b',')
    .remove(b':')
    .remove(b'/')
    .remove(b'$')
    .remove(b'@');

pub type Pairs = Vec<(String, String)>;

/// Why a request has no single reading, as a sentence.
pub type Unreadable = String;

#[derive(Clone, Default)]
pub struct Request {
    pub method: Method,
    /// Decoded. Only the last can be empty.
    pub segments: Vec<String>,
    pub query: Pairs,
    /// Those that go upstream.
    pub headers: HeaderMap,
    pub body: Option<Body>,
    /// The API's own address for a page of the answer. It is sent in place of the path and the query.
    pub page: Option<Url>,
}

#[derive(Clone)]
pub struct Body {
    /// In lower case, without parameters.
    pub media_type: String,
    pub bytes: Bytes,
}

impl Request {
    pub fn read(parts: &Parts, bytes: Bytes) -> Result<Self, Unreadable> {
        let target = parts.uri.path_and_query().and_then(|target| target.as_str().strip_prefix('/'));
        let mut request = Self::at(parts.method.clone(), target.ok_or("The path has to start with `/`.")?)?;
        let harmless = parts.headers.iter().filter(|(name, _)| HARMLESS.contains(&name.as_str()));
        let kept = harmless.filter(|(name, _)| !is_hop_by_hop(name, &parts.headers));
        request.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        request.body = (!bytes.is_empty()).then(|| Body::read(&parts.headers, bytes)).transpose()?;
        Ok(request)
    }

    /// `target` is a path without its first slash, and maybe a query.
    pub fn at(method: Method, target: &str) -> Result<Self, Unreadable> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path.starts_with('/') || path.contains("//") {
            return Err("The path has an empty segment, which servers read differently.".into());
        }
        let segments = path.split('/').map(|written| segment(decode(written)?)).collect::<Result<_, _>>()?;
        Ok(Self { method, segments, query: pairs(query)?, ..Self::default() })
    }

    pub fn path(&self) -> String {
        format!("/{}", self.segments.join("/"))
    }
}

impl Body {
    fn read(headers: &HeaderMap, bytes: Bytes) -> Result<Self, Unreadable> {
        let is = |name, plain: &str| {
            Ok::<_, Unreadable>(only(headers, name)?.is_none_or(|it| it.eq_ignore_ascii_case(plain)))
        };
        if !is(CONTENT_ENCODING.as_str(), "identity")? || !is(TRANSFER_ENCODING.as_str(), "chunked")? {
            return Err("The body is compressed. Send it as it is.".into());
        }
        let written = only(headers, CONTENT_TYPE.as_str())?.ok_or("The body has no Content-Type.")?.to_lowercase();
        let mut parts = written.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default().to_owned();
        if !media_type.bytes().all(|c| c.is_ascii_alphanumeric() || b"/+-._".contains(&c)) {
            return Err("The body's Content-Type is not one media type.".into());
        }
        if parts.filter_map(|part| part.strip_prefix("charset=")).any(|charset| charset.trim_matches('"') != "utf-8") {
            return Err("The body's charset has to be UTF-8.".into());
        }
        Ok(Self { media_type, bytes })
    }

    pub fn text(&self) -> Result<&str, Unreadable> {
        str::from_utf8(&self.bytes).map_err(|_| "The body is not UTF-8.".into())
    }

    pub fn json(&self) -> Result<Json, Unreadable> {
        Json::parse(&self.bytes, Limits::DEFAULT.nesting).map_err(|error| format!("The body cannot be read: {error}."))
    }

    pub fn form(pairs: &Pairs) -> Self {
        Self { media_type: FORM.into(), bytes: encode(pairs).into() }
    }
}

pub fn is_json(media_type: &str) -> bool {
    media_type == "application/json" || media_type.ends_with("+json")
}

/// The value of a header that has one meaning only if it is sent once.
pub fn only<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Unreadable> {
    match headers.get_all(name).iter().map(|value| value.to_str()).collect::<Vec<_>>().as_slice() {
        [] => Ok(None),
        [Ok(value)] => Ok(Some(value)),
        _ => Err(format!("Send the header {} once, in ASCII.", quoted(name))),
    }
}

pub fn is_hop_by_hop(name: &HeaderName, headers: &HeaderMap) -> bool {
    let mut named = headers.get_all(CONNECTION).iter().flat_map(|names| names.to_str().unwrap_or_default().split(','));
    matches!(name.as_str(), "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade")
        || name.as_str().starts_with("proxy-")
        || named.any(|named| named.trim().eq_ignore_ascii_case(name.as_str()))
}

/// Some server on the way may decode again, resolve dots, trim spaces or cut at a semicolon.
pub fn segment(text: String) -> Result<String, Unreadable> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '/' | '\\' | ';' | '%' | '?' | '#');
    if matches!(&*text, "." | "..") || text.contains(is_unsafe) || text.trim() != text {
        return Err(format!("Servers read the path segment {} differently.", quoted(&text)));
    }
    Ok(text)
}

pub fn pairs(text: &str) -> Result<Pairs, Unreadable> {
    let pairs = text.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let decode = |text: &str| decode(&text.replace('+', " "));
    pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

pub fn encode(pairs: &Pairs) -> String {
    let escape = |text| utf8_percent_encode(text, ESCAPED);
    pairs.iter().map(|(name, value)| format!("{}={}", escape(name), escape(value))).collect::<Vec<_>>().join("&")
}

fn decode(text: &str) -> Result<String, Unreadable> {
    // The library keeps a stray `%`, as only some servers do.
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|c| c.is_ascii_hexdigit()));
    if !text.split('%').skip(1).all(is_escape) {
        return Err("A `%` is not followed by two hexadecimal digits.".into());
    }
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(Into::into).ok_or_else(|| "Percent-escapes have to spell UTF-8, without NUL.".into())
}
