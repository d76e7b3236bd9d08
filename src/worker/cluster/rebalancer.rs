//! Keeps every connector placed on a worker that is alive.
//!
//! Any worker could do this at any time, as edits do not overlap. The others leave it to the
//! first in the group for a moment, only so that they need not all try.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::node::Node;
use super::placement::moves;
use super::records::{Connector, Member, Record, Status, Verification};
use crate::kafka::{Edits, Values};
use crate::model::Fault;

const ROUND_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const FIRSTS_HEAD_START: Duration = Duration::from_secs(3);

pub(crate) struct Steward<'a> {
    node: &'a Node,
    members: Vec<Member>,
    /// Only a newcomer is a reason to disturb a connector that runs well.
    has_newcomer: bool,
    unsettled_since: Option<Instant>,
    unreadable_since: Option<Instant>,
}

impl<'a> Steward<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self {
            node,
            members: Vec::new(),
            has_newcomer: false,
            unsettled_since: None,
            unreadable_since: None,
        }
    }

    pub fn run(mut self) {
        let node = self.node;
        while !node.stop.is_stopped() {
            let outcome = self.round().map(|()| self.members.clone());
            let (before, is_well) =
                (node.roll().last_error, outcome.is_ok() && self.unsettled_since.is_none());
            node.note_roll(outcome);
            match node.roll().last_error {
                now if now == before || node.stop.is_stopped() => {}
                Some(last_error) => tracing::warn!("{last_error}; retrying"),
                None => tracing::info!("the worker is in touch with its cluster again"),
            }
            node.bells.steward.wait(if is_well { ROUND_INTERVAL } else { RETRY_INTERVAL });
        }
    }

    fn round(&mut self) -> Result<(), Fault> {
        let node = self.node;
        // Read first, so that the status of a connector that is newer than the configs is not in it.
        let statuses = node.statuses.values();
        let configs = self.read_configs()?;
        self.call_roll()?;
        let is_first = self.members.first() == Some(&node.me);
        if self.plan(&configs).is_empty() {
            (self.has_newcomer, self.unsettled_since) = (false, None);
        } else {
            let waited = self.unsettled_since.get_or_insert_with(Instant::now).elapsed();
            if is_first || waited >= FIRSTS_HEAD_START {
                self.move_connectors()?;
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

    fn read_configs(&mut self) -> Result<Arc<Values>, Fault> {
        let (node, outcome) = (self.node, self.node.configs.catch_up());
        let since = self.unreadable_since.unwrap_or_else(Instant::now);
        self.unreadable_since = outcome.is_err().then_some(since);
        let is_blind = outcome.is_err() && since.elapsed() >= node.config.session_timeout;
        node.is_blind.store(is_blind, Ordering::SeqCst);
        outcome.map(|()| node.configs.values())
    }

    fn move_connectors(&mut self) -> Result<(), Fault> {
        let node = self.node;
        let moved = node.edit(|configs| {
            self.call_roll()?;
            let moved = self.plan(configs);
            Ok::<_, Fault>((moved.iter().map(|(name, it)| it.edit(name)).collect(), moved))
        })?;
        for (name, worker) in moved.iter().flat_map(|(name, it)| Some((name, it.worker.as_ref()?)))
        {
            tracing::info!("connector {name} moves to worker {}", worker.address);
        }
        Ok(())
    }

    fn call_roll(&mut self) -> Result<(), Fault> {
        let members = self.node.call_roll()?;
        if members != self.members {
            let addresses: Vec<_> = members.iter().map(|member| member.address.as_str()).collect();
            tracing::info!("the workers are {}", addresses.join(", "));
            self.has_newcomer |= members.iter().any(|member| !self.members.contains(member));
            self.node.note_roll(Ok(members.clone()));
            self.members = members;
        }
        Ok(())
    }

    /// The connectors that have to move, each with its new worker.
    fn plan(&self, configs: &Values) -> Vec<(String, Connector)> {
        let connectors = Connector::all(configs);
        let place = |(name, worker): (&str, &Member)| {
            (
                name.to_owned(),
                Connector { worker: Some(worker.clone()), ..connectors[name].clone() },
            )
        };
        moves(&connectors, &self.members, self.has_newcomer).into_iter().map(place).collect()
    }
}

/// Deletes what is stored about connectors that are gone.
fn leftovers<T: Record>(statuses: &Values, configs: &Values) -> Edits {
    let gone = T::names(statuses).filter(|name| !configs.contains_key(&Connector::key(name)));
    gone.map(|name| (T::key(name), None)).collect()
}
