use anyhow::Result;
use assent_protocol::admin::{Delivery, Event, NewWebhook, Paging, Webhook, WebhookFormat};

use super::{PagingArgs, show_key};
use crate::args::word;
use crate::output::{Output, or_dash, time};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a webhook and print the secret that its deliveries are signed with
    Create {
        url: String,
        /// May be repeated; all by default
        #[arg(long = "event", value_name = "EVENT", value_delimiter = ',', value_parser = word::<Event>())]
        events: Option<Vec<Event>>,
        #[arg(long, value_parser = word::<WebhookFormat>())]
        format: Option<WebhookFormat>,
    },
    List,
    /// List a webhook's deliveries, newest first
    Deliveries {
        id: String,
        #[command(flatten)]
        paging: PagingArgs,
    },
    Delete {
        id: String,
    },
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    match command {
        Command::Create { url, events, format } => {
            let webhook: Webhook = remote.post(&["webhooks"]).json(&NewWebhook { url, events, format }).read().await?;
            show_key(
                out,
                &webhook,
                &format!("the webhook {}", webhook.id),
                webhook.secret.as_deref().unwrap_or_default(),
            )
        }
        Command::List => {
            let events = |webhook: &Webhook| webhook.events.iter().map(Event::to_string).collect::<Vec<_>>().join(", ");
            let row = |one: &Webhook| [one.id.to_string(), one.origin.clone(), one.format.to_string(), events(one)];
            out.list(&remote.get(&["webhooks"]).read().await?, ["ID", "TO", "FORMAT", "EVENTS"], row)
        }
        Command::Deliveries { id, paging } => {
            let page = remote.get(&["webhooks", &id, "deliveries"]).query(&Paging::from(paging)).read().await?;
            out.page(&page, ["CREATED", "EVENT", "STATUS", "ATTEMPTS", "RESULT"], |one: &Delivery| {
                [
                    time(one.created_at),
                    one.event.to_string(),
                    one.status.to_string(),
                    one.attempts.to_string(),
                    or_dash(one.result.as_ref()),
                ]
            })
        }
        Command::Delete { id } => {
            remote.delete(&["webhooks", &id]).await.and_then(|()| out.done("The webhook is deleted."))
        }
    }
}
