//! Which files hold secrets, as far as their names tell.

use std::{ffi::OsStr, path::Path};

use lilux_sandbox::PACKAGE_FOLDERS;
use wildmatch::WildMatch;

/// These count in installed packages too. The others are test data there, which the package may need.
const EVERYWHERE: [&str; 2] = [".env*", ".npmrc"];
const IN_A_PROJECT: [&str; 44] = [
    "*.env",
    ".dev.vars*",
    ".flaskenv",
    ".pypirc",
    ".netrc",
    "_netrc",
    ".git-credentials",
    ".pgpass",
    ".my.cnf",
    ".htpasswd",
    ".dockercfg",
    ".vault-token",
    ".vault_pass*",
    ".secrets*",
    "*.secret",
    "*.secrets",
    "secrets.json",
    "secrets.y*ml",
    "secrets.toml",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "client_secret*.json",
    "*service?account*.json",
    "local.settings.json",
    "kubeconfig",
    "*.tfvars",
    "*.tfstate",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "*.key",
    "*.pem",
    "*.p8",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "*.jks",
    "*.keystore",
    "*.kdbx",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];
/// Clients' and programs' settings that hold tokens, by the folder that they lie in.
const IN_A_FOLDER: [(&str, &str); 7] = [
    (".vscode", "mcp.json"),
    (".cursor", "mcp.json"),
    (".claude", "settings.local.json"),
    (".codex", "config.toml"),
    (".gemini", "settings.json"),
    (".zed", "settings.json"),
    (".docker", "config.json"),
];
/// Every file below one of these counts.
const FOLDERS: [&str; 7] = [".env", ".envs", ".secrets", ".ssh", ".aws", ".gnupg", ".kube"];
/// A file with one of these between its dots shows others what to fill in.
const TEMPLATES: [&str; 8] = ["example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];
const COPIES: [&str; 7] = ["bak", "backup", "old", "orig", "save", "tmp", "copy"];
/// Vim keeps the text of `NAME` in `.NAME` with one of these endings.
const OF_VIM: [&str; 4] = [".swp", ".swo", ".swn", ".un~"];

/// What the files of one folder have in common.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Setting {
    folder: String,
    is_in_package: bool,
    is_in_secret_folder: bool,
}

impl Setting {
    /// That of `folder`, which lies directly in this one.
    pub(super) fn enter(&self, folder: &Path) -> Self {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_virtual_environment = || name == ".env" && folder.join("pyvenv.cfg").is_file();
        Self {
            is_in_package: self.is_in_package || PACKAGE_FOLDERS.contains(&&*name),
            is_in_secret_folder: self.is_in_secret_folder || (FOLDERS.contains(&&*name) && !is_virtual_environment()),
            folder: name,
        }
    }

    /// Whether a file of this name, or the one that it is a copy of, is usually one of secrets.
    pub(super) fn holds_secrets(&self, name: &OsStr) -> bool {
        static PATTERNS: std::sync::LazyLock<Vec<WildMatch>> = std::sync::LazyLock::new(|| {
            EVERYWHERE.iter().chain(&IN_A_PROJECT).map(|name| WildMatch::new(name)).collect()
        });
        let name = name.to_string_lossy().to_lowercase();
        let of_vim = OF_VIM.iter().find_map(|end| name.strip_suffix(end));
        if let Some(edited) = of_vim.filter(|edited| edited.starts_with('.')) {
            return [edited, &edited[1..]].iter().any(|name| self.holds_secrets(name.as_ref()));
        }
        // Emacs saves the text of `NAME` in `#NAME#`.
        let name = name.trim_matches('#');
        let copied = name.rsplit_once('.').filter(|(_, end)| COPIES.contains(&end.trim_end_matches(char::is_numeric)));
        let name = copied.map_or(name.trim_end_matches('~'), |(original, _)| original);
        let patterns = if self.is_in_package { &PATTERNS[..EVERYWHERE.len()] } else { &PATTERNS[..] };
        self.is_in_secret_folder
            || IN_A_FOLDER.contains(&(&self.folder, name))
            || patterns.iter().any(|pattern| pattern.matches(name))
    }
}

pub(crate) fn is_template(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split(['.', '-', '_']).skip(1).any(|part| TEMPLATES.contains(&part))
}

/// Whether it is named as a file of variables is, such as `.env.production`, and is no template.
pub fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    (name.starts_with(".env.") || name.ends_with(".env")) && !is_template(path)
}

/// Whether `path`, a file or a folder below `top`, has a name that secrets go by. A template has.
pub(crate) fn has_secret_name(path: &Path, top: &Path) -> bool {
    let mut folders: Vec<_> = path.ancestors().skip(1).take_while(|folder| *folder != top).collect();
    folders.reverse();
    let setting = folders.into_iter().fold(Setting::default(), |setting, folder| setting.enter(folder));
    setting.holds_secrets(path.file_name().unwrap_or_default()) || setting.enter(path).is_in_secret_folder
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_secrets_from_source_and_packages() {
        let is_secret =
            |path: &str| has_secret_name(&Path::new("/p").join(path), Path::new("/p")) && !is_template(path.as_ref());
        let secret = "#.env# c/.server.key.swp .npmrc.swp .env a/.ENV.local prod.env .npmrc c/server.key .ssh/x .envs/.live/db id_rsa.bak .vscode/mcp.json.backup2 .zed/settings.json node_modules/a/.env";
        let plain = ".env.example a/.env.local.sample env.py id_rsa.pub src/secrets/mod.rs mcp.json node_modules/a/test.key keys.ts";
        secret.split(' ').for_each(|path| assert!(is_secret(path), "{path}"));
        plain.split(' ').for_each(|path| assert!(!is_secret(path), "{path}"));
    }
}
