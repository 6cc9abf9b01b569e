//! `rye-lilux secret`.

use std::io::{IsTerminal, Read};

use lilux::{Call, Code, Error, Library, Result};
use rye::{
    extension::Installed,
    overview::{self, Secret},
};

use crate::screen::{one_line, table};

const MAX_BYTES: usize = 1 << 16;

pub(crate) fn set_from_input(name: &str, extension: Option<&str>, call: &Call) -> Result<Vec<String>> {
    // A wrong name must not cost the person their typing.
    extension.map(|extension| Installed::find(extension, None, call.library())).transpose()?;
    let value = if std::io::stdin().is_terminal() {
        rpassword::prompt_password(format!("Value of {name}: "))
    } else {
        std::io::read_to_string(std::io::stdin().take(MAX_BYTES as u64 + 1))
    };
    let value = value.map_err(|error| Error::io("read", "standard input".as_ref(), &error))?;
    if value.len() > MAX_BYTES {
        let message = format!("The value is longer than {} KiB, so it was not stored.", MAX_BYTES >> 10);
        return Err(Error::new(Code::TooLarge, message, "Keep it in a file, and let the tool read that."));
    }
    set(name, &value, extension, call)
}

pub(crate) fn set(name: &str, value: &str, extension: Option<&str>, call: &Call) -> Result<Vec<String>> {
    let library = call.library();
    let mut lines = vec![match overview::set_secret(name, value, extension, call)? {
        None => format!("Stored {name} in the OS keyring."),
        Some(file) => format!("No keyring is available, so {name} is in {}, which only you can read.", file.display()),
    }];
    if extension.is_none() {
        lines.extend(
            std::env::var_os(name).map(|_| format!("{name} is also set in the environment, which comes first.")),
        );
        let owners = Installed::all(library)?
            .into_iter()
            .filter(|extension| library.vault(extension.space(), extension.name()).has_own(name));
        lines.extend(owners.map(|extension| {
            format!("{0} has its own {name}. To replace that, add --extension {0}.", extension.name())
        }));
    }
    Ok(lines)
}

/// Whose it is.
pub(crate) fn owner(secret: &Secret) -> &str {
    secret.extension.as_deref().unwrap_or(if secret.is_elsewhere { "another project" } else { "all" })
}

pub(crate) fn users(secret: &Secret) -> String {
    const NAMED: usize = 8;
    let more = secret.used_by.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let all = Vec::from_iter(secret.used_by.iter().take(NAMED).cloned().chain(more));
    if all.is_empty() { "nothing here".into() } else { all.join(", ") }
}

pub(crate) fn listed(all: &[Secret], library: &Library) -> Vec<String> {
    if all.is_empty() {
        return vec![format!(
            "No secret is stored. To store one: {}",
            library.spell_command(&["secret", "set", "NAME"])
        )];
    }
    let row = |secret: &Secret| {
        [secret.name.as_str(), owner(secret), if secret.file.is_some() { ".env" } else { "keyring" }, &users(secret)]
            .map(one_line)
    };
    let hidden = all.iter().filter(|secret| secret.is_in_environment);
    let mut lines = table(["NAME", "FOR", "IN", "USED BY"], all.iter().map(row));
    lines.extend(hidden.map(|secret| format!("{} is also set in the environment, which comes first.", secret.name)));
    lines
}

pub(crate) fn removed(secret: &Secret) -> Vec<String> {
    let whose =
        secret.extension.as_ref().map(|extension| format!(", the own secret of {extension},")).unwrap_or_default();
    let place = secret.file.as_ref().map_or("the OS keyring".into(), |file| file.display().to_string());
    let mut lines = vec![format!("Removed {}{whose} from {place}.", secret.name)];
    lines.extend((!secret.used_by.is_empty()).then(|| {
        format!("It was used by {}. A server that is running keeps it until it stops.", one_line(&users(secret)))
    }));
    lines.extend(secret.is_in_environment.then(|| format!("{} is still set in the environment.", secret.name)));
    lines
}
