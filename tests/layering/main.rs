//! The rules of `src/`'s structure. Each module is one rule, with tests that show it catching a
//! violation.
//!
//! It reads the source as text and does not link the crate: `cargo test --test layering`.

mod clocks;
mod cycles;
mod database_names;
mod layers;
mod sources;

#[track_caller]
fn assert_none(rule: &str, violations: &[String]) {
    assert!(violations.is_empty(), "{rule}:\n{}\n", violations.join("\n"));
}
