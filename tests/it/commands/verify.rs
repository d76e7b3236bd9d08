//! `verify` finds and repairs differences between a topic and its table.

use std::thread;

use serde_json::{Value, json};

use super::{Converter, LARGE, behind_its_back, lines};
use crate::harness::{
    CANARY, Cluster, Database, Scenario, Server, Writer, commands_in, kafka, registry_get,
    wait_until,
};

const ROWS: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v text, n int NOT NULL DEFAULT 0);
    INSERT INTO t SELECT g, 'a,b=c' FROM generate_series(1, 300) g;";
const KEYLESS: &str = "CREATE TABLE keyless (v int); ALTER TABLE keyless REPLICA IDENTITY FULL;";

/// Gives each difference as `problem table key`, sorted, and the topics' reports.
#[track_caller]
pub fn verify<D: Database>(
    s: &Scenario<D>,
    options: &[&str],
    code: i32,
) -> (Vec<String>, Vec<Value>) {
    let mut found =
        lines(&s.command("verify", &[&["--json", "--show-keys"], options].concat()), code);
    let summary = found.pop().unwrap();
    assert_eq!(summary["clean"], code == 0);
    let describe = |line: &Value| {
        let table = line["topic"].as_str().unwrap().rsplit('.').next().unwrap();
        format!("{} {table} {}", line["problem"].as_str().unwrap(), line["key"])
    };
    let mut found: Vec<_> = found.iter().map(describe).collect();
    found.sort();
    (found, summary["topics"].as_array().unwrap().clone())
}

#[track_caller]
pub fn assert_equal<D: Database>(s: &Scenario<D>) -> Vec<Value> {
    let (found, reports) = verify(s, &[], 0);
    assert!(found.is_empty() && reports.iter().all(|r| r["result"] == "equal"), "{reports:?}");
    reports
}

fn counts(report: &Value) -> Value {
    json!([report["missing"], report["stale"], report["extra"]])
}

/// Inserts, updates, moves and deletes rows with ids from 101 on, and keyless ones.
fn write<D: Database>(s: &Scenario<D>) -> Writer {
    let or_update = D::dialect("ON CONFLICT (id) DO UPDATE SET", "ON DUPLICATE KEY UPDATE");
    Writer::start(s.connect(), move |n| {
        let (id, other) = (101 + n * 7 % 250, 101 + n * 13 % 250);
        format!(
            "INSERT INTO t (id, v) VALUES ({id}, 'new') {or_update} n = t.n + 1;
             DELETE FROM t WHERE id = {other} + 1000;
             UPDATE t SET id = id + 1000 WHERE id = {other};
             INSERT INTO keyless VALUES ({n} % 20); DELETE FROM keyless WHERE v = {n} * 7 % 20;"
        )
    })
}

on_both!(
    under_live_writes_it_finds_exactly_what_was_changed_behind_the_connectors_back_and_repairs_it
);

fn under_live_writes_it_finds_exactly_what_was_changed_behind_the_connectors_back_and_repairs_it<
    D: Database,
>() {
    let mut s = Scenario::on(
        D::shared(),
        "CREATE TABLE t (id int PRIMARY KEY, v text, n int NOT NULL DEFAULT 0)",
    );
    s.sql(&format!("INSERT INTO t (id, v) SELECT g, 'a,b=c' FROM {}", D::series(1, 300)));
    s.sql(D::dialect(KEYLESS, "CREATE TABLE keyless (v int)"));
    s.set("incremental.snapshot.chunk.size", 20).set("topic.creation.default.partitions", 3);
    let run = s.start_and_backfill();
    let writer = write(&s);
    let changing = |report: Value| report["changing"].as_u64().unwrap();
    let raced: u64 = (0..20).flat_map(|_| assert_equal(&s)).map(changing).sum();
    assert!(raced > 0, "no row changed between the two reads");
    writer.finish();

    let run = behind_its_back(
        &mut s,
        run,
        &format!(
            "INSERT INTO t (id) VALUES (0); UPDATE t SET v = '{CANARY}' WHERE id = 1;
             UPDATE t SET v = NULL WHERE id = 2; DELETE FROM t WHERE id = 3"
        ),
    );
    let writer = write(&s);
    let expected = [
        r#"extra t {"id":3}"#,
        r#"missing t {"id":0}"#,
        r#"stale t {"id":1}"#,
        r#"stale t {"id":2}"#,
    ];
    let (found, reports) = verify(&s, &[], 1);
    assert_eq!(
        (found, counts(&reports[1])),
        (expected.map(String::from).to_vec(), json!([1, 2, 1]))
    );
    let untouched = |s: &Scenario<D>| {
        let records = s.records("t").into_iter().filter(|r| r.key["id"].as_i64() <= Some(100));
        Vec::from_iter(records)
    };
    let before = untouched(&s);
    assert_eq!(verify(&s, &["--repair"], 0).0, expected);
    assert_equal(&s);
    writer.finish();

    let added = untouched(&s).into_iter().filter(|record| !before.contains(record));
    let mut added: Vec<_> = added.map(|r| format!("{}{}", r.key["id"], r.op())).collect();
    added.sort();
    assert_eq!(added, ["0r", "1r", "2r", "3-", "3d"]);
    s.catch_up(&run);
    s.assert_topic_equals_table("t");
}

