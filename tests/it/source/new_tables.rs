//! What is written to a new table before the connector has found it arrives, or is reported missed.

use crate::commands::verify::assert_equal;
use crate::commands::{output_of, status};
use crate::harness::*;

const OLD: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";
const QUEUE: &str = "CREATE TABLE queue (id int PRIMARY KEY)";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Connector {
    Running,
    Down,
}

const EITHER_WAY: [Connector; 2] = [Connector::Running, Connector::Down];

impl Connector {
    /// Runs `statements`, each as a transaction, before the connector can look for tables.
    fn unawares<D: Database>(
        self,
        s: &Scenario<D>,
        run: Process,
        statements: &[String],
    ) -> Process {
        match self {
            Self::Running => run.signal(libc::SIGSTOP),
            Self::Down => run.stop(),
        }
        // A connection reports its counts for certain when it ends.
        let application = s.connect();
        statements.iter().for_each(|sql| application.transaction(sql));
        drop(application);
        if self == Self::Down {
            return s.start();
        }
        run.signal(libc::SIGCONT);
        run
    }
}

/// Only a superuser may publish all of PostgreSQL's tables.
fn with_all_rights<D: Database>(server: D, sql: &str) -> Scenario<D> {
    let mut s = Scenario::on(server, sql);
    s.sql(D::dialect(&format!("RESET ROLE; ALTER ROLE {0} SUPERUSER; SET ROLE {0}", s.name), ""));
    s.set("table.discovery.interval.ms", 200);
    s
}

fn passing_rows() -> Vec<String> {
    let passes = |id| format!("INSERT INTO queue VALUES ({id}); DELETE FROM queue WHERE id = {id}");
    [QUEUE.to_owned()].into_iter().chain((1..=30).map(passes)).collect()
}

fn inserted(records: &[Record]) -> Vec<i64> {
    column(&Vec::from_iter(records.iter().filter(|it| it.op() == "c").cloned()), "id")
}

/// Waits until `table` is known and nothing is left to read of any table.
fn settle<D: Database>(s: &Scenario<D>, run: &Process, table: &str) {
    s.catch_up(run);
    run.wait_until("the backfills to end", || {
        let tables = status(s)["tables"].as_array().unwrap().clone();
        tables.iter().any(|it| it["table"] == s.qualified(table))
            && tables.iter().all(|it| it["backfill"] == "done")
    });
}

fn await_miss(s: &Scenario, run: &Process) {
    let drift = run.wait_for("drift", || status(s)["drift"].get(0).cloned());
    assert_eq!(drift["table"], "public.queue");
    assert!(drift["cause"].as_str().unwrap().contains("before it was published"), "{drift}");
}

fn publications(s: &Scenario) -> Vec<String> {
    s.db.values("SELECT pubname FROM pg_publication ORDER BY 1")
}

on_both!(
    every_insert_arrives_and_no_deleted_row_stays,
    a_new_outbox_gives_each_event_once_and_misses_nothing,
);

fn every_insert_arrives_and_no_deleted_row_stays<D: Database>() {
    for connector in EITHER_WAY {
        let s = with_all_rights(D::shared(), OLD);
        let mut statements = passing_rows();
        statements.push("INSERT INTO queue VALUES (31)".to_owned());
        let run = connector.unawares(&s, s.start_and_backfill(), &statements);
        settle(&s, &run, "queue");
        assert_eq!(inserted(&s.records("queue")), Vec::from_iter(1..=31), "{connector:?}");
        run.wait_until("the deletes", || ops(&s.records("queue")).matches('-').count() >= 30);
        s.assert_topic_equals_table("queue");
        assert_equal(&s);
    }
}

fn a_new_outbox_gives_each_event_once_and_misses_nothing<D: Database>() {
    for connector in EITHER_WAY {
        let mut s = with_all_rights(D::shared(), "").without_healing();
        let events = s.topic("events");
        s.set("transforms", "outbox").set("transforms.outbox.route.topic.replacement", events);
        s.set("transforms.outbox.type", "io.debezium.transforms.outbox.EventRouter");
        let mut statements = vec![
            "CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text)"
                .to_owned(),
        ];
        // The last stays, for the backfill to find.
        statements.extend((1..=31).map(|id| {
            format!(
                "INSERT INTO outbox VALUES ({id}, 'order', 'a', '{id}'); DELETE FROM outbox WHERE id <= 30"
            )
        }));
        let run = connector.unawares(&s, s.start(), &statements);
        settle(&s, &run, "outbox");
        let payloads = Vec::from_iter(s.records("events").into_iter().map(|it| it.value));
        assert_eq!(payloads, Vec::from_iter((1..=31).map(|id| id.to_string())), "{connector:?}");
        assert_eq!(status(&s)["drift"], serde_json::json!([]));
    }
}

