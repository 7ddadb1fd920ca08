//! Where each MCP client keeps its servers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use assent_document::{Kind, Node};

use super::syntax::Syntax;

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    VsCode,
    Zed,
    Continue,
    Codex,
}

pub struct ConfigFile {
    pub client: Client,
    pub path: PathBuf,
    pub syntax: Syntax,
}

/// Those of this user, and of the project in the working directory.
pub fn find() -> Result<Vec<ConfigFile>> {
    let (home, project) = (std::env::home_dir().context("HOME is not set")?, std::env::current_dir()?);
    let moved = |variable, usual: PathBuf| {
        std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute()).unwrap_or(usual)
    };
    let config = moved("XDG_CONFIG_HOME", home.join(".config"));
    let mut places = vec![
        (Client::ClaudeCode, moved("CLAUDE_CONFIG_DIR", home.clone()).join(".claude.json")),
        (Client::ClaudeCode, project.join(".mcp.json")),
        (Client::VsCode, project.join(".vscode/mcp.json")),
        (Client::Zed, config.join("zed/settings.json")),
        (Client::Zed, project.join(".zed/settings.json")),
        (Client::Continue, home.join(".continue/config.yaml")),
        (Client::Codex, moved("CODEX_HOME", home.join(".codex")).join("config.toml")),
        (Client::Codex, project.join(".codex/config.toml")),
    ];
    for folder in [config, home.join("Library/Application Support")] {
        places.push((Client::ClaudeDesktop, folder.join("Claude/claude_desktop_config.json")));
        places.push((Client::VsCode, folder.join("Code/User/mcp.json")));
    }
    for folder in [home, project] {
        places.push((Client::Cursor, folder.join(".cursor/mcp.json")));
        let blocks = std::fs::read_dir(folder.join(".continue/mcpServers")).into_iter().flatten().flatten();
        places.extend(blocks.map(|entry| (Client::Continue, entry.path())));
    }
    places.sort_by(|a, b| (a.0.name(), &a.1).cmp(&(b.0.name(), &b.1)));
    let mut seen = HashSet::new();
    places.retain(|(_, path)| path.canonicalize().is_ok_and(|real| seen.insert(real)));
    Ok(places
        .into_iter()
        .filter_map(|(client, path)| Some(ConfigFile { client, syntax: syntax(&path)?, path }))
        .collect())
}

fn syntax(path: &Path) -> Option<Syntax> {
    match path.extension()?.to_str()? {
        "json" => Some(Syntax::Json),
        "yaml" | "yml" => Some(Syntax::Yaml),
        "toml" => Some(Syntax::Toml),
        _ => None,
    }
}

impl Client {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Zed => "Zed",
            Self::Continue => "Continue",
            Self::Codex => "Codex",
        }
    }

    /// Each server's name and entry.
    pub fn servers(self, root: &Node) -> Vec<(&str, &Node)> {
        let key = match self {
            Self::VsCode => "servers",
            Self::Zed => "context_servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        };
        let projects = root.get("projects").filter(|_| self == Self::ClaudeCode).map(named).unwrap_or_default();
        let scopes = [root].into_iter().chain(projects.into_iter().map(|(_, project)| project));
        scopes.filter_map(|scope| scope.get(key)).flat_map(named).collect()
    }

    /// The key under which a server at a URL has its headers.
    pub fn headers_key(self) -> &'static str {
        if self == Self::Codex { "http_headers" } else { "headers" }
    }

    /// The `type` of a server at a URL.
    pub fn http_type(self) -> &'static str {
        if self == Self::Continue { "streamable-http" } else { "http" }
    }
}

/// A mapping's entries, or a list's items by their `name`.
pub fn named(node: &Node) -> Vec<(&str, &Node)> {
    match &node.kind {
        Kind::Map { entries, .. } => entries.iter().filter_map(|(key, value)| Some((key.scalar()?, value))).collect(),
        Kind::List { items, .. } => {
            items.iter().map(|item| (item.get("name").and_then(Node::scalar).unwrap_or("server"), item)).collect()
        }
        Kind::Scalar { .. } => Vec::new(),
    }
}
