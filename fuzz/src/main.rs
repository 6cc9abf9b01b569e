//! libFuzzer targets for the parsers that this project wrote. `.ci/fuzz` runs them, and `FUZZ_TARGET` names one.
//!
//! Where a target reads several kinds of file, an input's first byte chooses the kind. Nobody is there to approve
//! anything, so nothing runs and no request is sent.
#![no_main]
#![allow(clippy::unwrap_used, reason = "a fuzzer fails by panicking")]

mod text;
mod wire;

use std::sync::{Arc, LazyLock};

use ed25519_dalek::SigningKey;
use lilux::{Builder, Client, Draft, Kernel, Signature, Space};
use rye_format::{
    FileTypes,
    archive::{self, Files},
    release::{self, Name, Release},
    signature,
};
use serde_json::{Value, json};

struct Nobody;

impl Client for Nobody {
    fn name(&self) -> String {
        "fuzzer".into()
    }
}

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());
static TYPES: LazyLock<FileTypes> = LazyLock::new(FileTypes::bundled);
static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::from_bytes(&[7; 32]));
static KERNEL: LazyLock<Kernel> = LazyLock::new(|| {
    Builder::new("fuzz").extend(rye::register).extend(smith::register).policy(rye::Trust::default()).build().unwrap()
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&KERNEL); }, |input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let one_of = |names: &[&'static str]| names[usize::from(*choice) % names.len()];
    match TARGET.as_str() {
        "directive" => item(one_of(&["directives/f/x.md", "knowledge/f/x.md"]), bytes),
        "yaml" => item("tools/f/x.yaml", bytes),
        "script" => item(one_of(&["tools/f/x.sh", "tools/f/x.py", "tools/f/x.js", "tools/f/x.ts"]), bytes),
        "api" => source(one_of(&["api.yaml", "api.json"]), bytes),
        "settings" => source(one_of(&["mcp.json", "config.toml", "config.yaml"]), bytes),
        "interface" => source(one_of(&["x.sh", "x.js"]), bytes),
        "release" => published(*choice, bytes),
        "text" => text::check(*choice, &String::from_utf8_lossy(bytes)),
        "wire" => wire::check(*choice, bytes),
        other => panic!("There is no target `{other}`."),
    }
});

/// The file is read, its signature line is judged and written, and it is validated and planned, which fills its
/// placeholders.
fn item(path: &str, bytes: &[u8]) {
    let draft = Draft::new(Space::User, "f", [(path.into(), bytes.into())].into());
    let call = KERNEL.begin(Arc::new(Nobody)).preview(draft).unwrap();
    let Ok(item) = call.library().find(None, "f/x", None) else { return };
    assert_ne!(call.library().signature(&item), Signature::Valid);
    let _ = rye::declared_packages(item.text());
    let inputs = call.library().define(&item).ok().and_then(|definition| definition.input_schema).unwrap_or_default();
    let names = inputs["properties"].as_object().into_iter().flatten();
    let given: Value = names.map(|(name, _)| (name, "{input:a} $é")).collect();
    let _ = call.tool("execute", json!({"item_id": "f/x", "parameters": given, "dry_run": true}));
    let _ = signature::sign(&item, &signature::unsigned_text(&item, &TYPES), &KEY, &TYPES);
}

/// The Smith reads the file, as it does before `add`.
fn source(name: &str, bytes: &[u8]) {
    std::fs::write(name, bytes).unwrap();
    let arguments = json!({"item_id": "smith/inspect_interface", "parameters": {"target": name}});
    let _ = KERNEL.begin(Arc::new(Nobody)).tool("execute", arguments);
}

/// Anyone can sign what they publish, so the archive gets a good signature. It is the input, or holds it as a manifest.
fn published(choice: u8, bytes: &[u8]) {
    let (kind, id) = [("tool", "f/x"), ("directive", "f/x"), ("extension", "f")][usize::from(choice) % 3];
    let packed = (choice % 6 == 5).then(|| archive::pack(&Files::from([("manifest.yaml".into(), bytes.into())])));
    let bytes = packed.as_deref().unwrap_or(bytes);
    let signed = Release::sign(Name::new("a", kind, id).unwrap(), &release::version("1.0.0").unwrap(), bytes, &KEY);
    if let Ok(contents) = signed.open(bytes, &TYPES) {
        assert_eq!(archive::unpack(&archive::pack(&contents.files)).unwrap(), contents.files);
    }
}
