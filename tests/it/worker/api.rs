//! The routes, on one worker.

use serde_json::{Value, json};

use super::{Worker, ask, config_topic, config_with, definition, ledger, path};
use crate::harness::{Scenario, column, kafka, ops};

const CLASS: &str = "io.debezium.connector.postgresql.PostgresConnector";

#[test]
fn a_connector_is_created_paused_changed_restarted_stopped_and_deleted() {
    let mut s = ledger();
    s.unset("key.converter").unset("value.converter");
    let w =
        Worker::start(&s, "value.converter=JsonConverter\nvalue.converter.schemas.enable=false");
    assert!(w.get("/")["kafka_cluster_id"].is_string());
    assert_eq!(w.get("/health")["status"], "healthy");
    w.expect(201, "POST", "/connectors/", definition(&s));
    w.refusal(409, "POST", "/connectors", definition(&s));
    assert_eq!(w.await_state(&s, "RUNNING")["worker_id"], w.id);
    assert_eq!(w.get("/connectors"), json!([s.name]));
    let expanded = &w.get("/connectors?expand=status&expand=info")[&s.name];
    assert_eq!(expanded["status"]["connector"]["state"], "RUNNING");
    assert_eq!(expanded["info"]["tasks"], json!([{"connector": s.name, "task": 0}]));
    assert_eq!(w.get(&path(&s, "/tasks"))[0]["config"]["topic.prefix"], s.name);
    let delivered = || {
        s.catch_up(&w.process);
        column(&kafka::read_text(&s.topic("ledger")), "id")
    };
    s.sql("INSERT INTO ledger VALUES (1)");
    assert_eq!(delivered(), [1]);

    w.tell(202, "PUT", &s, "/pause");
    w.await_state(&s, "PAUSED");
    w.process.wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    s.sql("INSERT INTO ledger VALUES (2)");
    let topics = || w.get(&path(&s, "/topics"))[&s.name]["topics"].take();
    assert_eq!(topics(), json!([s.topic("ledger")]));
    w.tell(202, "PUT", &s, "/topics/reset");
    assert_eq!(topics(), json!([]));
    w.tell(202, "PUT", &s, "/resume");
    assert_eq!(delivered(), [1, 2]);
    assert_eq!(topics(), json!([s.topic("ledger")]));

    let patch =
        json!({"skipped.operations": "d", "tombstones.on.delete": false, "plugin.name": null});
    let patched = w.expect(200, "PATCH", &path(&s, "/config"), patch)["config"].take();
    assert_eq!(
        (&patched["tombstones.on.delete"], patched.get("plugin.name")),
        (&json!("false"), None)
    );
    w.process.wait_until("a third start", || w.starts(&s) == 3);
    s.sql("DELETE FROM ledger; INSERT INTO ledger VALUES (3)");
    s.catch_up(&w.process);
    assert_eq!(ops(&kafka::read_text(&s.topic("ledger"))), "ccc");

    w.await_state(&s, "RUNNING");
    let untouched = w.tell(202, "POST", &s, "/restart?includeTasks=true&onlyFailed=true");
    assert_eq!(untouched["tasks"][0]["state"], "RUNNING");
    for (starts, route) in [(4, "/restart"), (5, "/tasks/0/restart")] {
        w.tell(204, "POST", &s, route);
        w.process.wait_until("another start", || w.starts(&s) == starts);
    }

    w.tell(204, "PUT", &s, "/stop");
    w.await_state(&s, "STOPPED");
    assert_eq!(w.get(&path(&s, "/tasks")), json!([]));
    w.tell(204, "DELETE", &s, "");
    w.tell(404, "GET", &s, "/status");
    w.create(&s);
    s.sql("INSERT INTO ledger VALUES (4)");
    assert_eq!(delivered(), [1, 2, 3, 4]);
    w.process.stop();
}

