//! `rye-lilux console`: the person's view in a browser, served from this program.

mod actions;
mod guard;
mod jobs;
mod pages;
mod parameters;
mod request;

use std::{
    io::{IsTerminal, Write},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use lilux::{Call, Client, Code, ConsolePort, Error, Kernel, Result};
use parking_lot::Mutex;
use rye::overview::Activity;

use self::{actions::Outcomes, guard::Guard, jobs::Jobs};

const MAX_CONNECTIONS: usize = 128;
/// What the audit log calls it.
const NAME: &str = "console";

struct Console {
    kernel: Kernel,
    guard: Guard,
    activity: Mutex<Activity>,
    jobs: Jobs,
    outcomes: Outcomes,
}

/// The person at the browser. A question for them is stored, and comes up on a page.
struct Visitor;

impl Client for Visitor {
    fn name(&self) -> String {
        NAME.into()
    }
}

impl Console {
    fn call(&self) -> Call {
        self.kernel.begin(Arc::new(Visitor))
    }

    fn offer_link(&self, opens: bool) {
        let link = self.guard.new_link();
        let _ = writeln!(std::io::stdout(), "{link}");
        // A browser that runs in the terminal would hold this thread.
        opens.then(|| std::thread::spawn(move || webbrowser::open(&link)));
    }
}

async fn answer(State(console): State<Arc<Console>>, request: Request) -> Response {
    let response = match console.guard.admit(request).await {
        Ok(request) => {
            let work = move || {
                if request.is_post { actions::perform(&request, &console) } else { pages::show(&request, &console) }
            };
            tokio::task::spawn_blocking(work)
                .await
                .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        }
        Err(response) => *response,
    };
    guard::with_policy(response)
}

/// Serves until the process is told to stop.
pub(crate) fn serve(address: &str, opens: bool, kernel: Kernel) -> Result<()> {
    let failed =
        |error: std::io::Error| Error::new(Code::Failed, format!("The console cannot start: {error}"), "Try again.");
    let port = ConsolePort::open(address, kernel.library().places())?;
    kernel.work_in_background();
    let (guard, (activity, jobs, outcomes)) =
        (Guard::new(port.listener.local_addr().map_err(failed)?), Default::default());
    let console = Arc::new(Console { kernel, guard, activity, jobs, outcomes });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()
        .map_err(failed)?;
    let served = runtime.block_on(async {
        port.listener.set_nonblocking(true)?;
        let (listener, stop) = (tokio::net::TcpListener::from_std(port.listener.try_clone()?)?, lilux_http::Signals::new()?);
        console.offer_link(opens);
        let is_attended = std::io::stdin().is_terminal();
        eprintln!("This link opens the console once. {}Ctrl-C stops it.", if is_attended { "Enter prints another, and " } else { "" });
        if !port.is_shielded {
            eprintln!("On this system, a tool with the whole network can reach this port. Without the link it gets nothing there.");
        }
        let (waiting, warming) = (console.clone(), console.clone());
        is_attended.then(|| std::thread::spawn(move || std::io::stdin().lines().map_while(Result::ok).for_each(|_| waiting.offer_link(false))));
        // The pages that need these report what goes wrong.
        std::thread::spawn(move || (warming.activity.lock().catch_up(warming.call().library()).is_ok(), warming.call().index().context_cost().is_ok()));
        let routes = Router::new().fallback(answer).with_state(console);
        lilux_http::serve(listener, routes, Some(MAX_CONNECTIONS), stop, Duration::from_secs(5)).await;
        Ok(())
    });
    runtime.shutdown_background();
    served.map_err(failed)
}
