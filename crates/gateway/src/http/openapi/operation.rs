//! How an operation's request becomes arguments, and arguments become a request.

use std::collections::BTreeMap;

use assent_protocol::{Annotations, Json, Object, quoted};
use hyper::header::HeaderName;
use hyper::{HeaderMap, Method};
use sha2::{Digest, Sha256};

use super::field::{Field, Place, read_pairs};
use super::route::Route;
use crate::http::request::{Body, FORM, Request, Unreadable, is_json, only, pairs, segment};

pub const BODY: &str = "body";
/// The starts of the media types that no server reads as a document with fields.
const FILE_TYPES: [&str; 11] = [
    "image/",
    "audio/",
    "video/",
    "font/",
    "text/plain",
    "text/csv",
    "application/octet-stream",
    "application/pdf",
    "application/zip",
    "application/gzip",
    "application/x-tar",
];

pub struct Operation {
    pub name: String,
    pub method: Method,
    pub route: Route,
    pub fields: Vec<Field>,
    /// Those that its body may have, in lower case.
    pub media_types: Vec<String>,
    /// Whether it takes any media type, for a body that has parts.
    pub has_structured_wildcard: bool,
    pub form: Vec<Field>,
    /// The Operation Object.
    pub about: Json,
}

impl Operation {
    /// What the method says. As with any tool, it lowers the risk only if the policy trusts annotations.
    pub fn annotations(&self) -> Annotations {
        let destructive = (self.method == Method::DELETE).then_some(true);
        Annotations { read_only: Some(self.method.is_safe()), destructive, open_world: None }
    }

    pub fn read(&self, request: &Request, headers: &HeaderMap) -> Result<Object, Unreadable> {
        let unclear =
            || format!("The path is not spelt as that of {}, or divides in several ways.", quoted(&self.name));
        let values = self.route.values(&request.segments).ok_or_else(unclear)?;
        let mut arguments = read_pairs(self.at(Place::Query), &request.query)?;
        for field in &self.fields {
            let text = match field.place {
                Place::Path => values.get(field.name.as_str()).copied(),
                Place::Header => only(headers, &field.name)?,
                Place::Query => continue,
            };
            arguments.extend(field.read(text.as_slice())?.map(|value| (field.argument.clone(), value)));
        }
        if let Some(body) = &request.body {
            arguments.insert(BODY.into(), self.read_body(body)?);
        }
        Ok(arguments)
    }

    /// The request that reads as `arguments`, if there is one. It keeps what it can of the one that was `sent`.
    pub fn write(&self, arguments: &Object, sent: Request) -> Option<Request> {
        let written = |place| self.at(place).flat_map(|field| field.write(arguments));
        let values = self.at(Place::Path).filter_map(|field| Some((&*field.name, field.write(arguments).pop()?.1)));
        let segments = self.route.fill(&values.collect::<BTreeMap<_, _>>())?;
        let segments = segments.into_iter().map(|text| segment(text).ok()).collect::<Option<_>>()?;
        let mut headers = sent.headers;
        self.at(Place::Header).for_each(|field| drop(headers.remove(&field.name)));
        for (name, value) in written(Place::Header) {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        let body = match arguments.get(BODY) {
            Some(value) => Some(self.write_body(value, sent.body)?),
            None => None,
        };
        let query = written(Place::Query).collect();
        Some(Request { method: self.method.clone(), segments, query, headers, body, page: None })
    }

    /// Whether its body is bound by size and digest, as it has no parts for a rule to read.
    pub fn takes_a_file(&self) -> bool {
        !self.media_types.iter().any(|kind| is_json(kind) || kind == FORM || kind.starts_with("text/"))
    }

    fn at(&self, place: Place) -> impl Iterator<Item = &Field> + Clone {
        self.fields.iter().filter(move |field| field.place == place)
    }

    fn read_body(&self, body: &Body) -> Result<Json, Unreadable> {
        let kind = body.media_type.as_str();
        let fits =
            |known: &String| known == kind || known.split_once('*').is_some_and(|(start, _)| kind.starts_with(start));
        if !self.media_types.iter().any(fits) {
            return Err(format!("The API's description has no body of type {} for this operation.", quoted(kind)));
        }
        match kind {
            _ if is_json(kind) => match body.json()? {
                Json::Object(object) if object.contains_key("_method") => {
                    Err("Some servers take `_method` in a body for the request's method.".into())
                }
                value => Ok(value),
            },
            FORM => read_pairs(self.form.iter(), &pairs(body.text()?)?).map(Json::Object),
            _ if self.could_be_read_as_json(body) => {
                Err(format!("The API could read this body of type {} as it reads JSON. Send it as JSON.", quoted(kind)))
            }
            _ if kind.starts_with("text/") && !kind.ends_with("xml") => body.text().map(Json::from),
            _ if self.takes_a_file() && !kind.starts_with("multipart/") && !kind.ends_with("xml") => {
                Ok(Json::object([
                    ("bytes", Json::Number(rust_decimal::Decimal::from(body.bytes.len()).into())),
                    ("sha256", Json::String(hex::encode(Sha256::digest(&body.bytes)))),
                ]))
            }
            _ => Err(format!("The gateway cannot read a body of type {}.", quoted(kind))),
        }
    }

    /// Rules read the parts of a JSON body. Where only a wildcard admits a body, the same parts in another notation
    /// would pass those rules unread.
    fn could_be_read_as_json(&self, body: &Body) -> bool {
        let takes_json_by_wildcard = self.media_types.iter().any(|known| matches!(&**known, "*/*" | "application/*"));
        let is_plainly_a_file = FILE_TYPES.iter().any(|start| body.media_type.starts_with(start));
        let is_data = || self.has_structured_wildcard || !is_plainly_a_file || starts_like_a_document(&body.bytes);
        takes_json_by_wildcard && is_data()
    }

    fn write_body(&self, value: &Json, sent: Option<Body>) -> Option<Body> {
        let media_type = match sent {
            Some(sent) if sent.media_type != FORM && self.read_body(&sent).as_ref() == Ok(value) => return Some(sent),
            Some(sent) => sent.media_type,
            None => self.media_types.iter().find(|kind| is_json(kind) || *kind == FORM)?.clone(),
        };
        match value {
            Json::Object(values) if media_type == FORM => {
                Some(Body::form(&self.form.iter().flat_map(|field| field.write(values)).collect()))
            }
            _ if is_json(&media_type) => Some(Body { media_type, bytes: value.to_string().into() }),
            _ => Some(Body { media_type, bytes: value.as_str()?.to_owned().into() }),
        }
    }
}

/// Whether the bytes open an object or a list, as a lenient reader of JSON sees it, or a mapping of YAML.
fn starts_like_a_document(bytes: &[u8]) -> bool {
    // This passes over a byte order mark, and the zeros of UTF-16.
    let text = bytes
        .iter()
        .filter(|byte| !matches!(byte, 0 | 0xbb | 0xbf | 0xef | 0xfe | 0xff))
        .skip_while(|byte| byte.is_ascii_whitespace());
    let start: Vec<u8> = text.take(100).copied().collect();
    let name = start.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-\"'".contains(byte)).count();
    let is_mapping = name > 0 && matches!(start.get(name..name + 2), Some([b':', next]) if next.is_ascii_whitespace());
    is_mapping || matches!(start.first(), Some(b'{' | b'[')) || start.starts_with(b"---\n")
}
