//! Short scripts against the whole engine. Rows are written `key,value,large`, with `?` for a
//! value that the log left out.

mod catalog;
mod lifecycle;
mod repairs;
mod rereads;
mod splits;
mod window;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::model::*;

/// Where the log stands at the first start.
const START: u64 = 1 << 40;

fn name() -> TableName {
    TableName::new("public", "t")
}

fn shape(name: TableName, width: usize) -> Arc<Table> {
    let columns = (0..width).map(|index| Column {
        name: format!("c{index}"),
        kind: ColumnType::builtin("text", -1),
        nullable: index > 0,
        default: None,
        is_filled: false,
        former_kinds: Vec::new(),
        declaration: None,
        inherited: None,
    });
    Arc::new(Table { name, columns: columns.collect(), key: vec![0] })
}

fn row(text: &str) -> Row {
    let values = text.split(',');
    values
        .map(|text| if text == "?" { Value::Unchanged } else { Value::Text(text.as_bytes()) })
        .collect()
}

fn text(row: &Row) -> String {
    let values = row.values().map(|value| match value {
        Value::Text(text) => str::from_utf8(text).unwrap(),
        _ => "?",
    });
    values.collect::<Vec<_>>().join(",")
}

fn key(text: &str) -> Key {
    Key(vec![text.into()])
}

fn update(new: &str) -> ChangedRows {
    ChangedRows::Update { old: None, new: row(new) }
}

fn rekey(old: &str, new: &str) -> ChangedRows {
    ChangedRows::Update { old: Some(OldRow { row: row(old), whole: false }), new: row(new) }
}

fn delete(old: &str) -> ChangedRows {
    ChangedRows::Delete { old: OldRow { row: row(old), whole: false } }
}

/// Keeps what the engine puts out. Commits are durable at once.
#[derive(Default)]
struct Recorder {
    leaves_changes_out: bool,
    /// How long each released part takes.
    part_takes: Duration,
    now: Duration,
    open: Vec<String>,
    sealed: Vec<String>,
    /// A change shows as its new row or as `delete`, and a backfilled row with `read` before it.
    topic: Vec<String>,
    marks: Vec<SnapshotMark>,
    notices: Vec<NoticeStep>,
    reads: VecDeque<ReadRequest>,
    checkpoint: Checkpoint,
    state: State,
    tables: Vec<AcceptedTable>,
    status: Status,
}

impl Output for Recorder {
    fn emit(&mut self, event: &Event<'_>) -> Result<Emitted, Fault> {
        self.open.push(match event.kind {
            EventKind::Change { .. } if self.leaves_changes_out => return Ok(Emitted::Nothing),
            EventKind::Change { rows, .. } => rows.new_row().map_or("delete".into(), text),
            EventKind::Read { row, mark } => {
                self.marks.push(mark);
                format!("read {}", text(row))
            }
        });
        Ok(Emitted::Records)
    }

    fn delete_ghost(&mut self, _: &Event<'_>, _: &Ghost) -> Result<(), Fault> {
        unreachable!("healing is left to the simulator")
    }

    fn last_keys(&self, _: &dyn Fn(&str) -> Option<usize>, _: &mut dyn FnMut(usize, u64)) {}

    fn answer(&mut self, _: heal_protocol::Healer, _: heal_protocol::Answer) {}

    fn emit_control(&mut self, control: ControlEvent<'_>) -> Result<bool, Fault> {
        self.open.push(match control {
            ControlEvent::Message { message, .. } => message.prefix.clone(),
            ControlEvent::SchemaChange { change, .. } => change.statement.clone(),
            _ => return Ok(false),
        });
        Ok(true)
    }

    fn skip_delivered(&mut self, _: &Event<'_>) -> Result<bool, Fault> {
        Ok(!self.leaves_changes_out)
    }

    fn skip_delivered_control(&mut self, _: ControlEvent<'_>) -> Result<(), Fault> {
        Ok(())
    }

    fn notify(&mut self, notice: &Notice) -> Result<(), Fault> {
        self.notices.push(notice.step.clone());
        Ok(())
    }

    fn seal(&mut self) {
        self.sealed.append(&mut self.open);
    }

    fn wall_millis(&self) -> i64 {
        self.now.as_millis() as i64
    }

    fn release(&mut self) -> Result<Duration, Fault> {
        self.now += self.part_takes;
        Ok(self.now)
    }

    fn commit(&mut self, commit: Commit) -> Result<(), Fault> {
        self.topic.append(&mut self.sealed);
        self.checkpoint = commit.checkpoint;
        self.tables.extend(commit.tables);
        commit.state.iter().for_each(|it| self.state.amend(it));
        commit.status.iter().for_each(|it| self.status.amend(it));
        Ok(())
    }

    fn request(&mut self, request: Request) {
        if let Request::Read(read) = request {
            self.reads.push_back(read);
        }
    }

    fn report(&mut self, _: Report) {}
}

/// An engine, and a log in which each transaction's id is its commit position.
struct Script {
    settings: Settings,
    engine: Engine,
    out: Recorder,
    head: u64,
}

