//! `status` tells how a connector is doing from Kafka and the database alone.

use serde_json::json;

use super::*;

#[test]
fn it_follows_a_connector_from_before_its_start_to_after_its_stop() {
    let s = Scenario::new(TABLE).without_healing();
    assert_eq!(status(&s)["state"], "never-run");
    s.assert_nothing_created();

    let run = s.start_and_backfill();
    s.sql("TRUNCATE t");
    s.catch_up(&run);
    let running = await_state(&s, &run, "streaming");
    assert_eq!(running["tables"][0]["backfill"], "done");
    assert_eq!(running["drift"][0]["table"], "public.t");
    assert!(running["slot"]["problem"].is_null() && running["slot"]["room_bytes"].is_null());

    run.stop();
    wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    s.sql("INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series(1, 1000) n");
    wait_until("the lag to show in seconds", || status(&s)["lag_seconds"].as_u64().unwrap() > 0);
    let stopped = status(&s);
    assert_eq!(stopped["state"], "stopped");
    assert_eq!(stopped["position"], s.slot("confirmed_flush_lsn").unwrap());
    assert!(stopped["lag_bytes"].as_u64().unwrap() > 100_000);
    assert!(stopped["slot"]["retained_bytes"].as_u64() >= stopped["lag_bytes"].as_u64());
}

#[test]
fn a_hung_registry_shows_as_the_cause_until_the_row_is_through() {
    let mut s = Scenario::new(TABLE);
    let registry = s.proxy(Server::Registry);
    let run = s.start_and_backfill();
    registry.hang();
    s.sql("ALTER TABLE t ADD w int; INSERT INTO t VALUES (2)");
    let position = s.position();

    let cause = await_state(&s, &run, "retrying")["cause"].to_string();
    assert!(
        cause.contains(&format!("registry at http://127.0.0.1:{}", registry.port())),
        "{cause}"
    );
    assert!(!s.slot_has_reached(&position));

    registry.resume();
    assert!(await_state(&s, &run, "streaming")["cause"].is_null());
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);
}

#[test]
fn it_shows_a_database_outage_that_it_suffers_too_and_then_the_stop() {
    let mut s = Scenario::new(TABLE);
    s.start_and_backfill().stop();
    let _postgres = s.closed_proxy(Server::Postgres);
    let run = s.spawn();
    let report = await_state(&s, &run, "retrying");
    assert!(report["cause"].as_str().unwrap().contains("PostgreSQL"));
    assert!(report["slot"].is_null() && report["database_error"].is_string());

    s.point_at(Server::Postgres, s.cluster.port);
    run.stop();
    assert_eq!(status(&s)["state"], "stopped");
}

#[test]
fn it_shows_the_halt_that_is_to_come_and_then_the_one_that_came() {
    let s = Scenario::new(TABLE);
    s.start_and_backfill().stop();
    s.drop_slot();
    let report = status(&s);
    assert_eq!(report["slot"]["problem"]["code"], "slot-missing");
    assert_eq!(report["halt"], json!(null));

    let message = s.spawn().expect_halt("slot-missing");
    let report = status(&s);
    assert_eq!(report["state"], "halted");
    let remedy = report["halt"]["remedy"].as_str().unwrap();
    // Each command has a file of its own, which its remedy names.
    let (words, _) = remedy.split_once(" /").unwrap();
    assert!(words.ends_with("`rowferry reset") && message.contains(words), "{remedy}");
    let shown = output_of(&s, "status", &[], 0);
    assert!(shown.contains("Critical   [slot-missing]") && shown.contains(words), "{shown}");
}

#[test]
fn it_shows_the_room_that_the_slot_has_left() {
    let s = Scenario::on(Cluster::private(&["max_slot_wal_keep_size = '1GB'"]), TABLE);
    let _run = s.start();
    let room = status(&s)["slot"]["room_bytes"].as_u64().unwrap();
    assert!((900 << 20..1100 << 20).contains(&room), "{room}");
}
