//! The fuzz target for what PostgreSQL sends.
//!
//! The input is a byte that picks a parser, and then its messages, or else its one text.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use super::catalog::defaults;
use super::conn::{copy, wire};
use super::replication::decoder::{Decoder, Ids};
use super::replication::pgoutput::{Frame, Message, Relation};
use super::replication::relations::{self, Resolved};
use super::replication::streamed::{Step, StreamError, StreamedTransactions};
use crate::config::{self, ConnectorConfig};
use crate::format::fuzz::convert_row;
use crate::model::fuzz::{CANARY, Script, Target, check_refusal, words};
use crate::model::{Column, ColumnType, Position, Row, StreamEvent, Table, Value};
use crate::source::spill::SpillArea;

/// Messages, which are given their frames here.
const MESSAGES: u8 = 0;
/// The connection's bytes.
const WIRE: u8 = 1;
const COPY_LINE: u8 = 2;
const COLUMN_DEFAULT: u8 = 3;

const TYPES: &[&str] = &["text", "int4", "numeric", "timestamptz"];

static CONFIG: LazyLock<Arc<ConnectorConfig>> = LazyLock::new(|| {
    let settings = "skipped.operations=none\nsignal.data.collection=public.signals\n\
                    table.exclude.list=public.x\nmessage.prefix.include.list=wanted";
    Arc::new(config::fuzz::connector(settings))
});

pub(crate) const TARGET: Target = Target {
    name: "pgoutput",
    run: |input| run(input).is_some(),
    seeds,
    words: || words(r"\N \\ \t signals wanted pg_catalog execute-snapshot NULL:: CURRENT_DATE ''"),
};

fn run(input: &[u8]) -> Option<()> {
    let mut script = Script(input);
    match script.byte() % 4 {
        MESSAGES => read_stream(script.parts().map(frame)),
        WIRE => {
            let mut whole = Bytes::copy_from_slice(&script.0[..wire::whole_bytes(script.0).ok()?]);
            let messages: Vec<_> = std::iter::from_fn(|| wire::split_message(&mut whole)).collect();
            assert!(whole.is_empty());
            let (rows, frames): (Vec<_>, _) = messages.into_iter().partition(|it| it.tag == b'D');
            rows.into_iter().try_for_each(|row| wire::row_values(row.body).ok().map(drop))?;
            read_stream(frames.into_iter().map(|message| message.body))
        }
        COPY_LINE => {
            let row = copied(script.0)?;
            assert_eq!(copied(&line(&row)).as_ref(), Some(&row));
            let texts: Row = script.parts().map(Value::Text).collect();
            assert_eq!(copied(&line(&texts)), Some(texts));
            Some(())
        }
        _ => defaults::stated(str::from_utf8(script.0).ok()?, &ColumnType::builtin("text", -1))
            .map(drop),
    }
}

fn frame(message: &[u8]) -> Bytes {
    let header: &[u8] = if message.starts_with(b"k") { &[] } else { &[b'w'; 25] };
    [header, message].concat().into()
}

fn read_stream(frames: impl Iterator<Item = Bytes>) -> Option<()> {
    let mut streams = StreamedTransactions::new(CONFIG.clone(), SpillArea::new(&CONFIG.spill));
    let mut decoder = Decoder::new(CONFIG.clone(), Ids::Near(1), Arc::default());
    let refused = |error| {
        if let StreamError::Fault(fault) = error {
            check_refusal(fault);
        }
    };
    for frame in frames {
        match streams.accept(frame).map_err(refused).ok()? {
            Step::Apply(Frame::Data { position, message, .. }) => {
                apply(&mut decoder, position, message)?
            }
            Step::Replay(mut replay) => {
                while let Some((run, _)) = replay.next_run().map_err(refused).ok()? {
                    run.into_iter()
                        .try_for_each(|it| apply(&mut decoder, it.position, it.message))?;
                }
                decoder.end_replay();
            }
            Step::Apply(Frame::Keepalive { .. }) | Step::Answer | Step::Nothing => {}
        }
    }
    Some(())
}

fn apply(decoder: &mut Decoder, position: Position, message: Message) -> Option<()> {
    while let Some(relation) = decoder.unresolved(&message) {
        match decoder.is_routed(relation.id) {
            true => decoder.resolved(relation.id, resolve(&relation)),
            false => decoder.routed(relation.id, Default::default()),
        }
    }
    let mut events = Vec::new();
    decoder.decode(position, message, &mut events).map_err(check_refusal).ok()?;
    for event in events {
        if let StreamEvent::Change(change) = event {
            let old = change.rows.old_row().map(|old| &old.row);
            old.into_iter()
                .chain(change.rows.new_row())
                .for_each(|row| convert_row(&change.table, row));
        }
    }
    Some(())
}

