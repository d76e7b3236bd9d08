//! Carries out the engine's reads, each in a short read-only transaction of its own.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::descriptions::Descriptions;
use super::filter;
use super::ranges::GuessedIndex;
use super::select::{BAD_VALUE_CODES, Select};
use crate::config::BackfillConfig;
use crate::model::{
    Blocker, ChunkRows, Fault, Plan, Position, ReadOutcome, ReadRequest, Row, RowPage, Scope,
    TableName,
};
use crate::runtime::{lock, now_micros};
use crate::source::driver::chunks::{self, View};
use crate::source::driver::lock_waits::{self, CHECK_INTERVAL};
use crate::source::driver::{key_ranges, selection};
use crate::source::mysql::catalog::access::{self, DENIED_CODES};
use crate::source::mysql::catalog::discovery::rows_estimate;
use crate::source::mysql::catalog::watermarks::{self, ReadLock};
use crate::source::mysql::conn::{
    Client, DEADLOCK, LOCK_WAIT_TIMEOUT, NO_DATABASE, NO_TABLE, Pool, QueryResult, sql,
};
use crate::source::spill::{KeylessRows, SpillArea};

/// The table is locked, or it or its database is gone, or it is newer than the snapshot.
const BUSY_CODES: &[u16] = &[LOCK_WAIT_TIMEOUT, DEADLOCK, NO_DATABASE, NO_TABLE, 1412];
const QUEUE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

const AWAITS_COMMIT: &str = "a commit to end, which may be waiting for a semisynchronous replica, \
    or be a long transaction that this replica is applying";
const AWAITS_WRITERS: &str = "a moment in which no transaction is writing to it";
const AWAITS_QUIET: &str = "a moment in which nothing commits on the server; with the LOCK TABLES \
    privilege, it would wait for its own writers only";

pub(crate) struct Readers {
    pool: Arc<Pool>,
    config: BackfillConfig,
    area: SpillArea,
    descriptions: Descriptions,
    /// The waits that have been logged.
    logged_waits: Mutex<HashSet<(TableName, &'static str)>>,
}

/// Some rows of a range.
struct Page {
    rows: Vec<Row>,
    is_last: bool,
    /// Whether the connection has rows left unread.
    is_cut: bool,
}

impl Readers {
    pub fn new(pool: Arc<Pool>, config: BackfillConfig, area: SpillArea) -> Self {
        let (descriptions, logged_waits) = Default::default();
        Self { pool, config, area, descriptions, logged_waits }
    }

    pub async fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        let (mut client, mut lock) = (self.pool.take().await?, None);
        let holds_lock = AtomicBool::new(false);
        let awaited = self.until_awaited(request, &holds_lock);
        let reading = self.read_with(&mut client, (&mut lock, &holds_lock), request);
        let outcome = match lock_waits::unless_awaited(&request.table, reading, awaited).await {
            None => {
                // Closing its connections frees its locks.
                lock = None;
                self.pool.cut(&mut client).await?;
                ReadOutcome::Busy
            }
            Some(Err(error)) if error.is(DENIED_CODES) => {
                ReadOutcome::Denied(self.denial(&mut client, &request.table).await?)
            }
            Some(Err(error)) if error.is(BUSY_CODES) => ReadOutcome::Busy,
            // Such a key would fail at every try.
            Some(Err(error))
                if error.is(BAD_VALUE_CODES) && matches!(request.scope, Scope::Keys(_)) =>
            {
                ReadOutcome::KeyChanged
            }
            Some(outcome) => outcome?,
        };
        self.release(&mut lock).await?;
        client.execute("ROLLBACK").await?;
        self.pool.give_back(client);
        Ok(outcome)
    }

    async fn denial(&self, client: &mut Client, name: &TableName) -> QueryResult<Blocker> {
        if access::touch(client, name).await.is_err() {
            return Ok(access::blocker(client, name));
        }
        Ok(Blocker::new(
            format!(
                "table {name} is not in InnoDB, and user {} may not lock it",
                client.target.config.user
            ),
            format!(
                "run: GRANT LOCK TABLES ON {}.* TO {}",
                sql::identifier(&name.schema),
                client.account
            ),
        ))
    }

