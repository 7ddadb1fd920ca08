use std::collections::BTreeMap;
use std::time::Duration;

use assent_document::{Keys, Node, Report, parse};
use assent_protocol::{Diagnostic, Glob, Limits, quoted};

use super::template::{Reach, Root};
use super::{Config, Entry, Fact, Lookup, Template};

pub const CONFIG: &[&str] = &[
    "session",
    "unlisted",
    "approval_wait",
    "service_timeout",
    "message_mib",
    "token_env",
    "auth",
    "audience",
    "origins",
    "tools",
    "pins",
];
pub const TOOL: &[&str] = &["pass", "action", "resource", "rename", "clears", "facts"];
pub const LOOKUP: &[&str] = &["tool", "args", "each", "pick", "sum", "cache", "reason"];

/// What the host sets. A model chooses its arguments, so a session cannot come from those.
const OF_THE_HOST: &[(&str, Root)] = &[("meta", Root::Meta), ("header", Root::Header)];
const OF_THE_CALL: &[(&str, Root)] = &[("params", Root::Params), ("facts", Root::Facts)];

impl Config {
    /// Returns the config, or every fault that was found.
    pub fn load(source: &str) -> Result<Self, Vec<Diagnostic>> {
        let report = Report::new(source);
        let config = parse(&report, &Limits::DEFAULT).map(|root| read(&root, &report));
        config.filter(|_| report.error_count() == 0).ok_or_else(|| report.finish())
    }
}

fn read(root: &Node, report: &Report) -> Config {
    let (keys, default) = (root.keys(report, "a gateway config", CONFIG), Config::default());
    let unlisted =
        keys.get("unlisted").and_then(|node| node.choice(report, "choice", &[("judge", false), ("pass", true)]));
    let mebibytes = |node: &Node| match node.count(report)? {
        count @ 1..=2048 => Some((count as usize) << 20),
        _ => report.fail(node.span.clone(), "this limit is out of range", "write a number from 1 to 2048"),
    };
    if keys.get("auth").is_some() {
        keys.forbid("token_env", "cannot go with `auth`, as a client sends one token");
    } else {
        keys.forbid("audience", "has no effect without `auth`");
    }
    let mut tools = Vec::new();
    for (pattern, _, node) in keys.entries("tools") {
        tools.push(entry(pattern, node, &tools, report));
    }
    Config {
        session: keys
            .get("session")
            .filter(|node| node.is_map() || node.text(report).is_some())
            .map(|node| session(node, report)),
        approval_wait: keys
            .get("approval_wait")
            .and_then(|node| node.duration(report))
            .unwrap_or(default.approval_wait),
        service_timeout: positive(&keys, "service_timeout", report).unwrap_or(default.service_timeout),
        message_bytes: keys.get("message_mib").and_then(mebibytes).unwrap_or(default.message_bytes),
        token_env: keys.text("token_env").map(str::to_owned),
        auth: keys.text("auth").map(str::to_owned),
        audience: keys.text("audience").map(str::to_owned),
        origins: keys.items("origins").iter().filter_map(|node| origin(node, report)).collect(),
        pins: keys.entries("pins").filter_map(|(tool, _, node)| Some((tool.into(), digest(node, report)?))).collect(),
        passes_unlisted: unlisted.unwrap_or(false),
        tools,
    }
}

fn session(node: &Node, report: &Report) -> Template {
    let errors = report.error_count();
    let template = Template::read(node, report, &Reach { roots: OF_THE_HOST, facts: &[] });
    if node.is_map() && report.error_count() == errors {
        report.error(node.span.clone(), "a session is a text", "write it like \"{meta.conversation_id}\"");
    }
    template
}

