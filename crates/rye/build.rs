//! Rebuilds when a bundled file is added or changed, which `include_dir` cannot see for itself.

fn main() {
    println!("cargo::rerun-if-changed=library");
}
