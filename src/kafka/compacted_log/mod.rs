//! A compacted topic that several processes keep in memory, and write to.
//!
//! [`Board::edit`] is a read, a decision and a write with no other edit in between. Every editor
//! has one transactional id, so Kafka refuses the commit of any that another has overtaken.

mod cache;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::client::admin::{Link, Topics};
use super::client::producer::{Producer, await_delivery};
use super::client::wait::Wait;
use super::consume::topic::TopicClient;
use super::ffi::{ConfigOwner, Edge, Topic};
use super::state;
use crate::config::{StorageTopic, TopicSettings};
use crate::model::{Fault, Halt, HaltCode, Stamp};
pub(crate) use cache::Values;
use cache::{KEY_PREFIX, Mirror};

const EDIT_TRIES: u32 = 20;

/// New values by key; `None` deletes one.
pub(crate) type Edits = Vec<(String, Option<Vec<u8>>)>;

pub(crate) struct Board {
    admin: Link,
    topic: String,
    setting: &'static str,
    /// The cluster's id for the topic, which tells it from a later one of its name.
    id: String,
    mirror: Mirror,
    /// Keeps this process's editors from fencing one another.
    editing: Mutex<()>,
    poster: Mutex<Option<(Topic, Link)>>,
}

impl Board {
    /// Creates the topic if it is missing, and reads it. `on_change` is called after each record.
    pub fn open(
        browser: &TopicClient,
        wanted: &StorageTopic,
        on_change: impl Fn() + Send + 'static,
    ) -> Result<Self, Fault> {
        let (admin, topic) = (browser.admin.clone(), wanted.name.clone());
        let mut found = admin.describe(&[&topic])?;
        if found.is_empty() {
            let settings = state::topic_settings(wanted.replication_factor);
            let settings = TopicSettings { partitions: wanted.partitions, ..settings };
            found = admin.create(&[(&topic, &settings)])?;
        }
        let board = Self {
            mirror: Mirror::start(&admin, &topic, &found, on_change)?,
            id: found.get(&topic).map(|found| found.id.clone()).unwrap_or_default(),
            admin,
            topic,
            setting: wanted.setting,
            editing: Mutex::default(),
            poster: Mutex::default(),
        };
        board.read_up_to_end(0)?;
        let policy = board.admin.setting(ConfigOwner::Topic(&board.topic), "cleanup.policy")?;
        match policy.unwrap_or_default().trim() {
            "compact" => Ok(board),
            policy => Err(board.unfit(
                &format!("has cleanup.policy={policy}, so it would lose what is seldom written"),
                "set its cleanup.policy to compact alone",
            )),
        }
    }

    /// What has been read so far.
    pub fn values(&self) -> Arc<Values> {
        self.mirror.values()
    }

    /// Waits until everything that has been posted so far has been read.
    pub fn catch_up_with_posts(&self) -> Result<(), Fault> {
        self.read_up_to_end(0).map(drop)
    }

    /// Waits until every edit that has returned so far has been read.
    pub fn catch_up(&self) -> Result<(), Fault> {
        self.read_edits().map(drop)
    }

    /// The last offset is a marker, or a record that has none yet. To hear that it has passed a
    /// marker, a consumer would have to wait for a further fetch to come back empty.
    fn read_edits(&self) -> Result<i64, Fault> {
        self.read_up_to_end(1)
    }

    /// Gives the end of the first partition.
    fn read_up_to_end(&self, short_by: i64) -> Result<i64, Fault> {
        let mut ends = self.admin.offsets(&self.describe()?, Edge::End)?;
        let ends = ends.remove(&self.topic).unwrap_or_default();
        for (&partition, end) in &ends {
            self.mirror.await_offset(&self.admin, partition, end - short_by)?;
        }
        self.check_ours()?;
        Ok(ends.get(&0).copied().unwrap_or_default())
    }

    fn describe(&self) -> Result<Topics, Fault> {
        let found = self.admin.describe(&[&self.topic])?;
        match found.get(&self.topic) {
            Some(found) if found.id != self.id => {}
            Some(now) if now.partitions == self.mirror.partitions() => return Ok(found),
            Some(_) => {
                return Err(self.unfit("has been given more partitions", "restart the worker"));
            }
            None => {}
        }
        let cause = format!("topic {}, the {}, has been deleted", self.topic, self.setting);
        let remedy = "restart every worker, and create any connector that is then missing again";
        Err(Halt::new(HaltCode::TopicMissing, cause, remedy).into())
    }

    fn check_ours(&self) -> Result<(), Fault> {
        if !self.mirror.has_foreign_record() {
            return Ok(());
        }
        Err(self.unfit(
            "holds records that are not rowferry's, such as a Kafka Connect cluster's",
            "give the worker storage topics of its own, and move connectors with `rowferry import`",
        ))
    }

