//! The layers of `src/`: a folder uses only folders beneath it, and the engine has no I/O or clock.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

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

const NOT_IN_THE_ENGINE: &[&str] = &[
    "std::fs",
    "std::net",
    "std::process",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
    "crossbeam_channel",
    "rdkafka",
    "tempfile",
    "tokio",
    "tokio_postgres",
    "ureq",
];

fn depth(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&folder))
}

/// Collects every path in `code`, with `use` groups expanded and `super` resolved against `module`.
fn collect_paths(code: TokenStream, module: &[String], prefix: &[String], paths: &mut Vec<String>) {
    let tokens: Vec<_> = code.into_iter().collect();
    let is_colon = |token: &TokenTree| matches!(token, TokenTree::Punct(p) if p.as_char() == ':');
    let mut path = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let before = &tokens[index.saturating_sub(2)..index];
        if is_colon(token) {
            continue;
        }
        if before.len() < 2 || !before.iter().all(is_colon) {
            path = prefix.to_vec();
        }
        match (token, before) {
            (TokenTree::Ident(name), _) => {
                if path.is_empty() && (name == "super" || name == "self") {
                    path = module.to_vec();
                }
                match name.to_string().as_str() {
                    "super" => _ = path.pop(),
                    "self" => {}
                    name => path.push(name.to_owned()),
                }
                if path.len() > 1 {
                    paths.push(path.join("::"));
                }
            }
            (TokenTree::Group(body), [TokenTree::Ident(keyword), name]) if keyword == "mod" => {
                collect_paths(body.stream(), &[module, &[name.to_string()]].concat(), &[], paths);
            }
            (TokenTree::Group(group), _) if group.delimiter() == Delimiter::Brace => {
                collect_paths(group.stream(), module, &path, paths);
            }
            (TokenTree::Group(group), _) => collect_paths(group.stream(), module, &[], paths),
            _ => {}
        }
    }
}

/// The forbidden paths that a file uses. `file` is relative to `src/`.
fn violations(file: &str, code: &str) -> Vec<String> {
    let segments = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/');
    let module: Vec<_> = ["crate"].into_iter().chain(segments).map(str::to_owned).collect();
    let folder = module[1].as_str();
    let Some(own_depth) = depth(folder) else { return vec![format!("{folder} has no layer")] };
    let mut paths = Vec::new();
    collect_paths(code.parse().unwrap(), &module, &[], &mut paths);
    paths.retain(|path| match path.strip_prefix("crate::") {
        // The crate root's re-exports have no layer, so they could smuggle anything in.
        Some(used) => {
            !used.contains("::") && used != folder && depth(used).is_none_or(|d| d <= own_depth)
        }
        None => {
            let is_within = |banned: &&str| format!("{path}::").starts_with(&format!("{banned}::"));
            folder == "engine" && NOT_IN_THE_ENGINE.iter().any(is_within)
        }
    });
    paths
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

#[test]
fn the_source_keeps_to_its_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = rust_files(&root);
    assert!(files.contains(&root.join("model/mod.rs")));
    let mut found = Vec::new();
    for path in files {
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if !matches!(file, "lib.rs" | "main.rs") {
            let paths = violations(file, &fs::read_to_string(&path).unwrap());
            found.extend(paths.iter().map(|path| format!("src/{file}: {path}")));
        }
    }
    assert!(found.is_empty(), "against the layers:\n{}", found.join("\n"));
}

#[test]
fn every_way_of_reaching_up_or_sideways_is_found() {
    for (file, code, expected) in [
        ("model/row.rs", "use crate::config::Settings;", "crate::config"),
        ("kafka/sink.rs", "use crate::{model::Row, source::{self, A}};", "crate::source"),
        ("format/mod.rs", "fn f() { super::kafka::send(); }", "crate::kafka"),
        ("format/avro/plan.rs", "use super::super::super::cli;", "crate::cli"),
        ("config/mod.rs", "fn f(a: crate::Pipeline) {}", "crate::Pipeline"),
        ("engine/window.rs", "use std::time::{Duration, Instant};", "std::time::Instant"),
        ("engine/window.rs", "use std::{fmt, fs};", "std::fs"),
        ("engine/window.rs", "fn f() { tokio::spawn(g()); }", "tokio::spawn"),
        ("extras/mod.rs", "", "extras has no layer"),
    ] {
        assert_eq!(violations(file, code).first().map(String::as_str), Some(expected), "{code}");
    }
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
    assert_eq!(violations("engine/batch.rs", code), [""; 0]);
}
