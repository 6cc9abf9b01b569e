//! Puts a server together.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::Value;
use tokio::runtime::Runtime;

use crate::{
    Call, Client, Code, Context, Error, Library, Object, Places, Policy, Result, Secrets,
    execution::Recent,
    library::{Listings, Parsed},
    mcp, primitives, search, secret_files, settings, tools,
};

/// glibc keeps freed memory in a cache for each thread until the thread ends. Threads that lingered
/// would make a busy server grow by tens of megabytes.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(20);

/// Drives sockets, pipes and timers. The work of calls happens on other threads.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(1).thread_stack_size(8 << 20).thread_keep_alive(IDLE_THREAD_LIFE);
    runtime.enable_all().build().expect("a runtime can be started")
});

/// Collects extensions and options for a [`Kernel`].
pub struct Builder {
    name: &'static str,
    context: Context,
    policy: Option<Box<dyn Policy>>,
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
        let builder = Self { name, context: Context::new(), policy, projects, project_env, folders };
        builder
            .extend(|context| context.reserve(crate::web::TOKEN))
            .extend(crate::extension::bundle_api)
            .extend(|context| {
                context.settings("limits", |library| library.settings::<settings::Limits>("limits").map(drop))
            })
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
        self.policy = Some(Box::new(policy));
        self
    }

    /// Names the folders that tools may read without approval. The first is the default project.
    /// With none, it is the working folder.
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
        if let Some(clash) = context.clashes.first() {
            return Err(Error::new(Code::Failed, format!("`{clash}` is registered twice."), "Rename one of them."));
        }
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false);
        let _ = log.with_max_level(tracing::Level::WARN).try_init();

        let places = Places::new(user, state)?;
        let mut projects = projects.iter().map(|folder| places.project(folder)).collect::<Result<Vec<_>>>()?;
        let given = projects.len().max(1);
        projects.push(places.project(Path::new(".")).unwrap_or_default());
        let default_project = projects[0].clone();
        let own_env = default_project.as_ref().filter(|_| project_env).map(|project| project.join(".ai/.env"));
        Ok(Kernel(Arc::new(Parts {
            name,
            secrets: Secrets::new(places.user.join(".env"), own_env),
            listings: Listings::new(&context.bundle),
            parsed: Parsed::default(),
            search: search::State::default(),
            recent: Recent::default(),
            secret_files: secret_files::Projects::default(),
            is_server: false.into(),
            swept: Once::new(),
            remote_projects: projects[..given].iter().flatten().cloned().collect(),
            named_projects: projects.into_iter().flatten().collect(),
            default_project,
            context,
            policy,
            places,
        })))
    }
}

/// A server. Clones share everything.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) name: &'static str,
    pub(crate) context: Context,
    pub(crate) policy: Option<Box<dyn Policy>>,
    pub(crate) places: Places,
    pub(crate) default_project: Option<PathBuf>,
    pub(crate) named_projects: Vec<PathBuf>,
    /// Those that a call over HTTP may name.
    pub(crate) remote_projects: Vec<PathBuf>,
    pub(crate) secrets: Secrets,
    pub(crate) listings: Listings,
    pub(crate) parsed: Parsed,
    pub(crate) search: search::State,
    pub(crate) recent: Recent,
    pub(crate) secret_files: secret_files::Projects,
    pub(crate) is_server: AtomicBool,
    /// Whether this process has removed what crashed ones left behind.
    pub(crate) swept: Once,
}

impl Kernel {
    /// Serves MCP on standard input and output until the client leaves.
    pub fn serve_stdio(self) -> Result<()> {
        self.work_in_background();
        RUNTIME.block_on(mcp::serve_stdio(self))
    }

    /// For a server, which lives long enough to use what is prepared for it.
    pub(crate) fn work_in_background(&self) {
        self.0.is_server.store(true, Ordering::Relaxed);
        self.0.search.work_in_background();
        // The first call would do this too, and reports what goes wrong.
        let library = Library::new(self.clone(), None);
        RUNTIME.spawn_blocking(move || library.recover());
        if self.0.policy.is_some() {
            RUNTIME.spawn(lilux_sandbox::stand_by());
        }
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
        tools::answer(tool, arguments, &self.begin(client)).hand_over(send)
    }

    /// A call context in the default project, for a program's own commands.
    pub fn begin(&self, client: Arc<dyn Client>) -> Call {
        let library = Library::new(self.clone(), self.0.default_project.clone());
        Call::new(library, client)
    }
}
