//! The worker's side: QuickJS, with no way out but lines on its standard streams.
//!
//! Each script gets a runtime of its own. The engine's interrupt does not reach into its built-in
//! functions, so time is the server's to keep, by killing this process.

use std::io::{BufRead, Write};

use rquickjs::{Context, Ctx, Function, Object, Promise, Runtime, Value, context::EvalOptions};

use super::message::{Failed, Job};

pub(super) const MEMORY_MB: u64 = 256;
const STACK_BYTES: usize = 900 << 10;
const PRELUDE: &str = include_str!("prelude.js");
const EXACT_JSON: &str = include_str!("../../library/tools/runtimes/node/exact.mjs");

fn send(line: String) {
    if writeln!(std::io::stdout().lock(), "{line}").is_err() {
        std::process::exit(0);
    }
}

fn receive() -> String {
    std::io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_else(|| std::process::exit(0))
}

pub(super) fn serve() {
    loop {
        // The runtime is made while the server has nothing for us, and dropped after the answer.
        let Ok(runtime) = Runtime::new() else { return };
        runtime.set_memory_limit((MEMORY_MB as usize) << 20);
        runtime.set_max_stack_size(STACK_BYTES);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|context, promise, reason, is_handled| {
            let note = context.globals().get::<_, Function>("__rejected");
            if note.and_then(|note| note.call::<_, ()>((promise, reason, is_handled))).is_err() {
                context.catch();
            }
        })));
        let Ok(context) = Context::full(&runtime) else { return };
        context.with(|context| {
            let outcome = prepare(&context).and_then(|host| run(&context, &host, &receive()));
            send(outcome.unwrap_or_else(|error| failure(&context, &error)));
        });
    }
}

fn named(name: &str) -> EvalOptions {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(name.into()));
    options
}

fn prepare<'js>(context: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let ask = |line: String| {
        send(line);
        receive()
    };
    let sleep = |milliseconds: f64| std::thread::sleep(std::time::Duration::from_millis(milliseconds as u64));
    // The helper is evaluated as an expression, so that its name is not among the script's globals.
    let json = format!("({})()", EXACT_JSON.replacen("export ", "", 1));
    let json: Object = context.eval_with_options(json, named("json"))?;
    let functions = (
        Function::new(context.clone(), send)?,
        Function::new(context.clone(), ask)?,
        Function::new(context.clone(), sleep)?,
        json,
    );
    context.eval_with_options::<Function, _>(PRELUDE, named("prelude"))?.call(functions)
}

fn run<'js>(context: &Ctx<'js>, host: &Object<'js>, job: &str) -> rquickjs::Result<String> {
    let job: Job = serde_json::from_str(job).map_err(|_| rquickjs::Error::Unknown)?;
    // The wrapper shares the code's first line, so that errors give the right line numbers.
    let source = format!("(async function () {{{}\n}})", job.code.replace('\0', "\\0"));
    let compile = |source: &str| context.eval_with_options::<Value, _>(source, named("script"));
    let as_typescript = || rye_format::strip_types(&source).ok().filter(|code| *code != source);
    // TypeScript is rarely valid JavaScript, but `call<Row>(id)` is: two comparisons.
    let has_type_arguments = source.match_indices(">(").any(|(at, _)| !source[..at].ends_with(['=', ' ']));
    let body = match compile(&has_type_arguments.then(as_typescript).flatten().unwrap_or_else(|| source.clone())) {
        Err(_) if let Some(code) = as_typescript() => {
            context.catch();
            compile(&code)
        }
        compiled => compiled,
    }?;
    let running: Promise = host.get::<_, Function>("start")?.call((body, job.params.to_string(), job.folders))?;
    loop {
        match running.finish() {
            Err(rquickjs::Error::WouldBlock) if host.get::<_, Function>("wake")?.call::<_, bool>(())? => {}
            Err(rquickjs::Error::WouldBlock) => {
                return Ok(Failed::line("It waits for a promise that nothing will ever settle.".into(), None));
            }
            result => return result,
        }
    }
}

/// For what the prelude cannot catch: a syntax error, or a lack of memory to report with.
fn failure(context: &Ctx<'_>, error: &rquickjs::Error) -> String {
    let thrown = context.catch();
    let field = |name: &str| thrown.as_object()?.get::<_, String>(name).ok();
    let message = match (field("name"), field("message")) {
        (Some(name), Some(message)) => format!("{name}: {message}"),
        _ if error.is_exception() => "InternalError: out of memory".into(),
        _ => error.to_string(),
    };
    Failed::line(message, field("stack"))
}
