//! The fuzzers' way to table maps and rows, with no catalog to ask.

use std::sync::{Arc, LazyLock};

use serde::de::IgnoredAny;

use super::charset::{Charset, CodeTable};
use super::layout::Encoding;
use super::{Collations, RowDecoder, TableMap, catalog, json, key_literal};
use crate::format::fuzz::convert_row;
use crate::model::fuzz::check_refusal;
use crate::model::{Halt, Value};
use crate::source::mysql::binlog::events::kind;
use crate::source::mysql::ddl::definition::Definition;

/// Kinds of our own, for what lies behind lengths that a mutation would break.
const DOCUMENT: u8 = 200;
const EDITS: u8 = 201;
const DECLARED_TYPE: u8 = 202;

static CODES: LazyLock<Arc<CodeTable>> = LazyLock::new(|| {
    let ascii = (0..128).map(|code| (code.into(), vec![code], true));
    let others = [(0xE9, "é", true), (0xEA, "é", false), (0x8140, "語", true)];
    let others = others.map(|(code, text, converts_back)| (code, text.into(), converts_back));
    Arc::new(CodeTable::new(ascii.chain(others).collect(), true))
});

#[derive(Default)]
pub(in crate::source::mysql) struct Reader {
    decoder: Option<RowDecoder>,
    document: Vec<u8>,
}

impl Reader {
    pub fn read(&mut self, event_kind: u8, body: &[u8]) -> Option<()> {
        match event_kind {
            kind::TABLE_MAP => self.decoder = Some(decoder(body).map_err(check_refusal).ok()?),
            DOCUMENT => {
                self.document = body.to_vec();
                print(body.len(), |out| json::append(out, body))?;
            }
            EDITS => print(self.document.len() + body.len(), |out| {
                json::append_edited(out, &self.document, body)
            })?,
            DECLARED_TYPE => _ = catalog::parse_type(str::from_utf8(body).ok()?)?,
            _ => read_rows(self.decoder.as_ref()?, event_kind, body)?,
        }
        Some(())
    }
}

/// For a complete table map.
pub(super) fn decoder(table_map: &[u8]) -> Result<RowDecoder, Halt> {
    decoder_under(&TableMap::parse(table_map, false)?, None).map(Option::unwrap)
}

pub(in crate::source::mysql) fn decoder_under(
    map: &TableMap,
    definition: Option<&Definition>,
) -> Result<Option<RowDecoder>, Halt> {
    let charsets = [(1, "latin1"), (45, "utf8mb4"), (63, "binary")];
    let collations = Collations(charsets.map(|(id, name)| (id, (name.to_owned(), 4))).into());
    let Some((logged, hashes)) = map.logged_under(definition, &collations)? else {
        return Ok(None);
    };
    map.decoder((&logged, hashes), definition, |index| {
        logged.columns[index].collation.map(encoding)
    })
}

fn encoding(collation: usize) -> Encoding {
    let charset = match collation {
        1..=4 => Charset::Coded { table: CODES.clone(), is_key: collation > 2 },
        54 | 56 => Charset::Utf16 { is_big_endian: collation == 54 },
        60 => Charset::Utf32,
        _ => Charset::Utf8,
    };
    (charset, 4)
}

fn read_rows(decoder: &RowDecoder, kind: u8, body: &[u8]) -> Option<()> {
    let mut changes = Vec::new();
    decoder.rows(kind, body, &mut changes).map_err(check_refusal).ok()?;
    // The others would only take time.
    for change in changes.iter().take(2) {
        for row in change.new_row().into_iter().chain(change.old_row().map(|old| &old.row)) {
            convert_row(&decoder.table, row);
            for (column, value) in decoder.table.columns.iter().zip(row.values()) {
                if let Value::Text(text) = value {
                    key_literal(column, &String::from_utf8_lossy(text));
                }
            }
        }
    }
    Some(())
}

fn print(input_bytes: usize, append: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
    let mut out = Vec::new();
    let printed = append(&mut out);
    assert!(out.len() <= 300 + 100 * input_bytes);
    printed?;
    serde_json::from_str::<IgnoredAny>(&String::from_utf8_lossy(&out)).unwrap();
    Some(())
}

/// What MySQL 8.4 wrote: a table map with every type, an insert, and a partial update of that row.
pub(super) fn events() -> [Vec<u8>; 3] {
    let bytes = |line: &str| {
        let byte = |at| u8::from_str_radix(&line[at..at + 2], 16).unwrap();
        (0..line.len()).step_by(2).map(byte).collect()
    };
    include_str!("events.hex").lines().map(bytes).collect::<Vec<_>>().try_into().unwrap()
}

/// Runs of events, each with its kind in front.
pub(in crate::source::mysql) fn seeds() -> Vec<Vec<Vec<u8>>> {
    let event = |kind: u8, body: &[u8]| [&[kind], body].concat();
    let [map, insert, update] = events();
    // `{"a": [1, "b"]}`
    let document = b"\0\x01\0\x18\0\x0b\0\x01\0\x02\x0c\0a\x02\0\x0c\0\x05\x01\0\x0c\x0a\0\x01b";
    let edits =
        b"\0\x06$.a[0]\x02\x04\x01\x01\x05$.\"k\"\x09\x0b\0\0\0\0\0\0\xf8\x3f\x02\x09$.a[last]";
    // One column of a type, by its code and size, with a collation and a value.
    let alone = |code: u8, size: &[u8], collation: u8, value: &[u8]| {
        let names = b"\x01\0\0\0\0\0\0\0\x01s\0\x01t\0\x01";
        let fields = [1, 2, 1, collation, 4, 2, 1, b'c', 8, 1, 0];
        let map = [&names[..], &[code, size.len() as u8], size, &fields].concat();
        let row = [&[0][..], value].concat();
        let header = |images| {
            [&b"\x01\0\0\0\0\0\0\0\x02\0\x01"[..], &vec![1; images], &row.repeat(images)].concat()
        };
        vec![event(kind::TABLE_MAP, &map), event(31, &header(2)), event(32, &header(1))]
    };
    vec![
        vec![event(kind::TABLE_MAP, &map), event(30, &insert)],
        vec![event(kind::TABLE_MAP, &map), event(39, &update)],
        vec![event(DOCUMENT, document), event(EDITS, edits)],
        vec![
            event(DOCUMENT, b"\x0f\xf6\x04\x03\x02\x81\x32"),
            event(DOCUMENT, b"\x0f\x0c\x08\0\0\0\x83\x10\xba\xb2\x19"),
        ],
        vec![
            event(DECLARED_TYPE, br"enum('a''b','\n')"),
            event(DECLARED_TYPE, b"decimal(10,2) unsigned"),
        ],
        alone(15, &[40, 0], 3, b"\x08a\xe9\x81\x40\x90\x30\x81\x30"),
        alone(252, &[2], 60, b"\x04\0\0\0\0a"),
        alone(242, &[4], 63, b"\x04\0\0\0\0\0\xc0\x3f"),
        alone(246, &[14, 3], 0, b"\x80\0\0\0\x0c\x01\xf4"),
        alone(18, &[2], 0, b"\x99\xb2\xba\x10\x83\x28"),
    ]
}
