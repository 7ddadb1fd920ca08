//! The input is what crosses the MCP gateway: a client's message, or a server's stream of events.

use assent_gateway::mcp::{Message, Request, sse};
use assent_protocol::Json;
use serde_json::Value;

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1.50}}}"#;

pub fn seeds() -> Vec<String> {
    vec![
        CALL.into(),
        "\u{feff}{\"id\": \"\\u00e9\",\r\n \"result\": {\"_meta\": [null]}}\n".into(),
        format!("\u{feff}id: 1\r\ndata:\r\n\r\n: ping\nevent: endpoint\ndata: /round\n\ndata: {CALL}\n\n"),
        "retry: 5\rdata: {\"method\":\rdata\ndata:\"é\"}\r\r".into(),
    ]
}

pub fn check(input: &[u8]) -> Option<()> {
    match Request::read(input.into()) {
        Ok(request) => check_request(request),
        Err(answer) => assert!(answer.text.parse::<Value>().map_or(answer.id.is_some(), |it| it["error"].is_object())),
    }
    Message::read(sse::text(input.into())).into_iter().for_each(check_message);

    let relayed = relay(input, input.len());
    for size in [1, 2, 7] {
        assert_eq!(relay(input, size), relayed, "the chunks changed the events");
    }
    assert_eq!(relay(relayed.as_bytes(), 64), relayed);
    // A client finds no data but the messages that the gateway saw.
    for line in relayed.strip_prefix('\u{feff}').unwrap_or(&relayed).split(['\r', '\n']) {
        let data = line.strip_prefix("data:").unwrap_or_default().trim();
        assert!(data.is_empty() || Message::read(data.into()).is_ok(), "{line}");
    }
    Some(())
}

fn relay(stream: &[u8], size: usize) -> String {
    let mut reader = sse::Reader::default();
    stream.chunks(size.max(1)).for_each(|chunk| reader.feed(chunk));
    reader.ready.into_iter().map(sse::write).collect()
}

/// The text that is passed on says what was judged.
fn check_request(Request { message, params }: Request) {
    assert_eq!(message.get(&["params"]).and_then(|sent| sent.as_object().cloned()).unwrap_or_default(), params);
    assert_eq!(message.get(&["id"]), message.id);
    if let Ok(theirs) = message.text.parse::<Value>() {
        assert_eq!(theirs["method"].as_str(), message.method.as_deref());
    }
    check_message(message);
}

/// It is one line, and changing a part changes no other.
fn check_message(mut message: Message) {
    let others = |message: &Message| ["method", "result", "error"].map(|key| message.get(&[key]));
    let (before, id) = (others(&message), Json::from("a\n\""));
    message.set_id(&id);
    message.set(&["params", "arguments"], "[1]");
    assert!(!message.text.contains(['\r', '\n']));
    let again = Message::read(message.text).unwrap();
    assert_eq!(again.get(&["params", "arguments"]), Some(Json::Array(vec![1.into()])));
    assert_eq!((others(&again), again.id), (before, Some(id)));
}
