use anyhow::Result;
use assent_protocol::{DecisionFilter, DecisionRecord, Json, Page, Record, cut, printable};

use super::pages::{Pages, state, wait_for_more};
use crate::admin::verdict;
use crate::output::{self, Output, time};
use crate::remote::Remote;

pub async fn run(filter: DecisionFilter, lines: u32, out: Output) -> Result<()> {
    let mut remote = Remote::admin()?;
    let mut size = state(&remote, None).await?.size;
    if lines > 0 {
        let earlier = DecisionFilter { limit: Some(lines), cursor: Some(size.to_string()), ..filter.clone() };
        let page: Page<DecisionRecord> = remote.get(&["decisions"]).query(&earlier).read().await?;
        page.items.into_iter().rev().try_for_each(|record| show(record, out))?;
    }
    remote.is_patient = true;
    loop {
        let range = size..wait_for_more(&remote, size).await?;
        size = range.end;
        let mut pages = Pages::new(&remote, range);
        while let Some(page) = pages.next().await? {
            for line in page.lines() {
                Record::parse(line)?
                    .into_decision()
                    .filter(|record| filter.matches(record))
                    .map_or(Ok(()), |record| show(record, out))?;
            }
        }
    }
}

fn show(record: DecisionRecord, out: Output) -> Result<()> {
    if out.json {
        return print(&serde_json::to_string(&record)?);
    }
    let (verdict, rule) =
        (verdict(&record), record.judged().rule.map(|rule| format!(" by {rule}")).unwrap_or_default());
    let (resource, arguments) =
        (record.resource.map(|resource| resource + " ").unwrap_or_default(), Json::Object(record.parameters));
    let call = format!("{} {resource}{arguments}", record.action);
    print(&format!(
        "{}  {}  {verdict}{rule}  {}  {}",
        time(record.time),
        record.agent,
        cut(&call, 160),
        record.decision_id
    ))
}

fn print(line: &str) -> Result<()> {
    output::stream(format!("{}\n", printable(line)).as_bytes())
}