#[test]
fn keys_of_the_usual_types_are_repaired_under_every_converter() {
    for converter in Converter::ALL {
        let mut s = converter.scenario(
            r#"CREATE TABLE t (a bigint, b text, c uuid, d numeric(6,2), e numeric, f date,
                g timestamp, h timestamptz, i bytea, j bool, k char(3), l time, v text,
                PRIMARY KEY (b, a, c, d, e, f, g, h, i, j, k, l));
             INSERT INTO t SELECT n, 'it''s "é"', md5(n::text)::uuid, -1.5, 2.50, '2024-02-29',
                '2024-02-29 10:00:00.5', '2024-02-29 10:00:00.25+02', '\x00ff', true, 'x', '01:02:03',
                'a,b=c' FROM generate_series(1, 3) n"#,
        );
        let run = s.start_and_backfill();
        let damage = "DELETE FROM t WHERE a = 1; UPDATE t SET v = 'a,b=d' WHERE a = 2";
        let _run = behind_its_back(&mut s, run, damage);
        let report = verify(&s, &["--repair"], 0).1.remove(0);
        assert_eq!((counts(&report), &report["repaired"]), (json!([0, 1, 1]), &json!(2)));
    }
}

#[test]
fn a_repair_of_more_keys_than_the_state_holds_clears_a_truncated_table_and_its_drift() {
    let s = Scenario::new(
        "CREATE TABLE t AS SELECT generate_series(1, 5000) id; ALTER TABLE t ADD PRIMARY KEY (id)",
    )
    .without_healing();
    let run = s.start_and_backfill();
    s.sql("TRUNCATE t");
    run.wait_for_log("drift in table public.t");
    assert_eq!(counts(&verify(&s, &["--repair"], 0).1[0]), json!([0, 0, 5000]));
    s.assert_topic_equals_table("t");
    run.wait_until("the drift to be cleared", || {
        let mut stored = kafka::read_text(&s.state_topic()).into_iter();
        let status = stored.rfind(|record| record.key_bytes.as_deref() == Some(b"status")).unwrap();
        serde_json::from_slice::<Value>(&status.value_bytes.unwrap()).unwrap()["drift"] == json!([])
    });
}

#[test]
fn older_schemas_and_unchanged_values_raise_no_alarm_and_nothing_is_registered() {
    for converter in Converter::ALL {
        let mut s = converter.scenario(LARGE);
        let run = s.set("unchanged.toast.handling", "placeholder").start_and_backfill();
        s.sql("UPDATE t SET n = 1 WHERE id = 1; ALTER TABLE t ADD a text, ALTER n TYPE bigint");
        s.sql("UPDATE t SET a = 'a' WHERE id = 2; ALTER TABLE t ADD b int");
        s.catch_up(&run);
        let versions = || registry_get(&format!("/subjects/{}-value/versions", s.topic("t")));
        let before = (converter == Converter::Avro).then(versions);
        assert_equal(&s);
        assert_eq!(before, (converter == Converter::Avro).then(versions));

        // The new key has never had the large value.
        s.sql("UPDATE t SET id = 4 WHERE id = 3");
        // A row whose record comes during the verification would only count as changing.
        s.catch_up(&run);
        let stale = lines(&s.command("verify", &["--json", "--show-keys"]), 1);
        assert_eq!((stale.len(), &stale[0]["columns"]), (2, &json!(["body"])), "{converter:?}");
    }
}

