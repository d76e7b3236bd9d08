//! What the black-box tests are written in. Start at [`Scenario`].
//!
//! Nothing here uses rowferry's own code, so a fault there cannot hide itself.

mod avro;
pub mod aws;
pub mod backfill;
#[allow(dead_code, reason = "tests/security uses the rest")]
mod certificates;
mod checks;
mod environment;
pub mod kafka;
pub mod mock;
mod process;
mod proxy;
mod scenario;
#[macro_use]
mod servers;
mod wait;
mod writer;

pub use avro::{registry_get, set_compatibility};
pub use certificates::{Authority, Certificate, STORE_PASSWORD, Store};
pub use checks::{assert_folds_to, assert_ledger, assert_whole_transactions, column, ops};
pub use environment::variable;
pub use kafka::Record;
#[allow(unused_imports, reason = "tests/security has no use for it")]
pub use process::commands_in;
pub use process::{CANARY, Process};
pub use proxy::{Kind, Proxy, Verdict, services};
pub use scenario::{Scenario, Server};
pub use servers::database::Database;
#[allow(unused_imports, reason = "tests/security has no use for it")]
pub use servers::launcher;
pub use servers::mysql::{Build, Mysql};
pub use servers::postgres::Cluster;
pub use servers::session::Session;
pub use wait::{wait_for, wait_until};
pub use writer::Writer;