    /// Ends once a statement waits for the table. Seeing others' locks takes a privilege, so a second
    /// connection asks for the lock that the reader has, and a third sees whether that has to queue.
    async fn until_awaited(
        &self,
        request: &ReadRequest,
        holds_lock: &AtomicBool,
    ) -> Result<(), Fault> {
        let (name, table) = (&request.table, sql::table(&request.table));
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let mut prober = self.pool.take().await?;
            // A login can be slow, so the third is made before anything waits.
            self.pool.give_back(self.pool.take().await?);
            let is_queued = format!(
                "SELECT count(*) FROM information_schema.processlist
                 WHERE id = {} AND state LIKE 'Waiting for table%'",
                prober.id
            );
            let probing = async {
                if holds_lock.load(Ordering::Relaxed) {
                    prober.execute(&format!("LOCK TABLES {table} READ")).await?;
                    prober.execute("UNLOCK TABLES").await?;
                } else {
                    prober.execute(&format!("SELECT 1 FROM {table} LIMIT 0")).await?;
                }
                // To prepare the filter asks for the lock of each table that it names.
                if let Some(filter) = selection::filter_of(&self.config, request) {
                    filter::objection(&mut prober, name, filter).await?;
                }
                QueryResult::Ok(())
            };
            let queued = async {
                loop {
                    tokio::time::sleep(QUEUE_CHECK_INTERVAL).await;
                    let mut observer = self.pool.take().await?;
                    let count: u64 = observer.row(&is_queued).await?;
                    self.pool.give_back(observer);
                    if count > 0 {
                        return Ok(());
                    }
                }
            };
            tokio::select! {
                probed = probing => probed?,
                outcome = queued => return outcome,
            }
            self.pool.give_back(prober);
        }
    }

    /// `holds_lock` is set if the table's writers are kept out for the whole read.
    async fn read_with(
        &self,
        client: &mut Client,
        (lock, holds_lock): (&mut Option<ReadLock>, &AtomicBool),
        request: &ReadRequest,
    ) -> QueryResult<ReadOutcome> {
        let name = &request.table;
        let filter = selection::filter_of(&self.config, request);
        let low = watermarks::low(client).await?;
        watermarks::begin(client, name).await?;
        let Some(select) = self.descriptions.select(client, name, filter).await? else {
            return Ok(ReadOutcome::Busy);
        };
        selection::check_filterable(&self.config, request, select.table())?;
        // A filter may come from stored state, so it is checked each time that it is used.
        if let Some(filter) = filter
            && let Some(objection) = filter::objection(client, name, filter).await?
        {
            return Ok(ReadOutcome::BadFilter(objection));
        }
        // MyISAM shows an appended row only after its GTID is in gtid_executed.
        if !select.has_snapshots {
            *lock = Some(self.lock(name).await?);
            holds_lock.store(true, Ordering::Relaxed);
        }
        let (table, key_shape) = (select.table(), select.key_shape());
        if chunks::has_key_changed(&request.scope, table, &key_shape) {
            return Ok(ReadOutcome::KeyChanged);
        }
        let (statement, rows_max) = match &request.scope {
            Scope::Plan { .. } if table.key.is_empty() => return Ok(ReadOutcome::Keyless),
            Scope::Plan { ranges_max, estimates_rows, .. } => {
                let index = GuessedIndex { client, select: select.of_keys() };
                let ranges = key_ranges::divide(index, None, *ranges_max).await?;
                let plan = Plan { key_shape, ranges };
                return Ok(match estimates_rows {
                    true => ReadOutcome::Estimated(plan, rows_estimate(client, name).await?),
                    false => ReadOutcome::Planned(plan),
                });
            }
            Scope::Range { range, rows_max, .. } => {
                (select.range(range, chunks::limit(*rows_max)), *rows_max)
            }
            Scope::Keys(keys) => (select.keys(keys), keys.len()),
            Scope::Whole => return self.read_whole(client, lock, &select, filter).await,
        };
        let Some(statement) = statement else { return Ok(ReadOutcome::KeyChanged) };
        let bytes_max = self.config.chunk_bytes.min(request.bytes_max);
        let Page { rows, is_last, is_cut } =
            match self.read_page(client, &select, statement, (rows_max, bytes_max)).await {
                Err(error) if filter.is_some() => {
                    return Ok(ReadOutcome::BadFilter(filter::blame(error)?));
                }
                page => page?,
            };
        if is_cut {
            self.pool.cut(client).await?;
        }
        let resume_after = chunks::cursor(&rows, is_last, table);
        if let (Scope::Range { key_shape, range, .. }, Some(cursor)) =
            (&request.scope, &resume_after)
        {
            if is_cut {
                // The cursor can be checked only in its own snapshot, so ask for as many rows as fit.
                let (key_shape, range) = (key_shape.clone(), range.clone());
                let scope = Scope::Range { key_shape, range, rows_max: rows.len() };
                drop(rows);
                self.release(lock).await?;
                let shorter = ReadRequest { scope, ..request.clone() };
                return Box::pin(self.read_with(client, (lock, holds_lock), &shorter)).await;
            }
            select.check_cursor(client, cursor).await?;
        }
        self.release(lock).await?;
        let Some(high) = watermarks::high(client).await? else {
            return Ok(self.wait_for(name, AWAITS_COMMIT));
        };
        Ok(view(low, high).chunk(table, 0, ChunkRows::Memory(rows), resume_after))
    }

    async fn read_page(
        &self,
        client: &mut Client,
        select: &Select,
        statement: String,
        (rows_max, bytes_max): (usize, usize),
    ) -> QueryResult<Page> {
        client.query(&statement).await?;
        let (mut page, mut surplus) = (RowPage::with_room(bytes_max), 0);
        while surplus < 2
            && let Some(row) = client.next_row().await?
        {
            if page.len() < rows_max && page.packed.len() < bytes_max {
                select.description.append(row, &mut page)?;
            } else {
                surplus += 1;
            }
        }
        Ok(Page { rows: page.into_rows(), is_last: surplus == 0, is_cut: surplus == 2 })
    }

    /// With no key by which to match rows with changes, the read must know exactly which
    /// transactions it sees.
    async fn read_whole(
        &self,
        client: &mut Client,
        lock: &mut Option<ReadLock>,
        select: &Select,
        filter: Option<&str>,
    ) -> QueryResult<ReadOutcome> {
        let name = &select.table().name;
        let mut position = None;
        if lock.is_none() {
            position = watermarks::begin_when_quiet(client, name).await?;
        }
        if lock.is_none() && position.is_none() {
            *lock = match self.lock(name).await {
                Err(error) if error.is(DENIED_CODES) => {
                    return Ok(self.wait_for(name, AWAITS_QUIET));
                }
                lock => Some(lock?),
            };
        }
        if let Some(lock) = lock {
            position = lock.begin(client, name).await?;
        }
        let Some(position) = position else { return Ok(self.wait_for(name, AWAITS_COMMIT)) };
        if select.has_snapshots {
            self.release(lock).await?;
        }
        // This is a new transaction, and the table may have been altered since the last.
        let is_same = |now: Select| {
            now.table() == select.table() && now.has_snapshots == select.has_snapshots
        };
        if !Select::new(client, name, None).await?.is_some_and(is_same) {
            return Ok(ReadOutcome::Busy);
        }
        match self.spill(client, select).await {
            Err(error) if filter.is_some() => Ok(ReadOutcome::BadFilter(filter::blame(error)?)),
            rows => Ok(view(position, position).chunk(select.table(), 0, rows?, None)),
        }
    }

    /// It keeps to no rate, as it may be holding up the table's writers.
    async fn spill(&self, client: &mut Client, select: &Select) -> QueryResult<ChunkRows> {
        let mut rows = KeylessRows::new(&select.table().name, &self.config, &self.area);
        client.query(&select.whole()).await?;
        while let Some(row) = client.next_row().await? {
            let mut page = RowPage::default();
            select.description.append(row, &mut page)?;
            page.into_rows().iter().try_for_each(|row| rows.push(row))?;
        }
        Ok(rows.finish()?)
    }

    async fn lock(&self, table: &TableName) -> QueryResult<ReadLock> {
        let lock = ReadLock::take(&self.pool, table).await;
        if lock.as_ref().is_err_and(|error| error.is(&[LOCK_WAIT_TIMEOUT])) {
            self.wait_for(table, AWAITS_WRITERS);
        }
        lock
    }

    async fn release(&self, lock: &mut Option<ReadLock>) -> QueryResult<()> {
        match lock.take() {
            Some(lock) => lock.release(&self.pool).await,
            None => Ok(()),
        }
    }

    fn wait_for(&self, table: &TableName, what: &'static str) -> ReadOutcome {
        let mut logged_waits = lock(&self.logged_waits);
        if logged_waits.insert((table.clone(), what)) {
            tracing::info!("the read of {table} waits for {what}");
        }
        ReadOutcome::Busy
    }
}

fn view(low: Position, high: Position) -> View {
    View { snapshot: watermarks::snapshot_at(low), high, taken_at_micros: now_micros() }
}