#[test]
fn keyless_rows_are_counted_and_cannot_be_repaired() {
    let mut s = Scenario::new(
        "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1), (1), (2), (NULL)",
    );
    let run = s.start_and_backfill();
    let damage = "INSERT INTO t VALUES (2), (2); DELETE FROM t WHERE ctid = '(0,1)'";
    let _run = behind_its_back(&mut s, run, damage);
    let report = verify(&s, &["--repair"], 1).1.remove(0);
    assert_eq!(counts(&report), json!([2, 0, 1]));
    let notes = report["notes"].to_string();
    assert!(notes.contains("cannot be repaired"), "{notes}");
    assert!(commands_in(&notes)[0].ends_with(&format!("--topic {}", s.topic("t"))), "{notes}");
}

#[test]
fn masks_filters_routing_and_flat_rows_are_respected() {
    let mut s = Scenario::on(
        Cluster::at_least(15, &[]),
        &format!(
            "{ROWS} CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u SELECT * FROM t;
         CREATE PUBLICATION chosen FOR TABLE t WHERE (id < 100), u"
        ),
    );
    s.set("publication.name", "chosen").set("column.mask.with.3.chars", r"public\..*\.v");
    s.set("transforms", "merge,flat");
    s.set("transforms.merge.type", "io.debezium.transforms.ByLogicalTableRouter");
    s.set("transforms.merge.topic.regex", r"(.*)\.[tu]")
        .set("transforms.merge.topic.replacement", "$1.both");
    s.set("transforms.flat.type", "io.debezium.transforms.ExtractNewRecordState");
    s.set("transforms.flat.add.fields", "op,table,lsn,ts_ms,source.ts_ms");
    s.set("transforms.flat.delete.tombstone.handling.mode", "rewrite");
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1 WHERE id = 1; DELETE FROM u WHERE id = 2");
    let damage = "UPDATE t SET v = 'masked anyway'; UPDATE t SET n = 9 WHERE id IN (5, 200);
        DELETE FROM u WHERE id = 6";
    let _run = behind_its_back(&mut s, run, damage);
    let reports = verify(&s, &["--repair", "--table", "public.u"], 0).1;
    assert_eq!((reports.len(), counts(&reports[0])), (1, json!([0, 1, 1])));
    assert_eq!(reports[0]["rows"], 99 + 298);

    let skipped = verify(s.set("skipped.operations", "d,t"), &[], 0).1.remove(0);
    assert_eq!(
        (&skipped["result"], &skipped["reason"]),
        (&json!("skipped"), &json!("its deletes are left out"))
    );
}

#[test]
fn it_says_so_when_the_connector_has_not_run_is_backfilling_or_is_down() {
    let mut s = Scenario::new(ROWS);
    assert!(s.command("verify", &[]).expect_refusal("bad-config").contains("has stored nothing"));
    let run = s.set("snapshot.max.rows.per.second", 1).start();
    assert_eq!(verify(&s, &[], 1).1[0]["result"], "postponed");
    let unknown = s.command("verify", &["--table", "public.absent"]);
    assert!(unknown.expect_refusal("bad-config").contains("public.absent"));
    run.stop();
    s.sql("UPDATE t SET n = 1");
    assert!(s.command("verify", &["--wait", "1"]).expect_halt("not-caught-up").contains("stopped"));
}

