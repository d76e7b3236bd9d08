//! Rows of which the topic has heard only in part, or not at all.

use super::*;

fn keys_to_mend(script: &Script) -> Vec<Key> {
    script.engine.state().tables[&name()].reread.iter().cloned().collect()
}

#[test]
fn an_update_without_its_large_value_is_completed_from_the_waiting_row() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,old,x"], None, 10);
    script.transact([update("1,new,?")]);
    assert_eq!(script.committed(), ["1,new,?", "read 1,new,x"]);
}

#[test]
fn a_row_that_moves_without_its_large_value_is_read_again() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,a,x"], None, 10);
    script.transact([rekey("1", "0,a,?")]);
    assert_eq!(keys_to_mend(&script), [key("0")]);
    script.answer(&["0,a,x"], None, 0);
    assert_eq!(script.committed(), ["0,a,?", "read 0,a,x"]);
    assert!(script.out.state.is_done());
}

#[test]
fn a_row_that_moves_on_after_its_backfill_ended_is_still_read_again() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,a,x"], None, 10);
    script.transact([rekey("1", "2,a,?")]);
    script.transact([rekey("2", "3,a,?")]);
    script.answer(&[], None, 0);
    assert!(script.out.notices.contains(&NoticeStep::Completed));
    script.transact([rekey("3", "4,a,?")]);
    assert!(keys_to_mend(&script).contains(&key("4")));
}

#[test]
fn a_row_cannot_escape_the_backfill_by_a_move_that_is_left_out() {
    let mut script = Script::backfilling(|_| {});
    script.out.leaves_changes_out = true;
    script.answer(&["2,b,x"], Some("2"), 0);
    script.transact([rekey("5", "1,e,x")]);
    assert_eq!(keys_to_mend(&script), [key("1")]);
}

#[test]
fn a_merged_row_keeps_a_column_that_was_added_between_its_updates() {
    let mut script = Script::backfilling(|_| {});
    script.transact([update("1,a,?")]);
    let reply = script.read(&["1,a,x,none"], None, 0);
    script.transact([update("1,b,?,added")]);
    script.handle(reply);
    assert_eq!(script.committed(), ["1,a,?", "1,b,?,added", "read 1,b,x,added"]);
}

#[test]
fn a_row_is_not_merged_with_an_update_of_another_shape() {
    let mut script = Script::backfilling(|_| {});
    script.transact([update("0,a,x")]);
    script.committed();
    script.restart();
    // A standby's rows can be newer than the snapshot that it gives.
    let reply = script.read(&["1,a,x,none"], None, 10);
    script.transact([update("1,a,?")]);
    script.handle(reply);
    assert_eq!(script.committed(), ["1,a,?"]);
    assert!(!script.out.state.is_done());
}

#[test]
fn a_key_is_read_again_until_the_read_sees_the_update_that_called_for_it() {
    let mut script = Script::backfilling(|settings| {
        (settings.backfill.whole_rows, settings.backfill.readers) = (true, 2);
    });
    script.out.reads.clear();
    script.transact([update("1,new,?")]);
    // The writer may have replaced the large value before the table was published.
    script.head -= 10;
    script.answer(&["1,old,stale"], None, 0);
    script.head += 10;
    script.answer(&["1,new,x"], None, 0);
    assert_eq!(script.committed(), ["1,new,?", "read 1,new,x"]);
}

#[test]
fn a_table_that_keeps_needing_repair_lets_the_others_have_their_turn() {
    let other = TableName::new("public", "u");
    let mut script = Script::new(&[name(), other.clone()], |settings| {
        (settings.backfill.whole_rows, settings.backfill.reread_keys_max) = (true, 0);
    });
    script.plan();
    script.transact([update("1,a,?")]);
    // The first read was overtaken by the repair, and is asked for again.
    script.answer(&["1,a,x"], None, 0);
    script.answer(&["1,a,x"], None, 0);
    assert_eq!(script.out.reads[0].table, other);
}

#[test]
fn a_row_that_a_filter_may_have_dropped_for_its_placeholder_is_read_again() {
    for (filters_by_values, expected) in [(true, &["read 1,a,x"][..]), (false, &[])] {
        let mut script = Script::new(&[name()], |Settings { backfill, .. }| {
            (backfill.existing_rows, backfill.whole_rows) = (false, true);
            backfill.filters_by_values = filters_by_values;
        });
        script.out.leaves_changes_out = true;
        let old = Some(OldRow { row: row("3,a,x"), whole: true });
        let completed = ChangedRows::Update { old, new: row("3,b,?") };
        script.transact([update("1,a,?"), update("2,a,x"), completed]);
        assert_eq!(keys_to_mend(&script), Vec::from_iter(filters_by_values.then(|| key("1"))));
        if filters_by_values {
            script.probe();
            script.answer(&["1,a,x"], None, 0);
        }
        assert_eq!(script.committed(), expected);
    }
}
