//! The files and subfolders of a folder do not import each other in a circle. Test code is exempt.

use std::collections::{BTreeMap, BTreeSet};

use crate::assert_none;
use crate::sources::Sources;

/// For each module, the siblings that it or anything within it uses, each with one such use.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

fn graph(sources: &Sources) -> Graph {
    let mut graph = Graph::new();
    for (module, file) in &sources.0 {
        for (home, path) in sources.modules_used_by(&file.product) {
            if let Some((user, used)) = siblings_around(module, home) {
                let example = format!("{} uses {path}", file.name);
                graph.entry(user).or_default().entry(used).or_insert(example);
            }
        }
    }
    graph
}

/// The two siblings that hold these modules. `None` if one is within the other.
fn siblings_around(first: &str, second: &str) -> Option<(String, String)> {
    let shared = first.split("::").zip(second.split("::")).position(|(a, b)| a != b)?;
    let sibling = |module: &str| Vec::from_iter(module.split("::").take(shared + 1)).join("::");
    Some((sibling(first), sibling(second)))
}

fn reaches(graph: &Graph, from: &str, to: &str) -> bool {
    let (mut seen, mut left) = (BTreeSet::new(), vec![from]);
    while let Some(module) = left.pop() {
        let used = graph.get(module).into_iter().flat_map(BTreeMap::keys).map(String::as_str);
        left.extend(used.filter(|used| seen.insert(*used)));
    }
    seen.contains(to)
}

/// Every step of every circle.
fn violations(sources: &Sources) -> Vec<String> {
    let graph = &graph(sources);
    let steps = graph.iter().flat_map(|(user, uses)| {
        let circular = uses.iter().filter(move |(used, _)| reaches(graph, used, user));
        circular.map(move |(used, example)| format!("{user} -> {used}: {example}"))
    });
    steps.collect()
}

#[test]
fn no_siblings_import_each_other_in_a_circle() {
    assert_none("these imports form circles", &violations(&Sources::of_this_crate()));
}

/// `a.rs` uses `b/`, which uses `c.rs`, which has this code.
fn violations_with(parent: &str, code: &str) -> Vec<String> {
    violations(&Sources::of(&[
        ("kafka/mod.rs", parent),
        ("kafka/a.rs", "use super::b::B; pub struct A;"),
        ("kafka/b/mod.rs", "pub use inner::B;"),
        ("kafka/b/inner.rs", "pub struct B(crate::kafka::c::C);"),
        ("kafka/c.rs", code),
    ]))
}

#[test]
fn a_circle_is_found_however_it_is_closed() {
    for (parent, code, path) in [
        ("", "use super::a::A;", "a::A"),
        ("", "fn f() { crate::kafka::a::A::new() }", "a::A::new"),
        ("", "use super::a::*;", "a"),
        ("pub use a::A;", "use crate::kafka::A;", "A"),
        ("pub use self::a::A as Other;", "use super::Other;", "Other"),
        ("pub use {b::*, a::*};", "use super::A;", "A"),
        ("pub use a::A;", "use super::*; struct C(A);", "A"),
    ] {
        let found = violations_with(parent, code);
        assert_eq!(found.len(), 3, "{code}");
        let last =
            format!("crate::kafka::c -> crate::kafka::a: kafka/c.rs uses crate::kafka::{path}");
        assert_eq!(found[2], last);
    }
}

#[test]
fn a_parents_own_items_and_test_code_close_no_circle() {
    let code = "use super::Own; #[cfg(test)] mod tests { use crate::kafka::A; }";
    assert_none("allowed", &violations_with("pub use a::*; pub struct Own;", code));
}
