//! Commands that address a worker's connector by its name, or read its file as the worker does.

use serde_json::{Value, json};

use super::*;
use crate::commands::lines;
use crate::harness::{Authority, STORE_PASSWORD, Store, kafka};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";

#[track_caller]
fn output(process: &Process) -> String {
    process.expect_exit(0);
    let output = process.output();
    assert!(!output.contains(CANARY), "{output}");
    output
}

/// Takes the converters out of the connector, and gives them as lines of a worker's file.
fn move_converters(s: &mut Scenario) -> String {
    let keys = ["key", "value"].map(|side| format!("{side}.converter"));
    let keys = keys.into_iter().flat_map(|key| [format!("{key}.schema.registry.url"), key]);
    let line = |key: String| {
        let line = format!("{key}={}\n", s.setting(&key).unwrap());
        s.unset(&key);
        line
    };
    keys.map(line).collect()
}

#[test]
fn every_command_reaches_a_connector_by_name_through_tls_and_a_password() {
    let (mut s, authority) = (Scenario::new(TABLE), Authority::new());
    s.set(&format!("column.mask.hash.SHA-256.with.salt.{CANARY}"), "public.t.none");
    let users = s.file(&format!("ada=password-{CANARY}"));
    let settings = format!(
        "{}listeners=https://127.0.0.1:0
         listeners.https.ssl.keystore.location={}
         listeners.https.ssl.keystore.password={STORE_PASSWORD}
         rest.basic.auth.file={users}
         rest.show.rows=true",
        move_converters(&mut s),
        authority.issue("worker", &["127.0.0.1"]).keystore(Store::Pkcs12),
    );
    let worker = Worker::ready(Worker::spawn(&s, &settings, &[&s.connector_file()]));
    worker.process.wait_for_log("backfill complete");
    let (url, topic, name) = (format!("https://{}", worker.id), s.topic("t"), s.name.as_str());
    let trust = format!("worker.ssl.truststore.location={}", authority.path);
    let with = |access: &[&str], arguments: &[&str]| {
        Process::rowferry(&[arguments, &["--worker", &url], access].concat())
    };
    let run = |arguments: &[&str]| with(&["-X", &trust, "--user-file", &users], arguments);

    let untrusted = with(&["--user-file", &users], &["status", name]);
    assert!(untrusted.expect_refusal("auth-failed").contains("worker.ssl.truststore.location"));
    with(&["-X", &trust, "--user", "ada:wrong"], &["status", name]).expect_refusal("auth-failed");
    assert!(run(&["status", "other"]).expect_refusal("bad-config").contains("other not found"));

    let login = format!("ada:password-{CANARY}");
    assert!(
        output(&with(&["-X", &trust, "--user", &login], &["status", name])).contains("streaming")
    );
    assert!(output(&run(&["check", name])).contains(" 0 failed"));
    assert_eq!(
        lines(&run(&["preview", name, "--json"]), 0)[0]["records"][0]["key"],
        json!({"id": 1})
    );
    let requested = lines(&run(&["heal", name, "--table", "public.t", "--json"]), 0);
    assert_eq!(requested, [json!({"request": "heal", "tables": ["public.t"]})]);
    assert!(output(&run(&["accept", name, "--all"])).contains("no schema change"));

    let tail = run(&["tail", &topic, "--connector", name, "--op", "r"]);
    assert_eq!(
        output(&run(&["backfill", name, "--topic", &topic])),
        "backfill requested for public.t\n"
    );
    tail.wait_until("the row twice", || tail.output().matches('\n').count() == 2);
    tail.stop();
    assert_eq!(lines(&run(&["replay", &topic, "--connector", name]), 0), s.rows("t"));
    output(&run(&["replay", &topic, "--connector", name, "--into", &s.topic("copy")]));
    assert_eq!(s.records("copy").len(), 2);

    // The worker's access to Kafka is lent for nothing else, least of all for the stored passwords.
    let (configs, state) = (config_topic(&s), s.state_topic());
    for (arguments, code) in [
        (&["tail", &configs][..], "permission-denied"),
        (&["replay", &topic, "--into", &configs], "permission-denied"),
        (&["tail", &state, "--exit"], "bad-config"),
    ] {
        let refused = run(&[arguments, &["--connector", name]].concat());
        refused.expect_refusal(code);
        assert_eq!(refused.output(), "");
    }

    // The file lacks the converters, and the way out that is offered is one that works.
    let refusal = s.command("verify", &[]).expect_refusal("bad-config");
    assert!(refusal.contains("--worker-config FILE"), "{refusal}");
    let worker_file = s.file(&format!("bootstrap.servers={}\ngroup.id=g\n{settings}", s.bootstrap));
    let file = s.connector_file();
    assert!(
        output(&run(&[
            "verify",
            &file,
            "--worker-config",
            &worker_file,
            "--bootstrap-servers",
            &s.bootstrap
        ]))
        .contains("equal")
    );
    output(&Process::rowferry(&["status", &file, "--worker-config", &worker_file]));

    kafka::produce(&topic, &s.records("t")[0].key_bytes.clone().unwrap(), b"{}");
    let keys = lines(&run(&["verify", name, "--show-keys", "--json"]), 1);
    assert_eq!((&keys[0]["key"], &keys[1]["clean"]), (&json!({"id": 1}), &json!(false)));
    assert!(output(&run(&["status", name])).contains("differs from its topic"));

    let steps = run(&["retire", name]);
    steps.expect_refusal("bad-config");
    assert!(
        steps.output().contains(&format!("drop slot {name}")) && s.slot("active").unwrap() == "t"
    );
    let retired = run(&["retire", name, "--yes"]);
    output(&retired);
    assert!(retired.log().contains("is retired") && s.slot("active").is_none());
    assert!(run(&["status", name]).expect_refusal("bad-config").contains("not found"));
}

#[test]
fn a_worker_gives_no_rows_unless_told_to_and_a_deleted_connector_can_be_retired_at_once() {
    let s = Scenario::new(TABLE);
    let worker = Worker::start(&s, "");
    worker.create(&s);
    worker.await_state(&s, "RUNNING");
    let (url, topic, name) = (format!("http://{}", worker.id), s.topic("t"), s.name.as_str());
    let run = |arguments: &[&str]| Process::rowferry(&[arguments, &["--worker", &url]].concat());
    for arguments in [
        &["preview", name][..],
        &["verify", name, "--show-keys"],
        &["tail", &topic, "--connector", name],
        &["replay", &topic, "--connector", name],
    ] {
        assert!(run(arguments).expect_refusal("permission-denied").contains("rest.show.rows=true"));
    }
    assert!(output(&run(&["preview", name, "--rows", "0"])).contains("Schema"));
    assert!(run(&["tail", &topic]).expect_refusal("bad-config").contains("--connector NAME"));
    assert!(
        Process::rowferry(&["status", name]).expect_refusal("bad-config").contains("--worker URL")
    );

    let retire = s.command("retire", &["--yes"]);
    retire.wait_for_log("waiting up to 30 s");
    worker.expect(204, "DELETE", &path(&s, ""), Value::Null);
    retire.expect_exit(0);
    assert_eq!(s.slot("active"), None);
}
