//! Carries out the engine's reads, each in a short read-only transaction of its own.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::filter;
use super::ranges::EarlyWriters;
use super::scan::{Done, Scan};
use super::select::Select;
use crate::model::{Blocker, Fault, ReadOutcome, ReadRequest, Scope, TableName};
use crate::runtime::lock;
use crate::source::driver::idle::CONNECTION_IDLE_MAX;
use crate::source::driver::lock_waits::{self, CHECK_INTERVAL};
use crate::source::driver::selection;
use crate::source::postgres::catalog::{Access, FAMILY, MEMBERS, TreeRules, partitions, published};
use crate::source::postgres::conn::{Client, QueryResult, Target, Watermarks};
use crate::source::spill::SpillArea;

/// The table is locked, or has been dropped or renamed, or a standby's replay needed it.
const BUSY_CODES: &[&str] = &["55P03", "42P01", "3F000", "40001", "40P01"];
const DATA_EXCEPTION: &str = "22";
/// How often a keyless read on a standby tries for a moment at which nothing is being replayed.
const EXACT_VIEW_TRIES: usize = 200;

/// Cancels the process `$1` if another waits for it.
const CANCEL_IF_AWAITED: &str = "
    SELECT CASE WHEN EXISTS (
        SELECT FROM pg_catalog.pg_locks
        WHERE CASE WHEN NOT granted THEN $1 = ANY (pg_catalog.pg_blocking_pids(pid)) END)
    THEN pg_catalog.pg_cancel_backend($1) ELSE false END";
const CANCELLED: &str = "57014";

pub(crate) struct Readers {
    pub target: Arc<Target>,
    pub rules: TreeRules,
    pub area: SpillArea,
    pub watermarks: Arc<Watermarks>,
    early_writers: EarlyWriters,
    idle: Mutex<Vec<(Instant, Client)>>,
}

impl Readers {
    pub fn new(target: Arc<Target>, rules: TreeRules, watermarks: Arc<Watermarks>) -> Self {
        let area = SpillArea::new(&rules.config.spill);
        let (early_writers, idle) = Default::default();
        Self { target, rules, area, watermarks, early_writers, idle }
    }

