//! Crates, and the top-level modules within each, depend on one another in one direction.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each crate, and all the others that it may depend on.
const CRATES: [(&str, &str); 13] = [
    ("lilux-core", ""),
    ("lilux-sandbox", ""),
    ("lilux-embed", ""),
    ("lilux-postgres", ""),
    ("lilux-http", ""),
    ("lilux-search", ""),
    ("rye-format", "lilux-core"),
    ("lilux", "lilux-core lilux-sandbox lilux-embed lilux-http lilux-postgres lilux-search"),
    ("rye-pages", "lilux-core"),
    ("rye", "lilux rye-format"),
    ("smith", "lilux rye"),
    ("rye-lilux", "lilux lilux-http rye rye-pages smith"),
    ("rye-registry", "lilux-core lilux-http lilux-postgres lilux-search rye-format rye-pages"),
];

fn crates_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[test]
fn no_crate_depends_on_one_above_it() {
    let folders = std::fs::read_dir(crates_folder()).unwrap().map(|entry| entry.unwrap().file_name());
    let all = BTreeSet::from_iter(folders.map(|name| name.into_string().unwrap()));
    assert_eq!(all, CRATES.map(|(name, _)| name.to_owned()).into());
    for (name, allowed) in CRATES {
        let manifest = std::fs::read_to_string(crates_folder().join(name).join("Cargo.toml")).unwrap();
        let keys = manifest.lines().filter_map(|line| line.split(['.', ' ']).next());
        for dependency in keys.filter(|key| all.contains(*key)) {
            assert!(allowed.split(' ').any(|lower| lower == dependency), "{name} depends on {dependency}");
        }
    }
}

/// What one file of source names.
#[derive(Default)]
struct Mentions {
    /// The first name after each `crate::`, or after enough `super::` to reach the crate's root.
    roots: BTreeSet<String>,
    /// Each name that follows a `.` or a `::` and is called.
    calls: BTreeSet<String>,
    /// Each function that it defines.
    functions: Vec<String>,
}

impl Mentions {
    /// `depth` is the number of modules between the tokens and the crate's root.
    fn scan(&mut self, tokens: TokenStream, depth: usize) {
        let tokens = Vec::from_iter(tokens);
        let word =
            |at: usize| tokens.get(at).filter(|token| !matches!(token, TokenTree::Group(_))).map(ToString::to_string);
        let is = |at: usize, text: &str| word(at).is_some_and(|word| word == text);
        for (at, token) in tokens.iter().enumerate() {
            let before = |steps: usize, text: &str| at.checked_sub(steps).is_some_and(|at| is(at, text));
            match token {
                TokenTree::Group(_) if before(2, "mod") && before(1, "tests") => {}
                TokenTree::Group(group) => {
                    let is_call = group.delimiter() == Delimiter::Parenthesis && (before(2, ".") || before(2, ":"));
                    self.calls.extend(is_call.then(|| word(at - 1)).flatten());
                    self.scan(group.stream(), depth + usize::from(before(2, "mod")));
                }
                TokenTree::Ident(name) if before(1, "fn") => self.functions.push(name.to_string()),
                TokenTree::Ident(name) if (name == "crate" || name == "super") && !before(1, ":") => {
                    let steps = (0..).take_while(|step| is(at + 3 * step, "super")).count();
                    let next = at + 3 * steps.max(1);
                    match tokens.get(next).filter(|_| is(next - 1, ":") && (name == "crate" || steps == depth)) {
                        Some(TokenTree::Group(list)) => {
                            let entries = Vec::from_iter(list.stream().into_iter().map(|token| token.to_string()));
                            self.roots
                                .extend(entries.split(|entry| entry == ",").filter_map(|path| path.first().cloned()));
                        }
                        first => self.roots.extend(first.map(ToString::to_string)),
                    }
                }
                _ => {}
            }
        }
    }
}

/// For each name that a `use` in the crate's root brings in, the first module of its path.
fn note_exports(tree: &syn::UseTree, module: Option<String>, homes: &mut BTreeMap<String, String>) {
    match tree {
        syn::UseTree::Path(path) => {
            let first = Some(path.ident.to_string()).filter(|name| name != "self" && name != "crate");
            note_exports(&path.tree, module.or(first), homes);
        }
        syn::UseTree::Group(group) => group.items.iter().for_each(|tree| note_exports(tree, module.clone(), homes)),
        syn::UseTree::Name(name) => homes.extend(module.map(|module| (name.ident.to_string(), module))),
        syn::UseTree::Rename(name) => {
            drop(homes.insert(name.rename.to_string(), module.unwrap_or_else(|| name.ident.to_string())))
        }
        syn::UseTree::Glob(_) => drop(homes.insert("*".into(), module.unwrap_or_default())),
    }
}

