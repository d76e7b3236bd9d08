//! What the black-box tests are written in. Start at [`Scenario`].
//!
//! Nothing here uses rowferry's own code, so a fault there cannot hide itself.

mod avro;
#[allow(dead_code, reason = "tests/security uses the rest")]
mod certificates;
mod checks;
mod cluster;
#[macro_use]
mod database;
mod environment;
pub mod kafka;
mod mysql;
mod process;
mod proxy;
mod router;
mod scenario;
mod session;
mod slot;
mod wait;
mod wire;
mod writer;

pub use avro::{registry_get, set_compatibility};
pub use certificates::{Authority, Certificate, STORE_PASSWORD, Store};
pub use checks::{assert_folds_to, assert_ledger, assert_whole_transactions, column, ops};
pub use cluster::Cluster;
pub use database::Database;
pub use environment::variable;
pub use kafka::Record;
pub use mysql::Mysql;
pub use process::{CANARY, Process};
pub use proxy::{Proxy, Verdict};
pub use router::Router;
pub use scenario::{Scenario, Server};
pub use session::Session;
pub use wait::{wait_for, wait_until};
pub use wire::Kind;
pub use writer::Writer;
