//! A read's watermarks: what it is sure to see, and the position by which all that it may see has
//! committed.
//!
//! MySQL does not say which transactions a snapshot has. But it commits them in binlog order, one
//! group at a time, and each goes through these steps:
//!
//! ```text
//! in gtid_owned ─▶ in the binlog ─▶ visible ─▶ moved to gtid_executed
//! ```
//!
//! So `gtid_executed` is a lower bound for a read that begins after it, on every InnoDB table. It is
//! no upper bound for one that began before it, until the group that was committing has ended.
//!
//! Without GTIDs, the end of the binlog is an upper bound, and the number of transactions that are
//! committing leads to a lower one. MariaDB tells the end of what is visible, which is both.
//! `docs/contributing/correctness.md` has the whole argument.

use std::time::{Duration, Instant};

use mysql_common::Row;

use super::{access, files};
use crate::model::{Fault, Halt, HaltCode, Position, Probe, Snapshot, TableName};
use crate::runtime::lock;
use crate::source::mysql::conn::{Client, Pool, QueryError, QueryResult, sql};
use crate::source::mysql::position::Numbering;

const SETTLE_PAUSE: Duration = Duration::from_millis(1);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);
/// The application's writes to the table wait meanwhile.
const SETTLE_TIMEOUT_UNDER_LOCK: Duration = Duration::from_millis(200);
const QUIET_TRIES: usize = 20;
/// On a busy server without GTIDs, only the commits that a probe sees go by move its lower bound.
const PROBE_PATIENCE: Duration = Duration::from_millis(50);
const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(30);
/// MariaDB moves its end past an `XA COMMIT` just before that is visible.
const XA_COMMIT_DELAY: Duration = Duration::from_secs(1);

/// The transactions below `position`.
pub(crate) fn snapshot_at(position: Position) -> Snapshot {
    Snapshot { upper: position.offset, running: Vec::new() }
}

/// Every transaction before this position is visible to any read that begins from now on.
pub(crate) async fn low(client: &mut Client) -> QueryResult<Position> {
    Ok(bounds(client).await?.0)
}

/// The end of the log.
pub(crate) async fn head(client: &mut Client) -> QueryResult<Position> {
    match client.target.numbering() {
        Numbering::Gtids { .. } => low(client).await,
        numbering => Ok(numbering.position_of(&files::end(client).await?)),
    }
}

/// [`low`] and [`head`].
async fn bounds(client: &mut Client) -> QueryResult<(Position, Position)> {
    let (target, numbering) = (client.target.clone(), client.target.numbering());
    if let Numbering::Gtids { base } = numbering {
        let executed = Position::count(base.wrapping_add(client.executed().await?.count()));
        return Ok((executed, executed));
    }
    let end = files::end(client).await?;
    let head = numbering.position_of(&end);
    if client.is_mariadb {
        let has_prepared = !client.rows::<Row>("XA RECOVER").await?.is_empty();
        let delay = if has_prepared { XA_COMMIT_DELAY } else { Duration::ZERO };
        lock(&target.ends).saw_delayed(end, delay, Instant::now());
    } else {
        let (_, anonymous): (String, u64) =
            client.row("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'").await?;
        let committing = anonymous + client.owned().await?.count();
        lock(&target.ends).saw_committing(end, committing, Instant::now());
    }
    let low =
        lock(&target.ends).visible().map_or(Position::in_file(0), |it| numbering.position_of(it));
    Ok((low, head.max(low)))
}

pub(crate) async fn probe(client: &mut Client) -> QueryResult<Probe> {
    let (mut low, head) = bounds(client).await?;
    if low < head {
        low = low_towards(client, head, PROBE_PATIENCE).await?;
    }
    Ok(Probe { snapshot: snapshot_at(low), head: head.max(low) })
}

/// Waits until every transaction before the position is visible.
pub(crate) async fn await_visible(client: &mut Client, position: Position) -> QueryResult<()> {
    match low_towards(client, position, VISIBILITY_TIMEOUT).await? >= position {
        true => Ok(()),
        false => Err(QueryError::from(Fault::Retriable(endless_commit(client)))),
    }
}

