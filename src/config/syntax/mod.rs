//! The syntaxes that settings come in: files, references to secrets, and Java's patterns.

mod declaration;
pub(super) mod file;
pub(super) mod json;
pub(super) mod pattern;
pub(super) mod pattern_list;
pub(super) mod properties;
pub(super) mod providers;
pub(super) mod rewrite;
pub(super) mod secret_stores;
pub(super) mod spelling;
mod strimzi;

pub(crate) use declaration::{Declaration, DeclaredState};
pub(crate) use file::{
    Settings, lasting_path, read_declaration, read_declarations, read_properties, to_settings,
};
pub(crate) use pattern::Pattern;
pub(crate) use providers::{conceal, conceal_from_caller, keep_visible};
pub(crate) use rewrite::{ExactPattern, TooCostly};
