//! Server-sent events, read as a browser reads them.

use std::collections::VecDeque;

use super::message::Message;
use super::reply::Event;

#[derive(Default)]
pub struct Reader {
    pub ready: VecDeque<Event>,
    /// The bytes of the event that is not whole yet.
    pub waiting: usize,
    line: Vec<u8>,
    lines: Vec<String>,
    data: Option<String>,
    after_return: bool,
}

impl Reader {
    pub fn feed(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            self.waiting += piece.len();
            let after_return = std::mem::replace(&mut self.after_return, piece.ends_with(b"\r"));
            match piece {
                b"\n" if after_return => {}
                [start @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(start);
                    self.end_line();
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
    }

    fn end_line(&mut self) {
        let mut line = text(std::mem::take(&mut self.line));
        // Any line may come first in what a client gets, and a client drops the mark from that one.
        line.drain(..line.len() - line.trim_start_matches('\u{feff}').len());
        if line.is_empty() {
            return self.end_event();
        }
        let Some(name) =
            ["data: ", "data:"].into_iter().find(|name| line.starts_with(name)).or((line == "data").then_some("data"))
        else {
            return self.lines.push(line);
        };
        line.drain(..name.len());
        match &mut self.data {
            Some(data) => data.extend(["\n", &line]),
            None => self.data = Some(line),
        }
    }

    /// Data that is no message is dropped. Among it is the old transport's `endpoint`, which leads round the gateway.
    fn end_event(&mut self) {
        let mut event = Event { lines: std::mem::take(&mut self.lines), message: None };
        match self.data.take().map(Message::read) {
            Some(Ok(message)) => event.message = Some(message),
            Some(Err(text)) if text.trim().is_empty() => event.lines.push("data: ".into()),
            _ => {}
        }
        self.waiting = 0;
        self.ready.push_back(event);
    }
}

pub fn write(Event { lines, message }: Event) -> String {
    let data = message.iter().flat_map(|message| ["data: ", &message.text, "\n"]);
    lines.iter().flat_map(|line| [line, "\n"]).chain(data).chain(["\n"]).collect()
}

/// What is not UTF-8 is replaced, as a client would.
pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_data_hides_behind_a_byte_order_mark() {
        let mut reader = Reader::default();
        reader.feed("\u{feff}\u{feff}data: /round\nevent: endpoint\n\n\u{feff}data: /round\n\n".as_bytes());
        assert_eq!(reader.ready.into_iter().map(write).collect::<String>(), "event: endpoint\n\n\n");
    }

    #[test]
    fn events_read_alike_wherever_the_chunks_end() {
        let stream =
            "\u{feff}id: 1\r\ndata:\r\n\r\nevent: endpoint\ndata: /round\n\ndata: {\"method\":\rdata:\"é\"}\r\r"
                .as_bytes();
        for size in 1..stream.len() {
            let mut reader = Reader::default();
            stream.chunks(size).for_each(|chunk| reader.feed(chunk));
            let written: String = reader.ready.into_iter().map(write).collect();
            assert_eq!(written, "id: 1\ndata: \n\nevent: endpoint\n\ndata: {\"method\": \"é\"}\n\n");
        }
    }
}
