//! Times the decoding of the replication connection's bytes into the engine's events.

use std::sync::Arc;

use bytes::Bytes;
use divan::Bencher;

use super::decoder::{Decoder, Ids};
use super::pgoutput::{self, Frame};
use super::relations::{self, Resolved};
use super::streamed::tests::config;
use crate::model::{Column, ColumnType, Row, StreamEvent, Table, Value};
use crate::source::postgres::conn::wire;

const COLUMNS: u8 = 10;
const ROWS: usize = 1000;

fn on_wire(message: &[u8]) -> Vec<u8> {
    let length = u32::try_from(4 + 25 + message.len()).unwrap();
    [b"d".as_slice(), &length.to_be_bytes(), b"w", &[0; 24], message].concat()
}

fn transaction() -> Bytes {
    let mut relation = [b"R\0\0\0\x07public\0t\0d\0".as_slice(), &[COLUMNS]].concat();
    for index in 0..COLUMNS {
        relation.extend([(index == 0).into(), b'a' + index, 0, 0, 0, 0, 25, 255, 255, 255, 255]);
    }
    let row: Row = (0..COLUMNS).map(|_| Value::Text(b"twenty-two characters.")).collect();
    let insert = [b"I\0\0\0\x07N\0".as_slice(), &[COLUMNS], row.packed()].concat();
    let [begin, commit] = [(b'B', 20), (b'C', 25)].map(|(tag, n)| [vec![tag], vec![0; n]].concat());
    let messages = [vec![begin, relation], vec![insert; ROWS], vec![commit]].concat();
    messages.iter().flat_map(|message| on_wire(message)).collect()
}

fn resolved(relation: &pgoutput::Relation) -> Resolved {
    let columns = relation.columns.iter().map(|column| Column {
        name: column.name.clone(),
        kind: ColumnType::builtin("text", -1),
        nullable: true,
        default: None,
        is_filled: false,
        former_kinds: Vec::new(),
        declaration: None,
        inherited: None,
    });
    let (name, key) = (relation.name.clone(), relations::key(relation, None, None));
    let table = Arc::new(Table { name, columns: columns.collect(), key });
    Resolved { table, logs_whole_rows: false, places: None }
}

#[divan::bench]
fn pgoutput_transaction_of_1000_rows(bencher: Bencher) {
    let (bytes, mut events) = (transaction(), Vec::new());
    let mut decoder = Decoder::new(config(false), Ids::Near(1), Arc::default());
    bencher.bench_local(|| {
        events.clear();
        let mut whole = bytes.slice(..wire::whole_bytes(&bytes).unwrap());
        while let Some(wire::Message { body, .. }) = wire::split_message(&mut whole) {
            let Ok(Frame::Data { position, message, .. }) = pgoutput::parse(body) else {
                panic!("a frame is malformed")
            };
            if let Some(relation) = decoder.unresolved(&message) {
                decoder.routed(relation.id, Default::default());
                decoder.resolved(relation.id, resolved(&relation));
            }
            decoder.decode(position, message, &mut events).unwrap();
        }
    });
    assert_eq!(events.iter().filter(|it| matches!(it, StreamEvent::Change(_))).count(), ROWS);
}