pub(crate) fn endless_commit(client: &Client) -> Halt {
    let cause = format!("a commit on {} does not end", client.target);
    let remedy = "see whether a semisynchronous replica is down, or the server is applying a long transaction";
    Halt::new(HaltCode::NotCaughtUp, cause, remedy)
}

async fn low_towards(
    client: &mut Client,
    wanted: Position,
    timeout: Duration,
) -> QueryResult<Position> {
    let started = Instant::now();
    loop {
        let low = low(client).await?;
        if low >= wanted || started.elapsed() >= timeout {
            return Ok(low);
        }
        tokio::time::sleep(SETTLE_PAUSE.max(started.elapsed() / 20)).await;
    }
}

/// Every transaction that is visible now commits before this position. `None` if a commit has been
/// under way for too long to tell, as when it waits for a semisynchronous replica.
pub(crate) async fn high(client: &mut Client) -> QueryResult<Option<Position>> {
    settle(client, SETTLE_TIMEOUT).await
}

async fn settle(client: &mut Client, timeout: Duration) -> QueryResult<Option<Position>> {
    if let Numbering::Files { .. } = client.target.numbering() {
        return head(client).await.map(Some);
    }
    let (started, mut first) = (Instant::now(), None);
    loop {
        // In this order, or a transaction could slip from one set to the other unseen.
        let is_committing = !client.row::<String>("SELECT @@GLOBAL.gtid_owned").await?.is_empty();
        let executed = low(client).await?;
        // A busy server always owns some GTID, but groups end in turn, each all at once.
        if !is_committing || executed > *first.get_or_insert(executed) {
            return Ok(Some(executed));
        } else if started.elapsed() >= timeout {
            return Ok(None);
        }
        tokio::time::sleep(SETTLE_PAUSE.max(started.elapsed() / 4)).await;
    }
}

/// Begins a transaction in which `table` cannot be altered or replaced. Its snapshot is taken later,
/// by its first read: one from before a `RENAME` would show the newcomer's rows as they once were.
pub(crate) async fn begin(client: &mut Client, table: &TableName) -> QueryResult<()> {
    client.execute("START TRANSACTION READ ONLY").await?;
    access::touch(client, table).await
}

async fn begin_with_snapshot(client: &mut Client, table: &TableName) -> QueryResult<()> {
    client.execute("START TRANSACTION READ ONLY").await?;
    client.execute(&format!("SELECT 1 FROM {} LIMIT 1", sql::table(table))).await
}

/// Begins a transaction that sees exactly what lies before the position, if the server has a moment
/// in which nothing commits.
pub(crate) async fn begin_when_quiet(
    client: &mut Client,
    table: &TableName,
) -> QueryResult<Option<Position>> {
    for _ in 0..QUIET_TRIES {
        let before = low(client).await?;
        begin_with_snapshot(client, table).await?;
        if settle(client, Duration::ZERO).await? == Some(before) {
            return Ok(Some(before));
        }
    }
    Ok(None)
}

/// Keeps writers from one table. It has a connection of its own, as `START TRANSACTION` would
/// release it. While it is being waited for, writers pass it.
pub(crate) struct ReadLock(Client);

impl ReadLock {
    pub async fn take(pool: &Pool, table: &TableName) -> QueryResult<Self> {
        let mut client = pool.take().await?;
        match client.execute(&format!("LOCK TABLES {} READ", sql::table(table))).await {
            Ok(()) => Ok(Self(client)),
            Err(error) if error.answer().is_some() => {
                pool.give_back(client);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Begins a transaction that sees of `table` exactly what lies before the position.
    pub async fn begin(
        &mut self,
        client: &mut Client,
        table: &TableName,
    ) -> QueryResult<Option<Position>> {
        begin_with_snapshot(client, table).await?;
        settle(&mut self.0, SETTLE_TIMEOUT_UNDER_LOCK).await
    }

    /// Fails if the lock was lost with its connection, and so cannot vouch for the read.
    pub async fn release(mut self, pool: &Pool) -> QueryResult<()> {
        self.0.execute("UNLOCK TABLES").await?;
        pool.give_back(self.0);
        Ok(())
    }
}
