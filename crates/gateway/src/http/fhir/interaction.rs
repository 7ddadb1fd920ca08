//! What a request asks of a FHIR server.

use std::collections::BTreeSet;

use std::collections::BTreeMap;

use assent_protocol::{Annotations, Call, Json, Object, fold, quoted};

use super::{ANY, is_id, is_type, search, text};
use crate::http::request::{Pairs, Request, Unreadable};

/// The parameters that shape an answer, and select no other resource.
const OPTIONS: [&str; 7] = ["_format", "_pretty", "_summary", "_elements", "_count", "_since", "_at"];

/// Some servers take these for the request's method and credentials.
const OUT_OF_BAND: [&str; 2] = ["_method", "access_token"];

pub struct Interaction {
    /// Such as `search-type`.
    pub name: &'static str,
    /// The SMART permission that it needs, if SMART has one for it.
    pub letter: Option<char>,
    /// A resource type, or [`ANY`].
    pub kind: String,
    /// With a compartment's search, that of the compartment.
    pub id: Option<String>,
    pub compartment: Option<String>,
    pub query: Pairs,
    pub body: Option<Json>,
    /// The other types that it searches or returns.
    pub reaches: BTreeSet<String>,
    /// Whether its `fullUrl` names another resource than its request does, so that references to that one lead here.
    pub poses: bool,
    path: String,
    operation: Option<String>,
}

impl Interaction {
    /// `request` has the whole query, a posted one included. `condition` is that of a conditional create.
    pub fn read(request: &Request, body: Option<Json>, condition: Option<&str>) -> Result<Self, Unreadable> {
        let segments: Vec<_> = request.segments.iter().map(String::as_str).filter(|text| !text.is_empty()).collect();
        let unknown =
            || format!("{} is no FHIR interaction.", quoted(&format!("{} {}", request.method, request.path())));
        let (kind, id, rest) = match segments.as_slice() {
            [kind, id, rest @ ..] if is_type(kind) && is_id(id) => (*kind, Some(*id), rest),
            [kind, rest @ ..] if is_type(kind) => (*kind, None, rest),
            rest => (ANY, None, rest),
        };
        let operation = if let [last] = rest { last.strip_prefix('$').filter(|name| is_id(name)) } else { None };
        let (name, letter) = match (request.method.as_str(), kind != ANY, id.is_some(), rest) {
            ("GET" | "POST", ..) if operation.is_some() => ("operation", None),
            ("GET", false, _, ["metadata"]) => ("capabilities", None),
            ("GET", false, _, []) | ("POST", false, _, ["_search"]) => ("search-system", Some('s')),
            ("GET", false, _, ["_history"]) => ("history-system", Some('s')),
            ("GET", true, false, []) | ("POST", true, false, ["_search"]) => ("search-type", Some('s')),
            ("GET", true, false, ["_history"]) => ("history-type", Some('s')),
            ("POST", true, false, []) if condition.is_some() => ("conditional-create", Some('c')),
            ("POST", true, false, []) => ("create", Some('c')),
            ("PUT", true, false, []) => ("conditional-update", Some('u')),
            ("PATCH", true, false, []) => ("conditional-patch", Some('u')),
            ("DELETE", true, false, []) => ("conditional-delete", Some('d')),
            ("GET", _, true, []) => ("read", Some('r')),
            ("GET", _, true, ["_history"]) => ("history-instance", Some('r')),
            ("GET", _, true, ["_history", version]) if is_id(version) => ("vread", Some('r')),
            ("PUT", _, true, []) => ("update", Some('u')),
            ("PATCH", _, true, []) => ("patch", Some('u')),
            ("DELETE", _, true, []) => ("delete", Some('d')),
            ("GET", _, true, [inner]) | ("POST", _, true, [inner, "_search"]) if is_type(inner) => {
                ("search-compartment", Some('s'))
            }
            _ => return Err(unknown()),
        };
        let inner = rest.first().filter(|_| name == "search-compartment");
        let mut interaction = Self {
            name,
            letter,
            kind: inner.copied().unwrap_or(kind).into(),
            id: id.map(Into::into),
            compartment: inner.map(|_| kind.into()),
            query: request.query.clone(),
            body,
            reaches: BTreeSet::new(),
            poses: false,
            path: format!("/{}", segments.join("/")),
            operation: operation.map(Into::into),
        };
        interaction.read_query(condition)?;
        interaction.read_body()?;
        Ok(interaction)
    }

    pub fn is_search(&self) -> bool {
        self.name.starts_with("search-")
    }

    pub fn is_read(&self) -> bool {
        matches!(self.letter, Some('r' | 's')) || self.name == "capabilities"
    }

    pub fn has_pages(&self) -> bool {
        self.is_search() || self.name.starts_with("history-") || self.operation.is_some()
    }

