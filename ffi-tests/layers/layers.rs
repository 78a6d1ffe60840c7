//! No import goes up a layer, or round a circle of files. `docs/architecture.md` has the layers.
//!
//! A re-export is no import: a name counts against the file that defines it. Tests may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// From the bottom up.
const LAYERS: &[&[&str]] = &[
    &["platform", "sync", "config", "error", "logger"],
    &["memory", "datatype", "op", "boot", "group"],
    &["progress", "peers"],
    &["transport"],
    &["p2p"],
    &["coll"],
    &["comm", "object", "request"],
    &["rma"],
    &["io"],
    &["engine", "tool"],
];

type Name = Vec<String>;
type Graph = BTreeMap<Name, BTreeSet<Name>>;

#[derive(Default)]
struct Module {
    aliases: BTreeMap<String, Name>,
    globs: Vec<Name>,
    /// The words that follow `struct`, `fn` and the like.
    defined: BTreeSet<String>,
    mentioned: BTreeSet<Name>,
}

impl Module {
    fn parse(source: &str) -> Self {
        let mut module = Self::default();
        for item in syn::parse_file(source).expect("Rust").items {
            match item {
                _ if item.to_token_stream().to_string().starts_with("# [cfg (test)]") => {}
                Item::Use(item) => module.import(Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited)),
                item => module.scan(item.to_token_stream()),
            }
        }
        module
    }

    fn import(&mut self, mut path: Name, tree: &UseTree, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                return self.import([path, vec![step.ident.to_string()]].concat(), &step.tree, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree, is_private));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.mentioned.extend(is_private.then(|| path.clone()));
        self.aliases.insert(if alias == "self" { path[path.len() - 1].clone() } else { alias.to_string() }, path);
    }

    /// By tokens, so that the arguments of macros count too.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons, mut is_member) = (Name::new(), 0, false);
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
                TokenTree::Ident(_) if std::mem::take(&mut is_member) => {}
                TokenTree::Ident(word) if std::mem::take(&mut colons) == 2 => path.push(word.to_string()),
                TokenTree::Ident(word) => {
                    if matches!(
                        path.join("").as_str(),
                        "struct" | "enum" | "trait" | "type" | "fn" | "const" | "static"
                    ) {
                        self.defined.insert(word.to_string());
                    }
                    self.mentioned.insert(std::mem::replace(&mut path, vec![word.to_string()]));
                }
                other => {
                    (colons, is_member) = (0, other.to_string() == ".");
                    self.mentioned.insert(std::mem::take(&mut path));
                    if let TokenTree::Group(group) = other {
                        self.scan(group.stream());
                    }
                }
            }
        }
        self.mentioned.insert(path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(&mut self, folder: &Path, parent: &[String]) {
        for path in folder.read_dir().expect("a folder of sources").map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_string_lossy().into_owned();
            let name = match stem.as_str() {
                "tests" | "simulator" => continue,
                "mod" | "lib" | "main" => parent.to_vec(),
                _ => [parent, &[stem]].concat(),
            };
            if path.is_dir() {
                self.read(&path, &name);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(name, Module::parse(&std::fs::read_to_string(path).unwrap()));
            }
        }
    }

    /// The module that `path` leads to from `at`, and whether it names an item there. `None` if it leaves the crate.
    fn resolve(&self, at: &[String], path: &[String], depth: usize) -> Option<(Name, bool)> {
        let Some((first, rest)) = path.split_first() else { return Some((at.to_vec(), false)) };
        let (module, child) = (self.0.get(at).filter(|_| depth < 24)?, [at, std::slice::from_ref(first)].concat());
        let onward = |at: &[String], path: &[String]| self.resolve(at, path, depth + 1);
        match (first.as_str(), module.aliases.get(first)) {
            ("crate", _) => onward(&[], rest),
            ("super", _) => onward(at.split_last()?.1, rest),
            ("self", _) => onward(at, rest),
            _ if self.0.contains_key(&child) && !rest.is_empty() => onward(&child, rest),
            (_, Some(alias)) => onward(at, &[alias, rest].concat()),
            _ if module.defined.contains(first) => Some((at.to_vec(), true)),
            _ if self.0.contains_key(&child) => Some((child, false)),
            _ => {
                let mut globbed = module.globs.iter().filter(|glob| glob.first() != Some(first) && depth < 6);
                // What a macro defines is not known by name.
                globbed
                    .find_map(|glob| {
                        onward(at, &[glob, path].concat()).filter(|(owner, _)| self.0[owner].defined.contains(first))
                    })
                    .or_else(|| (depth > 0 && first.starts_with(char::is_uppercase)).then(|| (at.to_vec(), true)))
            }
        }
    }

    fn imports(&self) -> Graph {
        let of = |name: &Name, module: &Module| {
            let targets = module.mentioned.iter().filter_map(|path| self.resolve(name, path, 0));
            targets.filter(|(target, is_item)| *is_item && target != name).map(|(target, _)| target).collect()
        };
        self.0.iter().map(|(name, module)| (name.clone(), of(name, module))).collect()
    }
}

