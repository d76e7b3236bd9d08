//! Finds the value for each unchanged TOAST column of an update.
//!
//! A value is used only if it is known to be the one that the row had then, as a later one would
//! invent history. It comes from an earlier change of the row, from the old image of a later one,
//! or from the table while the row's version there is still the last change's. Failing all three
//! the row stays partial: its record gets the mark, and the engine reads the key again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::cache::ToastCache;
use super::reread::{CONNECTIONS, RUN_BYTES, Wanted};
use crate::model::{Change, ChangedRows, Fault, Row, StreamEvent, TableName, Transaction, Value};
use crate::runtime::Scale;

/// How much of a transaction is held, so that its later changes to a row are known.
const HELD_BYTES_MAX: usize = 1 << 20;
const KEYS_PER_READ_MAX: usize = 1024 * CONNECTIONS;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Reads rows of one table, one request at a time.
pub(crate) trait Reread {
    fn ask(&mut self, wanted: Vec<Wanted>);
    /// Waits for one answer for each of the first rows wanted, and for at least one.
    fn answers(&mut self) -> Result<Vec<Option<Row>>, Fault>;
}

#[derive(Default)]
pub(crate) struct ToastResolver {
    cache: ToastCache,
    /// The end of a transaction that has a partial row, and whose commit has yet to come.
    held: Vec<StreamEvent>,
    /// The transaction that is open after the last event handed on.
    open: Option<Transaction>,
    row_bytes: usize,
    marked: u64,
    warned_at: Option<Instant>,
}

/// Events that are being completed, from the front.
pub(crate) struct Batch {
    events: VecDeque<StreamEvent>,
    /// How many have left. The indexes below count those in.
    done: usize,
    /// For each partial change, the change whose row has its missing values, if one is known to.
    sources: HashMap<usize, ValueSource>,
    answers: HashMap<usize, Option<Row>>,
    request: Option<Request>,
}

/// A read that is under way.
struct Request {
    /// The changes whose rows are wanted.
    sources: Vec<usize>,
    /// If it had no room for more rows: the event that the next read begins at.
    resume_at: Option<usize>,
}

#[derive(Clone, Copy)]
enum ValueSource {
    OldImage(usize),
    /// The row as the table has it, if that is still the version that this change wrote.
    Table(usize, Transaction),
}

impl ToastResolver {
    pub fn new(scale: Scale) -> Self {
        let mut resolver = Self::default();
        resolver.cache.scale = scale;
        resolver
    }

    /// Takes the next events of the stream, and gives those that need not wait for more.
    pub fn accept(&mut self, mut events: Vec<StreamEvent>) -> Batch {
        self.cache.trim();
        if !self.held.is_empty() {
            events.splice(..0, self.held.drain(..));
        }
        let mut sources = HashMap::new();
        if let Some(first) = events.iter().position(is_partial) {
            let ended = events
                .iter()
                .rposition(|event| matches!(event, StreamEvent::Commit { .. }))
                .map_or(0, |index| index + 1);
            let unended = events.iter().enumerate().skip(ended.max(first));
            let held_from =
                unended.clone().find(|(_, event)| is_partial(event)).map(|(index, _)| index);
            if let Some(index) = held_from.filter(|_| {
                unended.map(|(_, event)| event.size_bytes()).sum::<usize>() < HELD_BYTES_MAX
            }) {
                self.held = events.split_off(index);
            }
            sources = find_sources(&events, self.open);
        }
        Batch { events: events.into(), done: 0, sources, answers: HashMap::new(), request: None }
    }

    /// The next run of completed events; none once the work is done.
    pub fn next_run(
        &mut self,
        batch: &mut Batch,
        reread: &mut dyn Reread,
    ) -> Result<Vec<StreamEvent>, Fault> {
        let (mut run, mut added_bytes) = (Vec::with_capacity(batch.events.len()), 0);
        while added_bytes < self.cache.scale.of(RUN_BYTES) {
            let base = match batch.events.front() {
                Some(event @ StreamEvent::Change(change)) => {
                    match (self.cache.take(change), is_partial(event)) {
                        (None, true) => self.missing_values(batch, reread)?,
                        (cached, is_partial) => cached.filter(|_| is_partial),
                    }
                }
                Some(StreamEvent::Begin(transaction)) => {
                    self.open = Some(*transaction);
                    None
                }
                _ => None,
            };
            let Some(mut event) = batch.events.pop_front() else { break };
            batch.done += 1;
            if let StreamEvent::Change(change) = &mut event {
                let is_detached = base.is_some();
                if let (Some(base), ChangedRows::Update { new, .. }) = (base, &mut change.rows) {
                    *new = new.filled_from(&base);
                    added_bytes += new.size_bytes();
                }
                self.cache.keep(change, is_detached);
            }
            run.push(event);
        }
        if run.is_empty() {
            self.receive(batch, reread)?;
        }
        Ok(run)
    }

    /// A row with the values that the change at the front lacks.
    fn missing_values(
        &mut self,
        batch: &mut Batch,
        reread: &mut dyn Reread,
    ) -> Result<Option<Row>, Fault> {
        let row = match batch.sources.get(&batch.done).copied() {
            Some(ValueSource::OldImage(index)) => batch
                .change(index)
                .and_then(|change| change.rows.old_row())
                .map(|old| old.row.clone()),
            Some(ValueSource::Table(index, _)) => {
                if !batch.answers.contains_key(&index) {
                    let mut resume_at = self.receive(batch, reread)?;
                    if !batch.answers.contains_key(&index) {
                        self.ask_table(batch, batch.done, reread);
                        resume_at = self.receive(batch, reread)?;
                    }
                    // The database reads the next rows while these are put in place.
                    if let Some(from) = resume_at {
                        self.ask_table(batch, from.max(batch.done), reread);
                    }
                }
                batch.answers.get(&index).cloned().flatten()
            }
            None => None,
        };
        if let (None, Some(change)) = (&row, batch.change(batch.done)) {
            self.count_marked(&change.table.name);
        }
        Ok(row)
    }

