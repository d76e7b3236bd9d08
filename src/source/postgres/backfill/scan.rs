//! The statements of one read, in a transaction that has its table locked.

use std::time::Duration;

use super::pages::{self, Span};
use super::ranges::SampledIndex;
use super::select::Select;
use crate::config::BackfillConfig;
use crate::model::{Blocker, ChunkRows, Key, KeyRange, Plan, ReadOutcome, ReadRequest, Row, Scope};
use crate::source::driver::chunks::{self, View};
use crate::source::driver::key_ranges;
use crate::source::postgres::catalog::{
    KEYS_PER_STATEMENT, Link, Published, TreeRules, access, partitions,
};
use crate::source::postgres::conn::{Client, Copy, QueryResult, sql};
use crate::source::spill::{KeylessRows, SpillArea};

const HUGE_ROW_BYTES: usize = 16 << 20;

pub(crate) struct Scan<'a> {
    pub config: &'a BackfillConfig,
    pub rules: &'a TreeRules,
    pub area: &'a SpillArea,
    pub published: &'a Published,
    pub select: Select,
}

/// A read, and whether it left rows unread on its connection.
pub(crate) struct Done {
    pub outcome: ReadOutcome,
    pub is_cut: bool,
}

impl From<ReadOutcome> for Done {
    fn from(outcome: ReadOutcome) -> Self {
        Self { outcome, is_cut: false }
    }
}

/// The rows of one statement that fit their room.
struct Copied {
    rows: Vec<Row>,
    is_whole: bool,
    /// Whether the connection has to be closed.
    is_cut: bool,
}

/// The table, or one of its partitions or children.
enum Part {
    Open {
        select: Select,
        is_chunk: bool,
    },
    /// It has been detached, which leaves nothing to read.
    Gone,
    Closed(ReadOutcome),
}

