//! Turning a request into a call, and its verdict into the request that is forwarded.

use assent_client::http::{body, root_cause};
use assent_protocol::{Json, Limits, Object, Offer, quoted};
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{Method, StatusCode};

use super::Document;
use super::operation::{BODY, Operation};
use crate::config::Scope;
use crate::guard::User;
use crate::http::Proxy;
use crate::http::proxy::{Caller, Cleared};
use crate::http::request::Request;
use crate::refusal::Rejection;
use crate::{PATIENCE, Refusal, note};

pub(in crate::http) async fn judge(
    proxy: &Proxy,
    document: &Document,
    sent: Request,
    caller: &Caller<'_>,
) -> Result<Cleared, Rejection> {
    let operation = document.find(&sent)?;
    let (arguments, path) = (operation.read(&sent, caller.headers)?, sent.path());
    let Some(mapping) = proxy.config.mapping(&proxy.name, &operation.name) else {
        let request = request_for(document, operation, &arguments, sent).ok_or_else(Refusal::unfit)?;
        return Ok(Cleared { request, clearances: Vec::new(), paging: None });
    };
    if operation.method == Method::PATCH && !mapping.clears && arguments.get(BODY).is_some_and(clears_a_field) {
        let why = "A null in a PATCH clears a field, and rules take it for absent. The gateway's config has to say \
                   `clears: true` for this operation.";
        return Err(why.to_owned().into());
    }
    let mut call = proxy.attribute(mapping.call(&arguments)?, caller);
    let is_about_path = call.resource.is_none();
    call.resource.get_or_insert_with(|| path.clone());
    call.annotations = operation.annotations();

    let scope = Scope { params: &arguments, meta: None, headers: caller.headers, facts: None, item: None };
    let asker = format!("{:?}", (caller.user.map(User::sub), &call.session));
    let ask = |name, arguments| async move {
        let answer = tokio::time::timeout(PATIENCE, look_up(proxy, document, name, arguments)).await;
        answer.unwrap_or_else(|_| Err("it took too long".into())).map_err(|why| {
            note(format_args!("the lookup {} failed: {why}", quoted(name)));
            Refusal::passing("lookup_failed", "The API did not tell what is needed to judge this call.")
        })
    };
    let clearance = proxy.gate.clear(&mut call, &mapping.facts, scope, &asker, ask).await?;

    call.resource.take_if(|_| is_about_path);
    let request = mapping
        .rewritten(&arguments, &call, &clearance)
        .ok()
        .and_then(|rewritten| request_for(document, operation, rewritten.as_ref().unwrap_or(&arguments), sent));
    match request.filter(|request| !is_about_path || request.path() == path) {
        Some(request) => Ok(Cleared { request, clearances: vec![clearance], paging: None }),
        None => {
            clearance.release().recorded().await.ok();
            Err(Refusal::unfit().into())
        }
    }
}

fn clears_a_field(patch: &Json) -> bool {
    *patch == Json::Null || patch.as_object().into_iter().flatten().any(|(_, value)| clears_a_field(value))
}

/// What is forwarded has to read as the very operation and arguments that were judged.
fn request_for(document: &Document, operation: &Operation, arguments: &Object, sent: Request) -> Option<Request> {
    let request = operation.write(arguments, sent)?;
    let is_same = std::ptr::eq(document.find(&request).ok()?, operation)
        && operation.read(&request, &request.headers).ok()? == *arguments;
    is_same.then_some(request)
}

/// `None` if the API says that there is no such thing, or the arguments could name none.
async fn look_up(proxy: &Proxy, document: &Document, name: &str, arguments: Json) -> Result<Option<Json>, String> {
    let operation = document.named(name).filter(|operation| operation.method == Method::GET);
    let operation = operation.ok_or("the document has no GET operation of that name")?;
    let offer = Offer { action: proxy.config.action_of(&proxy.name, name), annotations: operation.annotations() };
    if !proxy.gate.only_reads(&offer).await.map_err(|refusal| refusal.to_string())? {
        return Err("it is not known to only read".into());
    }
    let Json::Object(arguments) = arguments else { return Ok(None) };
    if let Some(unknown) = arguments.keys().find(|name| operation.fields.iter().all(|field| field.argument != **name)) {
        return Err(format!("it has no parameter {}", quoted(unknown)));
    }
    let mut blank = Request::default();
    blank.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    let request = operation.write(&arguments, blank);
    let is_its_own = |request: &Request| document.find(request).is_ok_and(|found| std::ptr::eq(found, operation));
    let Some(request) = request.filter(is_its_own) else { return Ok(None) };
    let response = proxy.upstream.send(request, None).await.map_err(|error| root_cause(&error))?;
    match response.status() {
        StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(None),
        status if !status.is_success() => return Err(format!("the API answered {status}")),
        _ => {}
    }
    let bytes = body(response, proxy.config.message_bytes).await.map_err(|error| root_cause(&error))?;
    let bytes = bytes.ok_or("its answer is larger than `message_mib`")?;
    Json::parse(&bytes, Limits::DEFAULT.nesting).map(Some).map_err(|error| error.to_string())
}
