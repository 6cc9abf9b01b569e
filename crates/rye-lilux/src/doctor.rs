//! `rye-lilux doctor`: what works on this machine, and the remedy for what does not.

use std::sync::Arc;

use lilux::{Call, Kernel, Library, Result, Sandbox, Signature, reply::SearchType};
use rye::{Shadow, operator, registry::Account};

use crate::{terminal::Terminal, wording::hint};

const SHOWN: usize = 10;

enum Finding {
    Well(String),
    /// Something is missing or waiting, and the rest works. With the remedy.
    Note(String, String),
    Fault(String, String),
}
use Finding::{Fault, Note, Well};

/// Returns whether nothing is at fault.
pub(crate) fn run(kernel: &Kernel, person: &Arc<Terminal>) -> bool {
    type Check = fn(&Call) -> Result<Vec<Finding>>;
    let checks: [(&str, Check); 11] = [
        ("folders", folders),
        ("settings", settings),
        ("clients", clients),
        ("sandbox", sandbox),
        ("programs", programs),
        ("keyring", keyring),
        ("signing", signing),
        ("registry", registry),
        ("search", search),
        ("items", items),
        ("approvals", approvals),
    ];
    let (call, mut is_well) = (kernel.begin(person.clone()), true);
    for (topic, check) in checks {
        for finding in check(&call).unwrap_or_else(|error| vec![Fault(error.to_string(), error.hint().into())]) {
            is_well &= !matches!(finding, Fault(..));
            let (mark, text) = match finding {
                Well(fact) => ("ok", fact),
                Note(fact, remedy) => ("note", format!("{fact}\n→ {}", hint(&remedy, call.library()))),
                Fault(fact, remedy) => ("FAULT", format!("{fact}\n→ {}", hint(&remedy, call.library()))),
            };
            let text = lilux::visible(&text).replace('\n', &format!("\n{:17}", ""));
            person.tell(&format!("{mark:6}{topic:11}{text}"));
        }
    }
    is_well
}

/// The first few, a line each.
fn some(heading: &str, entries: impl IntoIterator<Item = String>) -> Option<String> {
    let entries = Vec::from_iter(entries);
    let lines: String = entries.iter().take(SHOWN).map(|entry| format!("\n  {entry}")).collect();
    (!entries.is_empty()).then(|| format!("{heading} ({}):{lines}", entries.len()))
}

fn folders(call: &Call) -> Result<Vec<Finding>> {
    let (library, places) = (call.library(), call.library().places());
    let mut found = vec![match library.project() {
        Some(project) => {
            Well(format!("The project is {}, and the user space {}.", project.display(), places.user.display()))
        }
        None => Note(
            "There is no project here, only the user space.".into(),
            "Run this in one, or with --project DIR.".into(),
        ),
    }];
    for (folder, variable) in [(&places.state, "--state"), (&places.cache, "XDG_CACHE_HOME")] {
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
        let probe = tempfile::tempfile_in(nearest).and_then(|mut file| std::io::Write::write_all(&mut file, b"x"));
        let remedy = format!("Make room there, mend its permissions, or name another with {variable}.");
        found
            .extend(probe.err().map(|error| Fault(format!("{} cannot be written: {error}", folder.display()), remedy)));
    }
    found.extend(library.state().check().err().map(|error| Fault(error.to_string(), error.hint().into())));
    Ok(found)
}

fn settings(call: &Call) -> Result<Vec<Finding>> {
    let faults = call.library().check_settings();
    if !faults.is_empty() {
        return Ok(faults.iter().map(|fault| Fault(fault.to_string(), fault.hint().into())).collect());
    }
    if let idle @ [_, ..] = &call.library().idle_patterns()?[..] {
        let remedy = "Compare them with the ids that `search` gives. They hold for items that come later.";
        return Ok(vec![Note(format!("These patterns in `tools` match no item: {idle:?}."), remedy.into())]);
    }
    let path = call.library().places().user.join("config.yaml");
    Ok(vec![Well(if path.exists() { format!("{} can be read.", path.display()) } else { "The defaults.".into() })])
}

