//! An OpenAPI 3.0 or 3.1 document, as a list of operations.

use std::collections::HashSet;

use assent_document::{Report, parse};
use assent_protocol::{Diagnostic, Json, Limits, fold, quoted};
use hyper::header::HeaderName;
use hyper::{HeaderMap, Method, StatusCode};

use super::field::{Field, Place};
use super::operation::{BODY, Operation};
use super::route::Route;
use super::schema::{entries, get, inline, items, resolve};
use crate::http::request::{FORM, Request, is_hop_by_hop, is_json};
use crate::listen::bare;
use crate::mcp::Tool;
use crate::refusal::Rejection;

const METHODS: [&str; 7] = ["get", "put", "post", "delete", "options", "head", "patch"];
/// A caller never sets these, whatever a document says.
const RESERVED: [&str; 6] = ["accept", "assent-verdict", "authorization", "cookie", "expect", "host"];
/// As deep as a drafted policy looks into a body.
const BODY_DEPTH: usize = 5;

pub struct Document {
    root: Json,
    operations: Vec<Operation>,
}

impl Document {
    /// Returns the document, or every fault that was found.
    pub fn load(source: &str) -> Result<Self, Vec<Diagnostic>> {
        let report = Report::new(source);
        let Some(node) = parse(&report, &Limits::DEFAULT) else { return Err(report.finish()) };
        let (root, mut operations, mut names) = (node.json(), Vec::new(), HashSet::new());
        let version = node.get("openapi").and_then(|version| version.scalar()).unwrap_or_default();
        if !["3.0", "3.1"].iter().any(|known| version.starts_with(known)) {
            report.error(0..0, "this is not OpenAPI 3.0 or 3.1", "convert it, and give its version under `openapi`");
        }
        for (path, item) in entries(get(&root, "paths")).filter(|(path, _)| !path.starts_with("x-")) {
            let span = node.get("paths").and_then(|paths| paths.entry(path)).map_or(0..0, |(key, _)| key.span.clone());
            let fail = |why| report.error(span.clone(), format!("{}: {why}", quoted(path)), "correct the document");
            let Ok(item) = resolve(item, &root).map_err(fail) else { continue };
            for method in METHODS.into_iter().filter(|method| *get(item, method) != Json::Null) {
                match operation(path, method, item, &root) {
                    Ok(read) if names.insert(fold(&read.name).into_owned()) => operations.push(read),
                    Ok(read) => fail(format!("another operation is also named {}", quoted(&read.name))),
                    Err(why) => fail(why),
                }
            }
        }
        if operations.is_empty() && report.error_count() == 0 {
            report.error(0..0, "the document has no operation", "describe the API under `paths`");
        }
        if report.error_count() == 0 { Ok(Self { root, operations }) } else { Err(report.finish()) }
    }

    /// Each operation as MCP would describe it.
    pub fn tools(&self) -> Result<Vec<Tool>, String> {
        let tool = |one: &Operation| self.tool(one).map_err(|why| format!("{}: {why}", quoted(&one.name)));
        self.operations.iter().map(tool).collect()
    }

    /// Leaves out the header parameters that the gateway sets itself.
    pub fn without_headers(mut self, own: &HeaderMap) -> Self {
        for operation in &mut self.operations {
            operation.fields.retain(|field| field.place != Place::Header || !own.contains_key(&field.name));
        }
        self
    }

    pub(super) fn named(&self, name: &str) -> Option<&Operation> {
        self.operations.iter().find(|operation| operation.name == name)
    }

    /// The most exact path wins before the method is looked at, so `DELETE /user/login` deletes no user.
    pub(super) fn find(&self, request: &Request) -> Result<&Operation, Rejection> {
        let folded: Vec<_> = request.segments.iter().map(|text| fold(text).into_owned()).collect();
        let near: Vec<_> = self.operations.iter().filter(|one| one.route.resembles(&folded)).collect();
        let best = near.iter().filter(|one| near.iter().all(|other| one.route.is_as_exact_as(&other.route)));
        match best.filter(|one| one.method == request.method).collect::<Vec<_>>().as_slice() {
            [only] if !self.operations.iter().any(|other| other.route.hides_behind(&only.route, &folded)) => Ok(only),
            _ => {
                let asked = quoted(&format!("{} {}", request.method, request.path()));
                let why = format!("No single operation of the API's description is {asked}. The call did not run.");
                Err(Rejection::new(StatusCode::FORBIDDEN, "unknown_operation", why))
            }
        }
    }