    pub async fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        let mut client = self.take().await?;
        let awaited = self.cancel_when_awaited(client.process);
        let reading = self.read_with(&mut client, request);
        let done = match lock_waits::unless_awaited(&request.table, reading, awaited).await {
            // Closing the connection frees its locks.
            None => return Ok(ReadOutcome::Busy),
            Some(Err(error)) if error.code() == CANCELLED => return Ok(ReadOutcome::Busy),
            Some(Ok(done)) => done,
            Some(Err(error)) if BUSY_CODES.contains(&error.code()) => ReadOutcome::Busy.into(),
            // A key that is no value of its type would fail at every try.
            Some(Err(error))
                if error.code().starts_with(DATA_EXCEPTION)
                    && matches!(request.scope, Scope::Keys(_)) =>
            {
                ReadOutcome::KeyChanged.into()
            }
            // A foreign server's failure must not stop this one's other tables.
            Some(Err(error)) if error.answer.is_some() => {
                match blame_foreign(&mut client, &request.table, error.code()).await {
                    Ok(Some(blocker)) => return Ok(ReadOutcome::Denied(blocker)),
                    _ => return Err(error.into()),
                }
            }
            Some(Err(error)) => return Err(error.into()),
        };
        // Closing is the one way to stop a COPY that cannot hit the next statement instead.
        if !done.is_cut && client.execute("ROLLBACK").await.is_ok() {
            self.give_back(client);
        }
        Ok(done.outcome)
    }

    pub async fn take(&self) -> Result<Client, Fault> {
        let idle = lock(&self.idle).pop();
        match idle {
            Some((_, client)) => Ok(client),
            None => Client::connect(&self.target).await,
        }
    }

    pub fn give_back(&self, client: Client) {
        lock(&self.idle).push((Instant::now(), client));
    }

    pub fn close_idle(&self) {
        let mut idle = lock(&self.idle);
        idle.retain(|(since, _)| since.elapsed() < CONNECTION_IDLE_MAX);
    }

    /// Ends once it has cancelled the reader's statement, or cannot look any more.
    async fn cancel_when_awaited(&self, reader: i32) -> Result<(), Fault> {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let mut client = self.take().await?;
            let is_cancelled = client.value(CANCEL_IF_AWAITED, &[&reader]).await?;
            self.give_back(client);
            if is_cancelled {
                return Ok(());
            }
        }
    }

    async fn read_with(&self, client: &mut Client, request: &ReadRequest) -> QueryResult<Done> {
        let (name, busy) = (&request.table, || Ok(ReadOutcome::Busy.into()));
        let Some(access) = Access::of(client, name).await? else { return busy() };
        if let Some(blocker) = access.blocker() {
            return Ok(ReadOutcome::Denied(blocker).into());
        }
        let lock = access.lock_statement();
        let (mut view, mut is_exact) = self.watermarks.begin(client, &lock).await?;
        if let Scope::Plan { await_writers: true, .. } = request.scope {
            // Only those that write once it is published are sure to be in the log.
            let Some(table) = published::by_name(client, &self.rules.publications, name).await?
            else {
                return busy();
            };
            let standby = self.watermarks.standby;
            if !self.early_writers.have_ended(client, request, table.id, standby).await? {
                return busy();
            }
            // They may have ended since the snapshot was taken.
            client.execute("ROLLBACK").await?;
            (view, is_exact) = self.watermarks.begin(client, &lock).await?;
        }
        for tries in 0.. {
            if is_exact || !matches!(request.scope, Scope::Whole) {
                break;
            } else if tries == EXACT_VIEW_TRIES {
                return busy();
            }
            client.execute("ROLLBACK").await?;
            (view, is_exact) = self.watermarks.begin(client, &lock).await?;
        }
        let Some(published) = published::by_name(client, &self.rules.publications, name).await?
        else {
            return busy();
        };
        let Some(access) = access.under_lock(client, published.id).await? else { return busy() };
        if let Some(blocker) =
            access.blocker_for(&published.table, &self.rules.config.records.columns)
        {
            return Ok(ReadOutcome::Denied(blocker).into());
        }
        let config = &self.rules.config.backfill;
        selection::check_filterable(config, request, &published.table)?;
        let filter = selection::filter_of(config, request);
        let select = Select::new(client, &published, filter, &access.unreadable).await?;
        let scan =
            Scan { config, rules: &self.rules, area: &self.area, published: &published, select };
        let Some(filter) = filter else {
            return match (scan.run(client, request, view).await?, &request.scope) {
                (
                    Done { outcome: ReadOutcome::Planned(plan), .. },
                    Scope::Plan { estimates_rows: true, .. },
                ) => {
                    let rows = partitions::rows_estimate(client, published.id).await?;
                    Ok(ReadOutcome::Estimated(plan, rows).into())
                }
                (done, _) => Ok(done),
            };
        };
        // A filter may come from stored state, so it is checked each time that it is used.
        if let Some(objection) = filter::objection(client, name, filter).await? {
            return Ok(ReadOutcome::BadFilter(objection).into());
        }
        match scan.run(client, request, view).await {
            Err(error) if !BUSY_CODES.contains(&error.code()) => {
                Ok(ReadOutcome::BadFilter(error.blame_on_filter()?).into())
            }
            done => done,
        }
    }
}

/// After a read has failed with this SQLSTATE: the blocker, if a partition is a foreign table.
async fn blame_foreign(
    client: &mut Client,
    name: &TableName,
    code: &str,
) -> QueryResult<Option<Blocker>> {
    client.execute("ROLLBACK").await?;
    let Some(id) = published::find(client, name).await? else { return Ok(None) };
    let has_foreign = format!("{FAMILY} SELECT EXISTS (SELECT FROM {MEMBERS} WHERE relkind = 'f')");
    Ok(client.value::<bool>(&has_foreign, &[&id]).await?.then(|| {
        Blocker::new(
            format!("{name} has a foreign partition, and cannot be read (SQLSTATE {code})"),
            "make its server reachable, or detach that partition",
        )
    }))
}
