//! A libFuzzer target for the parsers that this project wrote, through the public API. `.ci/fuzz` runs it.
//!
//! An input's first byte chooses the kind of file. It is read, its signature line is judged, and it
//! is validated and planned, which fills its placeholders. Nothing runs.
#![no_main]
#![allow(clippy::unwrap_used, reason = "a fuzzer fails by panicking")]

use std::sync::{Arc, LazyLock};

use lilux::{Builder, Client, Draft, Kernel, Signature, Space};
use serde_json::json;

const PATHS: [&str; 6] =
    ["directives/f/x.md", "tools/f/x.yaml", "tools/f/x.sh", "tools/f/x.py", "tools/f/x.js", "knowledge/f/x.md"];

struct Nobody;

impl Client for Nobody {
    fn name(&self) -> String {
        "fuzzer".into()
    }
}

static KERNEL: LazyLock<Kernel> =
    LazyLock::new(|| Builder::new("fuzz").extend(rye::register).policy(rye::Trust::default()).build().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let files = [(PATHS[usize::from(*choice) % PATHS.len()].into(), bytes.into())].into();
    let call = KERNEL.begin(Arc::new(Nobody)).preview(Draft::new(Space::User, "f", files)).unwrap();
    if let Ok(item) = call.library().find(None, "f/x", None) {
        assert_ne!(call.library().signature(&item), Signature::Valid);
        let inputs =
            call.library().define(&item).ok().and_then(|definition| definition.input_schema).unwrap_or_default();
        let given: serde_json::Value =
            inputs["properties"].as_object().into_iter().flatten().map(|(name, _)| (name, "{input:a} $é")).collect();
        let _ = call.tool("execute", json!({"item_id": "f/x", "parameters": given, "dry_run": true}));
    }
});
