//! The judgement of what needs attention, and the list of a connector's tables.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use super::remedies::follow;
use super::{Worker, path};
use crate::commands::status;
use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, '')";

impl Worker {
    /// Waits until `/attention` gives just these reasons, and holds the other views to it.
    #[track_caller]
    fn await_attention(&self, s: &Scenario<impl Database>, reasons: &[&str]) -> Value {
        let problems = self.process.wait_for(&format!("attention to be {reasons:?}"), || {
            Some(self.get("/attention")[&s.name].take()).filter(|it| reasons_of(it) == reasons)
        });
        assert_eq!(reasons_of(&self.get(&path(s, "/report"))["attention"]), reasons);
        let health = &self.get(&path(s, "/status"))["tasks"][0]["health"];
        assert_eq!(reasons_of(&health["attention"]), reasons);
        let url = format!("http://{}/metrics", self.id);
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let metrics = agent.get(url).call().unwrap().body_mut().read_to_string().unwrap();
        let (name, needs_it) = (&s.name, u8::from(!reasons.is_empty()));
        assert!(metrics.contains(&format!("needs_attention{{connector=\"{name}\"}} {needs_it}")));
        assert_eq!(metrics.matches("\nrowferry_attention{").count(), reasons.len());
        assert_eq!(self.get("/health")["status"], "healthy");
        problems
    }

    #[track_caller]
    fn await_table(&self, s: &Scenario<impl Database>, holds: impl Fn(&Value) -> bool) -> Value {
        let route = path(s, &format!("/tables?search={}", s.qualified("T")));
        let table = || Some(self.get(&route)["tables"][0].take()).filter(&holds);
        self.process.wait_for("the table", table)
    }
}

fn reasons_of(problems: &Value) -> Vec<&str> {
    let problems = problems.as_array().into_iter().flatten();
    let mut reasons = Vec::from_iter(problems.map(|problem| problem["reason"].as_str().unwrap()));
    reasons.sort_unstable();
    reasons
}

#[test]
fn neither_a_pause_nor_a_restart_hides_a_halt_drift_or_the_loss_of_the_slot() {
    let cluster = Cluster::private(&["max_slot_wal_keep_size = 64MB"]);
    let s = Scenario::on(cluster, TABLE).without_healing().halting();
    let admin = s.cluster.connect("postgres");
    let fill_segment =
        || admin.sql("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()");
    let w = Worker::start(&s, "");
    w.create(&s);
    w.process.wait_for_log("backfill complete");
    w.await_attention(&s, &[]);
    s.sql("TRUNCATE t");
    s.catch_up(&w.process);
    s.sql("ALTER TABLE t DROP note; INSERT INTO t VALUES (2)");
    w.await_state(&s, "FAILED");
    w.tell(202, "PUT", &s, "/pause");
    w.await_state(&s, "PAUSED");
    w.await_attention(&s, &["drift", "halted"]);
    w.process.stop();

    (0..4).for_each(|_| fill_segment());
    let w = Worker::start(&s, "");
    let problems = w.await_attention(&s, &["drift", "halted", "slot-running-out"]);
    assert_eq!(problems[0]["code"], "schema-change");
    for problem in [&problems[0], &problems[2]] {
        let remedy = problem["remedy"].as_str().unwrap();
        assert!(remedy.contains(&format!("{} --worker http://{}", s.name, w.id)), "{remedy}");
    }

    wait_until("the slot to be lost", || {
        fill_segment();
        admin.sql("CHECKPOINT");
        s.slot("wal_status").unwrap() == "lost"
    });
    let problems = w.await_attention(&s, &["cannot-resume", "drift", "halted"]);
    assert_eq!(problems[1]["code"], "slot-lost");
    assert_eq!(reasons_of(&status(&s)["attention"]), reasons_of(&problems));
}

#[test]
fn a_halt_that_could_not_be_stored_outlasts_a_pause_and_its_worker() {
    let s = Scenario::new(TABLE);
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    s.cluster.connect("postgres").sql(&format!("ALTER ROLE {} PASSWORD 'another'", s.name));
    w.tell(204, "POST", &s, "/restart");
    w.await_state(&s, "FAILED");
    w.tell(202, "PUT", &s, "/pause");
    w.await_state(&s, "PAUSED");
    w.process.stop();
    let problems = Worker::start(&s, "").await_attention(&s, &["halted", "unwatched"]);
    assert_eq!(problems[0]["code"], "auth-failed");
}

