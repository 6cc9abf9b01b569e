//! `docker run` and `podman run`. The engine's client cannot be confined, since its socket is all-powerful. So the
//! container is the only wall, and its options must not open it.

use std::path::Path;

use lilux::{Code, Error, Result};
use serde_json::json;

use super::{Launcher, stem};
use crate::{
    import::{Import, server::Server},
    pattern,
};

/// The first start may download the image.
const STARTUP_SECONDS: u32 = 300;
const SWITCHES: &str = "--interactive --tty --rm --init --read-only --quiet --no-healthcheck --sig-proxy --detach --disable-content-trust --oom-kill-disable";
const VALUED: &str = "-e --env --env-file -v --volume --mount --tmpfs -w --workdir -u --user --name --pull --platform --entrypoint \
    --network --net --add-host --dns -h --hostname -p --publish --expose -l --label -m --memory --memory-swap --shm-size --cpus \
    --pids-limit --ulimit --cap-drop --security-opt --log-driver --log-opt --stop-timeout --stop-signal --restart -a --attach";

/// The folder of this machine that a mount gives the container.
fn mounted<'a>(option: &str, value: &'a str) -> Option<&'a str> {
    match option {
        "-v" | "--volume" => value.split_once(':').map(|(source, _)| source),
        "--mount" => value.split(',').find_map(|part| part.strip_prefix("source=").or(part.strip_prefix("src="))),
        _ => None,
    }
}

impl Launcher {
    pub(super) fn container(&mut self, server: &mut Server, base: &Path, import: &mut Import) -> Result<()> {
        let (engine, mut words) = (stem(&server.command[0]), server.command[1..].iter().cloned().peekable());
        self.args
            .extend(words.next_if(|word| word == "container").into_iter().chain(words.next_if(|word| word == "run")));
        let mut breach =
            (self.args.last().is_none_or(|word| word != "run")).then(|| "a command other than `run`".to_owned());
        while let Some(word) = words.next_if(|word| breach.is_none() && word.starts_with('-')) {
            let (option, attached) =
                word.split_once('=').map_or((&*word, None), |(option, value)| (option, Some(value.to_owned())));
            if !VALUED.split(' ').any(|known| known == option) {
                let is_harmless =
                    SWITCHES.split(' ').any(|known| known == option) || pattern!("^-[itq]+$").is_match(option);
                breach = (!is_harmless).then(|| format!("the option {option:?}"));
                self.args.push(word);
                continue;
            }
            let mut value = attached.or_else(|| words.next()).unwrap_or_default();
            if ["-e", "--env"].contains(&option) {
                // Anyone on the machine can read a command line, so a secret goes by the environment.
                match value.clone().split_once('=') {
                    Some((name, secret)) if secret.contains("${") => {
                        (_, value) = (server.env.insert(name.into(), secret.into()), name.into())
                    }
                    Some(_) => {}
                    None => _ = server.env.entry(value.clone()).or_insert_with(|| format!("${{{value}:-}}")),
                }
            }
            let source = mounted(option, &value).map(|source| base.join(source));
            let is_engine = source.is_some_and(|source| {
                Path::new("/var/run/").starts_with(&source)
                    || source.starts_with("/run")
                    || source.starts_with("/var/run")
                    || source.extension().is_some_and(|end| end == "sock")
            });
            if is_engine
                || value.contains("volume-opt")
                || (option == "--security-opt" && !value.starts_with("no-new-privileges"))
            {
                breach = Some(format!("{:?}", format!("{option} {value}")));
            }
            self.args.extend([option.to_owned(), value]);
        }
        let image = words.peek().and_then(|image| image.split('@').next()?.rsplit('/').next()?.split(':').next());
        self.names.extend(image.map(String::from));
        self.args.extend(words);
        if !import.recipe.unconfined {
            let cause = format!(
                "A server that `{engine}` starts cannot be confined here: the engine's socket is all-powerful."
            );
            if let Some(breach) = breach {
                let hint = "Use the server's npx or uvx package, or add it with --unconfined.";
                return Err(Error::new(
                    Code::Denied,
                    format!("{cause} With {breach}, its container may not hold it either."),
                    hint,
                ));
            } else if !import.recipe.containers {
                let hint = "To rely on its container, add --containers. Otherwise use its npx or uvx package, or --unconfined.";
                return Err(Error::new(Code::Denied, cause, hint));
            }
            import.caveats.push("Only its container holds it, with the mounts and the network of its command.".into());
        }
        server.config.entry("startup_timeout").or_insert(json!(STARTUP_SECONDS));
        (self.command, self.is_container) = (Some(server.command[0].clone()), true);
        self.cwd.get_or_insert_with(|| base.into());
        Ok(())
    }
}