fn clients(call: &Call) -> Result<Vec<Finding>> {
    let setup = |client: &str| format!("rye-lilux setup {client}");
    let check = |(client, file, command): (String, std::path::PathBuf, String)| match which::which(&command) {
        Ok(_) => Well(format!("{client} has this server, in {}.", file.display())),
        Err(_) => Fault(format!("{} starts {command}, which is not there.", file.display()), setup(&client)),
    };
    let found = Vec::from_iter(crate::setup::found(call.library()).into_iter().map(check));
    Ok(if found.is_empty() {
        vec![Note("No client's usual file has this server.".into(), setup("CLIENT"))]
    } else {
        found
    })
}

fn signing(call: &Call) -> Result<Vec<Finding>> {
    Ok(vec![Well(match operator::existing_key(call)? {
        Some(key) => format!("Your public key is {key}"),
        None => "The first `sign` makes a key.".into(),
    })])
}

fn registry(call: &Call) -> Result<Vec<Finding>> {
    if call.library().secrets().variable("RYE_REGISTRY_URL").is_none() {
        return Ok(Vec::new());
    }
    let (url, account) = rye::registry::check(call)?;
    let account = if let Account::LoggedIn { account, .. } = &account { account } else { "not logged in" };
    Ok(vec![Well(format!("{url:?} answers. You are {account}."))])
}

fn sandbox(_: &Call) -> Result<Vec<Finding>> {
    let Sandbox { confines, landlock_abi, namespaces, .. } = Sandbox::here();
    let how = if landlock_abi > 0 { format!("Landlock ABI {landlock_abi}") } else { "Seatbelt".into() };
    Ok(vec![match (confines, namespaces) {
        (true, true) => Well(format!(
            "Full: {how}, with namespaces, so writes are held for review and lists of hosts are enforced."
        )),
        (true, false) => Note(
            format!(
                "Partial: {how}. A write to the project needs a grant, and a tool that needs one host or a port of its own asks for the whole network."
            ),
            namespaces_remedy(),
        ),
        (false, _) => Note(
            "None: every tool needs your approval, and runs with your rights.".into(),
            "Use Linux 5.13 or later with Landlock turned on. On Windows, use WSL 2.".into(),
        ),
    }])
}

/// The one-time step that gives this program user namespaces, by what keeps them from it.
fn namespaces_remedy() -> String {
    let is = |setting: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|text| text.trim() == value)
    };
    let sysctl = |line: &str| {
        format!("Run once: echo {line} | sudo tee /etc/sysctl.d/60-user-namespaces.conf && sudo sysctl --system")
    };
    if !cfg!(target_os = "linux") {
        "Only Linux can do more. Grant a tool its folders with `allow`.".into()
    } else if std::env::var_os("LILUX_NAMESPACES").is_some_and(|value| value == "0") {
        "Unset LILUX_NAMESPACES, which turns user namespaces off for this program.".into()
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        let program = std::env::current_exe().unwrap_or_default();
        let profile = format!("abi <abi/4.0>, profile rye-lilux {program:?} flags=(unconfined) {{ userns, }}");
        let (quoted, file) = (shlex::try_quote(&profile).unwrap_or_default(), "/etc/apparmor.d/rye-lilux");
        format!(
            "AppArmor restricts user namespaces. Run once: echo {quoted} | sudo tee {file} && sudo apparmor_parser -r {file}"
        )
    } else if is("kernel/unprivileged_userns_clone", "0") {
        sysctl("kernel.unprivileged_userns_clone=1")
    } else if is("user/max_user_namespaces", "0") {
        sysctl("user.max_user_namespaces=15000")
    } else {
        "Allow user namespaces. For Docker, start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined, which loosens the container's own confinement.".into()
    }
}

