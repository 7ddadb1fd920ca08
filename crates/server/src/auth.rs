//! The extractors that are the permissions. No handler compares roles or tenants itself.
//!
//! No valid key is a 401. Under `/tenants/{slug}`, another tenant's key is a 404. The wrong kind of key is a 403.

use std::sync::Arc;

use assent_protocol::User;
use assent_protocol::admin::Role;
use assent_store::{Caller, Error, KeyDigest, Refusal, Staff};
use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use crate::App;
use crate::body::path_part;
use crate::identity::unverified;
use crate::problem::{Failure, Result};
use crate::sender::Sender;

pub struct Operator;
/// The operator, or whoever has the key for metrics.
pub struct Monitor;
pub struct Admin(pub Staff);
/// An auditor or an admin.
pub struct Auditor(pub Staff);
/// An approver or an admin.
pub struct Approver(pub Staff);
pub struct Enforcer(pub Staff);
/// An approver, an auditor or an admin.
pub struct Person(pub Staff);
pub struct Agent(pub Arc<assent_store::Agent>);
/// An agent as this replica last saw it. Only for work that goes to the ledger, which checks it again.
pub struct RememberedAgent(pub Arc<assent_store::Agent>);
/// Any key of any tenant.
pub struct AnyKey(pub Caller);

macro_rules! permission {
    ($name:ident, |$parts:ident, $app:ident| $check:expr) => {
        impl FromRequestParts<Arc<App>> for $name {
            type Rejection = Failure;

            async fn from_request_parts($parts: &mut Parts, $app: &Arc<App>) -> Result<Self> {
                $check
            }
        }
    };
}

permission!(Operator, |parts, app| caller(parts, app)
    .await?
    .map_or(Ok(Self), |_| Err(forbidden("the operator's key"))));
permission!(Monitor, |parts, app| match Some(KeyDigest::of(key(&parts.headers)?)) == app.config.metrics_key {
    true => Ok(Self),
    false => Operator::from_request_parts(parts, app).await.map(|_| Self),
});
permission!(Enforcer, |parts, app| match caller(parts, app).await? {
    Some(Caller::Staff(staff)) if staff.key.role == Role::Enforcer => Ok(Self(*staff)),
    _ => Err(forbidden("an enforcer's key")),
});
permission!(Admin, |parts, app| staff(parts, app, &[], "an admin's key").await.map(Self));
permission!(Auditor, |parts, app| staff(parts, app, &[Role::Auditor], "an admin's or auditor's key").await.map(Self));
permission!(Approver, |parts, app| staff(parts, app, &[Role::Approver], "an admin's or approver's key")
    .await
    .map(Self));
permission!(Person, |parts, app| staff(parts, app, &[Role::Approver, Role::Auditor], "a person's key").await.map(Self));
permission!(AnyKey, |parts, app| caller(parts, app).await?.map(Self).ok_or_else(|| forbidden("a tenant's key")));
permission!(Agent, |parts, app| agent(parts, app).await.map(Self));
permission!(RememberedAgent, |parts, app| match app.store.remembered_agent(key(&parts.headers)?) {
    Some(agent) => {
        sender(parts).is(agent.tenant.id);
        Ok(Self(agent))
    }
    None => Box::pin(agent(parts, app)).await.map(Self),
});

async fn agent(parts: &mut Parts, app: &App) -> Result<Arc<assent_store::Agent>> {
    if let Some(Caller::Agent(agent)) = caller(parts, app).await? {
        Ok(agent)
    } else {
        Err(forbidden("an agent's key"))
    }
}

async fn staff(parts: &mut Parts, app: &App, roles: &[Role], needed: &str) -> Result<Staff> {
    // Only the console's own routes turn a cookie into its holder, so a cookie opens no other route.
    let caller = match parts.extensions.remove::<Staff>() {
        Some(signed_in) => Some(Caller::Staff(signed_in.into())),
        None => caller(parts, app).await?,
    };
    let slug = path_part(parts, "slug").await;
    match caller {
        Some(caller) if slug.as_ref() != Some(&caller.tenant().slug) => Err(Error::not_found("tenant").into()),
        Some(Caller::Staff(staff)) if staff.key.role == Role::Admin || roles.contains(&staff.key.role) => {
            sender(parts).is(staff.tenant.id);
            if parts.method.is_safe() {
                sender(parts).wait_to_read(app).await?;
            }
            Ok(*staff)
        }
        _ => Err(forbidden(needed)),
    }
}

/// `None` is the operator.
async fn caller(parts: &mut Parts, app: &App) -> Result<Option<Caller>> {
    let key = key(&parts.headers)?;
    // Comparing digests tells a caller nothing about the key, however long it takes.
    if KeyDigest::of(key) == app.config.operator_key {
        return Ok(None);
    }
    // Our own keys have no dots, and a provider's token has two.
    let caller = if key.contains('.') {
        let tenant = parts.headers.get("assent-tenant").map(|slug| slug.to_str().unwrap_or_default());
        Caller::Agent(Box::pin(app.agent_by_token(key, tenant)).await?)
    } else {
        app.store.authenticate(key).await?
    };
    sender(parts).is(caller.tenant().id);
    Ok(Some(caller))
}

/// The claims of the token that an agent has been let in with. `None` if it sent a key.
pub fn agent_claims(headers: &HeaderMap) -> Option<Arc<User>> {
    unverified(key(headers).ok().filter(|key| key.contains('.'))?).ok().map(Arc::new)
}

fn sender(parts: &mut Parts) -> &Sender {
    parts.extensions.get_or_insert_default()
}

fn key(headers: &HeaderMap) -> Result<&str> {
    let only = |name| match (headers.get_all(name).iter().count(), headers.get(name)) {
        (1, Some(value)) => value.to_str().ok(),
        _ => None,
    };
    let bearer =
        || only(AUTHORIZATION.as_str())?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let missing = || {
        Refusal::Unauthorized
            .because("unauthorized", "Send one API key, in `X-API-Key` or as `Authorization: Bearer`.")
            .into()
    };
    only("x-api-key").or_else(|| Some(bearer()?.1)).map(str::trim).ok_or_else(missing)
}

fn forbidden(needed: &str) -> Failure {
    Refusal::Forbidden.because("forbidden", format!("This needs {needed}.")).into()
}
