//! Keeps every connector placed on a worker that is alive.
//!
//! Any worker can do this at any time, as edits are atomic. The group's first member gets a head
//! start, only so that the workers do not all try at once.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::node::Node;
use super::placement::moves;
use super::records::{Connector, Member, Record, Status, Verification};
use super::succession::{self, Replaced};
use crate::kafka::{Edits, Values};
use crate::model::Fault;

const ROUND_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const HEAD_START: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Rebalancer {
    members: Vec<Member>,
    /// Only a newcomer is a reason to disturb a connector that runs well.
    has_newcomer: bool,
    unsettled_since: Option<Instant>,
    unreadable_since: Option<Instant>,
}

pub(crate) fn rebalance(node: &Node) {
    let mut rebalancer = Rebalancer::default();
    while !node.stop.is_stopped() {
        let outcome = rebalancer.round(node).map(|()| rebalancer.members.clone());
        let before = node.group_view().last_error;
        let is_settled = outcome.is_ok() && rebalancer.unsettled_since.is_none();
        node.set_members(outcome);
        match node.group_view().last_error {
            now if now == before || node.stop.is_stopped() => {}
            Some(last_error) => tracing::warn!("{last_error}; retrying"),
            None => tracing::info!("the worker is in touch with its cluster again"),
        }
        node.wakeups.rebalancer.wait(if is_settled { ROUND_INTERVAL } else { RETRY_INTERVAL });
    }
}

impl Rebalancer {
    fn round(&mut self, node: &Node) -> Result<(), Fault> {
        // Read before the configs, or a new connector's status could pass for a deleted one's.
        let statuses = node.statuses.values();
        let configs = self.read_configs(node)?;
        if Replaced::of(&configs).contains(&node.me) {
            tracing::warn!("a worker with the same machine and listener took this one for dead");
            node.edit(|configs| Ok::<_, Fault>((succession::object(configs, &node.me), ())))?;
        }
        self.refresh_members(node)?;
        let is_first = self.members.first() == Some(&node.me);
        if self.plan(&configs).is_empty() {
            (self.has_newcomer, self.unsettled_since) = (false, None);
        } else {
            let waited = self.unsettled_since.get_or_insert_with(Instant::now).elapsed();
            if is_first || waited >= HEAD_START {
                self.move_connectors(node)?;
            }
        }
        let leftovers = [leftovers::<Status>, leftovers::<Verification>]
            .map(|of| of(&statuses, &configs))
            .concat();
        if is_first && !leftovers.is_empty() {
            node.statuses.append(&leftovers)?;
        }
        node.statuses.catch_up_with_appends()
    }

    fn read_configs(&mut self, node: &Node) -> Result<Arc<Values>, Fault> {
        let outcome = node.configs.catch_up();
        let since = self.unreadable_since.unwrap_or_else(Instant::now);
        self.unreadable_since = outcome.is_err().then_some(since);
        let is_cut_off = outcome.is_err() && since.elapsed() >= node.config.session_timeout;
        node.is_cut_off.store(is_cut_off, Ordering::SeqCst);
        outcome.map(|()| node.configs.values())
    }

    fn move_connectors(&mut self, node: &Node) -> Result<(), Fault> {
        let moved = node.edit(|configs| {
            self.refresh_members(node)?;
            let moved = self.plan(configs);
            Ok::<_, Fault>((moved.iter().map(|(name, it)| it.edit(name)).collect(), moved))
        })?;
        for (name, worker) in moved.into_iter().filter_map(|(name, it)| Some((name, it.worker?))) {
            tracing::info!("connector {name} moves to worker {}", worker.address);
        }
        Ok(())
    }

    fn refresh_members(&mut self, node: &Node) -> Result<(), Fault> {
        let members = node.list_members()?;
        if members != self.members {
            let addresses: Vec<_> = members.iter().map(|member| member.address.as_str()).collect();
            tracing::info!("the workers are {}", addresses.join(", "));
            self.has_newcomer |= members.iter().any(|member| !self.members.contains(member));
            node.set_members(Ok(members.clone()));
            self.members = members;
        }
        Ok(())
    }

    /// The connectors that have to move, each with its new worker.
    fn plan(&self, configs: &Values) -> Vec<(String, Connector)> {
        let connectors = Connector::all(configs);
        let place = |(name, worker): (&str, &Member)| {
            let worker = Some(worker.clone());
            (name.to_owned(), Connector { worker, ..connectors[name].clone() })
        };
        moves(&connectors, &self.members, self.has_newcomer).into_iter().map(place).collect()
    }
}

/// Deletes what is stored about connectors that are gone.
fn leftovers<T: Record>(statuses: &Values, configs: &Values) -> Edits {
    let gone = T::names(statuses).filter(|name| !configs.contains_key(&Connector::key(name)));
    gone.map(|name| (T::key(name), None)).collect()
}
