//! Learns what a table's records look like by encoding made-up events.
//!
//! That way nothing here needs to know the transforms. A field that differs between a read and
//! an update of the same row describes the event, and is left out of the comparison.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::digest::{Digester, Fields};
use super::encodings::field_names;
use crate::config::ConnectorConfig;
use crate::format::{
    Datum, DecodeError, Decoder, Dialect, Encoder, Extent, Kind, OfflineSchemas, Schemas,
};
use crate::model::{
    ChangedRows, Event, EventKind, Fault, FileEvent, FilePlace, Kept, OldRow, Position, QueryText,
    Records, RecordsMark, Row, SnapshotMark, Table, TableName, Value,
};
use crate::source::{Database, database};

/// Makes sure that two records' processing times differ.
const TICK: Duration = Duration::from_millis(1);

pub(crate) struct TopicLayout {
    pub topic: String,
    pub names: Vec<TableName>,
    pub tables: Vec<TableLayout>,
    pub fields: Fields,
    /// Why the topic cannot be compared with its tables.
    pub blocker: Option<String>,
    /// Whether that is because the catalog lacks one of the tables.
    pub lacks_table: bool,
    /// The extra rows that are no difference: those listed, or with `keeps_extra_rows`, all.
    pub kept: Vec<Kept>,
    pub keeps_extra_rows: bool,
}

pub(crate) struct TableLayout {
    /// As its records are written.
    pub table: Arc<Table>,
    /// How the [`SampleEncoder`]'s decoder reads the records' keys; `None` if they have none.
    pub key_kind: Option<Kind>,
    /// See [`field_names`].
    pub key_names: u32,
    /// Whether it has been dropped, and so counts as empty.
    pub is_gone: bool,
}

impl TopicLayout {
    pub fn new(topic: String) -> Self {
        let (names, tables, kept, fields) = Default::default();
        Self {
            topic,
            names,
            tables,
            fields,
            blocker: None,
            lacks_table: false,
            kept,
            keeps_extra_rows: false,
        }
    }

    pub fn is_keyless(&self) -> bool {
        self.tables.iter().any(|table| table.key_kind.is_none())
    }

    /// Flat rows do not say who wrote them, and a topic that does not start with our prefix may be shared.
    pub fn may_have_foreign_keys(&self, config: &ConnectorConfig) -> bool {
        let rest = self.topic.strip_prefix(&config.topic_prefix);
        !self.fields.in_envelope
            && !rest.is_some_and(|it| it.starts_with(&config.records.topic_delimiter))
    }
}

/// An encoder that registers nothing, with a decoder for what it writes.
pub(super) struct SampleEncoder {
    encoder: Encoder,
    pub dialect: &'static dyn Database,
    nulls_zero_dates: bool,
    /// Whether real keys, unlike its own, have their schema's id in a header.
    has_bare_keys: bool,
    /// Of each change. A read has none.
    file_place: FilePlace,
    pub decoder: Decoder,
    pub records: Records,
}

/// The last of an event's records.
struct Sample {
    key: Option<(Kind, Vec<u8>)>,
    value: Option<Vec<u8>>,
}

enum Incomparable {
    Is(&'static str),
    Unencodable(Fault),
}

impl From<DecodeError> for Incomparable {
    fn from(_: DecodeError) -> Self {
        Self::Is("a transform leaves a value that is not a row")
    }
}

impl SampleEncoder {
    pub fn new(config: &ConnectorConfig) -> Self {
        let offline_schemas = OfflineSchemas::default();
        // The sample update changes nothing, and a real one that is skipped leaves its topic right.
        let mut unskipping = config.clone();
        unskipping.records.skips_unchanged = false;
        let encoder = Encoder::offline(&unskipping, database(config), &offline_schemas);
        Self {
            encoder,
            dialect: database(config),
            nulls_zero_dates: config.records.nulls_zero_dates(),
            has_bare_keys: config.records.key.has_id_in_header(),
            file_place: made_up_place(),
            decoder: Decoder::new(Schemas::OfflineSchemas(offline_schemas)),
            records: Records::default(),
        }
    }