impl Script {
    fn new(tables: &[TableName], adjust: impl FnOnce(&mut Settings)) -> Self {
        let backfill = BackfillSettings {
            existing_rows: true,
            whole_rows: false,
            filters_by_values: false,
            reads_by_page: false,
            chunk_rows: 2,
            chunk_bytes: 1 << 20,
            readers: 1,
            pending_per_reader: 4,
            lag_bytes_max: 1 << 20,
            rows_per_second_max: None,
            tracked_bytes_max: 1 << 20,
            reread_keys_max: 100,
        };
        let mut settings = Settings {
            backfill,
            batch_bytes: 1 << 20,
            deadline: DeadlineSettings::of(Duration::from_secs(100)),
            discovery_interval: Duration::from_secs(10),
            healing: None,
            type_rules: &crate::source::PostgresDialect,
            nulls_zero_dates: true,
        };
        adjust(&mut settings);
        let discovered = |name| DiscoveredTable {
            name,
            lineage: Lineage::default(),
            rows_estimate: 0,
            skips_existing_rows: false,
            late: None,
        };
        let start = Position::new(START);
        let discovery = Discovery {
            tables: tables.iter().cloned().map(discovered).collect(),
            head: start,
            ..Discovery::default()
        };
        let out = Recorder {
            checkpoint: Checkpoint { position: Some(start), ..Checkpoint::default() },
            state: first_state(&discovery, start, settings.backfill.existing_rows).0,
            ..Recorder::default()
        };
        let mut script = Self { engine: start_engine(&settings, &out), settings, out, head: START };
        script.handle(Input::Discovery(discovery));
        script
    }

    /// A backfill of one table up to key 9, with its first read asked for.
    fn backfilling(adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut script = Self::new(&[name()], adjust);
        script.plan();
        script
    }

    fn streaming() -> Self {
        Self::new(&[name()], |settings| settings.backfill.existing_rows = false)
    }

    fn restart(&mut self) {
        (self.out.open, self.out.sealed, self.out.reads) = Default::default();
        self.engine = start_engine(&self.settings, &self.out);
        self.probe();
    }

    fn handle(&mut self, input: Input) {
        self.engine.handle(input, &mut self.out).unwrap();
    }

    fn stream(&mut self, event: StreamEvent) {
        self.handle(Input::Stream(event));
    }

    fn begin(&mut self) {
        let (id, commit) = (self.head, Position::new(self.head));
        self.stream(StreamEvent::Begin(Transaction { id, xid: 0, commit, committed_at_micros: 0 }));
    }

    fn try_change(&mut self, table: TableName, rows: ChangedRows) -> Result<(), Fault> {
        let table = shape(table, rows.new_row().map_or(3, |new| new.values().count()));
        let change = Change { table, position: Position::new(self.head), rows, file_place: None };
        self.engine.handle(Input::Stream(StreamEvent::Change(change)), &mut self.out)
    }

    fn commit(&mut self) {
        self.head += 10;
        self.stream(StreamEvent::Commit { end: Position::new(self.head) });
    }

    fn transact(&mut self, changes: impl IntoIterator<Item = ChangedRows>) {
        self.begin();
        changes.into_iter().for_each(|rows| self.try_change(name(), rows).unwrap());
        self.commit();
    }

    fn signal(&mut self, action: SignalAction) {
        let signal = Some(Signal { id: "s".into(), action });
        self.handle(Input::Signal { signal, topic: "signals".into(), partition: 0, offset: 0 });
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot { upper: self.head, running: vec![] }
    }

    fn probe(&mut self) {
        self.handle(Input::Probe(Probe {
            snapshot: self.snapshot(),
            head: Position::new(self.head),
        }));
    }

    fn plan(&mut self) {
        let ReadRequest { table, read_id, scope, .. } = self.out.reads.pop_front().unwrap();
        assert!(matches!(scope, Scope::Plan { .. }));
        let ranges = vec![KeyRange { after: None, through: key("9"), partition: None, file: None }];
        let outcome = ReadOutcome::Planned(Plan { key_shape: String::new(), ranges });
        self.handle(Input::Reply(ReadReply { table, read_id, outcome }));
    }

    /// Executes the oldest read now, `ahead` bytes of log ahead of the stream.
    fn read(&mut self, rows: &[&str], resume_after: Option<&str>, ahead: u64) -> Input {
        let ReadRequest { table, read_id, .. } = self.out.reads.pop_front().unwrap();
        let outcome = ReadOutcome::Chunk(Chunk {
            table_id: 0,
            table: shape(table.clone(), rows.first().map_or(3, |row| row.split(',').count())),
            rows: ChunkRows::Memory(rows.iter().map(|text| row(text)).collect()),
            resume_after: resume_after.map(key),
            snapshot: self.snapshot(),
            high_watermark: Position::new(self.head + ahead),
            read_at_micros: 0,
        });
        Input::Reply(ReadReply { table, read_id, outcome })
    }

    fn answer(&mut self, rows: &[&str], resume_after: Option<&str>, ahead: u64) {
        let reply = self.read(rows, resume_after, ahead);
        self.handle(reply);
    }

    /// Commits, and gives the records that are new since the last call.
    fn committed(&mut self) -> Vec<String> {
        self.engine.flush(&mut self.out).unwrap();
        self.handle(Input::Committed);
        mem::take(&mut self.out.topic)
    }
}

fn start_engine(settings: &Settings, out: &Recorder) -> Engine {
    let recovered = Recovered {
        checkpoint: out.checkpoint.clone(),
        state: out.state.clone(),
        tables: out.tables.clone(),
        status: out.status.clone(),
        ..Recovered::default()
    };
    Engine::new(settings.clone(), recovered, Selection::everything())
}
