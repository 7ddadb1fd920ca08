#[macro_use]
mod output;

mod admin;
mod advisor;
mod args;
mod authorities;
mod dev;
mod doctor;
mod files;
mod log;
mod logging;
mod policy;
mod proxy;
mod remote;
mod serve;
mod setup;
mod tools;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use assent_protocol::printable;
use clap::{CommandFactory, Parser, Subcommand};

use output::Output;

/// A decision makes about a hundred small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The gate between an AI agent and its tools.
///
/// Admin commands read ASSENT_URL, ASSENT_TENANT and ASSENT_ADMIN_KEY. If none is set, they use `assent dev`.
#[derive(Parser)]
#[command(name = "assent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything on this machine, with a private Postgres and an example policy
    Dev(dev::Args),
    /// Run the service in production
    Serve(serve::Args),
    /// Check, try, test and publish policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Put the policy in front of a server, with no code
    #[command(subcommand)]
    Proxy(proxy::Command),
    /// See what a server's tools could do, and which of them the policy does not describe
    #[command(subcommand)]
    Tools(tools::Command),
    /// Put the gateway in front of the servers in your MCP clients' configs
    Setup(setup::Args),
    /// Check each link from your MCP clients to the service
    Doctor,
    /// Verify a verdict against a call, and use it up
    Verify(verify::Args),
    /// Run the advisor: an MCP server that lets a model in an editor ask before it acts
    Mcp(advisor::Args),
    #[command(flatten)]
    Admin(admin::Command),
    /// Follow, export, verify and prove the log
    #[command(subcommand)]
    Log(log::Command),
    /// Make or change the key that secrets are stored under
    #[command(subcommand)]
    MasterKey(serve::MasterKeyCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// A fault that has been shown already.
#[derive(Debug)]
struct Reported;

/// The command cannot be run as it was given.
#[derive(Debug)]
struct Usage(String);

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    if error.is::<output::ReaderLeft>() {
        return ExitCode::SUCCESS;
    }
    if !error.is::<Reported>() {
        note!("error: {}", format!("{error:#}").lines().map(printable).collect::<Vec<_>>().join("\n"));
    }
    if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

fn run(Cli { command, json }: Cli) -> Result<()> {
    let out = Output { json };
    let mut runtime = match command {
        Command::Dev(_) | Command::Serve(_) if std::thread::available_parallelism()?.get() > 1 => {
            tokio::runtime::Builder::new_multi_thread()
        }
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    runtime.enable_all().build()?.block_on(async {
        match command {
            Command::Dev(args) => dev::run(args).await,
            Command::Serve(args) => serve::run(args).await,
            Command::Policy(command) => policy::run(command, out).await,
            Command::Proxy(command) => proxy::run(command).await,
            Command::Tools(command) => tools::run(command, out).await,
            Command::Setup(args) => setup::run(args, out),
            Command::Doctor => doctor::run(out).await,
            Command::Verify(args) => verify::run(args, out).await,
            Command::Mcp(args) => advisor::run(args),
            Command::Admin(command) => admin::run(command, out).await,
            Command::Log(command) => log::run(command, out).await,
            Command::MasterKey(command) => serve::master_key(command).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "assent", &mut script);
                output::raw(&script)
            }
        }
    })
}

impl std::fmt::Display for Reported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("see above")
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Reported {}
impl std::error::Error for Usage {}
