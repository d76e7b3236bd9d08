//! Transactions that cannot fit the timeout. Each record is a part, and every third is the last.

use super::*;
use crate::model::{FileEvent, FilePlace, SchemaChange};

fn slow(adjust: impl FnOnce(&mut Settings)) -> Script {
    let mut script = Script::new(&[name(), other()], |settings| {
        (settings.backfill.existing_rows, settings.batch_bytes) = (false, 1);
        adjust(settings);
    });
    script.out.part_takes = Duration::from_secs(25);
    script
}

fn other() -> TableName {
    TableName::new("public", "other")
}

fn send(script: &mut Script, table: TableName, rows: &[&str]) -> Result<(), Fault> {
    rows.iter().try_for_each(|row| script.try_change(table.clone(), update(row)))
}

/// Restarts after the first three of these rows have been committed.
fn interrupted(rows: &[&str]) -> Script {
    let mut script = slow(|_| {});
    script.begin();
    send(&mut script, name(), rows).unwrap();
    assert_eq!(mem::take(&mut script.out.topic), rows[..3]);
    script.restart();
    script
}

fn halt_code(outcome: Result<(), Fault>) -> HaltCode {
    outcome.unwrap_err().into_halt().code()
}

#[test]
fn a_transaction_that_fits_is_whole_however_long_the_ones_before_it_took() {
    let mut script = slow(|_| {});
    for _ in 0..3 {
        script.begin();
        send(&mut script, name(), &["1", "2"]).unwrap();
        assert!(script.out.topic.is_empty());
        script.commit();
        assert_eq!(script.committed(), ["1", "2"]);
    }
}

#[test]
fn a_transaction_that_keeps_expiring_is_split_even_if_its_rest_gives_no_records() {
    for (expiries, delivered) in [(1, 0), (2, 1)] {
        let mut script = slow(|settings| settings.deadline.expiries = expiries);
        script.begin();
        send(&mut script, name(), &["1"]).unwrap();
        script.out.leaves_changes_out = true;
        send(&mut script, name(), &["2"]).unwrap();
        for (second, expected) in [(114, 0), (115, delivered)] {
            script.engine.poll(Duration::from_secs(second), &mut script.out).unwrap();
            assert_eq!(script.out.topic.len(), expected);
        }
    }
}

#[test]
fn only_a_checkpoint_inside_a_transaction_needs_the_second_format() {
    let version = |script: &Script| script.out.checkpoint.version();
    let mut script = interrupted(&["1", "2", "3", "4"]);
    assert_eq!(version(&script), 2);
    script.transact(["1", "2", "3", "4"].map(update));
    assert_eq!((script.committed(), version(&script)), (vec!["4".to_owned()], 1));
}

#[test]
fn the_statement_that_begins_a_split_transaction_is_sent_once() {
    let apply = |script: &mut Script| {
        let (transaction, file, global_id_name) = ("".into(), "".into(), None);
        let event = FileEvent {
            server_id: 1,
            transaction,
            global_id_name,
            file,
            offset: 4,
            thread: None,
            query: None,
        };
        let change = SchemaChange { statement: "create".to_owned(), ..SchemaChange::default() };
        let place = FilePlace { event: event.into(), row: 0 };
        script.begin();
        script
            .engine
            .handle_stream(StreamEvent::SchemaChange(change.into(), place), &mut script.out)
            .unwrap();
        send(script, name(), &["1", "2", "3", "4"]).unwrap();
    };
    let mut script = slow(|_| {});
    apply(&mut script);
    assert_eq!(script.out.topic, ["create", "1", "2", "3"]);
    script.restart();
    apply(&mut script);
    script.commit();
    assert_eq!(script.committed(), ["create", "1", "2", "3", "4"]);
}

#[test]
fn a_column_added_inside_a_split_is_no_dropped_one_when_it_is_applied_again() {
    let rows = ["1,a", "2,a,b", "3,a,b", "4,a,b"];
    let mut script = interrupted(&rows);
    script.transact(rows.map(update));
    assert_eq!(script.committed(), ["4,a,b"]);
    assert_eq!(script.out.tables.last().unwrap().table.columns.len(), 3);
}

