//! Turning a FHIR request into calls, which go through together or not at all.

use assent_protocol::{Call, Json, Limits};
use hyper::header::{ACCEPT_ENCODING, HeaderValue};
use hyper::{Method, StatusCode};
use serde_json::json;

use super::interaction::{Interaction, action, annotations};
use super::scopes::Scopes;
use super::{ANY, Paging, bundle, paging};
use crate::http::Proxy;
use crate::http::proxy::{Caller, Cleared, end_all};
use crate::http::request::{Body, FORM, Request, Unreadable, only, pairs};
use crate::listen::{self, Response};
use crate::refusal::Rejection;
use crate::{Clearance, Refusal};

const CONDITION: &str = "if-none-exist";
const MEDIA_TYPE: &str = "application/fhir+json";
const JSON_PATCH: &str = "application/json-patch+json";

pub(in crate::http) async fn judge(
    proxy: &Proxy,
    mut request: Request,
    caller: &Caller<'_>,
) -> Result<Cleared, Rejection> {
    paging::follow(proxy, &mut request, caller)?;
    let (whole, interactions) = read(&proxy.name, &mut request, caller)?;
    let is_batch = whole.is_some();
    let scopes = caller.user.map(|user| Scopes::of(&user.claims()));
    for (index, asked) in interactions.iter().enumerate() {
        if let Some(lack) = scopes.as_ref().and_then(|scopes| scopes.lack(asked)) {
            let what = if is_batch { format!("Bundle.entry[{index}]") } else { "this request".into() };
            let why =
                format!("The user's scopes cannot be shown to cover {what}, as `{lack}` would. Nothing was sent.");
            return Err(Rejection::new(StatusCode::FORBIDDEN, "insufficient_scope", why));
        }
    }
    let patient = scopes.and_then(|scopes| scopes.patient).map(|id| ("patient".to_owned(), Json::String(id)));
    let calls = whole.into_iter().chain(interactions.iter().flat_map(|asked| asked.calls(&proxy.name)));
    let calls: Vec<_> =
        calls.map(|call| proxy.attribute(Call { facts: patient.iter().cloned().collect(), ..call }, caller)).collect();
    if calls.len() > Limits::CALLS {
        return Err(format!("This request makes {} calls, and the limit is {}.", calls.len(), Limits::CALLS).into());
    }
    let clearances = proxy.gate.clear_all(&calls).await?;
    // A rewritten request could reach past the scopes, and past the verdict on its bundle.
    if calls.iter().zip(&clearances).any(|(call, clearance)| call.parameters != *clearance.arguments()) {
        end_all(clearances, Clearance::release).await;
        return Err(Refusal::unfit().into());
    }
    let paging = Paging::of(interactions, is_batch, caller);
    if paging.is_some() {
        request.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    Ok(Cleared { request, clearances, paging })
}

pub(in crate::http) fn outcome(Rejection { status, code, detail, .. }: &Rejection) -> Response {
    let kind = match status.as_u16() {
        _ if code == "service_unreachable" => "transient",
        401 => "login",
        403 => "forbidden",
        408 => "timeout",
        413 => "too-long",
        500.. => "exception",
        _ => "invalid",
    };
    let details = json!({"coding": [{"system": "urn:assent:refusal", "code": code}], "text": detail});
    let issue = json!({"severity": "error", "code": kind, "details": details, "diagnostics": detail});
    listen::document(*status, MEDIA_TYPE, json!({"resourceType": "OperationOutcome", "issue": [issue]}).to_string())
}

/// The call for a bundle as a whole, if it is one, and each interaction. Leaves `request` as it is to be sent.
fn read(system: &str, request: &mut Request, caller: &Caller) -> Result<(Option<Call>, Vec<Interaction>), Unreadable> {
    let condition = only(caller.headers, CONDITION)?;
    if condition.is_some_and(|condition| condition.contains(['#', ';'])) {
        return Err("Escape `#` and `;` in If-None-Exist.".into());
    }
    caller.headers.get(CONDITION).and_then(|value| request.headers.insert(CONDITION, value.clone()));
    request.headers.insert("prefer", preference(caller));
    let (mut asked, is_search) = (request.clone(), request.segments.last().is_some_and(|last| last == "_search"));
    let body = match &mut request.body {
        None => None,
        Some(body) if body.media_type == FORM && is_search => {
            let posted = pairs(body.text()?)?;
            *body = Body::form(&posted);
            asked.query.extend(posted);
            None
        }
        Some(body) if matches!(&*body.media_type, MEDIA_TYPE | JSON_PATCH | "application/json") => Some(body.json()?),
        Some(_) => return Err(format!("The gateway reads {MEDIA_TYPE}, JSON Patch, and forms posted to `_search`.")),
    };
    match body {
        Some(bundle) if request.method == Method::POST && request.segments == [""] => {
            if condition.is_some() || request.query.iter().any(|(name, _)| !matches!(&**name, "_format" | "_pretty")) {
                return Err("A batch or transaction takes no parameters or conditions of its own.".into());
            }
            let (name, interactions) = bundle::read(&bundle)?;
            let whole = Call {
                action: action(system, ANY, name),
                resource: Some("/".into()),
                parameters: [("body".into(), bundle)].into(),
                annotations: annotations(interactions.iter().all(Interaction::is_read), Some(false)),
                ..Call::default()
            };
            Ok((Some(whole), interactions))
        }
        body => Ok((None, vec![Interaction::read(&asked, body, condition)?])),
    }
}

/// A lenient server drops the criteria that it does not know, and so answers more than was judged.
fn preference(caller: &Caller) -> HeaderValue {
    let sent = caller.headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    let wanted = sent.flat_map(|value| value.split([',', ';'])).find_map(|one| one.trim().strip_prefix("return="));
    HeaderValue::from_static(match wanted {
        Some("minimal") => "handling=strict, return=minimal",
        Some("representation") => "handling=strict, return=representation",
        Some("OperationOutcome") => "handling=strict, return=OperationOutcome",
        _ => "handling=strict",
    })
}
