use assent_protocol::Json;
use serde_json::json;

use super::raw;
use crate::Refusal;

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const UNKNOWN_METHOD: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const HEADER_MISMATCH: i64 = -32020;
/// Outside the range that JSON-RPC and MCP keep for themselves.
const REFUSED: i64 = -31403;

pub const CANCELLED: &str = "notifications/cancelled";

/// One JSON-RPC message as it was written, on one line.
#[derive(Clone)]
pub struct Message {
    pub text: String,
    pub id: Option<Json>,
    pub method: Option<String>,
    /// Whether the gateway wrote it. Such an error says nothing of whether a tool ran.
    pub is_ours: bool,
}

impl Message {
    /// Gives the text back if it is no message.
    pub fn read(mut text: String) -> Result<Self, String> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        let Some(fields) = raw::fields(&text) else { return Err(text) };
        if !["method", "result", "error"].iter().any(|key| fields.contains_key(*key)) {
            return Err(text);
        }
        let id = fields.get("id").and_then(|id| raw::value(id, &[]));
        let method = fields.get("method").and_then(|method| serde_json::from_str(method).ok());
        Ok(Self { text: one_line(text), id, method, is_ours: false })
    }

    pub fn new(id: Option<Json>, method: &str, params: Json) -> Self {
        let fields = [("jsonrpc", "2.0".into()), ("method", method.into()), ("params", params)];
        let text = Json::object(fields.into_iter().chain(id.clone().map(|id| ("id", id)))).to_string();
        Self { text, id, method: Some(method.into()), is_ours: true }
    }

    pub fn error(id: Option<&Json>, code: i64, message: &str) -> Self {
        Self::response(id, "error", &json!({"code": code, "message": message}))
    }

    /// Clients show a model a tool's failed result, and may keep a JSON-RPC error from it.
    pub fn refusal(id: &Json, refusal: &Refusal, as_result: bool) -> Self {
        let meta = json!({"dev.assent/refusal": {"code": refusal.code, "decision_id": refusal.decision_id}});
        if !as_result {
            return Self::response(
                Some(id),
                "error",
                &json!({"code": REFUSED, "message": refusal.to_string(), "data": meta}),
            );
        }
        let content = json!([{"type": "text", "text": refusal.to_string()}]);
        Self::response(
            Some(id),
            "result",
            &json!({"content": content, "isError": true, "resultType": "complete", "_meta": meta}),
        )
    }

    fn response(id: Option<&Json>, key: &str, value: &serde_json::Value) -> Self {
        let text = format!(r#"{{"jsonrpc":"2.0","id":{},"{key}":{value}}}"#, id.unwrap_or(&Json::Null));
        Self { text, id: id.cloned(), method: None, is_ours: true }
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// The id, if this message waits for a response.
    pub fn request_id(&self) -> Option<&Json> {
        self.id.as_ref().filter(|_| self.method.is_some())
    }

    pub fn answers(&self, id: &Json) -> bool {
        self.method.is_none() && self.id.as_ref() == Some(id)
    }

    pub fn get(&self, path: &[&str]) -> Option<Json> {
        raw::value(&self.text, path)
    }

    pub fn set(&mut self, path: &[&str], value: &str) {
        self.text = raw::set(&self.text, path, value);
    }

    pub fn set_id(&mut self, id: &Json) {
        if self.id.as_ref() != Some(id) {
            self.set(&["id"], &id.to_string());
            self.id = Some(id.clone());
        }
    }
}

/// In valid JSON a line break is only ever white space. Some readers of lines end one at a bare carriage return.
pub fn one_line(mut text: String) -> String {
    text.truncate(text.trim_end().len());
    if text.contains('\n') || text.contains('\r') { text.replace(['\r', '\n'], " ") } else { text }
}
