//! Black-box tests: the `rowferry` binary between real databases, Kafka and a schema registry.
//!
//! The folders follow those of `src/`. `behaviour/` has what every database must pass, and
//! `security/` what must hold across all layers. A test that needs MySQL has `mysql` in its path or
//! name, as `./dev mysql-versions` and `./dev postgres-versions` select by that word.
//!
//! They are one binary because each further one would cost a link. Run them with `./dev test`.

#[macro_use]
mod harness;

mod behaviour;
mod commands;
mod config;
mod format;
mod healing;
mod kafka;
mod pipeline;
mod security;
mod source;
mod transforms;
mod worker;