on_both!(a_table_tells_what_was_copied_and_what_a_verification_found);

fn a_table_tells_what_was_copied_and_what_a_verification_found<D: Database>() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)";
    let rows = format!("INSERT INTO t SELECT g FROM {}", D::series(1, 900));
    let mut s = Scenario::on(D::shared(), &format!("{tables}; {rows}"));
    s.set("snapshot.mode", "no_data").set("snapshot.max.rows.per.second", 400);
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    let ask = |route, body| w.expect(202, "POST", &path(&s, route), body);
    let outcome = |it: &Value| it["backfill"]["last_backfill"]["outcome"].clone();
    let never_copied = w.await_table(&s, |it| outcome(it) == "skipped");
    assert_eq!(never_copied["cause"], "no sweep has reached it yet");
    let page = w.get(&path(&s, "/tables?limit=1"));
    assert_eq!((page["tables"].as_array().unwrap().len(), &page["has_more"]), (1, &json!(true)));

    // What one verification found outlasts the next, which is of another table.
    let (t, other) = (s.qualified("t"), s.qualified("other"));
    for table in [&t, &other] {
        ask("/verify", json!({"tables": [table]}));
        w.process.wait_until("the result", || w.get(&path(&s, "/verify"))["state"] == "done");
    }
    assert_eq!(w.await_attention(&s, &["differs"])[0]["table"], *t);
    ask("/heal", json!({"tables": [t], "dismiss": true}));
    w.await_attention(&s, &[]);

    ask("/backfill", json!({"tables": [t], "where": "id <= 7"}));
    let filtered = w.await_table(&s, |it| outcome(it) == "filtered");
    assert_eq!(filtered["backfill"]["last_backfill"]["rows"], 7);
    s.sql(&format!("INSERT INTO t SELECT g FROM {}", D::series(901, 20_000)));
    s.sql(D::dialect("ANALYZE t", "ANALYZE TABLE t"));
    ask("/backfill", json!({"tables": [t]}));
    let reading = w.await_table(&s, |it| it["backfill"]["rows_sent"].as_u64() > Some(0));
    assert!(reading["backfill"]["rows_estimate"].as_u64() > Some(10_000), "{reading}");
    ask("/backfill/cancel", json!({}));
    w.await_table(&s, |it| outcome(it) == "cancelled");
}

#[test]
fn an_idle_tables_deleted_topic_needs_attention_unless_the_table_is_dropped() {
    let s = Scenario::new(&format!(
        "{TABLE}; CREATE TABLE gone AS SELECT 1 id; ALTER TABLE gone ADD PRIMARY KEY (id)"
    ));
    let w = Worker::start(&s, "");
    w.create(&s);
    w.process.wait_for_log("backfill complete");
    s.sql("DROP TABLE gone");
    w.process.wait_until("the drop", || status(&s)["tables"].as_array().unwrap().len() == 1);
    ["t", "gone"].iter().for_each(|table| kafka::delete_topic(&s.topic(table)));
    assert_eq!(w.await_attention(&s, &["topic-lost"])[0]["table"], "public.t");
    // A new run has yet to write to it, and a paused one writes nothing.
    w.tell(204, "POST", &s, "/restart");
    w.await_state(&s, "RUNNING");
    s.catch_up(&w.process);
    w.await_attention(&s, &["topic-lost"]);
    w.tell(202, "PUT", &s, "/pause");
    w.await_state(&s, "PAUSED");
    w.process.stop();
    let w = Worker::start(&s, "");
    w.await_attention(&s, &["topic-lost"]);
    w.tell(202, "PUT", &s, "/resume");
    w.await_state(&s, "RUNNING");

    let repair = s.command("verify", &["--repair"]);
    repair.expect_exit(1);
    assert!(repair.output().contains("has been deleted"), "{}", repair.output());
    let problems = w.await_attention(&s, &["topic-lost"]);
    commands_in(problems[0]["remedy"].as_str().unwrap()).iter().for_each(|it| follow(it));
    w.process.wait_until("the row", || !kafka::topics(&s.topic("t")).is_empty());
    w.await_table(&s, |it| it["backfill"]["phase"] == "done");
    s.assert_topic_equals_table("t");
    w.await_attention(&s, &[]);
}