#[test]
fn a_foreign_record_is_reported_by_its_place_and_a_foreign_key_never_reaches_the_connector() {
    let s = Converter::Json
        .scenario("CREATE TABLE t (id uuid PRIMARY KEY); INSERT INTO t VALUES (gen_random_uuid())");
    let run = s.start_and_backfill();
    let key = json!({"id": CANARY}).to_string();
    kafka::produce(&s.topic("t"), key.as_bytes(), format!(r#"{{"after":{key}}}"#).as_bytes());
    let report = verify(&s, &["--repair"], 1).1.remove(0);
    assert_eq!((counts(&report), &report["repaired"]), (json!([0, 0, 1]), &json!(0)));
    assert!(run.is_running());

    kafka::produce(&s.topic("t"), b"1", CANARY.as_bytes());
    let offset = kafka::read_text(&s.topic("t")).pop().unwrap().offset;
    let verify = s.command("verify", &[]);
    verify.expect_halt("undecodable-record");
    assert!(verify.log().contains(&format!("{}, partition 0, offset {offset}", s.topic("t"))));
}

#[test]
fn a_commit_that_is_in_the_topic_before_queries_see_it_raises_no_alarm() {
    let s = Scenario::on(Cluster::private(&["synchronous_commit = local"]), ROWS);
    let run = s.start_and_backfill();
    let admin = s.cluster.connect("postgres");
    let name_standby = |name: &str| {
        admin.sql(&format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        admin.sql("SELECT pg_reload_conf()");
        wait_until("the setting", || admin.value("SHOW synchronous_standby_names") == name);
        admin.sql("CHECKPOINT");
    };
    name_standby("absent");
    let session = s.connect();
    let update = "SET synchronous_commit = on; UPDATE t SET n = 1 WHERE id = 1";
    let writer = thread::spawn(move || session.sql(update));
    run.wait_until("the update to be delivered", || s.records("t").len() == 301);
    // It has to outlast the 5 s that an idle connector may take to store its position.
    assert!(
        s.command("verify", &["--wait", "15"]).expect_halt("not-caught-up").contains("cannot see")
    );
    name_standby("");
    writer.join().unwrap();
    assert_equal(&s);
}

#[test]
fn rows_that_a_snapshot_condition_leaves_out_are_compared_only_once_they_are_sent() {
    let mut s = Scenario::new(ROWS);
    s.set("snapshot.select.statement.overrides", "public.t");
    s.set("snapshot.select.statement.overrides.public.t", "SELECT * FROM public.t WHERE id < 10");
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1 WHERE id = 20");
    let damage = "INSERT INTO t VALUES (0), (999); UPDATE t SET n = 2 WHERE id IN (20, 21)";
    let _run = behind_its_back(&mut s, run, damage);
    assert_eq!(verify(&s, &["--repair"], 0).0, [r#"missing t {"id":0}"#, r#"stale t {"id":20}"#]);
}

#[test]
fn a_repair_leaves_the_keys_of_another_connector_in_a_routed_topic_alone() {
    let mut s = Converter::Json.scenario(ROWS);
    s.set("transforms", "route").set("transforms.route.regex", r"(.*)\.t");
    s.set("transforms.route.type", "org.apache.kafka.connect.transforms.RegexRouter");
    let _run = s.set("transforms.route.replacement", "$1.shared").start_and_backfill();
    for (id, name) in [(1000, "another"), (1001, &s.name)] {
        let value = json!({"after": {"id": id}, "source": {"name": name}, "op": "c"});
        let key = json!({"id": id}).to_string();
        kafka::produce(&s.topic("shared"), key.as_bytes(), value.to_string().as_bytes());
    }
    assert_eq!(verify(&s, &["--repair"], 0).0, [r#"extra shared {"id":1001}"#]);
}

#[test]
fn a_standby_is_compared_under_live_writes() {
    let mut s = Scenario::on(
        Cluster::newest(&["hot_standby_feedback = on"]),
        &format!("{ROWS} {KEYLESS} CREATE PUBLICATION dbz_publication FOR TABLE t, keyless"),
    );
    let standby = s.cluster.standby();
    s.point_at(Server::Postgres, standby.port);
    let (run, primary) = (s.spawn(), s.cluster.connect("postgres"));
    run.wait_until("the backfill", || {
        primary.sql("SELECT pg_log_standby_snapshot()");
        run.log().contains("backfill complete")
    });
    let writer = write(&s);
    (0..3).for_each(|_| _ = assert_equal(&s));
    writer.finish();
    assert_equal(&s);
}

#[test]
fn flat_rows_in_a_topic_that_may_be_shared_are_deleted_only_on_the_users_word() {
    let mut s = Converter::Json.scenario(ROWS);
    let shared = s.topic("shared");
    s.set("topic.prefix", "elsewhere")
        .set("transforms", "route,flat")
        .set("transforms.route.regex", ".*");
    s.set("transforms.route.type", "org.apache.kafka.connect.transforms.RegexRouter");
    s.set("transforms.flat.type", "io.debezium.transforms.ExtractNewRecordState");
    let _run = s.set("transforms.route.replacement", &shared).start_and_backfill();
    kafka::produce(&shared, br#"{"id":1000}"#, br#"{"id":1000}"#);
    assert_eq!(verify(&s, &["--repair"], 1).1[0]["repaired"], 0);
    assert_eq!(verify(&s, &["--repair", "--sole-writer"], 0).1[0]["repaired"], 1);
}

#[test]
fn a_key_that_rows_share_is_warned_of_and_never_called_equal() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, tenant int NOT NULL); INSERT INTO t VALUES (1, 1), (2, 1)",
    );
    s.set("message.key.columns", "public.t:tenant").set("snapshot.mode", "no_data");
    let run = s.start();
    run.wait_for_log("a key that its deletes do not carry");
    assert_eq!(verify(&s, &[], 1).1[0]["result"], "undecided");
}
