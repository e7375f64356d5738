//! Imports point one way. docs/architecture.md has the layers, and the reason for each rule.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::ROOT;

/// From the top down. A module may import only from those after it.
const LAYERS: [&str; 15] = [
    "cli", "api", "report", "analysis", "hardware", "formats", "sim", "runtime", "device", "context",
    "workload", "model", "trace", "io", "engine",
];

/// A path from the crate's root, such as `["device", "fabric"]`.
type ModulePath = Vec<String>;

/// Every path into the crate that each module's code names, leaving out tests and comments.
fn imports() -> BTreeMap<ModulePath, Vec<ModulePath>> {
    let mut found = BTreeMap::new();
    read_folder(&Path::new(ROOT).join("src"), &[], &mut found);
    found
}

fn read_folder(folder: &Path, parent: &[String], found: &mut BTreeMap<ModulePath, Vec<ModulePath>>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let is_own_file = name == "mod" || name == "lib";
        let module =
            if is_own_file { parent.to_vec() } else { [parent, std::slice::from_ref(&name)].concat() };
        if ["tests", "fixtures", "main"].contains(&name.as_str()) {
            continue;
        } else if path.is_dir() {
            read_folder(&path, &module, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let paths = paths_in(&std::fs::read_to_string(&path).unwrap(), &module);
            found.insert(module, paths);
        }
    }
}

fn paths_in(source: &str, module: &[String]) -> Vec<ModulePath> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let mut paths = Vec::new();
    for root in ["crate::", "super::"] {
        for (start, _) in code.match_indices(root).filter(|&(start, _)| !code[..start].ends_with("::")) {
            if !code[..start].ends_with("pub(in ") {
                expand(&mut &code[start..], module.to_vec(), &mut paths);
            }
        }
    }
    paths
}

/// Reads one path, or a tree of them in braces, that goes on from `path`.
fn expand(text: &mut &str, mut path: ModulePath, paths: &mut Vec<ModulePath>) {
    *text = text.trim_start();
    if let Some(rest) = text.strip_prefix('{') {
        *text = rest;
        while !text.trim_start().starts_with('}') {
            expand(text, path.clone(), paths);
            *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        *text = &text.trim_start()[1..];
        return;
    }
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    match name {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" | "" => {}
        name => path.push(name.to_owned()),
    }
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") { expand(text, path, paths) } else { paths.push(path) }
}

/// The imports, by modules under `from`, of anything under `to`.
fn between(from: &str, to: &str) -> Vec<String> {
    let is_under = |path: &ModulePath, top: &str| (path.join("::") + "::").starts_with(&format!("{top}::"));
    let mut found = Vec::new();
    for (module, paths) in imports().iter().filter(|(module, _)| is_under(module, from)) {
        let named = paths.iter().filter(|path| is_under(path, to));
        found.extend(named.map(|path| format!("{} imports {}", module.join("::"), path.join("::"))));
    }
    found
}

#[test]
fn paths_are_read_from_trees_and_from_expressions() {
    let source = "use super::{b::{C, D as E}, self};\n// crate::not\nfn f() { crate::x::y(); super::super::Z::<u8>::new() }";
    let paths = paths_in(source, &["top", "a", "own"].map(str::to_owned));
    let paths: Vec<_> = paths.iter().map(|path| path.join("::")).collect();
    assert_eq!(paths, ["x::y", "top::a::b::C", "top::a::b::D", "top::a", "top::Z"]);
}

#[test]
fn imports_point_down_the_layers() {
    let depth = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let mut wrong = Vec::new();
    for (module, paths) in imports().iter().filter(|(module, _)| !module.is_empty()) {
        // Every layer may use `error`, and the binary's allocator belongs to none.
        if ["error", "allocator"].contains(&module[0].as_str()) {
            continue;
        }
        let own = depth(&module[0]).unwrap_or_else(|| panic!("give `{}` a place in LAYERS", module[0]));
        for path in paths {
            // An item named from the crate's root is part of the public API, which only `cli` is above.
            let named = depth(&path[0]).unwrap_or(if path[0] == "error" { LAYERS.len() } else { 1 });
            if named < own || (named == own && path[0] != module[0]) {
                wrong.push(format!("{} imports {}", module.join("::"), path.join("::")));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_modules_import_one_another_in_a_cycle() {
    // An edge joins two modules with one parent, if anything in the first names anything in the second.
    let all = imports();
    let mut edges: BTreeSet<(&[String], &[String])> = BTreeSet::new();
    for (module, path) in all.iter().flat_map(|(module, paths)| paths.iter().map(move |path| (module, path)))
    {
        let shared = module.iter().zip(path).take_while(|(own, other)| own == other).count();
        if shared < module.len().min(path.len()) && all.contains_key(&path[..=shared]) {
            edges.insert((&module[..=shared], &path[..=shared]));
        }
    }
    // What is left when no edge leads to a dead end, or from a module that nothing imports, lies on a cycle.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().copied().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if edges.len() == before {
            break;
        }
    }
    let cycles: Vec<_> =
        edges.iter().map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::"))).collect();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn the_command_line_uses_only_the_public_api() {
    let mut inner: Vec<_> = LAYERS[2..].iter().flat_map(|layer| between("cli", layer)).collect();
    inner.extend(between("cli", "error").into_iter().chain(between("cli", "api")));
    assert!(inner.is_empty(), "{inner:#?}");
}

#[test]
fn the_stream_runtime_needs_neither_simpler_nor_kernel_bodies() {
    assert!(!between("runtime::streams", "workload").is_empty(), "the stream runtime has moved");
    for unwanted in ["runtime::simpler", "device::kernels", "workload::body"] {
        assert_eq!(between("runtime::streams", unwanted), [""; 0]);
    }
}

#[test]
fn a_runtime_does_not_look_inside_the_device() {
    for part in ["device::kernels", "device::fabric", "device::memory"] {
        assert_eq!(between("runtime", part), [""; 0]);
    }
}