    /// Asks for the first row that the changes from `from` on need, and for the next of its table.
    fn ask_table(&self, batch: &mut Batch, from: usize, reread: &mut dyn Reread) {
        let keys_max =
            (CONNECTIONS * RUN_BYTES / self.row_bytes.max(1)).clamp(1, KEYS_PER_READ_MAX);
        let mut request = Request { sources: Vec::new(), resume_at: None };
        let (mut wanted, mut asked) = (Vec::<Wanted>::new(), HashSet::new());
        for index in (from..batch.done + batch.events.len()).take(4 * KEYS_PER_READ_MAX) {
            let Some(&ValueSource::Table(source, transaction)) = batch.sources.get(&index) else {
                continue;
            };
            let Some(Change { table, rows, .. }) = batch.change(source) else { continue };
            let is_same_table = wanted.first().is_none_or(|first| first.table == *table);
            if let Some(new) = rows.new_row().filter(|_| is_same_table && asked.insert(source)) {
                request.sources.push(source);
                wanted.push(Wanted { table: table.clone(), new: new.clone(), transaction });
            }
            if wanted.len() == keys_max {
                request.resume_at = Some(index + 1);
                break;
            }
        }
        if !wanted.is_empty() {
            reread.ask(wanted);
            batch.request = Some(request);
        }
    }

    /// Waits for the read that is under way, if any. Says where to go on, if more rows may follow.
    fn receive(
        &mut self,
        batch: &mut Batch,
        reread: &mut dyn Reread,
    ) -> Result<Option<usize>, Fault> {
        let Some(Request { sources, resume_at }) = batch.request.take() else { return Ok(None) };
        let answers = reread.answers()?;
        self.row_bytes =
            answers.iter().flatten().map(Row::size_bytes).max().unwrap_or(self.row_bytes);
        // Other tables' answers stay while there is room, or two busy tables would evict each other's.
        let done = batch.done;
        batch.answers.retain(|&index, _| index >= done);
        if batch.answers.values().flatten().map(Row::size_bytes).sum::<usize>() > 4 * RUN_BYTES {
            batch.answers.clear();
        }
        let is_whole = answers.len() == sources.len();
        batch.answers.extend(sources.into_iter().zip(answers));
        Ok(resume_at.filter(|_| is_whole))
    }

    fn count_marked(&mut self, table: &TableName) {
        self.marked += 1;
        if self.warned_at.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(
                "an update of {table} is sent with the mark for a large value that can no longer be known, and its row \
                 is read again ({} so far); REPLICA IDENTITY FULL avoids this",
                self.marked
            );
        }
    }
}

impl Batch {
    fn change(&self, index: usize) -> Option<&Change> {
        match self.events.get(index.checked_sub(self.done)?)? {
            StreamEvent::Change(change) => Some(change),
            _ => None,
        }
    }
}

fn is_partial(event: &StreamEvent) -> bool {
    matches!(event, StreamEvent::Change(Change { rows: ChangedRows::Update { new, .. }, table, .. })
        if !table.key.is_empty() && new.is_partial())
}

/// Follows each partial change forwards, through the changes that leave the same values alone.
fn find_sources(
    events: &[StreamEvent],
    mut open: Option<Transaction>,
) -> HashMap<usize, ValueSource> {
    let mut changes = Vec::new();
    for (index, event) in events.iter().enumerate() {
        match event {
            StreamEvent::Begin(transaction) => open = Some(*transaction),
            StreamEvent::Change(change) => {
                changes.extend(open.map(|open| (index, change, open, is_partial(event))))
            }
            _ => {}
        }
    }
    let key_of = |change: &Change, row: &Row| {
        let mut key = Vec::new();
        row.write_key(&change.table.key, &mut key);
        key
    };
    let mut sources = HashMap::new();
    // For each key, the next change to the row that has it; `None` if another row takes the key.
    let mut next = HashMap::<_, Option<(usize, &Change)>>::new();
    for (index, change, transaction, is_partial) in changes.into_iter().rev() {
        let name = &change.table.name;
        if let Some(new) = change.rows.new_row() {
            let source = match next.insert((name, key_of(change, new)), None) {
                _ if !is_partial => None,
                None => Some(ValueSource::Table(index, transaction)),
                Some(Some((later_index, later))) if later.table.columns == change.table.columns => {
                    let is_whole = later.rows.old_row().is_some_and(|old| old.whole);
                    let is_untouched =
                        later.rows.new_row().is_some_and(|later| lacks_all_that(new, later));
                    let inherited = sources.get(&later_index).copied().filter(|_| is_untouched);
                    if is_whole { Some(ValueSource::OldImage(later_index)) } else { inherited }
                }
                Some(_) => None,
            };
            sources.extend(source.map(|source| (index, source)));
        }
        let replaced = match &change.rows {
            ChangedRows::Insert { .. } => continue,
            ChangedRows::Update { old: None, new } => new,
            ChangedRows::Update { old: Some(old), .. } | ChangedRows::Delete { old } => &old.row,
        };
        next.insert((name, key_of(change, replaced)), Some((index, change)));
    }
    sources
}

/// Whether each value that `earlier` lacks is lacking from `later` too.
fn lacks_all_that(earlier: &Row, later: &Row) -> bool {
    earlier
        .values()
        .zip(later.values())
        .all(|(one, other)| one != Value::Unchanged || other == Value::Unchanged)
}