impl Scan<'_> {
    pub async fn run(
        &self,
        client: &mut Client,
        request: &ReadRequest,
        view: View,
    ) -> QueryResult<Done> {
        let table = &self.published.table;
        if chunks::has_key_changed(&request.scope, table, &self.published.key_shape) {
            return Ok(ReadOutcome::KeyChanged.into());
        }
        // Each step is one statement: the part that it reads, and any keys that it looks up.
        let bytes_max = self.config.chunk_bytes.min(request.bytes_max);
        let (steps, rows_max): (Vec<(_, &[Key])>, _) = match &request.scope {
            Scope::Plan { ranges_max, may_be_by_page, .. } => {
                let plan = self.plan(client, request.partition, *ranges_max, *may_be_by_page);
                return Ok(plan.await?.into());
            }
            Scope::Range { range, rows_max, .. } if range.file.is_some() => {
                return self.read_pages(client, range, (*rows_max, bytes_max), view).await;
            }
            Scope::Range { range, rows_max, .. } => {
                (vec![(range.partition.or(request.partition), &[])], *rows_max)
            }
            Scope::Keys(keys) if self.published.is_partitioned => {
                (keys.chunks(KEYS_PER_STATEMENT).map(|keys| (None, keys)).collect(), keys.len())
            }
            Scope::Keys(keys) if keys.is_empty() => (Vec::new(), 0),
            Scope::Keys(keys) => {
                let parts = self.published.parts(client, self.rules).await?;
                (parts.into_iter().map(|part| (part, &keys[..])).collect(), keys.len())
            }
            Scope::Whole => {
                return Ok(self.whole(client, request.partition, view, bytes_max).await?.into());
            }
        };
        let (mut rows, mut is_last, mut is_cut) = (Vec::new(), true, false);
        if steps.len() > 1 {
            partitions::hold(client).await?;
        }
        for (index, (part, keys)) in steps.into_iter().enumerate() {
            if index > 0 {
                partitions::release(client).await?;
            }
            let statement = &match (self.open(client, part).await?, &request.scope) {
                (Part::Open { select, .. }, Scope::Range { range, .. }) => {
                    select.range(range, chunks::limit(rows_max))
                }
                (Part::Open { select, .. }, _) => select.keys(keys),
                (Part::Gone, _) => continue,
                (Part::Closed(outcome), _) => return Ok(outcome.into()),
            };
            let room = bytes_max.saturating_sub(rows.iter().map(Row::size_bytes).sum());
            let mut copied = self.copy(client, statement, room).await?;
            (is_last, is_cut) = (copied.is_whole, copied.is_cut);
            rows.append(&mut copied.rows);
            if !is_last {
                break;
            }
        }
        // A key that only its partitions have can be that of several rows.
        if matches!(request.scope, Scope::Range { .. }) && rows.len() > rows_max {
            rows.truncate(rows_max);
            is_last = false;
        }
        let cursor = chunks::cursor(&rows, is_last, table);
        let outcome = view.chunk(table, self.published.id, ChunkRows::Memory(rows), cursor);
        Ok(Done { outcome, is_cut })
    }

    async fn copy(&self, client: &Client, statement: &str, room: usize) -> QueryResult<Copied> {
        let mut copy = Copy::start(client, statement, self.published.table.columns.len()).await?;
        let rows = copy.read(room).await?;
        // A chunk that ends right at the byte bound need not cost its connection.
        let is_whole = !copy.skip().await?;
        // A connection keeps the room of the largest row that it has had.
        let has_huge_row = rows.last().is_some_and(|row| row.size_bytes() > HUGE_ROW_BYTES);
        Ok(Copied { rows, is_whole, is_cut: has_huge_row || copy.skip().await? })
    }

    async fn read_pages(
        &self,
        client: &mut Client,
        range: &KeyRange,
        (rows_max, bytes_max): (usize, usize),
        view: View,
    ) -> QueryResult<Done> {
        let Published { table, id, .. } = self.published;
        let chunk = |rows, cursor| view.chunk(table, *id, ChunkRows::Memory(rows), cursor);
        let select = match self.open(client, range.partition).await? {
            Part::Open { select, .. } => select,
            Part::Gone => return Ok(chunk(Vec::new(), None).into()),
            Part::Closed(outcome) => return Ok(outcome.into()),
        };
        let span = Span::next(client, range.partition.unwrap_or(*id), range).await?;
        let Some(span) = span.filter(|_| self.may_read_pages(&select)) else {
            return Ok(match range.partition {
                Some(_) => self.plan(client, range.partition, self.config.readers, true).await?,
                None => ReadOutcome::KeyChanged,
            }
            .into());
        };
        let statement = select.meeting(span.condition(), chunks::limit(rows_max));
        let Copied { rows, is_whole, is_cut } = self.copy(client, &statement, bytes_max).await?;
        if !is_whole || rows.len() > rows_max {
            return Ok(Done { outcome: chunk(Vec::new(), Some(span.shortened())), is_cut });
        }
        // The engine will ask for no more than this either, once it has seen these rows.
        let fitting = ChunkRows::fitting(&rows, bytes_max).unwrap_or(rows_max);
        let cursor = span.passed(rows.len(), rows_max.min(fitting));
        Ok(Done { outcome: chunk(rows, cursor), is_cut })
    }

    /// A row that moves to a page that has been read must be in the stream.
    fn may_read_pages(&self, select: &Select) -> bool {
        let Published { has_updates, is_partitioned, may_have_children, .. } = *self.published;
        has_updates && (is_partitioned || !may_have_children) && select.is_of_whole_table()
    }

    async fn plan(
        &self,
        client: &mut Client,
        only: Option<u32>,
        ranges_max: usize,
        may_be_by_page: bool,
    ) -> QueryResult<ReadOutcome> {
        let is_keyless = self.published.table.key.is_empty();
        if is_keyless && only.is_none() {
            return Ok(ReadOutcome::Keyless);
        }
        let mut ranges = Vec::new();
        for partition in self.parts(client, only).await? {
            match self.open(client, partition).await? {
                // A new partition is no cause for a warning that it cannot be read.
                Part::Open { select, .. } if is_keyless => {
                    if !client.rows_once(&select.any_rows(1)).await?.is_empty() {
                        return Ok(ReadOutcome::Keyless);
                    }
                }
                Part::Open { select, is_chunk } => {
                    // Compressed rows are on no page that could be sampled.
                    let ranges_max = if is_chunk { 1 } else { ranges_max };
                    let stored_in = partition.unwrap_or(self.published.id);
                    let mut by_page = None;
                    if may_be_by_page && self.may_read_pages(&select) {
                        let table = (stored_in, partition);
                        by_page = pages::divide(client, &select, table, ranges_max).await?;
                    }
                    let index = SampledIndex { client, select: &select, stored_in };
                    ranges.extend(match by_page {
                        Some(ranges) => ranges,
                        None => key_ranges::divide(index, partition, ranges_max).await?,
                    });
                }
                Part::Gone => {}
                Part::Closed(outcome) => return Ok(outcome),
            }
            partitions::release(client).await?;
        }
        Ok(ReadOutcome::Planned(Plan { key_shape: self.published.key_shape.clone(), ranges }))
    }

    async fn whole(
        &self,
        client: &mut Client,
        only: Option<u32>,
        view: View,
        run_bytes: usize,
    ) -> QueryResult<ReadOutcome> {
        let table = &self.published.table;
        let mut spill = KeylessRows::new(&table.name, self.config, self.area);
        for partition in self.parts(client, only).await? {
            let select = match self.open(client, partition).await? {
                Part::Open { select, .. } => select,
                Part::Gone => continue,
                Part::Closed(outcome) => return Ok(outcome),
            };
            let mut copy = Copy::start(client, &select.whole(), table.columns.len()).await?;
            while !copy.is_finished() {
                let rows = copy.read(run_bytes).await?;
                rows.iter().try_for_each(|row| spill.push(row))?;
                if let Some(rate) = self.config.rows_per_second_max {
                    let seconds = rows.len() as f64 / rate.max(1) as f64;
                    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
                }
            }
            partitions::release(client).await?;
        }
        Ok(view.chunk(table, self.published.id, spill.finish()?, None))
    }

    /// The partitions to read in turn, whose locks can each be released; `None` is the table itself.
    async fn parts(&self, client: &mut Client, only: Option<u32>) -> QueryResult<Vec<Option<u32>>> {
        partitions::hold(client).await?;
        if only.is_some() { Ok(vec![only]) } else { self.published.parts(client, self.rules).await }
    }

    async fn open(&self, client: &mut Client, partition: Option<u32>) -> QueryResult<Part> {
        let table = self.published.id;
        let Some(id) = partition else {
            return Ok(Part::Open { select: self.select.clone(), is_chunk: false });
        };
        let Some(partition) = self.published.part(client, self.rules, id).await? else {
            return Ok(Part::Gone);
        };
        if !partition.is_readable
            && !partition.is_prunable
            && partitions::would_fill_lock_table(client, table, self.config.readers).await?
        {
            let (name, role) = (&partition.name, sql::identifier(&client.target.config.user));
            return Ok(Part::Closed(ReadOutcome::Denied(Blocker::new(
                format!(
                    "user {role} may not read partition {name} of {}, and reading it through that \
                     table would fill the server's lock table",
                    self.published.table.name
                ),
                format!("run: GRANT SELECT ON {name} TO {role}"),
            ))));
        }
        let select = self.select.within(client, &partition).await?;
        client.rows_once(&select.any_rows(0)).await?;
        Ok(match access::is_as_in_snapshot(client, id).await? {
            true => Part::Open { select, is_chunk: partition.link == Link::Chunk },
            false => Part::Closed(ReadOutcome::Busy),
        })
    }
}