fn programs(call: &Call) -> Result<Vec<Finding>> {
    let wanted: [(&str, &[&str], &str); 5] = [
        ("RYE_PYTHON", &["python3", "python"], "Python tools"),
        ("RYE_NODE", &["node", "nodejs"], "JavaScript tools"),
        ("RYE_SHELL", &["bash", "sh"], "shell tools"),
        ("", &["uv"], "Python dependencies and uvx servers"),
        ("", &["npm"], "npx servers"),
    ];
    let check = |(variable, names, purpose): (&str, &[&str], &str)| {
        let chosen =
            Some(variable).filter(|name| !name.is_empty()).and_then(|name| call.library().secrets().variable(name));
        match (chosen.as_ref().map(which::which), names.iter().find_map(|name| which::which(name).ok())) {
            (Some(Err(_)), _) => Fault(format!("{variable} names no program."), "Mend it, or unset it.".into()),
            (Some(Ok(path)), _) | (None, Some(path)) => Well(format!("{} for {purpose}.", path.display())),
            (None, None) => {
                Note(format!("There is no {}, so no {purpose}.", names[0]), "Install it, on the client's PATH.".into())
            }
        }
    };
    Ok(wanted.map(check).into())
}

fn keyring(call: &Call) -> Result<Vec<Finding>> {
    let file = call.library().places().user.join(".env");
    Ok(vec![match call.library().secrets().has_keyring() {
        true => Well("Secrets go to the OS keyring.".into()),
        false => Note(
            format!("None answers, so secrets go to {}, which only you can read.", file.display()),
            "Start or unlock a keyring, such as gnome-keyring.".into(),
        ),
    }])
}

fn search(call: &Call) -> Result<Vec<Finding>> {
    let (status, index) = (call.index().status()?, call.library().spell_command(&["index"]));
    let (items, method) = (status.items, status.method);
    let model = match (method.search_type, method.notice, method.warning) {
        (SearchType::Hybrid, ..) if status.items_with_vectors == items => Well("By keyword and by meaning.".into()),
        (SearchType::Keyword, None, None) => Well("By keyword only, as EMBEDDING_MODEL has it.".into()),
        (.., Some(cause)) => Note(cause, format!("Then: {index}")),
        _ => Note("By keyword only, until the model and the vectors are there.".into(), index),
    };
    Ok(vec![Well(format!("The index has {items} items.")), model])
}

fn not_runnable(library: &Library) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (kind, space) in
        library.kinds().flat_map(|kind| [lilux::Space::Project, lilux::Space::User].map(|space| (kind, space)))
    {
        for item in library.list(kind.name(), space)?.iter().filter_map(|listed| library.open(listed).ok()) {
            let standing = library.signature(&item);
            found.extend((standing != Signature::Valid).then(|| format!("{} ({space}) is {standing}", item.id())));
        }
    }
    Ok(found)
}

fn items(call: &Call) -> Result<Vec<Finding>> {
    let library = call.library();
    let hides = |Shadow { id, source, shadows, .. }: &Shadow| format!("{id} ({source}) hides the {shadows} one");
    let sign = library.spell_command(&["call", "sign", r#"{"item_id": "ID"}"#]);
    let found = [
        (some("Unreadable or ignored", call.index().problems()?), "Mend or rename each.".to_owned()),
        (
            some("Shadowing", rye::shadowing(library)?.iter().map(hides)),
            "If that is not meant, rename or delete it.".into(),
        ),
        (some("Not runnable", not_runnable(library)?), format!("Read each, then: {sign}")),
    ];
    let found = Vec::from_iter(found.into_iter().filter_map(|(fact, remedy)| Some(Note(fact?, remedy))));
    Ok(if found.is_empty() {
        vec![Well("All can be read and are signed, and none hides another.".into())]
    } else {
        found
    })
}

fn approvals(call: &Call) -> Result<Vec<Finding>> {
    let (library, pending) = (call.library(), operator::open_questions(call)?);
    let waiting =
        pending.iter().filter(|open| open.project.as_deref() == library.project()).map(|open| format!("{:?}", open.id));
    let changed =
        rye::extension::Installed::all(library)?.into_iter().filter(|extension| extension.is_outdated(library));
    Ok(vec![match some(
        "Waiting for you",
        waiting.chain(changed.map(|extension| format!("{:?}, changed upstream", extension.name()))),
    ) {
        Some(fact) => Note(fact, library.spell_command(&["approve"])),
        None => Well("Nothing is waiting.".into()),
    }])
}