/// For each top-level module, those that it uses, each with a name that shows it.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// `files` are a crate's, by their paths below `src`. A module also uses one that adds a method to a
/// type from elsewhere, if it calls that method.
fn graph(files: &BTreeMap<PathBuf, String>) -> Graph {
    let (mut homes, mut added) = (BTreeMap::new(), Vec::new());
    let mut modules = BTreeMap::<String, Mentions>::new();
    for (path, text) in files {
        let (file, parts) = (syn::parse_file(text).unwrap(), path.with_extension(""));
        let module = parts.iter().next().unwrap().to_str().unwrap().to_owned();
        let is_root = module == "lib" || module == "main";
        for item in &file.items {
            match item {
                syn::Item::Use(export) if module == "lib" => note_exports(&export.tree, None, &mut homes),
                syn::Item::Impl(block) if block.trait_.is_none() => {
                    let syn::Type::Path(of) = &*block.self_ty else { continue };
                    let methods = block.items.iter().filter_map(|item| match item {
                        syn::ImplItem::Fn(method) => Some(method.sig.ident.to_string()),
                        _ => None,
                    });
                    added.extend(methods.map(|method| (of.path.segments[0].ident.to_string(), method, module.clone())));
                }
                _ => {}
            }
        }
        if !is_root {
            let depth = parts.iter().filter(|part| *part != "mod").count();
            modules.entry(module).or_default().scan(text.parse().unwrap(), depth);
        }
    }
    assert!(homes.get("*").is_none_or(|module| !modules.contains_key(module)), "a glob hides where names come from");
    let functions = Vec::from_iter(modules.values().flat_map(|mentions| &mentions.functions));
    added.retain(|(of, method, module)| {
        homes.get(of).is_some_and(|home| home != module)
            && functions.iter().filter(|name| **name == method).count() == 1
    });
    let uses = |(module, mentions): (&String, &Mentions)| {
        let named = mentions.roots.iter().map(|name| (homes.get(name).unwrap_or(name).clone(), name.clone()));
        let called = added.iter().filter(|(_, method, _)| mentions.calls.contains(method));
        let all = called.map(|(of, method, home)| (home.clone(), format!("{of}::{method}"))).chain(named);
        (module.clone(), all.filter(|(other, _)| other != module && modules.contains_key(other)).collect())
    };
    modules.iter().map(uses).collect()
}

/// What is left once every module that is on no cycle, nor between two, has been taken away.
fn cycles(mut graph: Graph) -> Graph {
    let is_used = |graph: &Graph, module: &String| graph.values().any(|uses| uses.contains_key(module));
    while let Some(module) = graph.keys().find(|module| graph[*module].is_empty() || !is_used(&graph, module)).cloned()
    {
        graph.remove(&module);
        graph.values_mut().for_each(|uses| drop(uses.remove(&module)));
    }
    graph
}

fn sources(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut pending, mut files) = (vec![root.to_owned()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.insert(path.strip_prefix(root).unwrap().into(), std::fs::read_to_string(path).unwrap());
        }
    }
    files
}

#[test]
fn no_top_level_modules_use_one_another_in_a_circle() {
    let graphs = CRATES.map(|(name, _)| (name, graph(&sources(&crates_folder().join(name).join("src")))));
    assert!(graphs.iter().flat_map(|(_, graph)| graph.values()).map(BTreeMap::len).sum::<usize>() > 100);
    let found = Vec::from_iter(
        graphs.map(|(name, graph)| (name, cycles(graph))).into_iter().filter(|(_, left)| !left.is_empty()),
    );
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let upper = "use crate::Low; pub struct High; impl Low { fn added(&self) {} }";
    for (lower, is_circle) in [
        ("fn f() { crate::high::g() }", true),
        ("use crate::{Low, High};", true),
        ("use super::super::high::*;", true),
        ("fn f() { vec![crate::High] }", true),
        ("fn f(low: Low) { low.added() }", true),
        ("use super::high; pub(crate) fn f() {} mod tests { use crate::High; }", false),
    ] {
        let files = [("lib.rs", "pub use self::{high::High, low::Low};"), ("high.rs", upper), ("low/inner.rs", lower)];
        let graph = graph(&files.map(|(path, text)| (path.into(), text.into())).into());
        assert_eq!(!cycles(graph).is_empty(), is_circle, "{lower}");
    }
}
