//! Checks that a server's binlog continues from our position.
//!
//! Any server will do that has every GTID that we have passed, and still has the binlog of all its
//! others. So a promoted replica needs nothing special.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::events::Start;
use crate::model::{Checkpoint, Fault, Halt, HaltCode};
use crate::runtime::lock;
use crate::source::mysql::conn::{BlockingClient, Client, Target};
use crate::source::mysql::gtid::{BinlogPosition, GtidSet, GtidTrail};

const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const SHOWN_BYTES_MAX: usize = 400;

/// The stream extends it, and the applier takes its resume tokens from it.
#[derive(Clone)]
pub(crate) struct SharedTrail(Arc<Mutex<GtidTrail>>);

impl SharedTrail {
    pub fn new(start: BinlogPosition) -> Self {
        Self(Arc::new(Mutex::new(GtidTrail::new(start))))
    }

    pub fn lock(&self) -> MutexGuard<'_, GtidTrail> {
        lock(&self.0)
    }
}

pub(crate) fn stored(checkpoint: &Checkpoint) -> Result<BinlogPosition, Halt> {
    let is_whole = |stored: &BinlogPosition| Some(stored.position()) == checkpoint.position;
    BinlogPosition::of(checkpoint)?.filter(is_whole).ok_or_else(|| {
        Halt::new(
            HaltCode::SourceChanged,
            "the stored state is not of a MySQL server",
            "set connector.class back, or give the connector another name",
        )
    })
}

pub(crate) async fn check_resumable(
    client: &mut Client,
    checkpoint: &Checkpoint,
) -> Result<(), Fault> {
    let passed = &stored(checkpoint)?.gtids;
    let (owned, executed) = (client.owned().await?, client.executed().await?);
    let mut delivered = passed.clone();
    let split = checkpoint.split.iter().filter_map(|it| it.global_id.as_ref()?.parse().ok());
    split.for_each(|gtid| delivered.insert(gtid));
    let missing = delivered.without(&executed);
    if !missing.is_empty() {
        let (target, shown) = (&client.target, shown(&missing));
        let cause = format!("{target} lacks transactions that have been delivered: {shown}");
        // A commit reaches us before it counts as executed, and may wait long for a replica.
        if owned.contains_all(&missing) {
            return Err(Fault::Unreachable(format!("{cause}, which it is still committing")));
        }
        let mut sources = missing.sources().map(|(source, _)| source.uuid.to_string());
        if sources.any(|uuid| uuid == target.server_uuid()) {
            return Err(lost_own_gtids(cause).into());
        }
        let remedy = "point the connector at a server that has them, or let this one catch up; if \
                      they are lost, start afresh with `rowferry reset FILE`";
        return Err(Fault::Retriable(Halt::new(HaltCode::GtidsMissing, cause, remedy)));
    }
    let lost = client.purged().await?.without(passed);
    if lost.is_empty() { Ok(()) } else { Err(purged_undelivered(&client.target, &lost).into()) }
}

/// False for the last transaction of the run before, which comes only to show that it is the same.
pub(super) fn wants_rows(resumed_at: &BinlogPosition, start: &Start) -> Result<bool, Halt> {
    let Some(last) = resumed_at.last.filter(|last| last.gtid == start.gtid) else {
        return Ok(true);
    };
    if start.original_micros != Some(last.committed_at_micros) {
        let cause = format!("the server has given {} to another transaction", last.gtid);
        return Err(lost_own_gtids(cause));
    }
    Ok(resumed_at.prepared.values().any(|prepared| prepared.gtid == start.gtid))
}

/// A server that has lost its own GTIDs cannot catch up: it reuses them for whatever commits next.
fn lost_own_gtids(cause: String) -> Halt {
    Halt::new(
        HaltCode::GtidsMissing,
        format!("{cause}, as after a power cut or a restore"),
        "point the connector at a replica that has all that was delivered, or start afresh with \
         `rowferry reset FILE`",
    )
}

/// A server can take on GTIDs without logging them, as when a dump is loaded. Nothing in the stream
/// tells of that, and our count of GTIDs would no longer be the server's.
pub(crate) struct PurgeWatch {
    due: Instant,
    /// Purged GTIDs that may still be on their way, and all that the server had executed then.
    awaited: Option<(GtidSet, GtidSet)>,
}

impl PurgeWatch {
    pub fn new() -> Self {
        Self { due: Instant::now() + WATCH_INTERVAL, awaited: None }
    }

    /// `is_idle` says that the server has nothing more to send.
    pub fn check(
        &mut self,
        catalog: &mut BlockingClient,
        trail: &SharedTrail,
        is_idle: bool,
    ) -> Result<(), Fault> {
        if Instant::now() < self.due {
            return Ok(());
        }
        let passed = trail.lock().head().gtids.clone();
        match &self.awaited {
            Some((purged, executed)) if !passed.contains_all(purged) => {
                if is_idle || !executed.contains_all(&passed) {
                    let lost = purged_undelivered(&catalog.client.target, &purged.without(&passed));
                    return Err(Fault::Retriable(lost));
                }
            }
            _ => {
                let (purged, executed) = catalog
                    .query(async |client| Ok((client.purged().await?, client.executed().await?)))?;
                self.awaited = Some((purged, executed));
                self.due = Instant::now() + WATCH_INTERVAL;
            }
        }
        Ok(())
    }
}

fn purged_undelivered(target: &Target, lost: &GtidSet) -> Halt {
    Halt::new(
        HaltCode::GtidsPurged,
        format!(
            "{target} has no binlog of transactions that have not been delivered: {}",
            shown(lost)
        ),
        "point the connector at a replica that still has it; otherwise raise \
         binlog_expire_logs_seconds, and start afresh with `rowferry reset FILE`",
    )
}

fn shown(set: &GtidSet) -> String {
    let text = set.to_string();
    match text.get(..SHOWN_BYTES_MAX).and_then(|start| start.rsplit_once([',', ':'])) {
        Some((start, _)) => format!("{start} and more, {} in all", set.count()),
        None => text,
    }
}
