//! Runs the connectors that the config topic places on this worker, and no others.
//!
//! It never waits for a server or for a run, so no connector can hold up another. Only a crowd
//! starts in turns, each of a few seconds at most.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::log_levels::LevelChange;
use super::node::Node;
use super::records::{Connector, Record};
use super::run::Run;
use crate::runtime::allocator;

/// A start takes twice the threads and connections of a connector that streams.
const STARTS_MAX: usize = 16;
const STARTING_INTERVAL: Duration = Duration::from_millis(100);
const STOPPING_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL: Duration = Duration::from_secs(60);

/// Returns once the worker has been asked to stop, and its runs have.
pub(crate) fn supervise(node: &Arc<Node>) {
    let mut runs = BTreeMap::<String, Run>::new();
    let mut applied = node.log_levels_at_start;
    loop {
        LevelChange::apply_new(&node.configs.values(), &mut applied);
        let is_leaving = node.stop.is_stopped();
        let mut wanted = Connector::all(&node.configs.values());
        wanted.retain(|_, connector| !is_leaving && connector.worker.as_ref() == Some(&node.me));
        let mut is_waiting = false;
        runs.retain(|name, run| {
            if wanted.get(name).is_some_and(|connector| run.is_current(connector)) {
                return true;
            }
            let is_gone = run.try_stop();
            if is_gone && !wanted.contains_key(name) {
                tracing::info!("connector {name} has left this worker");
            }
            if is_gone && !run.has_ended() {
                tracing::warn!("connector {name} is slow to stop, and is not waited for");
                // The old run will still report its end, so the next run needs a monitor of its own.
                node.assignments().entry(name.clone()).and_modify(|it| it.monitor = None);
            }
            is_waiting |= !is_gone;
            !is_gone
        });
        node.assignments().retain(|name, _| wanted.contains_key(name));
        if is_leaving && runs.is_empty() {
            return;
        }
        allocator::tune_for(wanted.len());
        let room = STARTS_MAX.saturating_sub(runs.values().filter(|run| run.is_starting()).count());
        let due = Vec::from_iter(wanted.iter().filter(|(name, _)| !runs.contains_key(*name)));
        for &(name, connector) in due.iter().take(room) {
            runs.insert(name.clone(), Run::start(node, name, connector));
        }
        node.wakeups.publisher.notify();
        node.wakeups.supervisor.wait(match is_waiting {
            _ if due.len() > room => STARTING_INTERVAL,
            true => STOPPING_INTERVAL,
            false => IDLE_INTERVAL,
        });
    }
}