    fn tool(&self, operation: &Operation) -> Result<Tool, String> {
        let Operation { name, fields, about, .. } = operation;
        let mut arguments: Vec<_> =
            fields.iter().map(|field| (&*field.argument, field.schema.clone(), field.is_required)).collect();
        let body = resolve(get(about, "requestBody"), &self.root)?;
        if !operation.media_types.is_empty() {
            let readable = entries(get(body, "content")).find(|(kind, _)| is_json(&bare(kind)) || bare(kind) == FORM);
            let schema = match readable {
                Some((_, content)) => inline(get(content, "schema"), &self.root, BODY_DEPTH)?,
                None if operation.takes_a_file() => {
                    let of = |kind: &str| Json::object([("type", kind.into())]);
                    let properties = Json::object([("bytes", of("integer")), ("sha256", of("string"))]);
                    let required = Json::Array(vec!["bytes".into(), "sha256".into()]);
                    Json::object([("type", "object".into()), ("properties", properties), ("required", required)])
                }
                None => Json::object([("type", "string".into())]),
            };
            arguments.push((BODY, schema, *get(body, "required") == Json::Bool(true)));
        }
        let required = arguments.iter().filter(|(_, _, is_required)| *is_required).map(|(name, ..)| (*name).into());
        let required = Json::Array(required.collect());
        let properties = Json::object(arguments.into_iter().map(|(name, schema, _)| (name, schema)));
        let definition = Json::object([
            ("name", name.as_str().into()),
            ("title", get(about, "summary").clone()),
            ("description", get(about, "description").clone()),
            ("inputSchema", Json::object([("properties", properties), ("required", required)])),
            ("annotations", Json::of(&operation.annotations()).map_err(|error| error.to_string())?),
        ]);
        Tool::read(&definition.to_string()).ok_or_else(|| "it cannot be described".into())
    }
}

fn operation(path: &str, method: &str, item: &Json, root: &Json) -> Result<Operation, String> {
    if path.contains(['?', '#']) {
        return Err(
            "a path cannot hold `?` or `#`, as no request has such a path, and no rule on it would apply".into()
        );
    }
    if path.contains("//") || path.trim() != path || path.split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err("a path cannot hold `//`, `.`, `..` or white space at an end, as no rule on it would apply".into());
    }
    let (about, route) = (get(item, method), Route::parse(path).ok_or("this is not a path template")?);
    let id = get(about, "operationId").as_str().map_or_else(|| format!("{method} {path}"), str::to_owned);
    let words =
        id.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.')).filter(|word| !word.is_empty());
    let content = get(resolve(get(about, "requestBody"), root)?, "content");
    let mut form = Vec::new();
    if let Some((_, content)) = entries(content).find(|(kind, _)| bare(kind) == FORM) {
        for (name, schema) in entries(get(&inline(get(content, "schema"), root, 4)?, "properties")) {
            form.push(Field::new(name, Place::Query, get(get(content, "encoding"), name), schema.clone()));
        }
    }
    let media_types: Vec<_> = entries(content).map(|(kind, _)| bare(kind)).collect();
    Ok(Operation {
        name: words.collect::<Vec<_>>().join("_"),
        method: method.to_uppercase().parse::<Method>().map_err(|error| error.to_string())?,
        fields: fields(&route, [about, item], root)?,
        route,
        media_types,
        has_structured_wildcard: has_structured_wildcard(content, root)?,
        form,
        about: about.clone(),
    })
}

/// Whether a media type such as `*/*` has a schema of something other than a file.
fn has_structured_wildcard(content: &Json, root: &Json) -> Result<bool, String> {
    for (_, content) in entries(content).filter(|(kind, _)| kind.contains('*')) {
        let schema = inline(get(content, "schema"), root, 2)?;
        let has_parts = ["properties", "items", "oneOf", "anyOf"].iter().any(|key| *get(&schema, key) != Json::Null);
        if has_parts || matches!(get(&schema, "type").as_str(), Some("object" | "array")) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `owners` are the operation and its path, whose parameters it overrides.
fn fields(route: &Route, owners: [&Json; 2], root: &Json) -> Result<Vec<Field>, String> {
    let mut fields = Vec::<Field>::new();
    let mut add = |field: Field| {
        if !fields.iter().any(|known| (&known.name, known.place) == (&field.name, field.place)) {
            fields.push(field);
        }
    };
    for parameter in owners.into_iter().flat_map(|owner| items(get(owner, "parameters"))) {
        let parameter = resolve(parameter, root)?;
        let name = get(parameter, "name").as_str().ok_or("a parameter has no name")?;
        let place = match get(parameter, "in").as_str() {
            Some("path") if route.variables().any(|variable| variable == name) => Place::Path,
            Some("query") => Place::Query,
            Some("header") if name.parse().is_ok_and(|name| is_the_callers(&name)) => Place::Header,
            _ => continue,
        };
        add(Field::new(name, place, parameter, inline(get(parameter, "schema"), root, 3)?));
    }
    route.variables().for_each(|name| add(Field::new(name, Place::Path, &Json::Null, Json::Null)));
    fields.sort_by_key(|field| field.place as u8);
    let mut taken = HashSet::from([BODY.to_owned()]);
    for field in &mut fields {
        while !taken.insert(fold(&field.argument).into_owned()) {
            field.argument.push('_');
        }
    }
    Ok(fields)
}

fn is_the_callers(name: &HeaderName) -> bool {
    let text = name.as_str();
    let reroutes = text.starts_with("x-http-method") || text == "x-method-override";
    !(RESERVED.contains(&text) || text.starts_with("content-") || reroutes || is_hop_by_hop(name, &HeaderMap::new()))
}
