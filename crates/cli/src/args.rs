//! Values that several commands take.

use std::time::Duration;

use anyhow::Result;
use assent_protocol::{Call, Json, Limits, Object, User, Word, parse_duration};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;

use crate::Usage;

/// One tool call.
#[derive(clap::Args)]
pub struct CallArgs {
    #[arg(long)]
    action: String,
    /// The arguments, as a JSON object or @FILE
    #[arg(long, visible_alias = "params", value_name = "JSON", value_parser = object)]
    payload: Option<Object>,
    #[arg(long)]
    resource: Option<String>,
    #[arg(long, value_name = "JSON", value_parser = object)]
    facts: Option<Object>,
    #[arg(long)]
    session: Option<String>,
    #[arg(long)]
    goal: Option<String>,
    #[arg(long)]
    tokens: Option<u32>,
    /// MCP's hints, such as {"readOnlyHint": true}
    #[arg(long, value_name = "JSON", value_parser = object)]
    annotations: Option<Object>,
}

impl CallArgs {
    /// Read as the service reads a request.
    pub fn call(self) -> Result<Call> {
        let texts = [("resource", self.resource), ("session", self.session), ("goal", self.goal)]
            .map(|(key, text)| (key, text.map(Json::String)));
        let objects = [("parameters", self.payload), ("facts", self.facts), ("annotations", self.annotations)];
        let values = objects.map(|(key, object)| (key, object.map(Json::Object))).into_iter().chain(texts);
        let context = values.chain([("tokens", self.tokens.map(|tokens| i64::from(tokens).into()))]);
        Ok(Call::of(&self.action, context).map_err(|error| Usage(error.to_string()))?)
    }
}

pub fn object(text: &str) -> Result<Object, String> {
    let bytes = match text.strip_prefix('@') {
        Some(path) => std::fs::read(path).map_err(|error| format!("could not read {path}: {error}"))?,
        None => text.into(),
    };
    // In a request, such an object stands two levels down.
    match Json::parse(&bytes, Limits::DEFAULT.nesting - 2).map_err(|error| error.to_string())? {
        Json::Object(object) => Ok(object),
        other => Err(format!("expected a JSON object, found {}", other.kind())),
    }
}

pub fn user(text: &str) -> Result<User, String> {
    User::of(object(text)?)
}

pub fn word<W: Word + std::str::FromStr<Err = assent_protocol::UnknownWord> + Send + Sync>()
-> impl TypedValueParser<Value = W> {
    PossibleValuesParser::new(W::WORDS.iter().copied()).try_map(|word| word.parse::<W>())
}

pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(parse_duration(text)?).filter(|duration| !duration.is_zero()).ok_or("it has to be longer than zero")
}

/// A timestamp, or a duration that stands for so long ago.
pub fn past(text: &str) -> Result<Timestamp, &'static str> {
    moment(text, |duration| Timestamp::now().checked_sub(duration).ok())
}

/// A timestamp, or a duration that stands for so long from now.
pub fn future(text: &str) -> Result<Timestamp, &'static str> {
    moment(text, |duration| Timestamp::now().checked_add(duration).ok())
}

fn moment(text: &str, relative: impl FnOnce(Duration) -> Option<Timestamp>) -> Result<Timestamp, &'static str> {
    let moment = text.parse().ok().or_else(|| relative(parse_duration(text).ok()?));
    moment.ok_or("expected a duration such as 15m or 7d, or a time such as 2027-01-31T09:00:00Z")
}
