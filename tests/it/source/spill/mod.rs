//! Transactions that wait on disk. An open one holds up the creation of slots, so most of these
//! have a server of their own.

mod disk;
mod streams;

use std::fs;

use tempfile::TempDir;

use crate::harness::*;

const TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY, v text);
    CREATE TABLE ticks (id serial PRIMARY KEY)";
/// Some 450 small rows then make a transaction large.
const STREAM_EARLY: &str = "logical_decoding_work_mem = 64kB";

fn insert(first: i64, last: i64) -> String {
    format!("INSERT INTO t SELECT g, '{CANARY}' FROM generate_series({first}, {last}) g;")
}

/// A session whose transaction has run `sql`, and is open.
fn begin(s: &Scenario, sql: &str) -> Session {
    let session = s.connect();
    session.sql(&format!("BEGIN; {sql}"));
    session
}

/// Also for what open transactions have written, which only a commit is sure to flush.
fn catch_up_with_open(s: &Scenario, run: &Process) {
    s.sql("INSERT INTO ticks DEFAULT VALUES");
    s.catch_up(run);
}

fn ids<D: Database>(s: &Scenario<D>) -> Vec<i64> {
    column(&s.records("t"), "id")
}

struct SpillFolder(TempDir);

impl SpillFolder {
    fn of<D: Database>(s: &mut Scenario<D>) -> Self {
        let folder = TempDir::new().unwrap();
        s.set("spill.dir", folder.path().display());
        Self(folder)
    }

    /// The size of each file in it that the process has open.
    fn open_in(&self, run: &Process) -> Vec<u64> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", run.id())).unwrap().flatten();
        let ours = descriptors
            .map(|entry| entry.path())
            .filter(|path| fs::read_link(path).is_ok_and(|file| file.starts_with(&self.0)));
        ours.filter_map(|path| Some(fs::metadata(path).ok()?.len())).collect()
    }

    fn has_names(&self) -> bool {
        fs::read_dir(&self.0).unwrap().next().is_some()
    }
}
