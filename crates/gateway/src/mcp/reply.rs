use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::{HeaderMap, StatusCode};

use super::message::Message;

/// What comes back for one message.
pub struct Reply {
    pub status: StatusCode,
    /// Those that a client is to see.
    pub headers: HeaderMap,
    pub body: Body,
}

pub enum Body {
    Empty,
    One(Message),
    Events(BoxStream<'static, Event>),
}

/// One server-sent event.
#[derive(Default)]
pub struct Event {
    /// Its lines other than the message, such as `id` and `retry`.
    pub lines: Vec<String>,
    pub message: Option<Message>,
}

impl Reply {
    pub fn new(status: StatusCode, body: Body) -> Self {
        Self { status, headers: HeaderMap::new(), body }
    }

    pub fn one(status: StatusCode, message: Message) -> Self {
        Self::new(status, Body::One(message))
    }

    pub fn accepted() -> Self {
        Self::new(StatusCode::ACCEPTED, Body::Empty)
    }

    pub fn events(events: BoxStream<'static, Event>) -> Self {
        Self::new(StatusCode::OK, Body::Events(events))
    }
}

impl Body {
    pub fn into_events(self) -> BoxStream<'static, Event> {
        match self {
            Self::Empty => stream::empty().boxed(),
            Self::One(message) => stream::iter([message.into()]).boxed(),
            Self::Events(events) => events,
        }
    }
}

impl Event {
    pub fn field(&self, name: &str) -> Option<&str> {
        let value = self.lines.iter().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(value.strip_prefix(' ').unwrap_or(value))
    }
}

impl From<Message> for Event {
    fn from(message: Message) -> Self {
        Self { lines: Vec::new(), message: Some(message) }
    }
}
