//! Keys that an operator has asked to have repaired.

use super::*;

fn repair(script: &mut Script, keys: &[&str]) {
    let keys = keys.iter().map(|text| key(text)).collect();
    script.signal(SignalAction::Repair { table: name(), keys });
    script.probe();
}

#[test]
fn a_repair_deletes_the_keys_that_are_gone_and_sends_the_others() {
    let mut script = Script::streaming();
    repair(&mut script, &["1", "2"]);
    script.answer(&["2,b,x"], None, 0);
    assert_eq!(script.committed(), ["delete", "read 2,b,x"]);
    assert!(script.out.state.is_done());
}

#[test]
fn a_key_that_returns_while_its_read_waits_is_not_deleted_however_it_is_spelled() {
    for (spelling, is_settled) in [("1.5", true), ("1.50", false)] {
        let mut script = Script::streaming();
        repair(&mut script, &["1.5"]);
        script.answer(&[], None, 10);
        script.transact([ChangedRows::Insert { new: row(&format!("{spelling},a,x")) }]);
        assert_eq!(script.committed(), [format!("{spelling},a,x")]);
        assert_eq!(script.out.state.is_done(), is_settled);
    }
}

#[test]
fn a_read_that_was_cut_short_deletes_nothing() {
    let mut script = Script::streaming();
    repair(&mut script, &["1", "2"]);
    script.answer(&["2,b,x"], Some("2"), 0);
    assert_eq!(script.committed(), ["read 2,b,x"]);
    assert!(!script.out.state.is_done());
}

#[test]
fn more_keys_than_the_state_may_hold_are_refused() {
    let mut script = Script::new(&[name()], |settings| settings.backfill.reread_keys_max = 2);
    repair(&mut script, &["1", "2", "3"]);
    script.committed();
    assert!(script.out.state.tables[&name()].repairs.is_empty());
    assert!(script.out.status.refused_signal.is_some());
}

#[test]
fn a_table_whose_earlier_writers_were_never_waited_for_is_not_repaired() {
    let mut script = Script::new(&[], |_| {});
    script.transact([ChangedRows::Insert { new: row("9,a,x") }]);
    script.signal(SignalAction::Cancel(vec![]));
    repair(&mut script, &["1"]);
    script.committed();
    assert!(script.out.state.tables[&name()].repairs.is_empty());
    assert!(script.out.status.refused_signal.is_some());
}

#[test]
fn only_the_drift_that_a_comparison_knew_of_is_cleared() {
    let mut script = Script::streaming();
    let truncate = |script: &mut Script| {
        script.begin();
        script.stream(StreamEvent::Truncate {
            table: name(),
            position: Position::default(),
            shape: None,
            file_place: None,
        });
        script.commit();
        script.committed();
        script.out.status.drift[&name()].clone()
    };
    for (drift, left) in [(truncate(&mut script), 1), (truncate(&mut script), 0)] {
        script.signal(SignalAction::Verified { table: name(), drift });
        script.committed();
        assert_eq!(script.out.status.drift.len(), left);
    }
}
