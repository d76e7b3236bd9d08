//! Takes snapshots, each with its high watermark: the position by which all that it sees has
//! committed.
//!
//! That is the insert position. On Aurora it can be a number that the stream never reaches. There a
//! commit of our own has the log flushed, and the flush position is the watermark.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::client::{Client, QueryResult};
use super::service::Service;
use super::session;
use crate::model::{Fault, Halt, Position, Probe, Snapshot, StreamFeature};
use crate::runtime::lock;
use crate::source::driver::chunks::View;

const PAGE_HEADER_BYTES: u64 = 24;
const SEGMENT_HEADER_BYTES: u64 = 40;
/// An insert position this far from the flush position is not trusted. To doubt a true one costs a commit.
const UNFLUSHED_BYTES_MAX: u64 = 1 << 30;
/// Beyond three rounds of the WAL writer, how long a flush that has been forced may take.
const FLUSH_WAIT: Duration = Duration::from_secs(5);

/// Of the empty messages that have the log flushed. A commit that logs nothing else waits for no flush.
pub(crate) const WATERMARK_PREFIX: &str = "rowferry.watermark";

/// The flush position is no bound: with `synchronous_commit=off` a commit is visible before it.
const SERVER_STATE: &str = "
    SELECT standby, pg_catalog.pg_snapshot_xmax(snapshot)::text::int8,
           array(SELECT xid::text::int8 FROM pg_catalog.pg_snapshot_xip(snapshot) xid),
           CASE WHEN standby THEN pg_catalog.pg_last_wal_replay_lsn() ELSE pg_catalog.pg_current_wal_insert_lsn() END::text,
           CASE WHEN standby THEN pg_catalog.pg_last_wal_receive_lsn() ELSE pg_catalog.pg_current_wal_flush_lsn() END::text,
           (extract(epoch FROM pg_catalog.clock_timestamp()) * 1e6)::int8
    FROM pg_catalog.pg_is_in_recovery() standby, pg_catalog.pg_current_snapshot() snapshot";

pub(crate) struct Watermarks {
    pub standby: bool,
    page_bytes: u64,
    segment_bytes: u64,
    trusts_insert_position: bool,
    flush_wait_max: Duration,
    /// Commits while a reader's transaction is open.
    flusher: tokio::sync::Mutex<Option<Client>>,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    snapshot: Snapshot,
    high: Position,
    /// The highest watermark that a chunk waits for, as it stood at the last probe.
    awaited: Position,
    /// The watermark for which the server was last made to flush its log.
    flush_forced_for: Position,
    /// The first such watermark that the flush position has yet to reach, and since when.
    unreached: Option<(Position, Instant)>,
}

struct ServerState {
    snapshot: Snapshot,
    /// The insert position, or on a standby the replay position.
    end: Position,
    /// The flush position, or on a standby the receive position.
    stored: Position,
    at_micros: i64,
}

impl Watermarks {
    pub async fn new(client: &mut Client) -> QueryResult<Self> {
        let sizes =
            "SELECT pg_catalog.pg_is_in_recovery(), current_setting('wal_block_size')::int8,
                        pg_catalog.pg_size_bytes(current_setting('wal_segment_size')),
                        (extract(epoch FROM current_setting('wal_writer_delay')::interval) * 1000)::int8";
        let row = client.row(sizes, &[]).await?;
        let [page_bytes, segment_bytes, writer_delay_millis] =
            [1, 2, 3].map(|column| row.get::<_, i64>(column).unsigned_abs().max(1));
        let target = &client.target;
        Ok(Self {
            standby: row.get(0),
            page_bytes,
            segment_bytes,
            trusts_insert_position: target.config.trusts_insert_position
                && target.service() != Service::Aurora,
            flush_wait_max: FLUSH_WAIT + 3 * Duration::from_millis(writer_delay_millis),
            flusher: Default::default(),
            latest: Mutex::default(),
        })
    }