    pub fn writing_only(mut self, extent: Extent) -> Self {
        self.encoder.write_only(extent);
        self
    }

    pub fn topic(&self, table: &TableName) -> String {
        self.encoder.topic(table)
    }

    /// Replaces `records` with those of the event.
    pub fn encode(&mut self, table: &Arc<Table>, kind: EventKind<'_>) -> Result<(), Fault> {
        let late = u32::from(matches!(kind, EventKind::Change { .. }));
        let (position, previous_commit) = (Position::count(late.into()), None);
        let file_place = (late > 0).then_some(&self.file_place);
        let source_time_micros = i64::from(late) * 1_700_000_000_123_456;
        let event =
            Event { table, kind, position, previous_commit, source_time_micros, file_place };
        self.records.truncate(RecordsMark::default());
        self.encoder.encode(&event, &mut self.records).map(drop)
    }

    /// Adds a table to its topic's layout. It is `None` if the log no longer carries it.
    pub fn add(&mut self, layout: &mut TopicLayout, table: Option<Arc<Table>>) {
        let gone = Incomparable::Is("its table has been dropped, or is in no publication");
        layout.lacks_table |= table.is_none();
        let probed = table.ok_or(gone).and_then(|mut table| {
            // Any such field may have become optional, and a null is the same under either schema.
            let key = table.key.clone();
            for (index, column) in Arc::make_mut(&mut table).columns.iter_mut().enumerate() {
                column.nullable |=
                    self.nulls_zero_dates && column.kind.has_zero_dates() && !key.contains(&index);
            }
            // A transform may be unable to handle the placeholder of an unchanged value.
            match self.probe(layout, &table, &made_up_row(self.dialect, &table, true)) {
                Err(Incomparable::Unencodable(_)) => {
                    self.probe(layout, &table, &made_up_row(self.dialect, &table, false))
                }
                outcome => outcome,
            }
        });
        match probed {
            Ok(table) => layout.tables.push(table),
            Err(Incomparable::Is(reason)) => layout.blocker = Some(reason.to_owned()),
            Err(Incomparable::Unencodable(fault)) => {
                layout.blocker = Some(format!("a made-up row cannot be encoded: {fault}"));
            }
        }
    }

    fn probe(
        &mut self,
        layout: &mut TopicLayout,
        table: &Arc<Table>,
        row: &Row,
    ) -> Result<TableLayout, Incomparable> {
        let topic = layout.topic.as_str();
        let read = EventKind::Read { row, mark: SnapshotMark::Incremental };
        let read = self.sample(topic, table, read, "a transform leaves its rows out")?;
        std::thread::sleep(TICK);
        let old = OldRow { row: row.clone(), whole: true };
        let mut change = |rows, if_absent| {
            self.sample(topic, table, EventKind::Change { xid: 1, rows: &rows }, if_absent)
        };
        change(ChangedRows::Insert { new: row.clone() }, "its inserts are left out")?;
        let update = ChangedRows::Update { old: Some(old.clone()), new: row.clone() };
        let update = change(update, "its updates are left out")?;
        let delete = change(ChangedRows::Delete { old }, "its deletes are left out")?;

        let value =
            self.decoder.open(read.value.as_deref())?.ok_or(DecodeError::unfit(Kind::Text))?;
        let [after] = self.decoder.pick(value, ["after"])?;
        let after = after.filter(|&after| self.decoder.pick(after, []).is_ok());
        if !layout.tables.is_empty() && layout.fields.in_envelope != after.is_some() {
            return Err(Incomparable::Is("only some of its tables' rows are in an envelope"));
        } else if after.is_none() && read.key.is_none() {
            return Err(Incomparable::Is("its records have neither a key nor the old row"));
        }
        layout.fields.in_envelope = after.is_some();
        let updated = self.fields(&update, after.is_some())?;
        let mut lasting = self.fields(&read, after.is_some())?;
        layout.fields.known.extend(lasting.iter().chain(&updated).map(|(name, _)| name.clone()));
        lasting.retain(|field| updated.contains(field));
        if lasting.is_empty() {
            return Err(DecodeError::unfit(Kind::Text).into());
        }
        lasting.iter().for_each(|(name, mark)| layout.fields.add(name, mark.as_deref()));

        let deleted = self.decoder.open(delete.value.as_deref())?;
        let is_gone = !Digester::new(&layout.fields).read_new(&self.decoder, deleted)?;
        let bytes = |sample: &Sample| sample.key.as_ref().map(|(_, bytes)| bytes.clone());
        if !is_gone || bytes(&delete) != bytes(&read) {
            return Err(Incomparable::Is("a transform leaves no sign that a row was deleted"));
        }
        let key = read.key.as_ref().map(|(kind, bytes)| Datum { kind: *kind, bytes });
        let key_names =
            key.filter(|_| !self.has_bare_keys).map_or(0, |key| field_names(&self.decoder, key));
        Ok(TableLayout {
            table: table.clone(),
            key_kind: key.map(|key| key.kind),
            key_names,
            is_gone: false,
        })
    }

