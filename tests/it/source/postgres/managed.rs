//! Managed services, on a server that imitates each by its roles and functions.

use std::time::Duration;

use crate::commands::verify::assert_equal;
use crate::commands::{output_of, status};
use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const AURORA: &str = "CREATE FUNCTION aurora_version() RETURNS text LANGUAGE sql AS 'SELECT 16'";

/// Each service's name and role, and its steps for `wal_level`, for replication, and for other settings.
const SERVICES: &[[&str; 5]] = &[
    [
        "Amazon RDS",
        "rds_superuser",
        "rds.logical_replication=1 in the instance's",
        "GRANT rds_replication TO",
        "=51200 in the instance's parameter group",
    ],
    [
        "Amazon Aurora",
        "rds_superuser",
        "rds.logical_replication=1 in the DB cluster",
        "GRANT rds_replication TO",
        "=51200 in the DB cluster parameter group",
    ],
    [
        "Cloud SQL",
        "cloudsqlsuperuser",
        "cloudsql.logical_decoding=on",
        "cloudsqlsuperuser: ALTER ROLE",
        "database flag max_slot_wal_keep_size=51200",
    ],
    [
        "Azure Database",
        "azure_pg_admin",
        "--name wal_level --value logical",
        "azure_pg_admin: ALTER ROLE",
        "once the storage is nearly full",
    ],
    [
        "Neon",
        "neon_superuser",
        "enable Logical Replication",
        "made in the Neon Console",
        "about 40 hours",
    ],
    [
        "Supabase",
        "supabase_admin",
        "Supabase's support",
        "postgres: ALTER ROLE",
        "--config max_slot_wal_keep_size=50GB",
    ],
];

/// What `check` prints while the server passes for each service in turn.
fn reports(s: &Scenario) -> Vec<String> {
    let admin = s.cluster.connect(&s.name);
    let report = |[name, role, ..]: &[&str; 5]| {
        admin.sql(&format!(
            "CREATE ROLE {role}; {}",
            if name.ends_with("Aurora") { AURORA } else { "" }
        ));
        let report = output_of(s, "check", &[], 1);
        admin.sql(&format!("DROP ROLE {role}; DROP FUNCTION IF EXISTS aurora_version"));
        assert!(report.contains(&format!("it runs on {name}")), "{report}");
        assert!(!report.contains("ALTER SYSTEM"), "{report}");
        report
    };
    SERVICES.iter().map(report).collect()
}

#[test]
fn each_service_is_given_its_own_steps() {
    let mut s = Scenario::on(Cluster::private(&["wal_level = replica"]), TABLE);
    for (report, [_, _, decoding, _, setting]) in reports(&s).iter().zip(SERVICES) {
        assert!(report.contains(decoding) && report.contains(setting), "{report}");
    }
    let admin = s.cluster.connect("postgres");
    admin.sql("ALTER SYSTEM SET wal_level = logical");
    admin.sql(&format!("ALTER ROLE {} NOREPLICATION", s.name));
    s.cluster.stop();
    s.cluster.start();
    for (report, [.., replication, _]) in reports(&s).iter().zip(SERVICES) {
        assert!(report.contains(replication), "{report}");
    }
}

#[test]
fn neons_limit_on_an_idle_slot_is_counted_and_named() {
    let s = Scenario::on(Cluster::private(&[]), TABLE);
    s.cluster.connect("postgres").sql("CREATE ROLE neon_superuser");
    s.start_and_backfill().stop();
    s.sql("INSERT INTO t VALUES (2)");
    let limit = Duration::from_secs(40 * 3600);
    let room = wait_for("the slot to be idle", || {
        let room = Duration::from_secs(status(&s)["room_seconds"].as_u64().unwrap());
        (room < limit).then_some(room)
    });
    assert!(room > limit - Duration::from_secs(600));
    s.drop_slot();
    assert!(s.spawn().expect_halt("slot-missing").contains("Neon drops a slot"));
}

/// Has the server give an insert position that is so far past its log.
fn shift_insert_position(s: &Scenario, bytes: i64) {
    s.cluster.connect(&s.name).sql(&format!(
        "ALTER FUNCTION pg_current_wal_insert_lsn RENAME TO true_insert_lsn;
         CREATE FUNCTION pg_catalog.pg_current_wal_insert_lsn() RETURNS pg_lsn LANGUAGE sql
             AS 'SELECT true_insert_lsn() + {bytes}'"
    ));
}

#[test]
fn on_aurora_a_backfill_ends_and_repeats_no_commit_that_is_yet_to_be_flushed() {
    let cluster = Cluster::private(&["synchronous_commit = off", "wal_writer_delay = 2s"]);
    let mut s = Scenario::on(cluster, &format!("{TABLE}; CREATE TABLE log (n int)"));
    s.cluster.connect(&s.name).sql(&format!("CREATE ROLE rds_superuser; {AURORA}"));
    shift_insert_position(&s, 500 << 20);
    s.sql("INSERT INTO t SELECT generate_series(2, 700)");
    let writer = Writer::start(s.connect(), |n| format!("INSERT INTO log VALUES ({n})"));
    let run = s.set("incremental.snapshot.chunk.size", 100).start_and_backfill();
    writer.finish();
    s.sql("SET synchronous_commit = on; INSERT INTO log VALUES (0)");
    s.catch_up(&run);
    ["t", "log"].iter().for_each(|table| assert_ledger(&s.records(table), &s.rows(table)));
    assert!(!run.log().contains("reconnecting"), "{}", run.log());
    assert!(kafka::read_bytes(&format!("{}.message", s.name)).is_empty());
    output_of(&s, "verify", &["--table", "public.t"], 0);
}

#[test]
fn a_backfill_ends_on_any_server_whose_insert_position_is_out_of_reach() {
    for (bytes, has_to_wait) in [(1 << 50, false), (500 << 20, true)] {
        let s = Scenario::on(Cluster::private(&[]), TABLE);
        shift_insert_position(&s, bytes);
        let run = s.start_and_backfill();
        assert_eq!(run.log().contains("does not reach its insert position"), has_to_wait);
        assert_eq!(ops(&s.records("t")), "r");
        if !has_to_wait {
            assert_equal(&s);
        }
    }
}