    /// Begins a read-only transaction that waits for no lock, with the statement `lock`. A table that
    /// is locked before the snapshot has its rows and its catalog of the same moment.
    ///
    /// Also says whether the view is exact. If not, the transaction may see more than its snapshot
    /// says, but nothing past its high watermark.
    pub async fn begin(&self, client: &mut Client, lock: &str) -> QueryResult<(View, bool)> {
        let before = if self.standby { Some(self.server_state(client).await?) } else { None };
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = '10ms'; {}{lock}",
            session::pin_locally()
        );
        client.execute(&begin).await?;
        let ServerState { snapshot, end, stored, at_micros: taken_at_micros } =
            self.server_state(client).await?;
        if let Some(before) = before {
            // A commit is visible a moment before the replay position passes it.
            let high = if stored > end { Position::new(end.offset + 1) } else { end };
            let view = View { snapshot: before.snapshot, high, taken_at_micros };
            return Ok((view, before.end == high));
        }
        if !self.trusts_insert_position || end.offset.abs_diff(stored.offset) > UNFLUSHED_BYTES_MAX
        {
            let high = self.flush(client).await?;
            return Ok((View { snapshot, high, taken_at_micros }, true));
        }
        let mut latest = self.latest();
        let mut high = self.without_header(end);
        // Reads write log too (hint bits, pruning), but if nothing has committed it need not be awaited.
        if latest.snapshot == snapshot {
            high = high.min(latest.high);
        } else if high >= latest.high {
            (latest.snapshot, latest.high) = (snapshot.clone(), high);
        }
        Ok((View { snapshot, high, taken_at_micros }, true))
    }

    pub async fn probe(&self, client: &mut Client) -> QueryResult<Probe> {
        let server_state = self.server_state(client).await?;
        if self.standby {
            return Ok(Probe { snapshot: server_state.snapshot, head: server_state.end });
        }
        if self.is_out_of_reach(server_state.stored) {
            let cause = format!(
                "the log of {} does not reach its insert position, so reads go by its flush position; reconnecting",
                client.target
            );
            return Err(
                Fault::Reconnect { cause, without: Some(StreamFeature::InsertPosition) }.into()
            );
        }
        if self.is_stuck(server_state.stored) {
            // The stream carries only flushed log, and an idle server leaves its last page unflushed
            // for up to 15 s. An empty transaction that has an id makes it flush, and changes no row.
            client.execute("SELECT pg_catalog.pg_current_xact_id()").await?;
        }
        Ok(Probe { snapshot: server_state.snapshot, head: server_state.stored })
    }

    /// Has all that has committed flushed, and gives the position that the log then ends at.
    async fn flush(&self, reader: &Client) -> QueryResult<Position> {
        let mut kept = self.flusher.lock().await;
        let mut client = match kept.take() {
            Some(client) => client,
            None => Client::connect(&reader.target).await?,
        };
        let emit = "SELECT pg_catalog.pg_logical_emit_message(true, $1::text, ''::text)::text";
        client.rows(emit, &[&WATERMARK_PREFIX]).await?;
        let flushed = self.server_state(&mut client).await?.stored;
        *kept = Some(client);
        Ok(flushed)
    }

    fn is_out_of_reach(&self, flushed: Position) -> bool {
        let mut latest = self.latest();
        latest.unreached.take_if(|(high, _)| *high <= flushed);
        latest.unreached.is_some_and(|(_, since)| since.elapsed() > self.flush_wait_max)
    }

    /// Whether a watermark has been past the flushed log for two probes running.
    fn is_stuck(&self, flushed: Position) -> bool {
        let mut latest = self.latest();
        let is_stuck = latest.awaited > flushed && latest.awaited > latest.flush_forced_for;
        if is_stuck {
            latest.flush_forced_for = latest.high;
            latest.unreached = latest.unreached.or(Some((latest.high, Instant::now())));
        }
        latest.awaited = latest.high;
        is_stuck
    }

    async fn server_state(&self, client: &mut Client) -> QueryResult<ServerState> {
        let row = match self.trusts_insert_position {
            true => client.row(SERVER_STATE, &[]).await?,
            false => {
                client.row(&SERVER_STATE.replace("wal_insert_lsn", "wal_flush_lsn"), &[]).await?
            }
        };
        if row.get::<_, bool>(0) != self.standby {
            return Err(Fault::Unreachable(format!("{} has been promoted", client.target)).into());
        }
        let end = parse_position(row.get(3))?;
        let stored = row.get::<_, Option<&str>>(4).map_or(Ok(end), parse_position)?;
        let snapshot = if self.standby {
            Snapshot { upper: end.offset, running: Vec::new() }
        } else {
            let mut running: Vec<_> =
                row.get::<_, Vec<i64>>(2).into_iter().map(i64::unsigned_abs).collect();
            running.sort_unstable();
            Snapshot { upper: row.get::<_, i64>(1).unsigned_abs(), running }
        };
        Ok(ServerState { snapshot, end, stored, at_micros: row.get(5) })
    }

    /// When the last record fills its page, the insert position is past the next page's header,
    /// where the stream will not get to until something more is written.
    fn without_header(&self, insert: Position) -> Position {
        let header_bytes =
            match (insert.offset % self.segment_bytes, insert.offset % self.page_bytes) {
                (SEGMENT_HEADER_BYTES, _) => SEGMENT_HEADER_BYTES,
                (_, PAGE_HEADER_BYTES) => PAGE_HEADER_BYTES,
                _ => 0,
            };
        Position::new(insert.offset - header_bytes)
    }

    fn latest(&self) -> MutexGuard<'_, Latest> {
        lock(&self.latest)
    }
}

pub(crate) fn parse_position(text: &str) -> Result<Position, Halt> {
    text.parse().map_err(|()| Halt::internal("the server gave a malformed log position"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_insert_position_just_past_a_header_is_the_end_of_the_page_before() {
        let segment = 16 << 20;
        let watermarks = Watermarks {
            standby: false,
            page_bytes: 8192,
            segment_bytes: segment,
            trusts_insert_position: true,
            flush_wait_max: FLUSH_WAIT,
            flusher: Default::default(),
            latest: Mutex::default(),
        };
        for (insert, end) in [(segment + 40, segment), (8192 + 24, 8192), (8192 + 40, 8192 + 40)] {
            assert_eq!(watermarks.without_header(Position::new(insert)), Position::new(end));
        }
    }
}
