//! The command line's commands and options.

use std::{io::IsTerminal, path::PathBuf};

use clap::{Args, Parser, Subcommand};

use crate::{extensions, grants, setup, show::log, terminal::Answering};

/// An MCP server for a signed, searchable library of directives, tools and knowledge.
///
/// With no command, it serves MCP on standard input and output.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Arguments {
    /// The project's folder; repeat it to let the server's tools read more [default: the nearest folder with .ai/ in the working folder's repository, else the working folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) project: Vec<PathBuf>,
    /// Take the server's own variables from the project's .ai/.env too
    #[arg(long, global = true)]
    pub(crate) project_env: bool,
    /// The user space [default: $USER_SPACE, else ~/.ai]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) user_space: Option<PathBuf>,
    /// The folder of keys, approvals and logs [default: $XDG_STATE_HOME/rye]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// Show all of a question's changes, and not only their summary
    #[arg(long, global = true)]
    pub(crate) diff: bool,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve MCP on standard input and output, or MCP and UTCP over HTTP
    Serve {
        /// Listen here, behind the bearer token RYE_HTTP_TOKEN: MCP at /mcp, a UTCP manual at /utcp
        #[arg(long, value_name = "ADDR")]
        http: Option<String>,
        /// Also answer to this name in Host and Origin, as behind a proxy
        #[arg(long, value_name = "NAME", requires = "http")]
        allow_host: Vec<String>,
    },
    /// Add this server to a client's settings
    Setup(setup::Setup),
    /// Say what waits for you and what is broken, with the command for each
    Status(Format),
    /// Show an item or an extension: what it may do, and how it is doing
    Show {
        /// An item's id, or an extension's name
        id: String,
        /// Where items of several kinds have that id: directive, tool or knowledge
        #[arg(long = "type", value_name = "KIND")]
        kind: Option<String>,
        /// Show all of its text, or all of its items
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show what ran, from every client
    Log(log::Options),
    /// Serve the local web console, and print its one-time link
    Console {
        /// Listen at this port of this machine [default: a free one]
        #[arg(long, value_name = "ADDR")]
        addr: Option<String>,
        /// Do not open the link in a browser
        #[arg(long)]
        no_open: bool,
    },
    /// Check the installation, and give the remedy for what is amiss
    Doctor,
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Drive a real server in a temporary project, and show each call
    Tour,
    /// Install an item from a registry, with all that it needs
    Pull(Pull),
    /// Bring what was pulled from a registry to its lockfiles
    Sync {
        /// Move to the newest versions that the other items can work with
        #[arg(long)]
        update: bool,
        /// The space [default: the project]
        #[arg(long, value_parser = ["project", "user"])]
        to: Option<String>,
        /// Approve what it asks; this too needs a terminal
        #[arg(long)]
        yes: bool,
    },
    /// Run a directive to its end, as a thread if it has steps for a model
    Run(Run),
    /// Make one call of one of the five tools, and print its result
    Call {
        /// search, load, execute, sign or help
        tool: String,
        /// The arguments, as a JSON object
        #[arg(default_value = "{}")]
        json: String,
        /// Approve what the call asks, such as a publish; this too needs a terminal
        #[arg(long)]
        yes: bool,
    },
    /// Show what an item asks for, or the changes that it made and that are held, then record your answer
    Approve {
        /// An item's id, an extension's name, or a folder's absolute path [default: all that is waiting]
        id: Option<String>,
        /// Approve without asking; this too needs a terminal
        #[arg(long)]
        yes: bool,
        /// With --yes: approve any version with these permissions, for a tool under development
        #[arg(long, requires = "yes")]
        any_version: bool,
        /// With --yes: approve only what changes nothing; an extension's other tools then ask at each call
        #[arg(long, requires = "yes", conflicts_with = "any_version")]
        read_only: bool,
        /// With held changes, also grant their folders from now on
        #[arg(long)]
        always: bool,
    },
    /// Grant an item or an extension more than it declares, with no edit or reinstall
    Allow {
        /// An item's id, or an extension's name
        id: String,
        #[command(flatten)]
        grant: grants::Grant,
        /// Grant it without asking; this too needs a terminal
        #[arg(long)]
        yes: bool,
    },
    /// Withdraw an item's approvals and grants, or only the grants that the options name
    Revoke {
        /// An item's id, an extension's name, or a folder's absolute path
        id: String,
        #[command(flatten)]
        grant: grants::Grant,
        /// Nothing is asked, so this changes nothing
        #[arg(long, hide = true)]
        yes: bool,
    },
    /// Turn an item, or all of an extension's, off for every client, so that it is neither found nor run
    Disable {
        /// Its id
        id: String,
    },
    /// Turn an item on again
    Enable {
        /// Its id
        id: String,
    },
    /// Trust an author's key, or show your own
    Trust {
        /// A public key, or a file that holds one
        key: Option<String>,
    },
    /// Keep secrets for tools
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Turn a script, an MCP server, an API or skills into library tools
    Add(Box<extensions::Add>),
    /// Search the MCP Registry for a server to add
    Find {
        /// Words of its name or its description
        #[arg(required = true)]
        query: Vec<String>,
        /// The most servers to show
        #[arg(long, default_value_t = 50, value_name = "COUNT")]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Show the installed extensions
    List(Format),
    /// Read an extension's source again, show what changed, and install it
    Update {
        /// The extension, or EXTENSION/SKILL to give options to one skill alone [default: all]
        name: Option<String>,
        #[command(flatten)]
        options: Box<extensions::Options>,
    },
    /// Remove an extension
    Remove {
        /// Its name
        name: String,
        /// Nothing is asked, so this changes nothing
        #[arg(long, hide = true)]
        yes: bool,
    },
    /// Show and free the packages, models and caches that nothing uses
    Clean {
        /// Free them without asking; this too needs a terminal
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Bring the search index and its vectors up to date
    Index {
        /// Read every item again
        #[arg(long)]
        rebuild: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum SecretCommand {
    /// Store a secret read from standard input
    Set {
        /// The name by which tools ask for it
        name: String,
        /// Store it for this extension alone
        #[arg(long, value_name = "NAME")]
        extension: Option<String>,
    },
    /// Show the names of the stored secrets, and what uses each
    List(Format),
    /// Remove a stored secret
    Remove {
        /// Its name
        name: String,
        /// Remove this extension's own
        #[arg(long, value_name = "NAME")]
        extension: Option<String>,
        /// Nothing is asked, so this changes nothing
        #[arg(long, hide = true)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct Format {
    /// Print one JSON document
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 3 waiting for a person, 4 over a limit, 130 interrupted")]
pub(crate) struct Run {
    /// Its id
    pub(crate) directive: String,
    /// One of its inputs; a value that is not text is JSON
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = input)]
    pub(crate) inputs: Vec<(String, String)>,
    /// For its model's steps, such as anthropic or ollama [default: by the settings]
    #[arg(long)]
    pub(crate) provider: Option<String>,
    /// For its model's steps [default: by its tier]
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// Go on with a run that stopped; no finished step is repeated
    #[arg(long, value_name = "ID", conflicts_with_all = ["inputs", "provider", "model"])]
    pub(crate) resume: Option<String>,
    /// Approve what it asks; this too needs a terminal
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Pull {
    /// OWNER/ID, or OWNER/ID@VERSION
    pub(crate) item: String,
    /// Where several kinds have that id
    #[arg(long = "type", value_parser = ["directive", "tool", "knowledge", "extension"])]
    pub(crate) kind: Option<String>,
    /// Its address [default: $RYE_REGISTRY_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) registry: Option<String>,
    /// The space to install it in [default: the project]
    #[arg(long, value_parser = ["project", "user"])]
    pub(crate) to: Option<String>,
    /// Replace an edited item, or one of another origin; a copy of yours is kept
    #[arg(long)]
    pub(crate) overwrite: bool,
    /// A changed key that its author has confirmed
    #[arg(long, value_name = "KEY")]
    pub(crate) accept_key: Option<String>,
    /// Approve what it asks; this too needs a terminal
    #[arg(long)]
    yes: bool,
}

fn input(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

impl Command {
    /// How its questions are answered.
    pub(crate) fn answering(&self) -> Answering {
        let unless = |yes: bool, otherwise| {
            if yes { Answering::Yes { any_version: false, read_only: false } } else { otherwise }
        };
        match self {
            &Self::Approve { yes: true, any_version, read_only, .. } => Answering::Yes { any_version, read_only },
            Self::Approve { yes, .. }
            | Self::Allow { yes, .. }
            | Self::Clean { yes, .. }
            | Self::Setup(setup::Setup { yes, .. }) => unless(*yes, Answering::Interactively),
            Self::Call { yes, .. } => unless(*yes, Answering::Never),
            Self::Run(Run { yes, .. }) | Self::Pull(Pull { yes, .. }) | Self::Sync { yes, .. } => {
                unless(*yes, if std::io::stdin().is_terminal() { Answering::Interactively } else { Answering::Never })
            }
            Self::Add(add) => add.options.answering(),
            Self::Update { options, .. } => options.answering(),
            _ => Answering::Never,
        }
    }
}
