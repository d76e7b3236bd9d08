//! Promotions, restores and lost publications. The stream goes on with no gap, or it halts.

mod hosts;
mod mysql;
mod mysql_clusters;
mod promotions;
mod publications;
mod restores;

use crate::commands::{output_of, status};
use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";

fn list_hosts(s: &mut Scenario<impl Database>, ports: &[u16]) {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    s.set("database.hostname", hosts.join(","));
}

/// Makes `server` the one that the test writes to, and gives the one that was.
fn move_to<D: Database>(s: &mut Scenario<D>, server: D) -> D {
    s.db = server.connect_as_owner(&s.name);
    s.point_at(D::SERVER, server.port());
    std::mem::replace(&mut s.cluster, server)
}

fn ids(s: &Scenario<impl Database>) -> Vec<i64> {
    column(&s.records("t"), "id")
}

/// Has a run of its own deliver what `sql` writes.
fn deliver(s: &Scenario<impl Database>, sql: &str) {
    let run = s.start();
    run.wait_until("the backfill", || status(s)["tables"][0]["backfill"] == "done");
    s.sql(sql);
    s.catch_up(&run);
    run.stop();
}

/// Makes the log longer than that of any other server of the test.
fn write_far_ahead(s: &Scenario) {
    let admin = s.cluster.connect("postgres");
    admin.sql("SELECT pg_logical_emit_message(true, 'padding', repeat('x', 2000000))");
    admin.sql("CREATE TABLE IF NOT EXISTS flushed (); INSERT INTO flushed DEFAULT VALUES");
}

fn reset(s: &Scenario<impl Database>) {
    output_of(s, "reset", &["--yes"], 0);
    s.assert_topic_equals_table("t");
}
