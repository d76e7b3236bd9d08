//! Tells the other workers, through the status topic, how this one's connectors are doing.

use std::time::Duration;

use super::node::Node;
use super::records::{Connector, Record, Status, Target};
use crate::model::Fault;
use crate::pipeline::Condition;

const INTERVAL: Duration = Duration::from_secs(1);
/// While a connector starts, someone is likely to be waiting for it.
const STARTING_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) fn publish(node: &Node) {
    while !node.stop.is_stopped() {
        let assignments = node.assignments().clone().into_iter();
        let statuses: Vec<_> =
            assignments.map(|(name, it)| (name, it.into_status(&node.me))).collect();
        let has_starting = statuses.iter().any(|(_, it)| is_starting(it));
        let mut interval = if has_starting { STARTING_INTERVAL } else { INTERVAL };
        let failure = publish_changes(node, statuses).err();
        let cause =
            failure.map(|fault| format!("the connectors' statuses cannot be stored: {fault}"));
        node.set_publish_error(cause.as_deref());
        if let Some(cause) = cause {
            tracing::warn!("{cause}; retrying");
            interval = 5 * INTERVAL;
        }
        node.wakeups.publisher.wait(interval);
    }
}

fn is_starting(status: &Status) -> bool {
    let has_begun =
        |state| !matches!(state, Condition::Starting | Condition::Stopped | Condition::Halted);
    status.target == Target::Running
        && status.ending.is_none()
        && !status.health.as_ref().is_some_and(|health| has_begun(health.state))
}

/// Compares with the topic, and not with what was sent, so a zombie's late write is corrected.
fn publish_changes(node: &Node, mut statuses: Vec<(String, Status)>) -> Result<(), Fault> {
    let stored = node.statuses.values();
    statuses.retain(|(name, status)| match Status::find(&stored, name) {
        Some(Ok(stored)) => has_changed(status, &stored),
        _ => true,
    });
    if statuses.is_empty() {
        return Ok(());
    }
    // A worker that has been suspended may have lost its connectors meanwhile.
    node.configs.catch_up()?;
    let configs = node.configs.values();
    let is_ours = |name: &str| {
        let connector = Connector::find(&configs, name).and_then(Result::ok);
        connector.is_some_and(|connector| connector.worker.as_ref() == Some(&node.me))
    };
    let changed = statuses.iter().filter(|(name, _)| is_ours(name));
    node.statuses.append(&changed.map(|(name, status)| status.edit(name)).collect())
}

fn has_changed(status: &Status, stored: &Status) -> bool {
    (&status.worker, &status.revision, &status.ending)
        != (&stored.worker, &stored.revision, &stored.ending)
        || match (&status.health, &stored.health) {
            (Some(health), Some(stored)) => health.is_news(stored),
            (health, stored) => health.is_some() != stored.is_some(),
        }
}
