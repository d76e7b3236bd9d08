//! The stream. A test that logs something odd has a private server, as every connector on a server
//! reads all of its binlog.

/// Makes a test on each of the servers whose binlog has no column's name.
macro_rules! on_stock_and_mariadb {
    ($($test:ident),+ $(,)?) => {
        mod stock {
            $(#[test] fn $test() { super::$test(crate::harness::Build::Stock) })+
        }
        mod mariadb {
            $(#[test] fn $test() { super::$test(crate::harness::Build::Mariadb) })+
        }
    };
}

mod connections;
mod damage;
mod definitions;
mod gtids;
mod mariadb;
mod migrations;
mod offsets;
mod schema_topic;
mod services;
mod settings;
mod transactions;
mod unlogged;
mod xa;

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";

/// A fault that may pass is given up on at once.
fn private(options: &[&str], sql: &str) -> Scenario<Mysql> {
    private_of(Build::WithGtids, options, sql)
}

fn private_of(build: Build, options: &[&str], sql: &str) -> Scenario<Mysql> {
    let mut s = Scenario::on(Mysql::of(build, options), sql);
    s.set("state.max.retries", 0);
    s
}

fn ids(s: &Scenario<Mysql>) -> Vec<i64> {
    column(&s.records("t"), "id")
}

fn accept(s: &Scenario<Mysql>, table: &str) {
    s.command("accept", &["--table", &s.qualified(table)]).expect_exit(0);
}

fn has_drifted(s: &Scenario<Mysql>, run: &Process, table: &str) -> bool {
    run.log().contains(&format!("drift in table {}:", s.qualified(table)))
}

/// The server spares a file that anything still reads.
fn purge(s: &Scenario<Mysql>) {
    s.sql("FLUSH BINARY LOGS");
    let newest = s.db.values("SHOW BINARY LOGS").pop().unwrap();
    wait_until("the binlog to be purged", || {
        s.sql(&format!("PURGE BINARY LOGS TO '{newest}'"));
        s.db.values("SHOW BINARY LOGS").len() == 1
    });
}

fn dump_threads(s: &Scenario<Mysql>) -> Vec<String> {
    s.db.values(&format!(
        "SELECT id FROM information_schema.processlist
         WHERE user = '{}' AND command LIKE 'Binlog Dump%'",
        s.name
    ))
}

/// Edits an event without its checksum, and makes it whole again.
fn rewrite(packet: &mut Vec<u8>, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut event = packet[5..packet.len() - 4].to_vec();
    edit(&mut event);
    let size = event.len() as u32 + 4;
    event[9..13].copy_from_slice(&size.to_le_bytes());
    event.extend(crc32fast::hash(&event).to_le_bytes());
    *packet = [&(size + 1).to_le_bytes()[..3], &packet[3..5], &event].concat();
}

/// Makes a logged statement end with `new` instead of `old`.
fn reword(packet: &mut Vec<u8>, old: &str, new: &str) {
    if packet[..packet.len() - 4].ends_with(old.as_bytes()) {
        rewrite(packet, |event| drop(event.splice(event.len() - old.len().., new.bytes())));
    }
}

const QUERY: Kind = Kind::Binlog(2);
const HEARTBEAT: Kind = Kind::Binlog(27);
const WRITE_ROWS: Kind = Kind::Binlog(30);
const COMPRESSED: Kind = Kind::Binlog(40);
