//! The types of file that a library knows: the bundled extractors', then the user's. A project's are never read.

use std::sync::{Arc, OnceLock};

use lilux::{Context, Library};
use rye_format::{EXTRACTORS, FileTypes};

const FOLDER: &str = "tools/extractors";

pub(crate) fn register(context: &mut Context) {
    EXTRACTORS.iter().for_each(|(name, text)| context.bundle(&format!("{FOLDER}/{name}"), text.as_bytes()));
}

pub(crate) fn of(library: &Library) -> Arc<FileTypes> {
    static BUNDLED: OnceLock<Arc<FileTypes>> = OnceLock::new();
    let types = library.memo(|| {
        let bundled = BUNDLED.get_or_init(|| {
            let paths = library.bundled().filter(|path| std::path::Path::new(path).starts_with(FOLDER));
            FileTypes::default().with(paths.filter_map(|path| library.bundled_file(path))).into()
        });
        let entries = std::fs::read_dir(library.places().user.join(FOLDER)).into_iter().flatten().flatten();
        let is_yaml =
            |extension: &std::ffi::OsStr| ["yaml", "yml"].iter().any(|yaml| extension.eq_ignore_ascii_case(yaml));
        let mut paths: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(is_yaml)).collect();
        paths.sort();
        let files = paths.iter().filter_map(|path| library.disk().read(path, 1 << 20).ok());
        if paths.is_empty() { bundled.clone() } else { FileTypes::clone(bundled).with(files).into() }
    });
    Arc::clone(&types)
}
