//! One server in a client's config, and putting the gateway in front of it or taking it away.

use assent_client::Url;
use assent_client::http::is_loopback;
use assent_document::{Kind, Node};

use super::clients::{Client, named};
use super::edits::Edits;
use super::systems::Systems;

/// Tells the entries that `setup` wrote from those of the user's own.
pub const MANAGED: &str = "--managed";

const BY_HAND: &str = "it was wrapped by hand";
const UNUSUAL: &str = "its entry has a shape that is not understood";

/// What makes a client do more for a server at a URL than send it headers.
const BEYOND_HEADERS: &[&str] = &[
    "oauth",
    "auth",
    "headersHelper",
    "bearer_token_env_var",
    "env_http_headers",
    "requestOptions",
    "apiKey",
    "env",
    "args",
];

pub struct Entry<'a> {
    pub client: Client,
    pub name: &'a str,
    pub node: &'a Node,
}

/// How a client starts a server on stdio.
pub struct Launch<'a> {
    /// The mapping that holds `args` and `env`.
    pub holder: &'a Node,
    program: &'a (Node, Node),
    pub command: &'a str,
    pub args: Vec<&'a str>,
}

/// What entries are pointed at.
pub struct Gateway {
    pub binary: String,
    /// The flags that give it its key.
    pub credentials: Vec<String>,
    /// Other such flags that `setup` itself may have written, and so may replace.
    pub replaces: Vec<Vec<String>>,
    pub systems: Systems,
    pub takes_any_url: bool,
}

pub enum Step {
    Changed(&'static str),
    Unchanged,
    Left(&'static str),
}

impl<'a> Entry<'a> {
    pub fn launch(&self) -> Option<Launch<'a>> {
        // Older files of Zed's have `command: {path, args, env}`.
        let nested = self.node.get("command").filter(|command| command.is_map());
        let (holder, program) =
            nested.map_or((self.node, self.node.entry("command")), |nested| (nested, nested.entry("path")));
        let args = match holder.get("args").map(|args| &args.kind) {
            None => Vec::new(),
            Some(Kind::List { items, .. }) => items.iter().map(Node::scalar).collect::<Option<_>>()?,
            Some(_) => return None,
        };
        let program = program.filter(|(_, command)| !command.is_null())?;
        Some(Launch { holder, program, command: program.1.scalar()?, args })
    }

    /// The command or URL that is reached in the end, with the gateway or without.
    pub fn destination(&self) -> Vec<&'a str> {
        let Some(launch) = self.launch() else {
            return self.node.get("url").and_then(Node::scalar).into_iter().collect();
        };
        match (launch.is_gateway(), launch.position("--"), launch.value("--url")) {
            (true, Some(at), _) => launch.args.iter().skip(at + 1).copied().collect(),
            (true, None, Some(url)) => vec![url],
            _ => [&[launch.command], launch.args.as_slice()].concat(),
        }
    }

    pub fn wrap(&self, gateway: &Gateway, edits: &mut Edits) -> Step {
        let Some(launch) = self.launch() else { return self.wrap_url(gateway, edits) };
        if launch.is_gateway() {
            return launch.repoint(gateway, edits);
        }
        if launch.args.windows(2).any(|pair| pair == ["proxy", "mcp"]) {
            return Step::Left("it seems to start the gateway through a command of yours");
        }
        if launch.is_advisor() {
            return Step::Left("it is Assent's own advisor");
        }
        if launch.command.contains(' ')
            && !launch.command.contains('$')
            && !std::path::Path::new(launch.command).exists()
        {
            return Step::Left("its `command` seems to hold arguments: move them to `args`");
        }
        let flags = [self.flags(gateway), vec!["--".into(), launch.command.into()]].concat();
        edits.splice_args(launch.holder, launch.program, 0, &flags).map_or(Step::Left(UNUSUAL), |()| {
            edits.set(&launch.program.1, &gateway.binary);
            Step::Changed("wrap")
        })
    }

    pub fn unwrap(&self, edits: &mut Edits) -> Step {
        let Some(launch) = self.launch().filter(Launch::is_gateway) else { return Step::Unchanged };
        if launch.mark().is_none() {
            return Step::Left(BY_HAND);
        }
        let (count, value) = match (launch.position("--"), launch.value("--url")) {
            (Some(at), _) => (at + 2, launch.args.get(at + 1).copied()),
            (None, url) => (launch.args.len(), url.filter(|_| launch.has_only_own_headers())),
        };
        let Some(value) = value.filter(|_| edits.splice_args(launch.holder, launch.program, count, &[]).is_some())
        else {
            return Step::Left(UNUSUAL);
        };
        edits.set(&launch.program.1, value);
        if launch.position("--").is_none() {
            edits.rename(&launch.program.0, "url");
            self.node.get("type").into_iter().for_each(|kind| edits.set(kind, self.client.http_type()));
            self.node.entry("env").into_iter().for_each(|(key, _)| edits.rename(key, self.client.headers_key()));
        }
        Step::Changed("unwrap")
    }

