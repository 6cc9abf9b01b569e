//! Puts a server together, and serves it.

mod background;
mod web;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

pub use self::web::HttpServer;
use crate::{
    Call, Client, Context, Disk, Library, Object, Places, Policy, Result, Secrets, disk::Projects, library::Shared,
    mcp, primitives, runtime::RUNTIME, search, tools,
};

/// The source of what an extension is written against, so that it can be read from the program itself.
fn bundle_api(context: &mut Context) {
    macro_rules! bundle {
        ($($path:literal),*) => { $(context.bundle(concat!("api/lilux/", $path), include_bytes!(concat!("../", $path)));)* };
    }
    bundle!("lib.rs", "request.rs", "reply.rs", "server/mod.rs", "library/mod.rs", "library/draft.rs");
    bundle!(
        "execution/mod.rs",
        "execution/call.rs",
        "execution/client.rs",
        "execution/context.rs",
        "execution/exit.rs"
    );
    bundle!("execution/kind.rs", "execution/policy.rs", "execution/primitive.rs");
    lilux_core::API.iter().for_each(|(name, text)| context.bundle(&format!("api/lilux/{name}"), text.as_bytes()));
}

/// Collects extensions and options for a [`Kernel`].
pub struct Builder {
    name: &'static str,
    context: Context,
    policy: Option<Arc<dyn Policy>>,
    projects: Vec<PathBuf>,
    project_env: bool,
    folders: (Option<PathBuf>, Option<PathBuf>),
}

impl Builder {
    /// Starts a server called `name`.
    ///
    /// Call this first in `main`, before arguments are parsed or threads are started. The kernel
    /// supervises each tool with a fresh copy of the program, and such a copy never returns from here.
    pub fn new(name: &'static str) -> Self {
        lilux_sandbox::take_over_if_warden();
        let (policy, projects, project_env, folders) = Default::default();
        let builder = Self { name, context: Context::new(tools::DISPATCH), policy, projects, project_env, folders };
        builder
            .extend(|context| context.reserve(web::TOKEN))
            .extend(bundle_api)
            .extend(|context| context.settings("limits", |library| library.limits().map(drop)))
            .extend(|context| context.settings("sandbox", |library| library.sandbox_settings().map(drop)))
            .extend(|context| context.settings("tools", |library| library.rules().map(drop)))
            .extend(primitives::register)
            .extend(search::register)
    }

    /// Adds an extension.
    pub fn extend(mut self, register: impl FnOnce(&mut Context)) -> Self {
        register(&mut self.context);
        self
    }

    /// Installs the policy. Without one, nothing is executed or signed.
    pub fn policy(mut self, policy: impl Policy + 'static) -> Self {
        self.policy = Some(Arc::new(policy));
        self
    }

    /// Names the folders that tools may read without approval. The first is the default project.
    /// With none, it is the nearest folder with `.ai/` in the working folder's repository, or else the working folder.
    pub fn projects(mut self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        self.projects.extend(folders);
        self
    }

    /// Lets the default project's `.ai/.env` supply the server's own variables.
    pub fn project_env(mut self, allowed: bool) -> Self {
        self.project_env = allowed;
        self
    }

    /// Puts the user space or the state folder elsewhere than the environment says.
    pub fn folders(mut self, user_space: Option<PathBuf>, state: Option<PathBuf>) -> Self {
        self.folders = (user_space, state);
        self
    }

    /// Checks the parts. No item is read until a call needs it.
    pub fn build(self) -> Result<Kernel> {
        let Self { name, context, policy, projects, project_env, folders: (user, state) } = self;
        let (contents, extensions) = context.finish(policy)?;
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false);
        let _ = log.with_max_level(tracing::Level::WARN).try_init();

        let places = Places::new(user, state)?;
        let mut projects = projects.iter().map(|folder| places.project(folder)).collect::<Result<Vec<_>>>()?;
        let given = projects.len().max(1);
        let launch = places.project(Path::new(".")).unwrap_or_default();
        projects.push(launch.map(|folder| crate::repository::launch_project(&folder, &places)));
        let projects = Projects {
            default: projects[0].clone(),
            remote: projects[..given].iter().flatten().cloned().collect(),
            named: projects.into_iter().flatten().collect(),
        };
        let project_env = projects.default.as_ref().filter(|_| project_env).map(|project| project.join(".ai/.env"));
        let secrets = Secrets::new(places.user.join(".env"), project_env);
        let disk = Disk::new(places, projects, secrets, contents.reserved.clone());
        let shared = Shared::new(name, contents).with_service(extensions).with_service(search::State::default());
        Ok(Kernel(Library::new(shared, disk)))
    }
}

/// A server. Clones share everything.
#[derive(Clone)]
pub struct Kernel(Library);

impl Kernel {
    /// Serves MCP on standard input and output until the client leaves.
    pub fn serve_stdio(self) -> Result<()> {
        self.work_in_background();
        RUNTIME.block_on(mcp::serve_stdio(self.offer()))
    }

    fn offer(&self) -> Arc<mcp::Offer> {
        let tools = tools::definitions(&self.0);
        mcp::Offer { library: self.0.clone(), instructions: tools::instructions, tools }.into()
    }

    /// Prepares for later calls. It is for a process that lives long enough to use that, as a server does.
    pub fn work_in_background(&self) {
        background::start(&self.begin(Arc::new(mcp::Reader)));
    }

    /// Makes one call of one of the five tools, and returns what a client would get: one JSON
    /// object, redacted and capped, whose `status` is `"error"` if the call failed. Images and
    /// the like are in `media`, as MCP content blocks.
    pub fn call(&self, tool: &str, arguments: Object, client: Arc<dyn Client>) -> Value {
        self.call_and_send(tool, arguments, client, |result| result)
    }

    /// The same for a result that must still be passed on. If the process dies before `send` returns,
    /// an equal call finds a directive's finished steps, and does not run them again.
    pub fn call_and_send<T>(
        &self,
        tool: &str,
        arguments: Object,
        client: Arc<dyn Client>,
        send: impl FnOnce(Value) -> T,
    ) -> T {
        self.begin(client).serve(tool, arguments).hand_over(send)
    }

    /// The library in the default project.
    pub fn library(&self) -> Library {
        self.0.afresh()
    }

    /// A call context in the default project, for a program's own commands.
    pub fn begin(&self, client: Arc<dyn Client>) -> Call {
        Call::new(self.0.afresh(), client)
    }
}
