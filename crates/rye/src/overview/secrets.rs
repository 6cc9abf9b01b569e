//! The stored secrets, and who uses each. No value is ever told.

use std::{collections::BTreeSet, path::PathBuf};

use lilux::{Call, Code, Error, Result, Space, StoredSecret};
use serde::Serialize;

use super::Census;
use crate::{
    bundle::Installed,
    trust::{audit, grants},
};

/// One stored secret.
#[derive(Debug, Serialize)]
pub struct Secret {
    /// The name by which tools ask for it.
    pub name: String,
    /// The extension whose own it is. `None` is a shared one, unless it `is_elsewhere`.
    pub extension: Option<String>,
    /// Whether it is the own secret of an extension in another project.
    pub is_elsewhere: bool,
    /// The file that has it. `None` is the OS keyring.
    pub file: Option<PathBuf>,
    /// The extensions and items, in this project and the user space, that get it.
    pub used_by: BTreeSet<String>,
    /// Whether this process has a variable of its name, which comes first.
    pub is_in_environment: bool,
    #[serde(skip)]
    stored: StoredSecret,
}

/// All of them, by name.
pub fn secrets(call: &Call) -> Result<Vec<Secret>> {
    let (library, stored) = (call.library(), call.library().auth_store().list()?);
    // Each is a user, the scope in which its own secrets would be, and the name of a secret.
    let mut uses = Vec::new();
    for space in Space::ALL.into_iter().filter(|_| !stored.is_empty()) {
        for (user, names) in Census::of(space, call)?.secrets {
            let scope = library.vault(space, user.split('/').next().unwrap_or_default()).scope();
            uses.extend(names.into_keys().map(|name| (user.clone(), scope.clone(), name)));
        }
    }
    let extensions = Installed::all(library)?;
    let scope_of = |extension: &Installed| library.vault(extension.space(), extension.name()).scope();
    for grant in grants::all(library)? {
        let scope =
            extensions.iter().find(|extension| grant.id.split('/').next() == Some(extension.name())).and_then(scope_of);
        uses.extend(
            grant
                .permissions
                .into_iter()
                .flat_map(|granted| granted.secrets)
                .map(|name| (grant.id.clone(), scope.clone(), name)),
        );
    }
    let describe = |secret: &StoredSecret| {
        let has_own = |scope: &Option<String>| {
            scope.is_some() && stored.iter().any(|other| (&other.name, &other.scope) == (&secret.name, scope))
        };
        let gets_it =
            |scope: &Option<String>| if secret.scope.is_some() { *scope == secret.scope } else { !has_own(scope) };
        let owner = extensions.iter().find(|extension| secret.scope.is_some() && scope_of(extension) == secret.scope);
        Secret {
            name: secret.name.clone(),
            extension: owner.map(|extension| extension.name().into()),
            is_elsewhere: secret.scope.is_some() && owner.is_none(),
            file: secret.file.clone(),
            used_by: uses
                .iter()
                .filter(|(_, scope, name)| *name == secret.name && gets_it(scope))
                .map(|(user, ..)| user.clone())
                .collect(),
            is_in_environment: secret.scope.is_none() && std::env::var_os(&secret.name).is_some(),
            stored: secret.clone(),
        }
    };
    let mut all = Vec::from_iter(stored.iter().map(describe));
    all.sort_by(|a, b| (&a.name, &a.extension).cmp(&(&b.name, &b.extension)));
    Ok(all)
}

/// Stores a secret for all, or for one extension alone. Returns the file that has it, if no keyring does.
pub fn set_secret(name: &str, value: &str, extension: Option<&str>, call: &Call) -> Result<Option<PathBuf>> {
    let (library, value) = (call.library(), value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
    let file = match extension.map(|extension| Installed::find(extension, None, library)).transpose()? {
        Some(owner) => library.vault(owner.space(), owner.name()).store(name, value),
        None => library.auth_store().store(name, value),
    }?;
    crate::trust::failures::forget_lack_of(name, library).unwrap_or_else(|error| call.warn(error));
    audit::append(audit::Event::done("store_secret", "secret", name, None, None), call);
    Ok(file)
}

/// Removes an extension's own secret, or else the shared one, or else the only one of that name. Returns what it was.
pub fn remove_secret(name: &str, extension: Option<&str>, call: &Call) -> Result<Secret> {
    let (library, mut named) = (call.library(), secrets(call)?);
    named.retain(|secret| secret.name == name);
    let exact = named.iter().position(|secret| secret.extension.as_deref() == extension && !secret.is_elsewhere);
    let Some(at) = exact.or((extension.is_none() && named.len() == 1 && !named[0].is_elsewhere).then_some(0)) else {
        return Err(match named.iter().find_map(|secret| secret.extension.as_deref()) {
            Some(owner) if extension.is_none() => {
                let hint =
                    format!("Name one: {}", library.spell_command(&["secret", "remove", name, "--extension", owner]));
                Error::new(Code::Ambiguous, format!("Several extensions have their own {name}."), hint)
            }
            _ => {
                let hint = format!("This lists those that are: {}", library.spell_command(&["secret", "list"]));
                let whose = extension.map(|extension| format!(" for {extension:?}")).unwrap_or_default();
                Error::new(Code::NotFound, format!("No secret {name:?} is stored{whose} here."), hint)
            }
        });
    };
    library.auth_store().remove(&named[at].stored)?;
    audit::append(audit::Event::done("remove_secret", "secret", name, None, None), call);
    Ok(named.swap_remove(at))
}
