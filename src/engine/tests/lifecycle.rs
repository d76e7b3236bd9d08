//! What consumers and operators are told: marks, notices and halts.

use super::*;

fn backfill_all() -> SignalAction {
    let all = Selector { text: ".*".into(), matches: Arc::new(|_| true), only: None, filter: None };
    SignalAction::Backfill(vec![all])
}

#[test]
fn marks_and_notices_show_where_each_table_and_the_first_backfill_end() {
    use SnapshotMark::*;
    let other = TableName::new("public", "u");
    let mut script = Script::new(&[name(), other.clone()], |_| {});
    for _ in 0..2 {
        script.plan();
        script.answer(&["1,a,x", "2,b,x"], Some("2"), 0);
        script.answer(&["3,c,x"], None, 0);
    }
    assert_eq!(script.out.marks, [First, Middle, LastInTable, FirstInTable, Middle, Last]);
    let done = |table| NoticeStep::TableDone { table, rows: 3 };
    assert_eq!(script.out.notices, [done(name()), done(other), NoticeStep::Completed]);
}

#[test]
fn a_requested_backfill_is_incremental_and_announces_each_step() {
    use NoticeStep::*;
    let mut script = Script::streaming();
    script.signal(SignalAction::Pause);
    script.signal(backfill_all());
    assert!(script.out.reads.is_empty());
    script.signal(SignalAction::Resume);
    script.plan();
    script.answer(&["1,a,x"], None, 0);
    assert_eq!(script.out.marks, [SnapshotMark::Incremental]);
    let (started, done) = (Started { tables: vec![name()] }, TableDone { table: name(), rows: 1 });
    assert_eq!(script.out.notices, [started, Resumed, done, Completed]);
}

#[test]
fn a_dropped_column_halts_until_that_change_is_accepted() {
    let mut script = Script::streaming();
    script.transact([update("1,a,x")]);
    script.begin();
    let Err(Fault::Halt(halt)) = script.try_change(name(), update("1,b")) else { panic!("flowed") };
    assert_eq!(halt.code(), HaltCode::SchemaChange);
    assert_eq!(script.committed(), ["1,a,x"]);

    script.restart();
    script.signal(SignalAction::Accept { table: name(), change: None });
    script.transact([update("1,b")]);
    assert_eq!(script.committed(), ["1,b"]);
    assert!(script.out.status.blocked.is_empty() && script.out.status.drift.contains_key(&name()));

    script.begin();
    assert!(script.try_change(name(), update("1")).is_err(), "a second change was let through");
}

#[test]
fn a_backfill_that_a_transaction_starts_is_not_stored_ahead_of_its_notice() {
    let mut script = Script::new(&[], |_| {});
    script.begin();
    script.try_change(name(), update("1,a,x")).unwrap();
    script.committed();
    script.restart();
    script.transact([update("1,a,x")]);
    assert_eq!(script.committed(), ["1,a,x"]);
    assert_eq!(script.out.notices, [NoticeStep::Started { tables: vec![name()] }]);
    assert!(!script.out.state.is_done());
}

#[test]
fn cancelling_a_paused_backfill_leaves_nothing_to_wait_for() {
    let mut script = Script::backfilling(|_| {});
    script.signal(SignalAction::Pause);
    script.signal(SignalAction::Cancel(vec![]));
    script.committed();
    assert!(script.engine.is_backfilled());
}

#[test]
fn a_request_that_replaces_a_new_tables_backfill_waits_for_its_writers_too() {
    let mut script = Script::new(&[], |_| {});
    script.transact([update("1,a,x")]);
    script.signal(SignalAction::Cancel(vec![]));
    script.signal(backfill_all());
    script.probe();
    assert!(matches!(script.out.reads[0].scope, Scope::Plan { await_writers: true, .. }));
}
