//! Backfills on demand: from the command line, and by Debezium's signals.

use serde_json::json;

use super::*;

fn without_first_load() -> Scenario {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE SEQUENCE counter;
         INSERT INTO t VALUES (1, 'a'), (2, 'marker'), (3, 'c');
         CREATE TABLE signals (id text PRIMARY KEY, type text, data text)",
    );
    s.set("snapshot.mode", "no_data").set("table.include.list", "public.t");
    send_notices(&mut s);
    s
}

#[test]
fn a_request_that_matches_no_table_is_refused() {
    let s = without_first_load();
    assert!(
        s.command("backfill", &["--table", "public.t"])
            .expect_refusal("bad-config")
            .contains("start the connector")
    );
    s.start().stop();
    let refusal = s.command("backfill", &["--table", "public.tt"]).expect_refusal("bad-config");
    assert!(refusal.contains("public.tt") && refusal.contains("nearest is public.t"), "{refusal}");
}

#[test]
fn a_paused_backfill_stays_paused_across_a_restart_and_a_cancelled_one_ends() {
    let mut s = without_first_load();
    s.set("snapshot.max.threads", 1);
    let database = s.proxy(Server::Postgres);
    let run = s.start();
    hold_chunk(&database, "marker");
    request(&s, &["--table", "public.t"]);
    run.wait_until("the chunk to be read", || database.intercepted() > 0);
    request(&s, &["--pause"]);
    run.wait_for_log("backfill paused");
    database.resume();
    run.stop();

    let run = s.start();
    s.sql("INSERT INTO t VALUES (4, '')");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "c");
    request(&s, &["--resume"]);
    run.wait_for_log("backfill complete");
    assert_eq!(ids_read(&s, "t"), [1, 2, 3]);

    hold_chunk(&database, "marker");
    request(&s, &["--table", "public.t"]);
    run.wait_until("the chunk to be read", || database.intercepted() > 0);
    request(&s, &["--cancel", "--table", "public.t"]);
    wait_for_nth(&run, 2, "backfill complete");
    database.resume();
    s.sql("INSERT INTO t VALUES (5, '')");
    s.catch_up(&run);
    assert_eq!(ids_read(&s, "t"), [1, 2, 3]);
    assert_eq!(
        notices(&s),
        ["STARTED", "PAUSED", "RESUMED", "TABLE_SCAN_COMPLETED", "COMPLETED", "STARTED", "ABORTED"]
    );
}

fn execute_snapshot(filter: &str) -> serde_json::Value {
    json!({"data-collections": ["public.t"], "type": "incremental",
           "additional-conditions": [{"data-collection": "public.t", "filter": filter}]})
}

#[test]
fn debeziums_signals_work_from_its_topic_and_from_its_table() {
    let mut s = without_first_load();
    s.set("signal.enabled.channels", "source,kafka")
        .set("signal.data.collection", "public.signals");
    s.set("snapshot.max.threads", 1);
    let topic = format!("{}-signal", s.name);
    kafka::create_topic(&topic, 1, &[]);
    let database = s.proxy(Server::Postgres);
    let run = s.start();
    let by_topic = |key: &str, kind: &str, data| {
        kafka::produce(
            &topic,
            key.as_bytes(),
            json!({"id": "by-topic", "type": kind, "data": data}).to_string().as_bytes(),
        );
    };
    let by_table = |kind: &str, data: serde_json::Value| {
        s.sql(&format!("INSERT INTO signals VALUES (gen_random_uuid(), '{kind}', $${data}$$)"));
    };

    by_topic("another-connector", "execute-snapshot", execute_snapshot("id = 2"));
    by_topic(&s.name, "execute-snapshot", execute_snapshot("id = 1"));
    wait_for_nth(&run, 1, "backfill complete");
    by_table("execute-snapshot", execute_snapshot("id = 3"));
    wait_for_nth(&run, 2, "backfill complete");
    assert_eq!(s.records("notices")[0].value["id"], "by-topic");

    for (round, is_by_table) in [(3, true), (4, false)] {
        hold_chunk(&database, "marker");
        by_table("execute-snapshot", execute_snapshot("true"));
        run.wait_until("the chunk to be read", || database.intercepted() > 0);
        let data = json!({"data-collections": ["public.t"]});
        if is_by_table {
            by_table("stop-snapshot", data)
        } else {
            by_topic(&s.name, "stop-snapshot", data)
        }
        wait_for_nth(&run, round, "backfill complete");
        database.resume();
    }
    by_table("execute-snapshot", json!({"data-collections": ["public.absent"]}));
    run.wait_for_log("no captured table matches public.absent");
    s.catch_up(&run);

    assert_eq!(ids_read(&s, "t"), [1, 3]);
    assert_eq!(s.records("signals"), []);
}

#[test]
fn a_filter_can_neither_write_nor_run_a_second_statement() {
    let mut s = without_first_load();
    s.set("signal.data.collection", "public.signals");
    s.sql(
        "CREATE FUNCTION wipe() RETURNS bool LANGUAGE sql AS 'DELETE FROM t; SELECT true';
         CREATE FUNCTION disguised() RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN RETURN wipe(); END'",
    );
    let run = s.start();
    let before_it_runs = [
        "true); DELETE FROM t; SELECT (true",
        "true) UNION ALL SELECT 9, 'forged' WHERE (true",
        "wipe()",
        "nextval('counter') > 0",
        "pg_logical_emit_message(false, 'p', 'm') IS NOT NULL",
        &format!("id = '{CANARY}'"),
    ];
    for filter in before_it_runs {
        s.command("backfill", &["--table", "public.t", "--where", filter])
            .expect_refusal("bad-config");
    }
    for (index, filter) in
        before_it_runs.into_iter().chain(["disguised()", "v::int > 0"]).enumerate()
    {
        s.sql(&format!(
            "INSERT INTO signals VALUES ('{index}', 'execute-snapshot', $${}$$)",
            execute_snapshot(filter)
        ));
        run.wait_for_log(&format!("signal \"{index}\" was refused"));
    }

    assert!(run.is_running() && !run.log().contains("marker"));
    assert_eq!((s.records("t").len(), s.rows("t").len()), (0, 3));
    assert!(s.db.holds("SELECT NOT is_called FROM counter"));
}