    /// Its headers become variables of the same names, so their values stay where they were and out of arguments.
    fn wrap_url(&self, gateway: &Gateway, edits: &mut Edits) -> Step {
        let Some((anchor, url)) = self.node.entry("url").and_then(|entry| Some((entry, entry.1.scalar()?))) else {
            return Step::Left(if self.node.get("command").is_some() { UNUSUAL } else { "it has no command or URL" });
        };
        let (kind, headers) = (self.node.get("type"), self.node.entry(self.client.headers_key()));
        let names: Vec<_> = headers.iter().flat_map(|(_, headers)| named(headers)).map(|(name, _)| name).collect();
        let parsed = Url::parse(url).ok();
        let is_local = parsed.as_ref().is_some_and(is_loopback);
        if kind
            .and_then(Node::scalar)
            .map_or(url.trim_end_matches('/').ends_with("/sse"), |kind| matches!(kind, "sse" | "ws"))
        {
            return Step::Left("it does not speak streamable HTTP");
        }
        if BEYOND_HEADERS.iter().any(|key| self.node.get(key).is_some()) {
            return Step::Left("the client does more for it than send fixed headers");
        }
        if url.contains(['?', '@', '$', '{']) || parsed.is_none() {
            return Step::Left("its URL may hold a secret, which a list of processes would show");
        }
        if names.len() > 1 && headers.is_some_and(|(key, _)| edits.is_dotted(key)) {
            return Step::Left("its headers are dotted keys: write them as one table");
        }
        if !is_local && names.is_empty() && !gateway.takes_any_url {
            return Step::Left(
                "the client may sign in to it, which the gateway cannot; if it needs no sign-in, pass --any-url",
            );
        }
        let header_flags = names.into_iter().flat_map(|name| ["--header".into(), name.into()]).collect();
        edits.rename(&anchor.0, "command");
        edits.set(&anchor.1, &gateway.binary);
        edits.splice_args(
            self.node,
            anchor,
            0,
            &[self.flags(gateway), vec!["--url".into(), url.into()], header_flags].concat(),
        );
        kind.into_iter().for_each(|kind| edits.set(kind, "stdio"));
        headers.into_iter().for_each(|(key, _)| edits.rename(key, "env"));
        Step::Changed("wrap")
    }

    fn flags(&self, gateway: &Gateway) -> Vec<String> {
        let own = ["proxy", "mcp", "--name", &gateway.systems.of(self.name), MANAGED].map(str::to_owned);
        own.into_iter().chain(gateway.credentials.clone()).collect()
    }
}

impl<'a> Launch<'a> {
    pub fn is_gateway(&self) -> bool {
        self.args.starts_with(&["proxy", "mcp"]) && self.is_assent()
    }

    pub fn is_advisor(&self) -> bool {
        self.is_assent() && self.args.first() == Some(&"mcp")
    }

    /// Its name in the policy, if it is a gateway.
    pub fn system(&self) -> Option<&'a str> {
        let joined = || self.args.iter().find_map(|arg| arg.strip_prefix("--name="));
        self.value("--name").or_else(joined).filter(|_| self.is_gateway())
    }

    fn is_assent(&self) -> bool {
        self.command.rsplit('/').next().is_some_and(|name| name.starts_with("assent"))
            || std::env::current_exe().is_ok_and(|own| own == std::path::Path::new(self.command))
    }

    fn position(&self, flag: &str) -> Option<usize> {
        self.args.iter().position(|arg| *arg == flag)
    }

    fn value(&self, flag: &str) -> Option<&'a str> {
        self.args.get(self.position(flag)? + 1).copied()
    }

    /// Whether `env` holds the headers and nothing else. Any other variable would be sent to the server as one.
    fn has_only_own_headers(&self) -> bool {
        let flagged =
            self.args.windows(2).filter_map(|pair| if let ["--header", name] = pair { Some(*name) } else { None });
        flagged.eq(self.holder.get("env").into_iter().flat_map(named).map(|(name, _)| name))
    }

    /// Where [`MANAGED`] stands among the gateway's own flags.
    fn mark(&self) -> Option<usize> {
        self.args.iter().take_while(|arg| **arg != "--").position(|arg| *arg == MANAGED)
    }

    fn repoint(&self, gateway: &Gateway, edits: &mut Edits) -> Step {
        let Some(before) = self.mark().map(|at| at + 1) else { return Step::Left(BY_HAND) };
        let stands = |flags: &&Vec<String>| self.args.iter().skip(before).take(flags.len()).eq(flags.iter());
        let is_ours = gateway.replaces.iter().chain([&gateway.credentials]).any(|flags| stands(&flags));
        let mut step = if is_ours { Step::Unchanged } else { Step::Left("it is wrapped, and keeps a key of its own") };
        if self.command != gateway.binary {
            edits.set(&self.program.1, &gateway.binary);
            step = Step::Changed("update");
        }
        if let Some(old) = gateway.replaces.iter().find(stands).filter(|old| **old != gateway.credentials) {
            let flags: Vec<_> =
                self.args.iter().take(before).map(|arg| (*arg).to_owned()).chain(gateway.credentials.clone()).collect();
            edits.splice_args(self.holder, self.program, before + old.len(), &flags);
            step = Step::Changed("update");
        }
        step
    }
}