fn entry(pattern: &str, node: &Node, earlier: &[Entry], report: &Report) -> Entry {
    let keys = node.keys(report, "a tool", TOOL);
    let passes = keys.flag("pass").unwrap_or(false);
    if passes {
        TOOL.iter().skip(1).for_each(|key| keys.forbid(key, "has no effect on a tool that passes unjudged"));
    }
    let (action, resource) = (keys.text("action"), keys.text("resource"));
    if action.is_some_and(|action| action.len() > Limits::DEFAULT.action_bytes || action.contains(['*', '{'])) {
        keys.forbid("action", "has to be one plain name, of at most 256 bytes");
    }
    let mut rename = BTreeMap::new();
    for (from, key, node) in keys.entries("rename") {
        let Some(to) = node.text(report) else { continue };
        if resource == Some(from) {
            report.error(key.span.clone(), format!("{} is the resource, which has no name", quoted(from)), "remove it");
        } else if rename.values().any(|taken| taken == to) {
            report.error(node.span.clone(), format!("two arguments are renamed to {}", quoted(to)), "keep one of them");
        }
        rename.insert(from.to_owned(), to.to_owned());
    }
    let related =
        earlier.iter().filter(|entry| !entry.facts.is_empty() && Glob(&entry.pattern).overlaps(Glob(pattern)));
    let mut known: Vec<_> = related.flat_map(|entry| &entry.facts).map(|(name, _)| name.as_str()).collect();
    let mut facts = Vec::new();
    for (name, _, node) in keys.entries("facts") {
        facts.push((name.to_owned(), fact(node, &known, report)));
        known.push(name);
    }
    let (action, resource) = (action.map(str::to_owned), resource.map(str::to_owned));
    Entry { pattern: pattern.into(), passes, action, resource, rename, clears: keys.flag("clears"), facts }
}

fn fact(node: &Node, facts: &[&str], report: &Report) -> Fact {
    let mut roots = [OF_THE_CALL, OF_THE_HOST].concat();
    if node.is_null() {
        node.text(report);
    }
    if !node.is_map() {
        return Fact::Value(Template::read(node, report, &Reach { roots: &roots, facts }));
    }
    let keys = node.keys(report, "a lookup", LOOKUP);
    let each = keys.get("each").map(|each| Template::read(each, report, &Reach { roots: &roots, facts }));
    match (keys.get("each"), &each) {
        (Some(_), Some(Template::Place(..) | Template::List(_))) => roots.push(("item", Root::Item)),
        (Some(node), _) => report.error(node.span.clone(), "`each` has to be a list", "write it like \"{params.ids}\""),
        _ => keys.forbid("sum", "adds up the answers of a lookup that has `each`"),
    }
    let reach = Reach { roots: &roots, facts };
    let args = keys.entries("args").map(|(name, _, node)| (name.to_owned(), Template::read(node, report, &reach)));
    Fact::Lookup(Lookup {
        tool: keys.require("tool").and_then(|tool| tool.text(report)).unwrap_or_default().into(),
        args: Template::Map(args.collect()),
        each,
        pick: keys.text("pick").unwrap_or_default().into(),
        sum: keys.flag("sum").unwrap_or(false),
        cache: positive(&keys, "cache", report),
        reason: keys.text("reason").map(str::to_owned),
    })
}

fn positive(keys: &Keys, key: &str, report: &Report) -> Option<Duration> {
    let duration = keys.get(key)?.duration(report)?;
    if duration.is_zero() {
        keys.forbid(key, "has to be longer than zero");
    }
    Some(duration)
}

fn origin(node: &Node, report: &Report) -> Option<String> {
    let origin =
        reqwest::Url::parse(node.text(report)?).ok().map(|url| url.origin()).filter(|origin| origin.is_tuple());
    let origin = origin.map(|origin| origin.ascii_serialization());
    origin.or_else(|| report.fail(node.span.clone(), "this is not an origin", "write it like https://app.example.com"))
}

fn digest(node: &Node, report: &Report) -> Option<String> {
    let text = node.text(report)?;
    let is_digest =
        text.strip_prefix("sha256:").and_then(|hex| hex::decode(hex).ok()).is_some_and(|bytes| bytes.len() == 32);
    is_digest.then(|| text.to_lowercase()).or_else(|| {
        report.fail(
            node.span.clone(),
            "this is not a definition's digest",
            "remove it, and run `assent tools audit --pin`",
        )
    })
}
