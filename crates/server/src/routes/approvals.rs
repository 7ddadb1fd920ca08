use std::time::Duration;

use assent_protocol::{Approval, ApprovalFilter, ApprovalNote, ApprovalStatus, Page};
use assent_store::{Error, Staff, Tenant};
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{Routes, Shared};
use crate::App;
use crate::admission::Reader;
use crate::auth::{Agent, Approver};
use crate::body::{Id, Input, Query};
use crate::problem::Result;

const LONGEST_WAIT: u64 = 120;

pub fn routes() -> Routes {
    let routes =
        Routes::new().routes(routes!(await_approval)).routes(routes!(list_approvals)).routes(routes!(get_approval));
    routes.routes(routes!(approve)).routes(routes!(reject))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Wait {
    /// How many seconds to wait while it is pending; at most 120 count.
    wait: Option<u64>,
}

/// Wait for an approval of this agent's
#[utoipa::path(
    get, path = "/approvals/{id}", security(("key" = ["agent"])), params(Wait),
    responses((status = OK, description = "As soon as it is no longer pending, or when the wait is over.", body = Approval))
)]
async fn await_approval(
    State(app): Shared,
    Agent(agent): Agent,
    Id(id): Id<Uuid>,
    Query(Wait { wait }): Query<Wait>,
) -> Result<Json<Approval>> {
    let (tenant, wait) = (&agent.tenant, Duration::from_secs(wait.unwrap_or(0).min(LONGEST_WAIT)));
    let read = async || {
        let _turn = app.admission.turn_to_read(tenant.id, Reader::Agent).await?;
        Result::<_>::Ok(app.store.approval(tenant, id).await?)
    };
    let own = Some(read().await?).filter(|approval| approval.agent == agent.setting.agent.id);
    let mut approval = own.ok_or_else(|| Error::not_found("approval"))?;
    if approval.status == ApprovalStatus::Pending && !wait.is_zero() {
        drop(approval);
        app.stopping.run_until_cancelled(tokio::time::timeout(wait, app.waiting.until_settled(tenant, id))).await;
        approval = read().await?;
    }
    Ok(Json(with_url(&app, tenant, approval)))
}

/// List approvals
#[utoipa::path(
    get, path = "/tenants/{slug}/approvals", security(("key" = ["admin", "approver"])), params(ApprovalFilter),
    responses((status = OK, description = "Newest first.", body = Page<Approval>))
)]
async fn list_approvals(
    State(app): Shared,
    Approver(approver): Approver,
    Query(filter): Query<ApprovalFilter>,
) -> Result<Json<Page<Approval>>> {
    let Page { items, next } = app.store.approvals(&approver.tenant, &filter).await?;
    Ok(Json(Page {
        items: items.into_iter().map(|approval| with_url(&app, &approver.tenant, approval)).collect(),
        next,
    }))
}

/// Read an approval
#[utoipa::path(
    get, path = "/tenants/{slug}/approvals/{id}", security(("key" = ["admin", "approver"])),
    responses((status = OK, description = "With the whole call.", body = Approval))
)]
async fn get_approval(State(app): Shared, Approver(approver): Approver, Id(id): Id<Uuid>) -> Result<Json<Approval>> {
    Ok(Json(with_url(&app, &approver.tenant, app.store.approval(&approver.tenant, id).await?)))
}

/// Let the call through, once
#[utoipa::path(
    post, path = "/tenants/{slug}/approvals/{id}/approve", security(("key" = ["admin", "approver"])), request_body = Option<ApprovalNote>,
    responses((status = OK, description = "It was pending, and is approved.", body = Approval))
)]
async fn approve(
    State(app): Shared,
    Approver(approver): Approver,
    Id(id): Id<Uuid>,
    Input(note): Input<ApprovalNote>,
) -> Result<Json<Approval>> {
    settle(&app, &approver, id, true, note).await.map(Json)
}

/// Refuse the call until the approval expires, or withdraw an approval that is not used yet
#[utoipa::path(
    post, path = "/tenants/{slug}/approvals/{id}/reject", security(("key" = ["admin", "approver"])), request_body = Option<ApprovalNote>,
    responses((status = OK, description = "It was pending or unused, and is rejected.", body = Approval))
)]
async fn reject(
    State(app): Shared,
    Approver(approver): Approver,
    Id(id): Id<Uuid>,
    Input(note): Input<ApprovalNote>,
) -> Result<Json<Approval>> {
    settle(&app, &approver, id, false, note).await.map(Json)
}

pub async fn settle(
    app: &App,
    approver: &Staff,
    id: Uuid,
    approves: bool,
    ApprovalNote { note }: ApprovalNote,
) -> Result<Approval> {
    let approval = app.store.settle(approver, id, approves, note).await?;
    app.waiting.wake(id);
    Ok(with_url(app, &approver.tenant, approval))
}

fn with_url(app: &App, tenant: &Tenant, approval: Approval) -> Approval {
    Approval { url: app.approval_url(&tenant.slug, approval.id), ..approval }
}
