//! The parameters of `smith/generate_rune`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Rune;

/// Give a draft extension a service - a hardened, rootless Podman Quadlet container unit from an image, in a coven (a
/// systemd target). Promotion installs it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["extension", "image"]))]
pub(crate) struct Service {
    pub(super) extension: String,
    /// With its registry, such as registry.example.com/team/app:1.2
    image: String,
    /// Tags for what it provides, such as vision.ocr
    #[schemars(length(max = 32))]
    capabilities: Vec<String>,
    /// Default: the first word of the first tag, else the extension's name
    coven: String,
    /// Tells an extension's services apart
    #[serde(default = "first_name")]
    #[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"))]
    pub(super) name: String,
    description: String,
    /// Arguments for the image's entry point
    command: Vec<String>,
    env: BTreeMap<String, String>,
    /// PORT or PORT:CONTAINER_PORT, on 127.0.0.1
    #[schemars(extend("items" = {"type": ["string", "integer"]}))]
    ports: Vec<Value>,
    /// NAME:/target, or /host/path:/target, which is read-only without :rw
    volumes: Vec<String>,
    /// gpu, a path in /dev, or a CDI name
    devices: Vec<String>,
    /// Names, given as variables. The person stores the values
    secrets: Vec<String>,
    /// Names, given as /run/secrets/NAME
    secret_files: Vec<String>,
    /// A command in the container that succeeds while it is well
    health: Vec<String>,
    /// UID or UID:GID in the container
    user: String,
    /// Needed only for a service with no ports
    pub(super) network: Option<bool>,
    /// Let it write to its image's files
    writable: bool,
    #[schemars(range(min = 16, max = 16_777_216))]
    memory_mb: Option<u32>,
}

fn first_name() -> String {
    "main".into()
}

impl Service {
    pub(super) fn rune(&self) -> Rune {
        let given = self.clone();
        Rune {
            rune_version: 0,
            image: given.image,
            description: given.description,
            capabilities: given.capabilities,
            coven: given.coven,
            command: given.command,
            env: given.env,
            ports: given.ports,
            volumes: given.volumes,
            devices: given.devices,
            secrets: given.secrets,
            secret_files: given.secret_files,
            health: given.health,
            user: given.user,
            network: given.network.unwrap_or(false),
            writable: given.writable,
            memory_mb: given.memory_mb.unwrap_or(0),
        }
    }
}
