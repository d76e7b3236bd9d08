//! The checkpoint as Kafka Connect shows an offset, in Debezium's form, and changes to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::seize;
use crate::commands::{Handover, Reset, ResumePoint};
use crate::config::{ConnectorConfig, DatabaseConfig, KafkaConfig};
use crate::engine::Commit;
use crate::format::Encoder;
use crate::kafka::{Cluster, StoredState, TopicClient};
use crate::model::{BinlogPosition, Checkpoint, Drift, Fault, Halt, HaltCode, Position};
use crate::pipeline::check_first_start;
use crate::runtime::{StopHandle, query_runtime};
use crate::source::{self, Observer, dialect};

fn connect(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Cluster, Fault> {
    Cluster::connect(kafka, config, &StopHandle::default())
}

/// `None` until the connector has a position.
pub(crate) fn offset(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
) -> Result<Option<Value>, Fault> {
    let checkpoint = connect(config, kafka)?.read_state()?.checkpoint.unwrap_or_default();
    let Some(position) = checkpoint.position else { return Ok(None) };
    let (mut offset, time, per_second) = match &checkpoint.binlog {
        Some(binlog) => (json!({"gtids": binlog.gtids}), "ts_sec", 1),
        None => {
            let (lsn, commit) =
                (position.offset, checkpoint.last_commit.unwrap_or(position).offset);
            (json!({"lsn": lsn, "lsn_proc": lsn, "lsn_commit": commit}), "ts_usec", 1_000_000)
        }
    };
    if let Some(millis) = checkpoint.caught_up_at_millis {
        offset[time] = json!(millis.saturating_mul(per_second) / 1000);
    }
    Ok(Some(offset))
}

/// Has a stopped connector go on from `offset`. One that has never run takes its tables as copied.
pub(crate) fn alter_offset(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    offset: &Value,
) -> Result<(), Fault> {
    let (wanted, cluster) = (parse(config, offset)?, connect(config, kafka)?);
    let (shared, runtime, stop) =
        (Arc::new(config.clone()), query_runtime()?, StopHandle::default());
    check_streamable(&mut Observer::connect(&shared, runtime.handle(), &stop)?, &wanted)?;
    if let Some(earlier) = cluster.read_state()?.checkpoint {
        advance(&earlier, &wanted)?;
        // GTIDs tell their own history, and the stored ones may be why the offset is being moved.
        if wanted.binlog.is_none() {
            source::connect(&shared, runtime.handle(), &stop)?.check_same(&earlier)?;
        }
        return skip_to(&cluster, &wanted);
    }
    let mut handover = Handover::check(config, kafka)?;
    if let Some(binlog) = wanted.binlog {
        handover.go_on_after(binlog.gtids)?;
    }
    let position = wanted.position.unwrap_or_default();
    let point = ResumePoint { position, last_commit: wanted.last_commit, partly_delivered: None };
    handover.store(point).map(drop)
}

fn check_streamable(database: &mut Observer, wanted: &Checkpoint) -> Result<(), Fault> {
    let log = database.log()?;
    if log.slot().is_some_and(|slot| wanted.position > Some(slot.head)) {
        let cause = "the offset is past the end of the log".to_owned();
        return Err(refusal(cause, "give an offset of this server"));
    }
    database.check_covers(&log, wanted).map_err(|fault| match fault {
        Fault::Halt(halt) | Fault::Retriable(halt) => refusal(
            format!("the server cannot stream from that offset ({})", halt.code()),
            "give one whose log it has, or delete the offsets to start afresh",
        ),
        fault => fault,
    })
}

/// `stored` at the place of `wanted`; `None` if it is there already.
fn advance(stored: &Checkpoint, wanted: &Checkpoint) -> Result<Option<Checkpoint>, Fault> {
    let binlogs = stored.binlog.as_ref().zip(wanted.binlog.as_ref());
    let (cause, remedy) = if stored.position.is_none() {
        // It would pass for a connector whose topics lack nothing.
        ("the connector is about to start afresh", "resume it, and let it store an offset first")
    } else if wanted.position < stored.position
        || binlogs.is_some_and(|(stored, wanted)| !wanted.gtids.contains_all(&stored.gtids))
    {
        ("changes beyond that offset have been delivered", "to send rows again, ask for a backfill")
    } else if wanted.position == stored.position {
        return Ok(None);
    } else if binlogs.is_some_and(|(stored, _)| !stored.prepared.is_empty()) {
        ("the connector is waiting for a prepared XA transaction", "let it run until that ends")
    } else {
        let mut advanced = Checkpoint {
            position: wanted.position,
            last_commit: wanted.last_commit.max(stored.last_commit),
            binlog: wanted.binlog.clone(),
            partly_delivered: None,
            history_mark: None,
            ..stored.clone()
        };
        advanced.forget_passed_splits();
        return Ok(Some(advanced));
    };
    Err(refusal(cause.to_owned(), remedy))
}

/// Stores the new place, and that every table has missed changes.
fn skip_to(cluster: &Cluster, wanted: &Checkpoint) -> Result<(), Fault> {
    let (mut ledger, StoredState { checkpoint, state, mut status, .. }) = seize(cluster)?;
    let Some(checkpoint) = advance(&checkpoint.unwrap_or_default(), wanted)? else { return Ok(()) };
    let drift = Drift {
        cause: "the connector's offset was moved forward, so changes were skipped".to_owned(),
        position: checkpoint.position.unwrap_or_default(),
    };
    let tables = state.into_iter().flat_map(|state| state.tables.into_keys());
    status.drift.extend(tables.map(|table| (table, drift.clone())));
    ledger.commit(Commit { checkpoint, status: Some(status), ..Commit::default() })
}

/// Has a stopped connector start afresh, unless its next start is a first one anyway.
pub(crate) fn reset_offset(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<(), Fault> {
    let cluster = connect(config, kafka)?;
    if cluster.read_state().is_ok_and(|stored| stored.checkpoint.is_none()) {
        let (shared, runtime) = (Arc::new(config.clone()), query_runtime()?);
        let mut source = source::connect(&shared, runtime.handle(), &StopHandle::default())?;
        match check_first_start(
            config,
            &mut *source,
            &Encoder::new(config, dialect(config)),
            &cluster,
            false,
        ) {
            Err(Fault::Halt(halt)) if halt.code() == HaltCode::StateMissing => {}
            outcome => return outcome.map(drop),
        }
    }
    Reset::plan(config, kafka)?.begin()
}

/// Each topic that the connector has written to and that still exists, with the sum of its ends.
pub(crate) fn topic_ends(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
) -> Result<BTreeMap<String, i64>, Fault> {
    let stored = connect(config, kafka)?.read_state()?;
    let client = TopicClient::new(kafka, &config.producer_overrides, &StopHandle::default())?;
    let extents = client.extents(&stored.data_topics())?.into_iter();
    Ok(extents.map(|(topic, spans)| (topic, spans.values().map(|span| span.end).sum())).collect())
}

/// A checkpoint that has only the offset's place.
fn parse(config: &ConnectorConfig, offset: &Value) -> Result<Checkpoint, Fault> {
    check_not_in_snapshot(offset)?;
    let missing = |name, form| refusal(format!("the offset has no {name}"), form);
    if let DatabaseConfig::Mysql(_) = config.database {
        let gtids = offset["gtids"].as_str().and_then(|text| text.parse().ok());
        let binlog = BinlogPosition::new(gtids.ok_or_else(|| missing("gtids", "give a GTID set"))?);
        let position = Some(binlog.position());
        return Ok(Checkpoint { position, binlog: Some(binlog), ..Checkpoint::default() });
    }
    let [lsn, last_commit] =
        ["lsn", "lsn_commit"].map(|name| offset[name].as_u64().map(Position::new));
    lsn.ok_or_else(|| missing("lsn", "give it as a whole number"))?;
    // Every transaction that commits before the later of the two has been delivered.
    Ok(Checkpoint { position: lsn.max(last_commit), last_commit, ..Checkpoint::default() })
}

fn check_not_in_snapshot(offset: &Value) -> Result<(), Fault> {
    let is_snapshot = !matches!(offset["snapshot"], Value::Null | Value::Bool(false));
    let is_whole = offset["snapshot_completed"] == true || offset["last_snapshot_record"] == true;
    if (is_snapshot && !is_whole) || offset.get("incremental_snapshot_collections").is_some() {
        let cause = "the offset is from the middle of a snapshot".to_owned();
        return Err(refusal(
            cause,
            "let Debezium finish it, or delete the offsets to start afresh",
        ));
    }
    Ok(())
}

fn refusal(cause: String, remedy: &str) -> Fault {
    Halt::new(HaltCode::BadConfig, cause, remedy).into()
}