#[test]
fn an_accepted_change_stays_accepted_until_its_transaction_is_through() {
    let (mut script, rows) = (slow(|_| {}), ["1", "2", "3", "4"]);
    script.transact([update("0,dropped")]);
    script.begin();
    assert_eq!(halt_code(send(&mut script, name(), &rows)), HaltCode::SchemaChange);
    script.committed();
    script.restart();
    script.signal(SignalAction::Accept { table: name(), change: None });
    script.begin();
    send(&mut script, name(), &rows).unwrap();
    script.restart();
    script.transact(rows.map(update));
    assert_eq!(script.committed(), rows);
    assert_eq!(script.out.status.blocked, []);
}

#[test]
fn the_place_holds_when_other_tables_are_captured() {
    let mut script = interrupted(&["1", "2", "3", "4"]);
    script.begin();
    send(&mut script, other(), &["a", "b", "c"]).unwrap();
    script.restart();
    script.transact(["1", "2", "3", "4"].map(update));
    assert_eq!(script.committed(), ["a", "b", "c", "4"]);
}

#[test]
fn messages_are_left_out_by_position_whichever_are_wanted() {
    let message = |lsn: u64| {
        let (prefix, position) = (lsn.to_string(), Position::new(lsn));
        StreamEvent::Message(LogMessage { prefix, content: Default::default(), position })
    };
    let mut script = slow(|_| {});
    script.begin();
    [1, 2, 3, 4].into_iter().for_each(|lsn| script.stream(message(lsn)));
    script.restart();
    script.begin();
    [3, 4].into_iter().for_each(|lsn| script.stream(message(lsn)));
    script.commit();
    assert_eq!(script.committed(), ["1", "2", "3", "4"]);
}

#[test]
fn a_log_that_has_the_transaction_otherwise_halts() {
    let begin = |lsn, committed_at_micros| {
        let commit = Position::new(lsn);
        StreamEvent::Begin(Transaction { id: lsn, xid: 0, commit, committed_at_micros })
    };
    let change = |lsn| {
        let (table, position) = (shape(name(), 1), Position::new(lsn));
        StreamEvent::Change(Change { table, position, rows: update("1"), file_place: None })
    };
    let end = Position::new(START + 10);
    for events in [
        vec![begin(START + 1, 0)],
        vec![begin(START, 1)],
        vec![StreamEvent::Keepalive(end)],
        vec![begin(START, 0), change(START), StreamEvent::Commit { end }],
        vec![begin(START, 0), change(START), change(START), change(START - 1)],
    ] {
        let Script { mut engine, mut out, .. } = interrupted(&["1", "2", "3"]);
        let outcome =
            events.into_iter().try_for_each(|event| engine.handle(Input::Stream(event), &mut out));
        assert_eq!(halt_code(outcome), HaltCode::SourceChanged);
    }
}

#[test]
fn a_setting_halts_instead_with_nothing_of_the_transaction_committed() {
    let mut script = slow(|settings| settings.deadline.splits_transactions = false);
    script.begin();
    let outcome = send(&mut script, name(), &["1", "2", "3"]);
    assert_eq!(halt_code(outcome), HaltCode::TransactionTooLarge);
    assert!(script.committed().is_empty());
}

#[test]
fn a_keyless_read_that_cannot_fit_halts_unless_it_may_be_repeated() {
    for may_repeat in [false, true] {
        let mut script = Script::new(&[name()], |settings| {
            (settings.batch_bytes, settings.deadline.splits_keyless) = (1, may_repeat);
        });
        script.out.part_takes = Duration::from_secs(25);
        let ReadRequest { table, read_id, .. } = script.out.reads.pop_front().unwrap();
        script.handle(Input::Reply(ReadReply { table, read_id, outcome: ReadOutcome::Keyless }));
        let mut reply = script.read(&[], None, 0);
        if let Input::Reply(ReadReply { outcome: ReadOutcome::Chunk(chunk), .. }) = &mut reply {
            let rows = Box::new((0..4).map(|_| Ok(row("a,b,c"))));
            chunk.rows = ChunkRows::Spilled { rows, oversized: false };
        }
        let outcome = script.engine.handle(reply, &mut script.out);
        script.engine.flush(&mut script.out).unwrap();
        let rows = script.out.topic.len();
        if may_repeat {
            assert_eq!((outcome.is_ok(), rows), (true, 4));
        } else {
            assert_eq!((halt_code(outcome), rows), (HaltCode::KeylessTooLarge, 0));
        }
    }
}
