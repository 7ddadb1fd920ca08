//! The OpenAPI document: what the handlers say of themselves, and what holds for all of them.

use std::collections::BTreeMap;

use assent_protocol::{Annotations, Problem};
use serde_json::{Value, json};
use utoipa::{OpenApi, ToSchema};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Assent",
        description = "Judges an agent's tool call, records the decision and signs a verdict. Every route is also served under `/knowledge/v1`.",
        license(name = "Apache-2.0", identifier = "Apache-2.0")
    ),
    components(schemas(Problem))
)]
pub struct Base;

/// One tool call.
#[derive(ToSchema, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it describes what `Call::parse` reads")]
pub struct Call {
    #[schema(min_length = 1, max_length = 256, example = "refund.execute")]
    action_type: String,
    context: Option<Context>,
}

#[derive(ToSchema, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it describes what `Call::parse` reads")]
pub struct Context {
    /// The arguments.
    parameters: Option<BTreeMap<String, Value>>,
    /// Another name for `parameters`. Send only one of them.
    metrics: Option<BTreeMap<String, Value>>,
    /// What is acted on.
    resource: Option<Resource>,
    /// Its one value is the resource. Beside `resource`, its entries are facts.
    scope: Option<BTreeMap<String, Value>>,
    /// What the interceptor knows beside the arguments.
    facts: Option<BTreeMap<String, Value>>,
    session: Option<String>,
    goal: Option<String>,
    tokens: Option<u64>,
    /// An identity provider's token for the person that the agent acts for.
    user_token: Option<String>,
    /// The verdict is good only for this caller, who can give it back if the tool is never started.
    local: Option<bool>,
    annotations: Option<Annotations>,
}

#[derive(ToSchema, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it describes what `Call::parse_all` reads")]
pub struct Calls {
    #[schema(min_items = 1, max_items = 1000)]
    calls: Vec<Call>,
}

#[derive(ToSchema, serde::Deserialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes what `Call::parse` reads")]
pub enum Resource {
    Text(String),
    Integer(i128),
}

/// A policy, or nothing before the first is stored. `assent policy schema` prints its whole schema.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `Policy::load` reads")]
pub struct Policy(Option<BTreeMap<String, Value>>);

/// Handlers name the roles that may call them, under `key`. Each becomes an alternative, for either header.
pub fn complete(document: utoipa::openapi::OpenApi) -> Value {
    let mut document = json!(document);
    let schemes = json!({"key": {"type": "apiKey", "in": "header", "name": "X-API-Key"}, "bearer": {"type": "http", "scheme": "bearer"}});
    document
        .get_mut("components")
        .and_then(Value::as_object_mut)
        .map(|all| all.insert("securitySchemes".into(), schemes));
    let problem = json!({
        "description": "A problem, with a stable `code`.",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    let schemas = document.pointer("/components/schemas").and_then(Value::as_object).into_iter().flatten();
    let may_be_empty =
        schemas.filter(|(_, schema)| schema.get("properties").is_some() && schema.get("required").is_none());
    let may_be_empty: Vec<_> = may_be_empty.map(|(name, _)| json!(format!("#/components/schemas/{name}"))).collect();
    for (path, item) in document.get_mut("paths").and_then(Value::as_object_mut).into_iter().flatten() {
        let Some(item) = item.as_object_mut() else { continue };
        for operation in item.values_mut().filter_map(Value::as_object_mut) {
            let roles = operation.get("security").and_then(|security| security.pointer("/0/key")?.as_array());
            let alternatives =
                roles.into_iter().flatten().flat_map(|role| [json!({"key": [role]}), json!({"bearer": [role]})]);
            operation.insert("security".into(), alternatives.collect());
            // No body at all is an empty object.
            if let Some(body) = operation.get_mut("requestBody")
                && body
                    .pointer("/content/application~1json/schema/$ref")
                    .is_some_and(|name| may_be_empty.contains(name))
            {
                body.as_object_mut().map(|body| body.remove("required"));
            }
            operation
                .get_mut("responses")
                .and_then(Value::as_object_mut)
                .map(|all| all.insert("default".into(), problem.clone()));
        }
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> = names
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        item.extend((!parameters.is_empty()).then(|| ("parameters".into(), parameters.into())));
    }
    document
}
