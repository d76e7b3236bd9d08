//! What a worker's connectors share, and what they give back when they are idle.

use std::fs;
use std::sync::{Arc, Mutex};

use rlimit::Resource;
use serde_json::json;

use super::{Worker, definition, ledger, path};
use crate::harness::{
    Database, Kind, Mysql, Scenario, Server, Verdict, assert_whole_transactions, variable,
};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text)";

/// One transaction of two megabytes.
fn insert<D: Database>(s: &Scenario<D>, first: i64) {
    let series = D::series(first, first + 999);
    let text = D::dialect("repeat(md5(concat(g)), 60)", "repeat(sha2(g, 256), 30)");
    s.sql(&format!("INSERT INTO t SELECT g, {text} FROM {series}"));
}

fn connections<D: Database>(s: &Scenario<D>) -> String {
    let sessions = D::dialect(
        "pg_stat_activity WHERE application_name LIKE 'rowferry%' AND usename",
        "information_schema.processlist WHERE user",
    );
    s.db.value(&format!("SELECT count(*) FROM {sessions} = '{}'", s.name))
}

fn backfill_and_stream<D: Database>(w: &Worker, s: &Scenario<D>) {
    insert(s, 1);
    w.create(s);
    w.process.wait_until("the backfill", || s.records("t").len() == 1000);
    // Each commit's marker takes up an offset, and at a full share one chunk would hold every row.
    assert!(s.records("t")[999].offset > 1004);
    insert(s, 1001);
    s.catch_up(&w.process);
    assert_whole_transactions(&s.records("t")[1000..]);
}

/// It needs the connections and the Kafka clients that it has closed.
fn wake<D: Database>(w: &Worker, s: &Scenario<D>) {
    s.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)");
    s.sql("ALTER TABLE t ADD n int; UPDATE t SET n = 1 WHERE id = 1");
    s.catch_up(&w.process);
    let request = json!({"tables": [s.qualified("t")], "where": "id = 2"});
    w.expect(202, "POST", &path(s, "/backfill"), request);
    w.process.wait_until("the row", || s.records("t").last().unwrap().after()["id"] == 2);
    w.process.wait_until("the new table", || !s.records("later").is_empty());
    let records = s.records("t");
    let update = records.iter().find(|record| record.op() == "u").unwrap().after();
    assert_eq!((&update["n"], update["v"].as_str().unwrap().len()), (&json!(1), 1920));
    assert_eq!(w.starts(s), 1);
}

#[test]
fn connectors_go_on_with_no_budget_beside_a_stuck_one_and_shrink_when_idle_on_postgres_and_mysql() {
    let (postgres, mysql) = (Scenario::new(TABLE), Scenario::on(Mysql::shared(), TABLE));
    let mut stuck = Scenario::new(TABLE);
    let (proxy, strays) = (stuck.proxy(Server::Kafka), Arc::new(Mutex::new(Vec::new())));
    let own_brokers = stuck.bootstrap.clone();
    stuck.set("producer.override.bootstrap.servers", own_brokers);
    stuck.bootstrap = variable("TEST_KAFKA");
    let (seen, topic) = (strays.clone(), stuck.topic("t"));
    let others = [&postgres.name, &mysql.name].map(|name| format!("rowferry.{name}."));
    proxy.intercept(move |message| {
        seen.lock().unwrap().extend(
            others.iter().filter(|it| message.from_client && message.contains(it)).cloned(),
        );
        match message.kind == Kind::PRODUCE && message.contains(&topic) {
            true => Verdict::Hold,
            false => Verdict::Forward,
        }
    });
    let w = Worker::start(&postgres, "memory.budget.bytes=0");
    insert(&stuck, 1);
    w.create(&stuck);
    w.process.wait_until("it to be stuck", || proxy.intercepted() > 0);
    backfill_and_stream(&w, &postgres);
    backfill_and_stream(&w, &mysql);
    assert_eq!(*strays.lock().unwrap(), [""; 0]);
    proxy.resume();
    w.process.wait_until("it to go on", || stuck.records("t").len() == 1000);

    let kafka_clients = || {
        let threads = fs::read_dir(format!("/proc/{}/task", w.process.id())).unwrap();
        let names = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("comm")));
        names.filter(|name| name.trim() == "rdk:main").count()
    };
    // The worker's six, a producer for each connector, and a consumer for each list of brokers.
    w.process.wait_until("idle clients to close", || kafka_clients() == 6 + 3 + 2);
    w.process.wait_until("idle connections to close", || connections(&postgres) == "2");
    w.process.wait_until("idle connections to close", || connections(&mysql) == "2");
    wake(&w, &postgres);
    wake(&w, &mysql);
}

#[test]
fn a_worker_that_is_short_of_descriptors_says_what_to_raise_and_goes_on_once_it_has_them() {
    let (s, refused) = (ledger(), ledger());
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    let (pid, (_, hard)) = (w.process.id(), Resource::NOFILE.get().unwrap());
    let limit = |soft| {
        rlimit::prlimit(pid.cast_signed(), Resource::NOFILE, Some((soft, hard)), None).unwrap()
    };
    limit(fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64 + 20);
    let remedy = "raise the hard limit on open files";
    let refusal = w.refusal(400, "POST", "/connectors", definition(&refused));
    assert!(refusal.contains(remedy), "{refusal}");
    w.tell(202, "POST", &s, "/restart?includeTasks=true");
    w.process.wait_for_log(remedy);
    limit(hard);
    s.sql("INSERT INTO ledger VALUES (1)");
    w.assert_ledger(&s);
}
