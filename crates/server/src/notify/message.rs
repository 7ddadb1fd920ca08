use assent_protocol::admin::{Event, WebhookFormat};
use assent_protocol::{Approval, ApprovalStatus, DecisionRecord, Json, Settlement, cut, printable};
use assent_store::{Due, Error};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::App;

/// Slack refuses a block of more than 3,000 characters.
const LONGEST_SLACK_TEXT: usize = 2900;

#[derive(Serialize)]
struct Message<'a> {
    r#type: Event,
    timestamp: Timestamp,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    tenant: &'a str,
    decision: Option<DecisionRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Summary>,
}

/// The approval as it was at the event.
#[derive(Serialize)]
struct Summary {
    id: Uuid,
    url: String,
    status: ApprovalStatus,
    expires_at: Timestamp,
    settled: Option<Settlement>,
}

pub async fn body(app: &App, due: &Due) -> Result<Vec<u8>, Error> {
    let (decision, approval) = app.store.subject_of(due).await?;
    let status = match due.event {
        Event::ApprovalApproved => ApprovalStatus::Approved,
        Event::ApprovalRejected => ApprovalStatus::Rejected,
        Event::ApprovalRequested | Event::DecisionDenied => ApprovalStatus::Pending,
    };
    // An approval that was withdrawn since has the rejection as its answer.
    let summarise = |Approval { id, expires_at, settled, status: now, .. }| Summary {
        id,
        url: app.approval_url(&due.slug, id),
        status,
        expires_at,
        settled: settled
            .filter(|_| status != ApprovalStatus::Pending && (now != ApprovalStatus::Rejected || status == now)),
    };
    let data = Data { tenant: &due.slug, decision, approval: approval.map(summarise) };
    Ok(match due.format {
        WebhookFormat::Json => serde_json::to_vec(&Message { r#type: due.event, timestamp: due.created_at, data })?,
        WebhookFormat::Slack => serde_json::to_vec(&slack(due.event, data))?,
    })
}

/// Only our own words and link are markup. Whatever an agent or a person wrote is plain text, and escaped besides.
fn slack(event: Event, Data { tenant, decision, approval }: Data) -> Value {
    let headline = match event {
        Event::ApprovalRequested => "A call needs approval",
        Event::ApprovalApproved => "A call was approved",
        Event::ApprovalRejected => "A call was rejected",
        Event::DecisionDenied => "A call was denied",
    };
    let mut lines = Vec::new();
    if let Some(DecisionRecord { agent, on_behalf_of, action, resource, parameters, rewritten, reason, .. }) = decision
    {
        lines.extend([format!("Agent: {agent}"), format!("Action: {action}")]);
        lines.extend(on_behalf_of.iter().map(|user| format!("For: {user}")));
        lines.extend(resource.map(|resource| format!("Resource: {resource}")));
        lines.extend([
            format!("Arguments: {}", Json::Object(rewritten.unwrap_or(parameters))),
            format!("Reason: {reason}"),
        ]);
    }
    if let Some(Settlement { by, note, .. }) = approval.as_ref().and_then(|approval| approval.settled.as_ref()) {
        lines.extend([format!("By: {by}")].into_iter().chain(note.as_ref().map(|note| format!("Note: {note}"))));
    }
    let room = LONGEST_SLACK_TEXT / lines.len().max(1);
    let fit = |line: &String| match escape(&printable(line)) {
        line if line.len() > room => format!("{}…", cut(&line, room - 3)),
        line => line,
    };
    let details = lines.iter().map(fit).collect::<Vec<_>>().join("\n");
    let link = approval.map(|approval| format!(" <{}|Open the approval>", approval.url)).unwrap_or_default();
    json!({
        "text": format!("{headline} in {tenant}"),
        "blocks": [
            {"type": "section", "text": {"type": "mrkdwn", "text": format!("*{headline}* in {tenant}.{link}")}},
            {"type": "section", "text": {"type": "plain_text", "text": details, "emoji": false}},
        ],
    })
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