/// The shortest way from `start` back to it.
fn circle(graph: &Graph, start: &Name) -> Option<String> {
    let (mut ways, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in graph[way[way.len() - 1]].iter().filter(|&next| seen.insert(next)) {
            let way = [&way[..], &[next]].concat();
            if next == start {
                return Some(way.iter().map(|name| name.join("::")).collect::<Vec<_>>().join(" -> "));
            }
            ways.push_back(way);
        }
    }
    None
}

fn circles(graph: &Graph) -> Vec<String> {
    graph.keys().filter_map(|name| circle(graph, name)).collect()
}

fn upward_imports(graph: &Graph) -> Vec<String> {
    let layer = |name: &Name| {
        let top = name.first()?;
        Some(
            LAYERS
                .iter()
                .position(|layer| layer.contains(&top.as_str()))
                .unwrap_or_else(|| panic!("{top} has no layer")),
        )
    };
    let pairs = graph.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
    pairs
        .filter(|(from, to)| layer(from) < layer(to))
        .map(|(from, to)| format!("{} -> {} goes up", from.join("::"), to.join("::")))
        .collect()
}

fn sources_in(folder: &str) -> Crate {
    let mut sources = Crate::default();
    sources.read(&PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "../..", folder]), &[]);
    sources
}

#[test]
fn the_library_imports_only_downwards() {
    let graph = sources_in("src").imports();
    assert!(graph.values().map(BTreeSet::len).sum::<usize>() > 500, "the imports were not found");
    let faults = [upward_imports(&graph), circles(&graph)].concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_launcher_has_no_circle_and_knows_nothing_of_the_engine() {
    for program in ["mpiexec", "mpicc"] {
        let sources = sources_in(&format!("launcher/src/bin/{program}"));
        assert_eq!(circles(&sources.imports()), [""; 0]);
        for path in sources.0.values().flat_map(|module| &module.mentioned) {
            if let [library, layer, ..] = &path[..] {
                assert!(library != "tercet" || ["boot", "config", "error", "platform"].contains(&&**layer), "{path:?}");
            }
        }
    }
}

#[test]
fn faults_are_seen_through_aliases_and_re_exports() {
    let files = [
        ("", "mod coll; mod p2p;"),
        ("coll", "mod tree; pub use tree::*;"),
        ("coll::tree", "use crate::p2p::{self}; pub struct Tree; fn f() { log!(p2p::Queue::new()) }"),
        ("p2p", "mod queue; pub use queue::List as Queue;"),
        ("p2p::queue", "pub struct List(crate::coll::Tree); #[cfg(test)] mod tests { use crate::p2p::Queue; }"),
    ];
    let name = |path: &str| path.split_terminator("::").map(String::from).collect();
    let graph = Crate(files.iter().map(|(path, source)| (name(path), Module::parse(source))).collect()).imports();
    assert_eq!(upward_imports(&graph), ["p2p::queue -> coll::tree goes up"]);
    assert_eq!(circles(&graph), ["coll::tree -> p2p::queue -> coll::tree", "p2p::queue -> coll::tree -> p2p::queue"]);
}
