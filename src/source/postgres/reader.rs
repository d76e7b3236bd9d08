//! Carries out the engine's reads, each in a short read-only transaction of its own.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::client::{Client, QueryResult};
use super::copy::Copy;
use super::plan::{self, EarlyWriters};
use super::published::{self, Published};
use super::select::Select;
use super::target::Target;
use super::watermarks::{View, Watermarks};
use super::{filter, sql};
use crate::config::BackfillConfig;
use crate::model::{Chunk, ChunkRows, Fault, Key, ReadOutcome, ReadRequest, Scope};
use crate::source::selection;
use crate::source::spill::{KeylessRows, SpillArea};

/// The table is locked, or has been dropped or renamed, or a standby's replay needed it.
const BUSY_CODES: &[&str] = &["55P03", "42P01", "3F000", "40001", "40P01"];
const DATA_EXCEPTION: &str = "22";
/// How often a keyless read on a standby tries for a moment at which nothing is being replayed.
const EXACT_VIEW_TRIES: usize = 200;
const CONNECTION_IDLE_MAX: Duration = Duration::from_secs(30);

pub(super) struct Readers {
    target: Arc<Target>,
    config: BackfillConfig,
    area: SpillArea,
    publications: Vec<String>,
    watermarks: Arc<Watermarks>,
    early_writers: EarlyWriters,
    idle: Mutex<Vec<(Instant, Client)>>,
}

/// A read, and whether it left rows unread on its connection.
struct Done {
    outcome: ReadOutcome,
    is_cut: bool,
}

impl From<ReadOutcome> for Done {
    fn from(outcome: ReadOutcome) -> Self {
        Self { outcome, is_cut: false }
    }
}

impl Readers {
    pub fn new(
        target: Arc<Target>,
        config: BackfillConfig,
        area: SpillArea,
        publications: Vec<String>,
        watermarks: Arc<Watermarks>,
    ) -> Self {
        Self {
            target,
            config,
            area,
            publications,
            watermarks,
            early_writers: EarlyWriters::default(),
            idle: Mutex::default(),
        }
    }

