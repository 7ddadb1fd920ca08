//! What a client sends, read so strictly that no server can take it for something else.

use std::collections::HashSet;

use assent_protocol::{Json, JsonError, Limits, Object, fold, quoted};

use super::message::{INVALID_REQUEST, Message, PARSE_ERROR, one_line};
use super::raw;

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

const MESSAGE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
const PARAMS_KEYS: &[&str] = &["name", "arguments", "uri", "_meta", "task", "inputResponses", "requestState"];

/// A request, a notification, or the response to a server's request.
pub struct Request {
    pub message: Message,
    pub params: Object,
}

impl Request {
    /// The error is the response to send.
    pub fn read(bytes: Vec<u8>) -> Result<Self, Message> {
        let text =
            String::from_utf8(bytes).map_err(|_| Message::error(None, PARSE_ERROR, "The message is not UTF-8."))?;
        let text = if let Some(rest) = text.strip_prefix('\u{feff}') { rest.to_owned() } else { text };
        let invalid = |why: &str| {
            // The id of a response is the server's, and would be taken for one of the client's own.
            let id = raw::get(&text, &["method"]).and_then(|_| raw::value(&text, &["id"])).filter(is_id);
            Message::error(id.as_ref(), INVALID_REQUEST, &format!("The message was refused: {why}."))
        };
        let mut fields = match Json::parse(text.as_bytes(), Limits::DEEPEST) {
            Ok(Json::Object(fields)) => fields,
            Ok(_) => return Err(invalid("it is not one object, and batches are not relayed")),
            Err(JsonError::Syntax(why)) if raw::fields(&text).is_none() => {
                return Err(Message::error(None, PARSE_ERROR, &format!("The message is not valid JSON: {why}.")));
            }
            Err(error) => return Err(invalid(&error.to_string())),
        };
        check_keys(&fields, MESSAGE_KEYS).map_err(|why| invalid(&why))?;
        let params = match fields.remove("params") {
            None | Some(Json::Null) => Object::new(),
            Some(Json::Object(params)) => params,
            Some(_) => return Err(invalid("`params` is not an object")),
        };
        check_keys(&params, PARAMS_KEYS).map_err(|why| invalid(&why))?;
        let (id, is_response) = (fields.remove("id"), fields.contains_key("result") || fields.contains_key("error"));
        let method = match fields.remove("method") {
            None if is_response => None,
            Some(Json::String(method)) if !is_response && id.as_ref().is_none_or(is_id) => Some(method),
            _ => {
                return Err(invalid(
                    "it is no request with a string or a number as its id, nor a notification or a response",
                ));
            }
        };
        Ok(Self { message: Message { text: one_line(text), id, method, is_ours: false }, params })
    }

    pub fn method(&self) -> &str {
        self.message.method.as_deref().unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.params.get(key)?.as_str()
    }

    pub fn meta(&self) -> Option<&Object> {
        self.params.get("_meta")?.as_object()
    }

    /// Requests name their revision only where there is no handshake.
    pub fn stateless_version(&self) -> Option<&str> {
        self.meta()?.get(VERSION)?.as_str()
    }
}

fn is_id(id: &Json) -> bool {
    matches!(id, Json::String(_) | Json::Number(_))
}

/// Some servers match keys whatever their case.
fn check_keys(object: &Object, known: &[&str]) -> Result<(), String> {
    let mut folded: HashSet<_> = known.iter().map(|key| fold(key)).collect();
    match object.keys().find(|key| !known.contains(&key.as_str()) && !folded.insert(fold(key))) {
        Some(key) => Err(format!("the key {} differs from another only by letter case", quoted(key))),
        None => Ok(()),
    }
}