#[test]
fn bad_requests_are_refused_with_their_cause_and_store_nothing() {
    let s = ledger();
    let w = Worker::start(&s, "");
    let config = path(&s, "/config");
    for (key, value, cause) in [
        ("name", "other", "doesn't match"),
        ("connector.class", "FileStreamSource", "connector.class does not support"),
        ("topic.prefix", "", "topic.prefix is required"),
        ("database.password", "wrong", "password"),
        ("state.topic", &config_topic(&s), "config.storage.topic"),
    ] {
        let message = w.refusal(400, "PUT", &config, config_with(&s, key, value));
        assert!(message.contains(cause), "{message}");
    }
    for body in
        ["", "{", "[]", r#"{"name": "a", "config": "canary7f3a"}"#, r#"{"config": {"a": {}}}"#]
    {
        assert_eq!(ask(&w.id, "POST", "/connectors", body).0, 400, "{body}");
    }
    for (method, route) in [
        ("GET", ""),
        ("DELETE", ""),
        ("PATCH", "/config"),
        ("GET", "/tasks/0/status"),
        ("PUT", "/pause"),
        ("POST", "/restart"),
        ("GET", "/offsets"),
        ("POST", "/verify"),
    ] {
        w.refusal(404, method, &path(&s, route), Value::Null);
    }

    let validate = "/connector-plugins/PostgresConnector/config/validate";
    let mut named = config_with(&s, "name", &s.name);
    assert_eq!(w.expect(200, "PUT", validate, named.clone())["error_count"], 0);
    named["database.port"] = json!("none");
    let verdict = w.expect(200, "PUT", validate, named);
    let values = verdict["configs"].as_array().unwrap().iter().map(|config| &config["value"]);
    let wrong: Vec<_> =
        values.filter(|it| it["errors"] != json!([])).map(|it| &it["name"]).collect();
    assert_eq!((&verdict["error_count"], wrong), (&json!(1), vec![&json!("database.port")]));
    let mut misspelt = config_with(&s, "column.exclude.lst", "a");
    misspelt["name"] = json!(s.name);
    let configs = w.expect(200, "PUT", validate, misspelt)["configs"].take();
    assert_eq!(
        configs.as_array().unwrap().last().unwrap()["definition"]["name"],
        "column.exclude.lst"
    );
    assert_eq!(w.get("/connector-plugins")[0]["class"], CLASS);
    assert_eq!(w.get("/connectors"), json!([]));
    assert_eq!(s.slot("slot_name"), None);

    // Any name stays text, and no second connector gets the first one's slot or state.
    let mut first = config_with(&s, "state.topic", &s.state_topic());
    first["signal.topic"] = json!(format!("{}.signals", s.name));
    w.expect(
        201,
        "POST",
        "/connectors",
        json!({"name": "<a/b é>", "config": first, "initial_state": "STOPPED"}),
    );
    assert_eq!(w.get("/connectors/%3Ca%2Fb%20%C3%A9%3E")["name"], "<a/b é>");
    for (slot, shared) in [(&*s.name, "slot.name"), ("other", "state.topic")] {
        let message = w.refusal(400, "PUT", &config, config_with(&s, "slot.name", slot));
        assert!(message.contains(&format!("{shared} is that of connector <a/b é>")), "{message}");
    }
    for (name, errors) in [("another", 1), ("dummy-name", 0)] {
        assert_eq!(
            w.expect(200, "PUT", validate, config_with(&s, "name", name))["error_count"],
            errors
        );
    }
    let message = Worker::spawn(&s, "", &[&s.connector_file()]).expect_refusal("bad-config");
    assert!(message.contains("slot.name is that of"), "{message}");
}

#[test]
fn a_halted_connector_affects_no_other_and_is_accepted_backfilled_and_verified() {
    let (s, other) =
        (Scenario::new("CREATE TABLE t (id int PRIMARY KEY, v text)").halting(), ledger());
    let w = Worker::start(&s, "");
    for s in [&s, &other] {
        w.create(s);
        w.await_state(s, "RUNNING");
    }
    // Only the first of the two has a backfill.
    w.process.wait_for_log("backfill complete");
    s.sql("INSERT INTO t VALUES (1, 'a')");
    s.catch_up(&w.process);
    s.sql("ALTER TABLE t DROP COLUMN v; INSERT INTO t VALUES (2)");
    let failed = w.await_state(&s, "FAILED");
    assert!(failed["trace"].as_str().unwrap().starts_with("[schema-change]"), "{failed}");
    assert_eq!(w.get(&path(&s, "/report"))["halt"]["code"], "schema-change");
    other.sql("INSERT INTO ledger VALUES (1)");
    w.assert_ledger(&other);

    w.refusal(400, "POST", &path(&s, "/accept"), json!({"table": "public.other"}));
    w.expect(202, "POST", &path(&s, "/accept"), json!({"table": "public.t"}));
    w.await_state(&s, "RUNNING");
    s.catch_up(&w.process);
    let verify = || {
        w.tell(202, "POST", &s, "/verify");
        w.process.wait_for("the verdict", || {
            Some(w.get(&path(&s, "/verify"))).filter(|it| it["state"] != "running")
        })
    };

    let backfill = path(&s, "/backfill");
    w.refusal(400, "POST", &backfill, json!({"tables": ["public.t"], "filter": "id = 1"}));
    w.refusal(400, "POST", &backfill, json!({"tables": ["public.t"], "where": "nonsense"}));
    w.tell(202, "POST", &s, "/backfill/pause");
    w.expect(202, "POST", &backfill, json!({"tables": ["public.t"]}));
    w.expect(202, "POST", &path(&s, "/backfill/cancel"), json!({"tables": ["public.t"]}));
    w.expect(202, "POST", &backfill, json!({"tables": ["public.t"], "where": "id = 1"}));
    w.tell(202, "POST", &s, "/backfill/resume");
    w.process.wait_until("the row to be read", || ops(&s.records("t")).ends_with("cr"));
    assert_eq!(column(&s.records("t"), "id").last(), Some(&1));
    let verdict = verify();
    assert_eq!(verdict["summary"]["clean"], true, "{verdict}");
    assert_eq!(verdict["summary"]["topics"][0]["rows"], 2);
    assert_eq!(w.starts(&other), 1);
}

#[test]
fn equal_backfill_requests_are_merged_and_one_that_has_no_room_is_refused() {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY)");
    s.sql("INSERT INTO t SELECT generate_series(1, 20)");
    s.set("snapshot.mode", "no_data");
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    s.catch_up(&w.process);
    w.tell(202, "POST", &s, "/backfill/pause");
    let backfill = path(&s, "/backfill");
    let only = |id: i64| json!({"tables": ["public.t"], "where": format!("id = {id}")});
    (1..=16).for_each(|id| _ = w.expect(202, "POST", &backfill, only(id)));
    w.expect(202, "POST", &backfill, only(16));
    let refusal = w.refusal(400, "POST", &backfill, only(17));
    assert!(refusal.contains("16 backfills waiting"), "{refusal}");

    w.tell(202, "POST", &s, "/backfill/resume");
    w.process.wait_for_log("backfill complete");
    assert_eq!(column(&s.records("t"), "id"), Vec::from_iter(1..=16));
}