/// In place of the catalog.
fn resolve(relation: &Relation) -> Resolved {
    let columns = relation.columns.iter().map(|column| Column {
        name: column.name.clone(),
        kind: ColumnType::builtin(TYPES[column.type_id as usize % TYPES.len()], column.modifier),
        nullable: true,
        default: None,
        is_filled: false,
        former_kinds: Vec::new(),
        declaration: None,
        inherited: None,
    });
    let (name, key) = (relation.name.clone(), relations::key(relation, None, None));
    Resolved {
        table: Arc::new(Table { name, columns: columns.collect(), key }),
        logs_whole_rows: true,
        places: None,
    }
}

fn copied(line: &[u8]) -> Option<Row> {
    let mut packed = Vec::new();
    let count = copy::pack_line(line, &mut packed, &mut Vec::new())?;
    let row = Row::from_packed(packed.into());
    assert_eq!(row.values().count(), count);
    Some(row)
}

/// As the server writes a row.
fn line(row: &Row) -> Vec<u8> {
    let escape = |byte: &u8| match b"\x08\x0c\n\r\t\x0b\\".iter().position(|other| other == byte) {
        Some(index) => vec![b'\\', b"bfnrtv\\"[index]],
        None => vec![*byte],
    };
    let written = |value| match value {
        Value::Text(text) => text.iter().flat_map(escape).collect(),
        _ => br"\N".to_vec(),
    };
    [row.values().map(written).collect::<Vec<_>>().join(&b'\t'), vec![b'\n']].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let tuple =
        |tag: u8, values: [Value<'_>; 3]| [&[tag, 0, 3], Row::from_iter(values).packed()].concat();
    let row = |tag| tuple(tag, [CANARY.as_bytes(), b"1", b"1.5"].map(Value::Text));
    let columns = b"\0d\0\x03\x01a\0\0\0\0\0\xff\xff\xff\xff\0b\0\0\0\0\x01\xff\xff\xff\xff\0c\0\0\0\0\x02\0\x05\0\x06";
    let relation = |name: &str| [b"R\0\0\0\x07public\0", name.as_bytes(), columns].concat();
    let change = |tag: u8, tuples: &[Vec<u8>]| [vec![tag, 0, 0, 0, 7], tuples.concat()].concat();
    let with_zeros = |start: &[u8], count| [start, &vec![0; count]].concat();
    let signal = [&b"a"[..], b"stop-snapshot", br#"{"data-collections": ["t"]}"#].map(Value::Text);
    let changes = [
        b"Y\0\0\0\x09public\0mood\0".to_vec(),
        relation("t"),
        change(b'I', &[row(b'N')]),
        change(b'U', &[row(b'O'), tuple(b'N', [Value::Unchanged, Value::Null, Value::Text(b"2")])]),
        change(b'D', &[row(b'K')]),
        b"T\0\0\0\x01\0\0\0\0\x07".to_vec(),
    ];
    let in_block =
        |xid: u8| changes.clone().map(|it| [&it[..1], &[0, 0, 0, xid], &it[1..]].concat());
    let whole =
        [&[with_zeros(b"B", 20)][..], &changes, &[with_zeros(b"C", 25), with_zeros(b"k", 17)]]
            .concat();
    let streamed = [
        &[b"S\0\0\0\x05\x01".to_vec()][..],
        &in_block(5)[1..3],
        &[b"E".to_vec(), relation("u"), b"S\0\0\0\x05\0".to_vec()],
        &in_block(6),
        &[b"E".to_vec(), b"A\0\0\0\x05\0\0\0\x06".to_vec(), with_zeros(b"c\0\0\0\x05", 25)],
    ]
    .concat();
    let logged = [&with_zeros(b"M", 9)[..], b"wanted\0\0\0\0\x02hi"].concat();
    let others = [relation("signals"), change(b'I', &[tuple(b'N', signal)]), logged, b"O".to_vec()];
    let on_wire =
        |tag: u8, body: &[u8]| [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat();
    let mut wire: Vec<_> = whole.iter().map(|message| on_wire(b'd', &frame(message))).collect();
    wire.push(on_wire(b'D', b"\0\x02\0\0\0\x01a\xff\xff\xff\xff"));
    vec![
        Script::write(&[MESSAGES], &whole),
        Script::write(&[MESSAGES], &streamed),
        Script::write(&[MESSAGES], &others),
        Script::write(&[WIRE], &[wire.concat()]),
        Script::write(&[COPY_LINE], &["\\N\t\t\\\\N\ta\\tb\\n\tplain\n"]),
        Script::write(&[COLUMN_DEFAULT], &["'it''s f(x)'::character varying"]),
    ]
}
