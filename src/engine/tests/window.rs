//! The checkpoint, and chunks that wait while the stream moves.

use super::*;

fn cursor_of_next_read(script: &Script) -> Option<Key> {
    assert_eq!(script.out.reads.len(), 1);
    let Scope::Range { range, .. } = &script.out.reads[0].scope else { panic!("not a range") };
    range.after.clone()
}

#[test]
fn a_keepalive_never_takes_the_checkpoint_past_uncommitted_records() {
    let mut script = Script::streaming();
    script.transact([update("1,a,x")]);
    script.begin();
    script.try_change(name(), update("2,b,x")).unwrap();
    script.stream(StreamEvent::Keepalive(Position::new(START + 500)));
    assert_eq!(script.out.checkpoint.position, Some(Position::new(START)));
    assert_eq!(script.committed(), ["1,a,x"]);
    assert_eq!(script.out.checkpoint.position, Some(Position::new(START + 10)));
}

#[test]
fn a_fresh_slot_at_a_large_position_shows_no_lag_after_a_first_frame_at_zero() {
    let mut script = Script::new(&[name()], |_| {});
    script.stream(StreamEvent::Keepalive(Position::new(0)));
    assert_eq!(script.engine.lag_bytes(), 0);
    script.plan();
    script.answer(&["1,a,x"], None, 0);
    assert_eq!(script.committed(), ["read 1,a,x"]);
}

#[test]
fn a_reconnect_reads_on_from_the_last_chunk_committed() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,a,x"], Some("1"), 0);
    script.answer(&["2,b,x"], Some("2"), 50);
    assert_eq!(script.committed(), ["read 1,a,x"]);
    script.stream(StreamEvent::Keepalive(Position::new(START + 50)));
    script.restart();
    assert_eq!(cursor_of_next_read(&script), Some(key("1")));
    script.answer(&["2,b,x"], None, 50);
    assert!(script.committed().is_empty(), "the last run's frontier released a chunk");
    script.stream(StreamEvent::Keepalive(Position::new(START + 50)));
    assert_eq!(script.committed(), ["read 2,b,x"]);
}

#[test]
fn a_discarded_final_chunk_does_not_finish_its_table() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,a,x"], None, 10);
    script.transact((100..130).map(|key| update(&format!("{key},a,x"))));
    assert_eq!(script.committed().len(), 30);
    assert!(!script.out.state.is_done());
    script.probe();
    assert_eq!(cursor_of_next_read(&script), None);
    script.answer(&["1,a,x"], None, 0);
    assert_eq!(script.committed(), ["read 1,a,x"]);
    assert!(script.out.state.is_done());
}

#[test]
fn a_row_deleted_or_moved_while_its_chunk_waits_leaves_no_ghost() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,a,x", "2,b,x", "3,c,x"], None, 10);
    script.transact([delete("1"), rekey("2", "0,b,x")]);
    assert_eq!(script.committed(), ["delete", "0,b,x", "read 3,c,x"]);
}

#[test]
fn a_truncate_voids_the_chunks_that_wait_and_those_being_read() {
    let mut script = Script::backfilling(|_| {});
    script.answer(&["1,a,x"], Some("1"), 10);
    let late = script.read(&["2,b,x"], None, 0);
    script.begin();
    script.stream(StreamEvent::Truncate {
        table: name(),
        position: Position::default(),
        shape: None,
        file_place: None,
    });
    script.commit();
    script.handle(late);
    script.probe();
    assert!(script.committed().is_empty());
    assert_eq!(cursor_of_next_read(&script), None);
    assert!(script.out.status.drift.contains_key(&name()));
}

#[test]
fn the_transaction_that_fills_a_batch_still_drops_a_waiting_row() {
    let mut script = Script::backfilling(|settings| settings.batch_bytes = 1);
    script.answer(&["1,old,x", "2,b,x"], None, 10);
    script.transact([update("1,new,x")]);
    assert_eq!(script.committed(), ["1,new,x", "read 2,b,x"]);
}

#[test]
fn a_change_does_not_queue_behind_every_chunk_that_is_ready() {
    let mut script = Script::backfilling(|settings| settings.batch_bytes = 600);
    for key in ["1", "2", "3"] {
        script.answer(&[&format!("{key},a,x")], Some(key), 5);
    }
    script.stream(StreamEvent::Keepalive(Position::new(START + 5)));
    script.head += 5;
    script.transact([update("8,b,x")]);
    assert_eq!(script.committed(), ["read 1,a,x", "8,b,x"]);
}