    pub async fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut client = match idle {
            Some((_, client)) => client,
            None => Client::connect(&self.target).await?,
        };
        let done = match self.read_with(&mut client, request).await {
            Ok(done) => done,
            Err(error) if BUSY_CODES.contains(&error.code()) => ReadOutcome::Busy.into(),
            // A key that is no value of its type would fail at every try.
            Err(error)
                if error.code().starts_with(DATA_EXCEPTION)
                    && matches!(request.scope, Scope::Keys(_)) =>
            {
                ReadOutcome::KeyChanged.into()
            }
            Err(error) => return Err(error.into()),
        };
        // Closing is the one way to stop a COPY that cannot hit the next statement instead.
        if !done.is_cut && client.execute("ROLLBACK").await.is_ok() {
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).push((Instant::now(), client));
        }
        Ok(done.outcome)
    }

    pub fn close_idle(&self) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain(|(since, _)| since.elapsed() < CONNECTION_IDLE_MAX);
    }

    async fn read_with(&self, client: &mut Client, request: &ReadRequest) -> QueryResult<Done> {
        let relation = sql::table(&request.table);
        let mut view = self.watermarks.begin(client, &relation).await?;
        if let Scope::Plan { await_writers: true, .. } = request.scope {
            if !self.early_writers.have_ended(client, request, self.watermarks.standby).await? {
                return Ok(ReadOutcome::Busy.into());
            }
            // They may have ended since the snapshot was taken.
            client.execute("ROLLBACK").await?;
            view = self.watermarks.begin(client, &relation).await?;
        }
        for tries in 0.. {
            if view.is_exact || !matches!(request.scope, Scope::Whole) {
                break;
            } else if tries == EXACT_VIEW_TRIES {
                return Ok(ReadOutcome::Busy.into());
            }
            client.execute("ROLLBACK").await?;
            view = self.watermarks.begin(client, &relation).await?;
        }
        let Some(published) =
            published::by_name(client, &self.publications, &request.table).await?
        else {
            return Ok(ReadOutcome::Busy.into());
        };
        let configured = self.config.conditions.of(&request.table).filter(|_| request.is_automatic);
        let filter = request.filter.as_deref().or(configured);
        let mut select = Select::new(client, &published, filter).await?;
        if let Some(partition) = request.partition
            && !select.narrow_to(client, published.id, partition).await?
        {
            // It has been detached again, which leaves nothing to read.
            return Ok(match request.scope {
                Scope::Plan { .. } => ReadOutcome::Planned(plan::empty(&published)),
                _ => ReadOutcome::KeyChanged,
            }
            .into());
        }
        let Some(filter) = filter else {
            return self.read_scope(client, request, &published, &select, view).await;
        };
        if configured.is_some() && published.table.key.is_empty() {
            return Err(selection::keyless_condition(&request.table).into());
        }
        // Stored State is checked like any other input, each time that it is used.
        if let Some(objection) = filter::objection(client, select.from(), filter).await? {
            return Ok(ReadOutcome::BadFilter(objection).into());
        }
        let done = self.read_scope(client, request, &published, &select, view).await;
        done.or_else(|error| Ok(ReadOutcome::BadFilter(error.blame_on_filter()?).into()))
    }

    async fn read_scope(
        &self,
        client: &mut Client,
        request: &ReadRequest,
        published: &Published,
        select: &Select,
        view: View,
    ) -> QueryResult<Done> {
        let table = &published.table;
        let fits = |key: &Key| key.0.len() == table.key.len();
        let (statement, rows_max) = match &request.scope {
            Scope::Plan { ranges_max, .. } => {
                return Ok(plan::divide(client, published, select, request.partition, *ranges_max)
                    .await?
                    .into());
            }
            Scope::Range { key_shape, range, rows_max } if *key_shape == published.key_shape => {
                // The extra row tells a full chunk from the last one.
                (select.range(range, rows_max + 1), *rows_max)
            }
            Scope::Keys(keys) if keys.iter().all(fits) => (select.keys(keys), keys.len()),
            Scope::Whole if table.key.is_empty() => {
                let rows = self.read_whole(client, published, select).await?;
                return Ok(chunk(published, view, rows, None).into());
            }
            _ => return Ok(ReadOutcome::KeyChanged.into()),
        };
        let mut copy = Copy::start(client, &statement, table.columns.len()).await?;
        let mut rows = copy.read(self.config.chunk_bytes).await?;
        // A chunk that ends right at the byte bound need not cost its connection.
        let is_last = copy.read(0).await?.is_empty() && rows.len() <= rows_max;
        copy.read(0).await?;
        rows.truncate(rows_max);
        let resume_after = rows.last().filter(|_| !is_last).map(|row| row.key(&table.key));
        Ok(Done {
            outcome: chunk(published, view, ChunkRows::Memory(rows), resume_after),
            is_cut: !copy.is_finished(),
        })
    }

    async fn read_whole(
        &self,
        client: &Client,
        published: &Published,
        select: &Select,
    ) -> QueryResult<ChunkRows> {
        let mut copy = Copy::start(client, &select.whole(), published.table.columns.len()).await?;
        let mut spill = KeylessRows::new(&published.table.name, &self.config, &self.area);
        while !copy.is_finished() {
            let rows = copy.read(self.config.chunk_bytes).await?;
            rows.iter().try_for_each(|row| spill.push(row))?;
            if let Some(rate) = self.config.rows_per_second_max {
                tokio::time::sleep(Duration::from_secs_f64(rows.len() as f64 / rate.max(1) as f64))
                    .await;
            }
        }
        Ok(spill.finish()?)
    }
}

fn chunk(
    published: &Published,
    view: View,
    rows: ChunkRows,
    resume_after: Option<Key>,
) -> ReadOutcome {
    ReadOutcome::Chunk(Chunk {
        table: published.table.clone(),
        rows,
        resume_after,
        snapshot: view.snapshot,
        high_watermark: view.high,
        read_at_micros: view.taken_at_micros,
    })
}
