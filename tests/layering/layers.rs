//! A folder uses only the folders beneath it, and the engine does no I/O.

use std::collections::BTreeSet;

use crate::assert_none;
use crate::sources::{Sources, is_within};

/// From the top down. Folders on one line do not use each other.
const LAYERS: &[&[&str]] = &[
    &["cli", "fuzzing"],
    &["worker"],
    &["commands"],
    &["pipeline"],
    &["compare"],
    &["source", "kafka"],
    &["format"],
    &["engine", "transform"],
    &["config"],
    &["net"],
    &["runtime"],
    &["model"],
];

/// The tests of any layer may use this one, for a real database's dialect.
const OPEN_TO_TESTS: &str = "source";

const NOT_IN_THE_ENGINE: &[&str] = &[
    "crate::net",
    "std::fs",
    "std::net",
    "std::process",
    "std::thread",
    "crossbeam_channel",
    "mysql_async",
    "rdkafka",
    "tempfile",
    "tokio",
    "tokio_postgres",
    "ureq",
];

fn depth(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&folder))
}

fn violations(sources: &Sources) -> Vec<String> {
    let mut found = BTreeSet::new();
    for file in sources.0.values().filter(|file| !matches!(&*file.name, "lib.rs" | "main.rs")) {
        let folder = file.name.split(['/', '.']).next().unwrap();
        let Some(own_depth) = depth(folder) else {
            found.insert(format!("{folder} has no layer"));
            continue;
        };
        for path in &file.with_tests.paths {
            let used = path.strip_prefix("crate::").and_then(|path| path.split("::").next());
            // The crate root's re-exports have no layer, so they could smuggle anything in.
            let is_out_of_reach = used.is_some_and(|used| {
                let is_open = used == OPEN_TO_TESTS && !file.product.paths.contains(path);
                used != folder && !is_open && depth(used).is_none_or(|depth| depth <= own_depth)
            });
            let is_io = NOT_IN_THE_ENGINE.iter().any(|banned| is_within(path, banned));
            if is_out_of_reach || folder == "engine" && is_io {
                found.insert(format!("{}: {path}", file.name));
            }
        }
    }
    Vec::from_iter(found)
}

#[test]
fn the_source_keeps_to_its_layers() {
    assert_none("against the layers", &violations(&Sources::of_this_crate()));
}

#[test]
fn every_way_of_reaching_up_or_sideways_is_found() {
    for (file, code, expected) in [
        ("model/row.rs", "use crate::config::Settings;", "crate::config::Settings"),
        ("kafka/sink.rs", "use crate::{model::Row, source::{self}};", "crate::source"),
        ("format/mod.rs", "fn f() { super::kafka::send(); }", "crate::kafka::send"),
        ("format/avro/plan.rs", "use super::super::super::cli;", "crate::cli"),
        ("config/mod.rs", "fn f(a: crate::Pipeline) {}", "crate::Pipeline"),
        ("compare/fold.rs", "use crate::pipeline::*;", "crate::pipeline"),
        ("net/tls.rs", "use crate::config::Tls as Settings;", "crate::config::Tls"),
        ("runtime/stop.rs", "fn f() { m!(crate::net::dial()) }", "crate::net::dial"),
        ("engine/window.rs", "use std::{fmt, fs};", "std::fs"),
        ("engine/window.rs", "fn f() { tokio::spawn(g()); }", "tokio::spawn"),
    ] {
        assert_eq!(violations(&Sources::of(&[(file, code)])), [format!("{file}: {expected}")]);
    }
    assert_eq!(violations(&Sources::of(&[("extras/mod.rs", "")])), ["extras has no layer"]);
}

#[test]
fn lower_layers_comments_and_strings_are_allowed() {
    let code = r#"
        use crate::{config::A, engine::B, model::C};
        use std::time::Duration;
        /// Unlike [`crate::kafka`], with no std::fs.
        pub(crate) const NAME: &str = "crate::cli";
        mod tests { use super::super::window::*; }
    "#;
    assert_none("allowed", &violations(&Sources::of(&[("engine/batch.rs", code)])));
}

#[test]
fn test_code_may_reach_up_to_the_sources_and_no_further() {
    let parent = "#[cfg(test)] mod tests;
        #[cfg(any(test, fuzzing))] fn f<A, B>() { crate::source::a() }
        #[cfg(not(test))] use crate::source::B;
        use crate::source::C;";
    let sources = Sources::of(&[
        ("format/mod.rs", parent),
        ("format/tests/avro.rs", "use crate::{kafka::D, source::E};"),
    ]);
    let expected = [
        "format/mod.rs: crate::source::B",
        "format/mod.rs: crate::source::C",
        "format/tests/avro.rs: crate::kafka::D",
    ];
    assert_eq!(violations(&sources), expected);
}
