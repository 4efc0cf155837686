//! No module of `src/` depends, however indirectly, on itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Graph = BTreeMap<String, BTreeSet<String>>;

/// Adds what each module in `folder` names after `prefix`, and checks the modules within it.
fn check(folder: &Path, prefix: &str) -> String {
    let (mut graph, mut all) = (Graph::new(), String::new());
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if name == "tests" {
            continue;
        }
        let text =
            if path.is_dir() { check(&path, "super::") } else { std::fs::read_to_string(&path).unwrap() };
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let word = |rest: &str| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().map(Into::into);
        let named = code.split(prefix).skip(1).filter_map(word).filter(|other| *other != name).collect();
        graph.insert(name, named);
        all += code;
    }
    while let Some(leaf) = graph.keys().find(|name| graph[*name].iter().all(|it| !graph.contains_key(it))) {
        graph.remove(&leaf.clone());
    }
    assert!(graph.is_empty(), "a cycle in {folder:?} among {graph:#?}");
    all
}

#[test]
fn there_is_no_import_cycle() {
    assert!(
        check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate::").contains("use crate::model")
    );
}
