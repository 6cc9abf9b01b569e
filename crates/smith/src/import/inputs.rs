//! Values that a source declares and a person must give: a client's inputs, a plugin's or a bundle's options, and the
//! variables of the MCP Registry.

use lilux::Result;
use serde_json::Value;

use super::{Import, Importer, secrets};
use crate::{clip, wrong};

/// A value that only the person has.
#[derive(Debug, Clone, Copy)]
pub struct Wanted<'a> {
    /// A variable's name.
    pub name: &'a str,
    /// What the source says of it, if anything.
    pub about: &'a str,
    /// Whether it must not be shown as it is typed.
    pub is_secret: bool,
}

pub(super) struct Input {
    name: String,
    about: String,
    /// A list stands for several arguments.
    default: Vec<String>,
    choices: Vec<String>,
    is_secret: bool,
    is_required: bool,
    is_list: bool,
}

impl Input {
    /// The formats spell the same facts in different ways. `is_required` holds unless it says otherwise.
    pub(super) fn of(id: &str, declared: &Value, is_required: bool) -> Self {
        let flag = |keys: &[&str]| keys.iter().find_map(|key| declared[key].as_bool());
        let list = |value: &Value| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
                .iter()
                .filter(|one| !one.is_null())
                .map(lilux::json::plain)
                .collect()
        };
        let is_plain = crate::pattern!("^[A-Z_][A-Za-z0-9_]*$").is_match(id);
        Self {
            name: if is_plain { id.into() } else { secrets::variable_name(id) },
            about: clip(declared["description"].as_str().or(declared["title"].as_str()).unwrap_or_default(), 200),
            default: list(&declared["default"]),
            choices: list(&declared["choices"]),
            is_secret: flag(&["isSecret", "is_secret", "sensitive", "password"])
                .unwrap_or_else(|| lilux::is_secret_name(id)),
            is_required: flag(&["isRequired", "is_required", "required"]).unwrap_or(is_required),
            is_list: flag(&["multiple", "isRepeated"]).unwrap_or(false),
        }
    }

    /// Its value, or a placeholder for that. There are none if it is optional and not given.
    /// What the person answers goes into the recipe, so that an update does not ask again.
    pub(super) fn values(&self, import: &mut Import, importer: &Importer<'_>) -> Result<Vec<String>> {
        let (name, vault) = (&self.name, importer.call.library().vault(importer.space, &import.name));
        let is_named = import.recipe.secrets.contains(name);
        if !import.recipe.env.contains_key(name)
            && !is_named
            && !self.is_secret
            && self.is_required
            && self.default.is_empty()
            && !vault.has(name)
        {
            let choices =
                if self.choices.is_empty() { String::new() } else { format!(" One of: {}.", self.choices.join(", ")) };
            let about = format!("{}{choices}", self.about);
            let mut answer = (importer.ask)(Wanted { name, about: &about, is_secret: false }).ok_or_else(|| {
                wrong(
                    format!("It needs a value for {name}. {about}").trim(),
                    format!("Give it with --env {name}=VALUE, or in `env`."),
                )
            })?;
            secrets::of_variable(name, &mut answer, &mut import.secrets);
            import.recipe.env.insert(name.clone(), answer);
        }
        if let Some(given) = import.recipe.env.get_mut(name) {
            if self.is_secret && !given.contains("${") {
                *given = secrets::keep(name, given, &mut import.secrets);
            } else if !self.choices.is_empty() && !self.choices.contains(given) && !given.contains("${") {
                return Err(wrong(
                    format!("{name} cannot be {given:?}."),
                    format!("Give one of: {}.", self.choices.join(", ")),
                ));
            }
            let parts = || std::env::split_paths(given).map(|part| part.to_string_lossy().into()).collect();
            return Ok(if self.is_list && !given.contains("${") { parts() } else { vec![given.clone()] });
        }
        if is_named || (self.is_required && self.default.is_empty()) {
            import.about.insert(name.clone(), self.about.clone());
            return Ok(vec![format!("${{{name}}}")]);
        } else if self.default.is_empty() {
            import.unset.push(name.clone());
        }
        Ok(self.default.clone())
    }
}