#[test]
fn a_keyless_table_that_differs_is_rebuilt_by_its_remedies_and_then_needs_nothing() {
    let s = Scenario::new(
        "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (1)",
    );
    let w = Worker::start(&s, "");
    w.create(&s);
    w.process.wait_for_log("backfill complete");
    s.sql("TRUNCATE t; INSERT INTO t VALUES (2)");
    let cause = w.await_attention(&s, &["drift"])[0]["cause"].as_str().unwrap().to_owned();
    let drift = || status(&s)["drift"][0].take();
    let before = drift();
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&w.process);
    w.expect(202, "POST", &path(&s, "/heal"), json!({"tables": ["public.t"]}));
    w.process.wait_until("the pass", || drift()["position"] != before["position"]);
    assert!(drift()["cause"].to_string().contains("it was truncated"), "{}", drift());

    kafka::delete_topic(&s.topic("t"));
    follow(&commands_in(&cause)[0]);
    let halt = w.await_state(&s, "FAILED")["trace"].as_str().unwrap().to_owned();
    follow(commands_in(&halt).last().unwrap());
    w.process.wait_until("the row", || !kafka::topics(&s.topic("t")).is_empty());
    w.await_table(&s, |it| it["backfill"]["phase"] == "done");
    s.command("verify", &[]).expect_exit(0);
    w.await_attention(&s, &[]);
    assert_ne!(w.await_table(&s, |it| it["state"] != "drifted")["state"], "incomparable");
}

#[test]
fn a_difference_that_no_repair_can_mend_is_not_given_one_as_its_remedy() {
    let mut s = Scenario::new(
        "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)",
    );
    s.set("snapshot.mode", "no_data");
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    w.expect(202, "POST", &path(&s, "/verify"), json!({}));
    let remedy = w.await_attention(&s, &["differs"])[0]["remedy"].to_string();
    assert!(remedy.contains("to rebuild topic") && !remedy.contains("--repair"), "{remedy}");
}

#[test]
fn a_key_in_two_partitions_is_not_given_a_repair_as_its_remedy() {
    let s = Scenario::new(TABLE);
    kafka::create_topic(&s.topic("t"), 2, &[]);
    let w = Worker::start(&s, "");
    w.create(&s);
    w.process.wait_for_log("backfill complete");
    let record = s.records("t").remove(0);
    let [key, value] = [record.key_bytes, record.value_bytes].map(Option::unwrap);
    kafka::produce_to(&record.topic, 1 - record.partition, &key, &value);
    w.expect(202, "POST", &path(&s, "/verify"), json!({}));
    let remedy = w.await_attention(&s, &["differs"])[0]["remedy"].to_string();
    assert!(remedy.contains("delete the topic") && !remedy.contains("--repair"), "{remedy}");
}

#[test]
fn a_request_is_withdrawn_when_its_client_hangs_up() {
    let mut s = Scenario::new(TABLE);
    s.set("snapshot.mode", "no_data");
    let database = s.proxy(Server::Postgres);
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    database.when(Verdict::Hold, |message| message.contains("id < 12345"));
    let (route, body) =
        (path(&s, "/backfill"), json!({"tables": ["public.t"], "where": "id < 12345"}));
    let (body, mut client) = (body.to_string(), TcpStream::connect(&w.id).unwrap());
    let headers = format!("Host: {}\r\nContent-Length: {}", w.id, body.len());
    write!(client, "POST {route} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
    w.process.wait_until("the filter's check", || database.intercepted() > 0);
    drop(client);
    w.get(&path(&s, "/report"));
    database.resume();

    s.sql("INSERT INTO t VALUES (20000, '')");
    w.expect(202, "POST", &route, json!({"tables": ["public.t"], "where": "id > 12345"}));
    w.process.wait_until("the later request", || ops(&s.records("t")).contains('r'));
    w.await_table(&s, |it| it["backfill"]["phase"] == "done");
    assert_eq!(ops(&s.records("t")), "cr");
}

#[test]
fn a_retirement_whose_caller_has_left_removes_nothing() {
    let mut s = Scenario::new(TABLE);
    let database = s.proxy(Server::Postgres);
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    w.tell(204, "PUT", &s, "/stop");
    w.await_state(&s, "STOPPED");
    wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    database.when(Verdict::Hold, |message| message.contains("pg_publication"));
    let url = format!("http://{}", w.id);
    let retire = Process::rowferry(&["retire", &s.name, "--yes", "--worker", &url]);
    w.process.wait_for_log("a command is to retire connector");
    retire.kill();
    w.process.wait_for_log("as its caller has left");
    database.resume();
    w.process.wait_for_log(&format!("retire connector {} has failed", s.name));
    assert!(s.slot("active").is_some());
    w.await_state(&s, "STOPPED");
}
