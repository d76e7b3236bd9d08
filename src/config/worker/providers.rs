//! `config.providers`: which of the worker's files and variables a connector may refer to.

use std::path::PathBuf;

use super::declared::{self, ProviderClass};
use crate::config::schema::Reader;
use crate::config::syntax::providers::{Allowed, Provider, Providers};
use crate::config::syntax::rewrite::ExactPattern;

pub(super) fn read(reader: &mut Reader) -> Providers {
    let aliases = reader.list(declared::PROVIDERS);
    let read_one = |alias: String| {
        let provider = reader.within(&format!("config.providers.{alias}."), |own| {
            let provider = read_provider(own);
            let unused = own.family("").into_keys().map(|key| format!("{key} has no effect"));
            own.warnings.extend(unused);
            provider
        });
        (alias, provider)
    };
    Providers::only(aliases.into_iter().map(read_one).collect())
}

fn read_provider(reader: &mut Reader) -> Provider {
    match reader.choice(declared::PROVIDER_CLASS) {
        ProviderClass::File => Provider::File(read_paths(reader)),
        ProviderClass::Directory => Provider::Directory(read_paths(reader)),
        ProviderClass::Environment => {
            let source = reader.optional(declared::ALLOWED_NAMES);
            if source.is_none() {
                warn_of_no_allowlist(reader, declared::ALLOWED_NAMES.name);
            }
            let compile = |source: String| ExactPattern::new(&source);
            let pattern =
                source.map(compile).transpose().map_err(|it| format!("cannot be used: {it}"));
            let pattern = reader.accept(declared::ALLOWED_NAMES, pattern).flatten();
            Provider::Environment(Allowed::Only(Vec::from_iter(pattern)))
        }
    }
}

fn read_paths(reader: &mut Reader) -> Allowed<PathBuf> {
    let paths: Vec<_> = reader.list(declared::ALLOWED_PATHS).iter().map(PathBuf::from).collect();
    if paths.is_empty() {
        warn_of_no_allowlist(reader, declared::ALLOWED_PATHS.name);
    } else if !paths.iter().all(|path| path.is_absolute()) {
        reader.reject(declared::ALLOWED_PATHS, "must list absolute paths");
    }
    Allowed::Only(paths)
}

/// Unlike ours, Connect's provider can read everything if it has no allowlist.
fn warn_of_no_allowlist(reader: &mut Reader, name: &str) {
    reader.warnings.push(format!("{name} is not set, so connectors can read nothing through it"));
}
