//! What the engine knows of a pass that is under way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::watch::Watch;
use crate::engine::Output;
use crate::engine::heal_protocol::{Answer, Step};
use crate::model::{Drift, Key, Suspicion, TableName};

#[derive(Default)]
pub(super) struct Run {
    pub topics: Vec<RunTopic>,
    /// Each topic's place among them.
    places: BTreeMap<String, usize>,
    pub started: Duration,
    pub started_at_millis: i64,
    pub waiting: Option<Waiting>,
    pub watch: Option<Watch>,
}

#[derive(Default)]
pub(super) struct RunTopic {
    pub name: String,
    /// Empty until the pass has begun.
    pub tables: BTreeMap<TableName, Covered>,
    /// Whether a later mark has put what was found in doubt.
    pub is_void: bool,
    /// How many rows were waiting to be read again when it was read.
    pub rereading: u64,
}

#[derive(Default)]
pub(super) struct Covered {
    /// The suspicions that have arisen since the pass began, which it does not settle.
    pub later: BTreeSet<Suspicion>,
    /// The drift that it clears, on request, if the topic is equal.
    pub drift: Option<Drift>,
    pub lists_kept: bool,
}

pub(super) enum Waiting {
    /// A step, with the number of discoveries that had been asked for when it came.
    Step(Step, u64),
    /// An answer that is due once so many commits are durable.
    Commit(Answer, u64),
    /// For the keys of a [`Step::Reread`], which are on their way.
    Keys(TableName, Vec<Key>),
}

impl Run {
    pub fn new(topics: impl IntoIterator<Item = String>, started: Duration, millis: i64) -> Self {
        let mut run = Self { started, started_at_millis: millis, ..Self::default() };
        topics.into_iter().for_each(|name| run.add(RunTopic { name, ..RunTopic::default() }));
        run
    }

    /// A topic that it has already keeps its place.
    pub fn add(&mut self, topic: RunTopic) {
        if self.place_of(&topic.name).is_none() {
            self.places.insert(topic.name.clone(), self.topics.len());
            self.topics.push(topic);
        }
    }

    pub fn take_topics(&mut self) -> Vec<RunTopic> {
        self.places.clear();
        std::mem::take(&mut self.topics)
    }

    pub fn place_of(&self, topic: &str) -> Option<usize> {
        self.places.get(topic).copied()
    }

    pub fn topic_mut(&mut self, topic: &str) -> Option<&mut RunTopic> {
        self.place_of(topic).map(|place| &mut self.topics[place])
    }

    #[inline]
    pub fn watch_last_keys(&mut self, out: &impl Output) {
        if let Some(watch) = &mut self.watch {
            let place_of = |topic: &str| self.places.get(topic).copied();
            out.last_keys(&place_of, &mut |place, digest| watch.insert(place, digest));
        }
    }
}
