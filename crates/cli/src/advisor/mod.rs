//! The advisor: an MCP server on standard input and output. It judges with its own copy of a policy, and has no way to
//! reach the one that is enforced.

mod copy;
mod tools;

use std::io::BufRead;
use std::path::PathBuf;

use anyhow::Result;
use assent_protocol::{Json, Limits, Object};
use serde_json::json;

use crate::output;
use tools::Advisor;

/// Those with a handshake, newest first.
const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const STATELESS: &str = "2026-07-28";
const INSTRUCTIONS: &str = "Before a tool call that changes something, ask evaluate_policy whether the policy allows it. \
                            If it does not, the reason says what to change.";

#[derive(clap::Args)]
pub struct Args {
    /// The policy to advise on. It is read again whenever it has been saved
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A role of the agent's, for calls that name none; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
}

pub fn run(Args { policy, roles }: Args) -> Result<()> {
    let mut advisor = Advisor::new(policy, roles)?;
    for line in std::io::stdin().lock().split(b'\n') {
        let line = line?;
        let (id, answer) = match Json::parse(&line, Limits::DEFAULT.nesting + 4) {
            _ if line.trim_ascii().is_empty() => continue,
            Ok(Json::Object(mut message)) => match (message.remove("id"), message.remove("method")) {
                (Some(id), Some(Json::String(method))) => (id, answer(&mut advisor, &method, message.remove("params"))),
                // Notifications and responses get no answer.
                _ => continue,
            },
            Ok(_) => (Json::Null, Err((-32600, "expected one request".into()))),
            Err(error) => (Json::Null, Err((-32700, error.to_string()))),
        };
        let reply = match answer {
            Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
            Err((code, message)) => {
                format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, json!({"code": code, "message": message}))
            }
        };
        output::lines([reply])?;
    }
    Ok(())
}

fn answer(advisor: &mut Advisor, method: &str, params: Option<Json>) -> Result<Json, (i32, String)> {
    let mut params = if let Some(Json::Object(params)) = params { params } else { Object::new() };
    let (server, capabilities) =
        (json!({"name": "assent", "version": env!("CARGO_PKG_VERSION")}), json!({"tools": {}}));
    let result = match method {
        "initialize" => {
            let asked = params.get("protocolVersion").and_then(Json::as_str);
            let revision = REVISIONS.into_iter().find(|known| Some(*known) == asked).unwrap_or(REVISIONS[0]);
            json!({"protocolVersion": revision, "capabilities": capabilities, "serverInfo": server, "instructions": INSTRUCTIONS})
        }
        "server/discover" => json!({
            "resultType": "complete", "ttlMs": 0, "cacheScope": "private", "supportedVersions": [STATELESS],
            "capabilities": capabilities, "instructions": INSTRUCTIONS, "_meta": {"io.modelcontextprotocol/serverInfo": server},
        }),
        "ping" => json!({}),
        "tools/list" => json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": tools::list()}),
        "tools/call" => {
            let arguments =
                if let Some(Json::Object(arguments)) = params.remove("arguments") { arguments } else { Object::new() };
            let name = params.get("name").and_then(Json::as_str).unwrap_or_default();
            let outcome = advisor
                .call(name, arguments)
                .ok_or_else(|| (-32602, format!("unknown tool {}", assent_protocol::quoted(name))))?;
            return Ok(tool_result(outcome));
        }
        _ => return Err((-32601, "method not found".into())),
    };
    Json::of(&result).map_err(|error| (-32603, error.to_string()))
}

fn tool_result(outcome: Result<Object>) -> Json {
    let (text, (key, value)) = match outcome.map(Json::Object) {
        Ok(answer) => (answer.to_string(), ("structuredContent", answer)),
        Err(error) => (format!("{error:#}"), ("isError", Json::Bool(true))),
    };
    let content = Json::object([("type", "text".into()), ("text", Json::String(text))]);
    Json::object([("resultType", "complete".into()), ("content", Json::Array(vec![content])), (key, value)])
}