    /// The path and query of a GET that asks the same. `None` for most operations: one may answer with a Bundle that
    /// a client wrote, whose links prove nothing.
    pub fn as_get(&self) -> Option<(&str, Pairs)> {
        let path = self.path.strip_suffix("/_search").unwrap_or(&self.path);
        let is_search = self.body.is_none() && self.operation.as_deref().is_none_or(|name| name == "everything");
        is_search.then(|| (if path.is_empty() { "/" } else { path }, self.query.clone()))
    }

    /// Its own call, then a search of each other type that it reaches.
    pub fn calls(&self, system: &str) -> Vec<Call> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &self.query {
            lists.entry(name.clone()).or_default().push(value.as_str().into());
        }
        let values: Object = lists.into_iter().map(|(name, all)| (name, Json::Array(all))).collect();
        let selects = self.is_conditional() || self.letter == Some('s') || self.operation.is_some();
        // The risk of a call that has a `query` is broad.
        let query = match selects {
            true => Some(("query", Json::Object(values))),
            false => (!values.is_empty()).then_some(("options", Json::Object(values))),
        };
        let operation = self.operation.as_deref().map(|name| ("operation", name.into()));
        let parameters = [query, operation, self.body.clone().map(|body| ("body", body))].into_iter().flatten();
        let own = Call {
            action: action(system, &self.kind, self.name),
            resource: Some(self.path.clone()),
            parameters: parameters.map(|(name, value)| (name.into(), value)).collect(),
            annotations: annotations(self.is_read(), self.letter.map(|letter| letter == 'd')),
            ..Call::default()
        };
        let search = |kind: &String| Call {
            action: action(system, kind, if kind == ANY { "search-system" } else { "search-type" }),
            resource: Some(self.path.clone()),
            parameters: [("query".into(), Json::object([]))].into(),
            annotations: annotations(true, None),
            ..Call::default()
        };
        [own].into_iter().chain(self.reaches.iter().map(search)).collect()
    }

    fn is_conditional(&self) -> bool {
        self.name.starts_with("conditional-")
    }

    fn read_query(&mut self, condition: Option<&str>) -> Result<(), Unreadable> {
        let is_option = |(name, _): &(String, String)| OPTIONS.contains(&name.as_str());
        let has_criteria = self.is_search() || self.is_conditional() && condition.is_none() || self.operation.is_some();
        if let Some((name, _)) =
            self.query.iter().find(|pair| !has_criteria && !is_option(pair) || OUT_OF_BAND.contains(&&*pair.0))
        {
            return Err(format!("The interaction `{}` takes no parameter {}.", self.name, quoted(name)));
        }
        match condition {
            Some(condition) if self.name == "conditional-create" => {
                let condition = condition.strip_prefix(&format!("{}?", self.kind)).unwrap_or(condition);
                self.query.extend(search::criteria(condition)?);
            }
            Some(_) => return Err("Only a create takes If-None-Exist.".into()),
            None => {}
        }
        if self.is_conditional() {
            let selects = |pair: &(String, String)| {
                !is_option(pair)
                    && !matches!(search::base(&pair.0), "_sort" | "_total" | "_offset")
                    && pair.1.contains(|c: char| c != ',' && !c.is_whitespace())
            };
            if !self.query.iter().any(selects) {
                return Err("A conditional write needs criteria, or it would match every resource.".into());
            }
            search::check_criteria(&self.query)?;
        }
        if self.is_search() || self.is_conditional() {
            self.reaches = search::reaches(&self.query)?;
        }
        Ok(())
    }

    fn read_body(&mut self) -> Result<(), Unreadable> {
        let wanted = if self.name.ends_with("patch") { "Parameters" } else { &self.kind };
        match (self.letter, &self.body) {
            (Some('c' | 'u'), None) => return Err(format!("The interaction `{}` needs a body.", self.name)),
            (Some('u'), Some(Json::Array(_))) if wanted != self.kind => {}
            (Some('c' | 'u'), Some(body)) if text(body, "resourceType") != Some(wanted) => {
                return Err(format!("The body's `resourceType` has to be {}.", quoted(wanted)));
            }
            (_, Some(body)) if self.name == "update" && text(body, "id") != self.id.as_deref() => {
                return Err("The body's `id` has to be the one in the path.".into());
            }
            (Some('c' | 'u'), _) | (_, None) => {}
            _ if self.operation.is_some() => {}
            _ => return Err(format!("The interaction `{}` takes no body.", self.name)),
        }
        if let Some(Json::Object(body)) = &self.body
            && body.keys().map(|key| fold(key)).collect::<BTreeSet<_>>().len() < body.len()
        {
            return Err("Two of the body's keys differ only by letter case.".into());
        }
        let is_patch = self.name.ends_with("patch");
        self.body.iter().try_for_each(|body| search::references(body, is_patch, &mut self.reaches))
    }
}

pub fn action(system: &str, kind: &str, interaction: &str) -> String {
    format!("{system}.{}.{interaction}", if kind == ANY { "system" } else { kind })
}

pub fn annotations(reads: bool, deletes: Option<bool>) -> Annotations {
    Annotations { read_only: Some(reads), destructive: deletes.filter(|_| !reads), open_world: None }
}
