//! Reads, moves and deletes a connector's offset, as Kafka Connect's REST API does.

use std::collections::BTreeMap;

use serde_json::Value;

use super::adopt::Adoption;
use super::reset::Reset;
use super::state::fence_out;
use crate::commands::connections::{Connections, cluster, encoder};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::Commit;
use crate::kafka::{Cluster, StoredState, TopicClient};
use crate::model::{Amendment, Checkpoint, Drift, Fault, Halt, HaltCode};
use crate::pipeline::check_first_start;
use crate::runtime::StopHandle;
use crate::source::takeover::is_mid_snapshot;
use crate::source::{Source, already_delivered, database};

/// `None` until the connector has a position.
pub(crate) fn offset(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
) -> Result<Option<Value>, Fault> {
    Ok(cluster(config, kafka)?
        .read_state()?
        .checkpoint
        .and_then(|it| database(config).to_offset(&it)))
}

/// Has a stopped connector go on from `offset`. One that has never run takes its tables as copied.
pub(crate) fn alter_offset(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    offset: &Value,
) -> Result<(), Fault> {
    if is_mid_snapshot(offset) {
        let remedy = "let Debezium finish it, or delete the offsets to start afresh";
        return Err(refusal("the offset is from the middle of a snapshot", remedy));
    }
    let (mut wanted, cluster) = (database(config).parse_offset(offset)?, cluster(config, kafka)?);
    let connections = Connections::new(config)?;
    let mut source = connections.source()?;
    let earlier = cluster.read_state()?.checkpoint;
    source.place_offset(&mut wanted, earlier.as_ref())?;
    check_streamable(&mut *source, &wanted)?;
    if let Some(earlier) = earlier {
        // Tried before fencing too, so that a refusal changes nothing.
        advance(config, &mut *source, &earlier, &wanted)?;
        return skip_to(config, &mut *source, &cluster, &wanted);
    }
    let mut adoption = Adoption::check(config, kafka)?;
    adoption.checkpoint = Checkpoint { source: adoption.checkpoint.source, ..wanted };
    adoption.store()
}

fn check_streamable(source: &mut dyn Source, wanted: &Checkpoint) -> Result<(), Fault> {
    source.log_report()?;
    source.check_offset(wanted)?;
    source.check_covers(wanted).map_err(|fault| match fault {
        Fault::Halt(halt) | Fault::Retriable(halt) => refusal(
            &format!("the server cannot stream from that offset ({})", halt.code()),
            "give one whose log it has, or delete the offsets to start afresh",
        ),
        fault => fault,
    })
}

/// `stored` at the place of `wanted`; `None` if it is there already.
fn advance(
    config: &ConnectorConfig,
    source: &mut dyn Source,
    stored: &Checkpoint,
    wanted: &Checkpoint,
) -> Result<Option<Checkpoint>, Fault> {
    if stored.position.is_none() {
        // With a position, it would skip the backfill that its topics still need.
        let remedy = "resume it, and let it store an offset first";
        return Err(refusal("the connector is about to start afresh", remedy));
    } else if wanted.position < stored.position {
        return Err(already_delivered().into());
    }
    source.check_skip(stored, wanted)?;
    let mut advanced = Checkpoint {
        position: wanted.position,
        last_commit: wanted.last_commit.max(stored.last_commit),
        resume_token: wanted.resume_token.clone(),
        partly_delivered: None,
        history_mark: None,
        ..stored.clone()
    };
    advanced.forget_passed_splits(|token, id| database(config).has_passed(token, id));
    Ok((wanted.position != stored.position).then_some(advanced))
}

/// Stores the new place, and that every table has missed changes.
fn skip_to(
    config: &ConnectorConfig,
    source: &mut dyn Source,
    cluster: &Cluster,
    wanted: &Checkpoint,
) -> Result<(), Fault> {
    let (mut writer, StoredState { checkpoint, state, mut status, .. }) = fence_out(cluster)?;
    let Some(checkpoint) = advance(config, source, &checkpoint.unwrap_or_default(), wanted)? else {
        return Ok(());
    };
    let drift = Drift {
        cause: "the connector's offset was moved forward, so changes were skipped".to_owned(),
        position: checkpoint.position.unwrap_or_default(),
    };
    let tables = state.into_iter().flat_map(|state| state.tables.into_keys());
    status.drift.extend(tables.map(|table| (table, drift.clone())));
    writer.commit(Commit {
        checkpoint,
        status: Some(Amendment::whole(status)),
        ..Commit::default()
    })
}

/// Has a stopped connector start afresh, unless its next start is a first one anyway.
pub(crate) fn reset_offset(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<(), Fault> {
    let cluster = cluster(config, kafka)?;
    if cluster.read_state().is_ok_and(|stored| stored.checkpoint.is_none()) {
        let connections = Connections::new(config)?;
        let mut source = connections.source_for_capture()?;
        match check_first_start(config, &mut *source, &encoder(config), &cluster, false) {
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
    let stored = cluster(config, kafka)?.read_state()?;
    let client = TopicClient::new(kafka, &config.producer_overrides, &StopHandle::default())?;
    let extents = client.extents(&stored.data_topics())?.into_iter();
    Ok(extents.map(|(topic, spans)| (topic, spans.values().map(|span| span.end).sum())).collect())
}

fn refusal(cause: &str, remedy: &str) -> Fault {
    Halt::bad_config(cause, remedy).into()
}