#[test]
fn what_a_plain_owner_cannot_capture_shows_as_a_miss() {
    for connector in EITHER_WAY {
        let mut s = Scenario::new(OLD).without_healing();
        s.set("table.discovery.interval.ms", 200);
        let mut statements = passing_rows();
        statements
            .push("CREATE TABLE calm (id int PRIMARY KEY); INSERT INTO calm VALUES (1)".into());
        let run = connector.unawares(&s, s.start_and_backfill(), &statements);
        await_miss(&s, &run);
        settle(&s, &run, "calm");
        // Its backfill has brought all that was written to this one.
        s.assert_topic_equals_table("calm");
        assert_eq!(status(&s)["drift"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_miss_shows_though_a_later_table_was_found_first() {
    for connector in EITHER_WAY {
        let mut s = Scenario::new(OLD).without_healing();
        let mut run = s.set("table.discovery.interval.ms", 200).start_and_backfill();
        let migration = s.connect();
        migration.sql(&format!("BEGIN; {}", passing_rows().join(";")));
        s.sql("CREATE TABLE later (id int PRIMARY KEY)");
        run.wait_for_log("public.later");
        s.catch_up(&run);
        if connector == Connector::Down {
            run.stop();
            migration.sql("COMMIT");
            run = s.start();
        } else {
            migration.sql("COMMIT");
        }
        drop(migration);
        await_miss(&s, &run);
    }
}

#[test]
fn rows_that_were_truncated_before_a_plain_owner_found_them_show_as_a_miss() {
    let mut s = Scenario::new(OLD).without_healing();
    s.set("table.discovery.interval.ms", 200);
    let statements = [
        "CREATE TABLE calm (id int PRIMARY KEY); INSERT INTO calm VALUES (1)",
        "ALTER TABLE calm ALTER id TYPE bigint",
        QUEUE,
        "INSERT INTO queue VALUES (1)",
        "TRUNCATE queue",
    ];
    let run = Connector::Down.unawares(&s, s.start_and_backfill(), &statements.map(String::from));
    await_miss(&s, &run);
    assert_eq!(status(&s)["drift"].as_array().unwrap().len(), 1);
}

#[test]
fn an_update_that_came_too_early_is_reported_and_its_row_is_right() {
    let s = with_all_rights(Cluster::shared(), OLD).without_healing();
    let statements = [QUEUE, "INSERT INTO queue VALUES (1)", "UPDATE queue SET id = 2"];
    let run = Connector::Down.unawares(&s, s.start_and_backfill(), &statements.map(String::from));
    await_miss(&s, &run);
    settle(&s, &run, "queue");
    run.wait_until("the old key's delete", || ops(&s.records("queue")).contains('-'));
    s.assert_topic_equals_table("queue");
}

#[test]
fn a_plain_owner_reads_the_publication_that_its_log_asks_a_superuser_for() {
    let mut s = Scenario::on(Cluster::private(&[]), OLD);
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    let log = run.log();
    let (_, advice) = log.split_once("unless a superuser runs: ").expect("advice");
    let admin = s.cluster.connect(&s.name);
    admin.sql(advice.lines().next().unwrap());
    // The slot must be past it, which takes checkpoints and changes.
    run.wait_until("the publication to be read", || {
        admin.sql("UPDATE t SET v = 'b'");
        admin.sql("CHECKPOINT");
        admin.holds("SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'walsender' AND query LIKE '%publication_new%'")
    });
    let run = Connector::Down.unawares(&s, run, &passing_rows());
    settle(&s, &run, "queue");
    assert_eq!(inserted(&s.records("queue")), Vec::from_iter(1..=30));
}

#[test]
fn new_tables_of_any_kind_stay_writable_and_only_the_selected_are_sent() {
    let mut s = with_all_rights(Cluster::shared(), OLD);
    s.set("table.exclude.list", "public.private");
    let statements = [
        "CREATE TABLE log (n int); INSERT INTO log VALUES (1), (1)".to_owned(),
        format!("CREATE TABLE private (v text); INSERT INTO private VALUES ('{CANARY}')"),
        "UPDATE private SET v = ''; DELETE FROM private; TRUNCATE private".to_owned(),
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1)"
            .to_owned(),
    ];
    let run = Connector::Running.unawares(&s, s.start_and_backfill(), &statements);
    settle(&s, &run, "log");
    assert_ledger(&s.records("log"), &s.rows("log"));
    assert_eq!(inserted(&s.records("p")), [1]);
    assert!(s.records("private").is_empty() && s.records("p1").is_empty());

    run.stop();
    wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    assert!(publications(&s).contains(&"dbz_publication_new".to_owned()));
    output_of(&s, "retire", &["--yes"], 0);
    assert_eq!(publications(&s), [""; 0]);
}

#[test]
fn no_row_filter_or_column_list_is_undone_whenever_it_comes() {
    let restrict = "ALTER PUBLICATION dbz_publication SET TABLE t (id) WHERE (id < 10)";
    let rows = format!("INSERT INTO t VALUES (2, '{CANARY}'), (20, '{CANARY}')");
    for connector in [None, Some(Connector::Running), Some(Connector::Down)] {
        let tables =
            "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE PUBLICATION dbz_publication";
        let mut s = with_all_rights(Cluster::at_least(15, &[]), tables);
        s.set("schema.change.policy", "evolve");
        let run = match connector {
            Some(it) => it.unawares(&s, s.start_and_backfill(), &[restrict.into(), rows.clone()]),
            None => {
                s.sql(restrict);
                let run = s.start_and_backfill();
                s.sql(&rows);
                run
            }
        };
        settle(&s, &run, "t");
        assert_folds_to(&s.records("t"), &[serde_json::json!({"id": 2})]);
        assert!(!format!("{:?}", s.records("t")).contains(CANARY), "{connector:?}");
    }
}

#[test]
fn the_stream_goes_on_when_the_publication_of_all_tables_is_dropped() {
    for connector in EITHER_WAY {
        let s = with_all_rights(Cluster::shared(), OLD).without_healing();
        let mut statements = passing_rows();
        statements.insert(0, "DROP PUBLICATION dbz_publication_new".to_owned());
        statements.push("INSERT INTO t VALUES (2, 'b')".to_owned());
        let run = connector.unawares(&s, s.start_and_backfill(), &statements);
        await_miss(&s, &run);
        s.catch_up(&run);
        assert_ledger(&s.records("t"), &s.rows("t"));
    }
}

#[test]
fn a_miss_is_reported_though_a_crash_has_reset_the_servers_counts() {
    let mut s = Scenario::on(Cluster::private(&[]), OLD).without_healing();
    s.start_and_backfill().stop();
    passing_rows().iter().for_each(|sql| s.sql(sql));
    s.cluster.crash();
    s.cluster.start();
    await_miss(&s, &s.start());
}

#[test]
fn a_miss_is_reported_though_the_connector_restarts_before_the_server_has_counted_it() {
    let s = Scenario::new(OLD).without_healing();
    s.start_and_backfill().stop();
    let application = s.connect();
    application.sql(&format!("RESET ROLE; SET track_counts = off; SET ROLE {}", s.name));
    passing_rows().iter().for_each(|sql| application.transaction(sql));
    s.start_and_backfill().stop();
    await_miss(&s, &s.start());
}

#[test]
fn a_delete_that_the_stream_carries_is_not_repeated_by_the_lookup() {
    let mut s = with_all_rights(Cluster::shared(), OLD);
    let database = s.proxy(Server::Postgres);
    s.start_and_backfill().stop();
    s.sql(QUEUE);
    s.sql("INSERT INTO queue VALUES (1), (2)");
    database.when(Verdict::Hold, |m| m.contains("LOCK TABLE") && m.contains("queue"));
    let run = s.start();
    run.wait_until("a read", || database.intercepted() > 0);
    s.catch_up(&run);
    s.sql("DELETE FROM queue WHERE id = 1; UPDATE queue SET id = 3");
    s.catch_up(&run);
    database.resume();
    settle(&s, &run, "queue");
    assert_eq!(ops(&s.records("queue")).replace('r', ""), "ccd-d-c");
}
