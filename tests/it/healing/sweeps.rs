//! The sweep finds what leaves no sign, and sends nothing that was never meant to be sent.

use super::*;
use crate::commands::behind_its_back;

on_both!(a_sweep_mends_changes_that_left_no_sign);

const CHANGES: &str =
    "INSERT INTO t VALUES (0, 0, ''); UPDATE t SET v = 0 WHERE id = 5; DELETE FROM t WHERE id = 6";

/// Gives how many records the first sweep, and the healing that it calls for, sent.
fn sweep<D: Database>(s: &mut Scenario<D>, run: Process) -> usize {
    s.catch_up(&run);
    run.stop();
    let run = s.set("healing.sweep.interval.ms", 500).start();
    await_state(s, &run, "t", "equal");
    assert_no_drift(s, &run);
    s.records("t").iter().filter(|it| it.headers.contains_key(HEADER)).count()
}

fn a_sweep_mends_changes_that_left_no_sign<D: Database>() {
    let mut s = filled::<D>(100);
    let mut run = s.start_and_backfill();
    if D::dialect(true, false) {
        run = behind_its_back(&mut s, run, CHANGES);
    } else {
        s.sql(&format!("SET sql_log_bin = 0; {CHANGES}; SET sql_log_bin = 1"));
    }
    assert_eq!(state_of(&s, "t")["state"], "uncompared");
    assert_eq!(sweep(&mut s, run), 4);
    s.assert_topic_equals_table("t");
    assert!(output_of(&s, "status", &[], 0).contains("1 of 1 tables were found equal"));
}

#[test]
fn rows_that_were_never_to_be_sent_are_not_missing() {
    let mut s = filled::<Cluster>(100);
    let run = s.set("snapshot.mode", "no_data").start();
    s.sql("UPDATE t SET v = -1 WHERE id IN (5, 6)");
    let run = behind_its_back(&mut s, run, CHANGES);
    assert_eq!(sweep(&mut s, run), 3);
    assert_eq!(live_keys(&s.records("t")), 1);
}

#[test]
fn rows_whose_records_have_expired_are_not_missing() {
    let mut s = filled::<Cluster>(100);
    let run = s.set("topic.creation.default.cleanup.policy", "delete").start_and_backfill();
    kafka::delete_records_before(&s.topic("t"), 10);
    assert_eq!(sweep(&mut s, run), 0);
}

#[test]
fn extra_rows_from_before_healing_knew_the_topic_are_kept() {
    let mut s = filled::<Cluster>(10);
    let run = s.start_and_backfill();
    let run = behind_its_back(&mut s, run, "DELETE FROM t WHERE id <= 3");
    run.stop();
    // As a release without healing has stored it.
    let mut state =
        kafka::read_text(&s.state_topic()).into_iter().rfind(|it| it.key == "state").unwrap().value;
    state.as_object_mut().unwrap().remove("has_whole_history").unwrap();
    kafka::produce(&s.state_topic(), b"state", state.to_string().as_bytes());

    let run = s.start();
    assert_eq!(sweep(&mut s, run), 0);
    assert_eq!(state_of(&s, "t")["kept_rows"], 3);
    let run = s.start();
    let run = behind_its_back(&mut s, run, "DELETE FROM t WHERE id = 4");
    run.wait_until("the next sweep", || live_keys(&s.records("t")) == 9);
}
