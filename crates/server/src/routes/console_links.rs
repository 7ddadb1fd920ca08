use assent_protocol::admin::ConsoleLink;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::auth::Person;
use crate::console::link_url;
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_console_link))
}

/// Make a link that signs in to the console as this key, once
#[utoipa::path(
    post, path = "/tenants/{slug}/console-links", security(("key" = ["admin", "approver", "auditor"])),
    responses((status = CREATED, description = "It is good for 15 minutes.", body = ConsoleLink))
)]
async fn create_console_link(State(app): Shared, Person(person): Person) -> Result<(StatusCode, Json<ConsoleLink>)> {
    let pass = app.store.sign_in_link(&person).await?;
    let link = ConsoleLink { url: link_url(&app.config.public_url, &pass), expires_at: pass.expires_at };
    Ok((StatusCode::CREATED, Json(link)))
}