    fn sample(
        &mut self,
        topic: &str,
        table: &Arc<Table>,
        kind: EventKind<'_>,
        if_absent: &'static str,
    ) -> Result<Sample, Incomparable> {
        self.encode(table, kind).map_err(Incomparable::Unencodable)?;
        let record = self.records.iter().last().ok_or(Incomparable::Is(if_absent))?;
        if **record.topic != *topic {
            return Err(Incomparable::Is("a transform picks each record's topic by its content"));
        }
        let key = self.decoder.open(record.key)?.map(|key| (key.kind, key.bytes.to_vec()));
        Ok(Sample { key, value: record.value.map(Vec::from) })
    }

    fn fields(&mut self, sample: &Sample, in_envelope: bool) -> Result<Vec<Field>, DecodeError> {
        let (mut row, mut fields) = (self.decoder.open(sample.value.as_deref())?, Vec::new());
        if let Some(envelope) = row.filter(|_| in_envelope) {
            [row] = self.decoder.pick(envelope, ["after"])?;
        }
        let Some(row) = row else { return Ok(fields) };
        self.decoder.fields(row, |name, value| {
            fields.push((name.to_vec(), value.map(|value| value.bytes.to_vec())));
            ControlFlow::Continue(())
        })?;
        Ok(fields)
    }
}

/// A name, and unless it is null a value.
type Field = (Vec<u8>, Option<Vec<u8>>);

/// It differs in every part from what a read's record has.
fn made_up_place() -> FilePlace {
    let event = FileEvent {
        server_id: 1,
        transaction: "1".into(),
        global_id_name: Some("id"),
        file: "1".into(),
        offset: 1,
        thread: Some(1),
        query: Some(QueryText("1".into())),
    };
    FilePlace { event: Arc::new(event), row: 1 }
}

/// With `with_placeholders`, each value outside the key is the placeholder of an unchanged one.
fn made_up_row(dialect: &dyn Dialect, table: &Table, with_placeholders: bool) -> Row {
    let texts: Vec<_> = table.columns.iter().map(|it| dialect.sample_text(&it.kind)).collect();
    let value = |index| match with_placeholders && !table.key.contains(&index) {
        true => Value::Unchanged,
        false => Value::Text(texts[index].as_bytes()),
    };
    (0..texts.len()).map(value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Column, ColumnType};

    #[test]
    fn a_place_in_the_binlog_is_not_compared() {
        let unwrap =
            "ExtractNewRecordState add.fields=file,pos,gtid,row,server_id,thread,query,table";
        let mysql = [
            ("connector.class", "MySqlConnector"),
            ("database.server.id", "1"),
            ("include.query", "true"),
        ];
        let config = ConnectorConfig::with_chain(&[unwrap], &mysql).unwrap();
        let id = Column::required("id", ColumnType::builtin("int", -1));
        let table = Table { name: TableName::new("db", "t"), columns: vec![id], key: vec![0] };
        let mut encoder = SampleEncoder::new(&config);
        let mut layout = TopicLayout::new(encoder.topic(&table.name));
        encoder.add(&mut layout, Some(Arc::new(table)));
        assert_eq!(layout.blocker, None);
        assert_eq!(layout.fields.names, [&b"id"[..], b"__table"]);
    }
}