    fn unfit(&self, fault: &str, remedy: &str) -> Fault {
        let cause = format!("topic {}, the {}, {fault}", self.topic, self.setting);
        Halt::new(HaltCode::BadConfig, cause, remedy).into()
    }

    /// Edits need one order, which only a single partition gives.
    pub fn check_editable(&self) -> Result<(), Fault> {
        match self.mirror.partitions() {
            1 => Ok(()),
            count => {
                Err(self.unfit(&format!("has {count} partitions"), "use a topic that has one"))
            }
        }
    }

    /// Stores what `decide` makes of the latest values. It may be asked more than once.
    pub fn edit<T, E: From<Fault>>(
        &self,
        mut decide: impl FnMut(&Values) -> Result<(Edits, T), E>,
    ) -> Result<T, E> {
        let mut wait = Wait::new(&self.admin, "take an earlier edit");
        let _turn = self.editing.lock().unwrap_or_else(PoisonError::into_inner);
        // Its author may have given up, and asked for something else since.
        wait.go_on()?;
        // What changes nothing need not disturb another editor.
        self.catch_up()?;
        let (edits, outcome) = decide(&self.values())?;
        if edits.is_empty() {
            return Ok(outcome);
        }
        let (mut in_doubt, mut tries) = (None, 0);
        loop {
            tries += 1;
            match self.try_edit(&mut decide, &mut in_doubt) {
                Ok(outcome) => return outcome,
                Err(Fault::ProducerLost(_) | Fault::Retriable(_)) if tries < EDIT_TRIES => {
                    let pause = fastrand::u64(..40 << tries.min(5));
                    self.admin.endpoint.stop.sleep(Duration::from_millis(pause))?;
                }
                Err(fault) => return Err(fault.into()),
            }
        }
    }

    /// `in_doubt` holds the last try, whose commit may have landed although it failed.
    fn try_edit<T, E>(
        &self,
        decide: &mut impl FnMut(&Values) -> Result<(Edits, T), E>,
        in_doubt: &mut Option<(Edits, T)>,
    ) -> Result<Result<T, E>, Fault> {
        let mut producer = Producer::fence(&self.admin.endpoint, &self.topic, &self.topic)?;
        let end = self.read_edits()?;
        let values = self.values();
        let has_landed = |(edits, _): &(Edits, T)| {
            edits.iter().all(|(key, value)| values.get(key) == value.as_ref())
        };
        if let Some((_, outcome)) = in_doubt.take().filter(has_landed) {
            return Ok(Ok(outcome));
        }
        let (edits, outcome) = match decide(&values) {
            Ok(decision) => decision,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Err(fault) = self.commit(&mut producer, &edits) {
            producer.abort();
            *in_doubt = Some((edits, outcome));
            return Err(fault);
        }
        // Once we can read it, so can whoever our caller tells.
        if !edits.is_empty() {
            self.mirror.await_offset(&self.admin, 0, end + edits.len() as i64)?;
        }
        Ok(Ok(outcome))
    }

    fn commit(&self, producer: &mut Producer, edits: &Edits) -> Result<(), Fault> {
        let cause = format!("topic {} has been deleted", self.topic);
        let if_deleted = Halt::new(HaltCode::TopicMissing, cause, "restart every worker");
        let topic = producer.open(&self.topic, if_deleted)?;
        for (key, value) in edits {
            let key = format!("{KEY_PREFIX}{key}");
            // Compaction removes a tombstone, and a reader that was cut off would never see it.
            let value = Some(value.as_deref().unwrap_or_default());
            producer.produce(&topic, Some(key.as_bytes()), value, &[], Stamp::default())?;
        }
        producer.commit()
    }

    /// Stores values whatever is there. A board takes either posts or edits, never both.
    pub fn post(&self, edits: &Edits) -> Result<(), Fault> {
        self.check_ours()?;
        let goal = format!("store records in topic {}", self.topic);
        let mut poster = self.poster.lock().unwrap_or_else(PoisonError::into_inner);
        // A producer is kept only for as long as nothing fails.
        let (topic, link) = match poster.take() {
            Some(poster) => poster,
            None => {
                let link = self.admin.endpoint.plain_producer()?;
                link.describe_one(&self.topic)?;
                let topic = Topic::new(&link.client, &self.topic);
                let topic = topic.map_err(|error| link.fault(&goal, &error))?;
                (topic.keyed_over(self.mirror.partitions()), link)
            }
        };
        for (key, value) in edits {
            let key = format!("{KEY_PREFIX}{key}");
            let queued = topic.produce_plain(key.as_bytes(), value.as_deref());
            queued.map_err(|error| link.fault(&goal, &error))?;
        }
        await_delivery(Wait::new(&link, &goal), || self.describe().map(drop))?;
        match (link.client.fatal_error(), link.client.rejection()) {
            (Some(error), _) => return Err(link.fault(&goal, &error)),
            (None, Some(rejection)) => return Err(link.rejected(&rejection)),
            (None, None) => *poster = Some((topic, link)),
        }
        Ok(())
    }
}
