//! A compacted topic that several processes keep in memory, and write to.
//!
//! [`CompactedLog::edit`] is an atomic read-modify-write. All editors share one transactional id,
//! so each edit fences the one before. Kafka thus orders edits, and workers need no leader.

mod cache;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::client::{Client, Producer, Topics, Wait, await_plain_delivery};
use super::consume::TopicClient;
use super::ffi::{ConfigResource, OffsetSpec, Topic};
use super::state;
use crate::config::{StorageTopic, TopicSettings};
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::lock;
pub(crate) use cache::Values;
use cache::{Cache, KEY_PREFIX};

const EDIT_TRIES: u32 = 20;

/// New values by key; `None` deletes one.
pub(crate) type Edits = Vec<(String, Option<Vec<u8>>)>;

pub(crate) struct CompactedLog {
    admin: Client,
    topic: String,
    setting: &'static str,
    /// The cluster's id for the topic, which tells it from a later one of its name.
    id: String,
    cache: Cache,
    /// Keeps this process's editors from fencing one another.
    editing: Mutex<()>,
    appender: Mutex<Option<(Topic, Client)>>,
}

impl CompactedLog {
    /// Creates the topic if it is missing, and reads it. `on_change` is called after each record.
    pub fn open(
        topic_client: &TopicClient,
        wanted: &StorageTopic,
        on_change: impl Fn() + Send + 'static,
    ) -> Result<Self, Fault> {
        let (admin, topic) = (topic_client.admin.clone(), wanted.name.clone());
        let mut found = admin.describe(&[&topic])?;
        admin.check_transactions()?;
        if found.is_empty() {
            let settings = state::topic_settings(wanted.replication_factor);
            let settings = TopicSettings { partitions: wanted.partitions, ..settings };
            found = admin.create(vec![(&topic, settings)])?;
        }
        let log = Self {
            cache: Cache::start(&admin, &topic, &found, on_change)?,
            id: found.get(&topic).map(|found| found.id.clone()).unwrap_or_default(),
            admin,
            topic,
            setting: wanted.setting,
            editing: Mutex::default(),
            appender: Mutex::default(),
        };
        log.read_up_to(OffsetSpec::Stable, 0)?;
        let policy = log.admin.setting(ConfigResource::Topic(&log.topic), "cleanup.policy")?;
        match policy.unwrap_or_default().trim() {
            "compact" => Ok(log),
            policy => Err(log.unusable(
                &format!("has cleanup.policy={policy}, so it would lose what is seldom written"),
                log.admin.compaction_remedy(),
            )),
        }
    }

    /// What has been read so far.
    pub fn values(&self) -> Arc<Values> {
        self.cache.values()
    }

    /// Waits until everything that has been appended so far has been read.
    pub fn catch_up_with_appends(&self) -> Result<(), Fault> {
        self.read_up_to(OffsetSpec::End, 0)
    }

    /// Waits until every edit that has returned so far has been read.
    ///
    /// An edit returns only once it can be read, so it lies before any open transaction. One that
    /// a killed editor has left open ends with the next edit's fence, and must not hold that up.
    pub fn catch_up(&self) -> Result<(), Fault> {
        self.read_edits(OffsetSpec::Stable)
    }

    /// Stops one offset short, as the last is never a committed record. A consumer learns that it
    /// has passed a marker only when a further fetch comes back empty.
    fn read_edits(&self, end: OffsetSpec) -> Result<(), Fault> {
        self.read_up_to(end, 1)
    }

    fn read_up_to(&self, end: OffsetSpec, short_by: i64) -> Result<(), Fault> {
        let mut ends = self.admin.offsets(&self.describe()?, end)?;
        for (partition, end) in ends.remove(&self.topic).unwrap_or_default() {
            self.cache.await_offset(&self.admin, partition, end - short_by)?;
        }
        self.check_ours()
    }

    fn describe(&self) -> Result<Topics, Fault> {
        let found = self.admin.describe(&[&self.topic])?;
        if let Some(now) = found.get(&self.topic).filter(|now| now.id == self.id) {
            if now.partitions != self.cache.partitions() {
                return Err(self.unusable("has been given more partitions", "restart the worker"));
            }
            return Ok(found);
        }
        let cause = format!("topic {}, the {}, has been deleted", self.topic, self.setting);
        let remedy = "restart every worker, and create any connector that is then missing again";
        Err(Halt::new(HaltCode::TopicMissing, cause, remedy).into())
    }

    fn check_ours(&self) -> Result<(), Fault> {
        if !self.cache.has_foreign_record() {
            return Ok(());
        }
        Err(self.unusable(
            "holds records that are not rowferry's, such as a Kafka Connect cluster's",
            "give the worker storage topics of its own, and move connectors with `rowferry import`",
        ))
    }

    fn unusable(&self, fault: &str, remedy: &str) -> Fault {
        let cause = format!("topic {}, the {}, {fault}", self.topic, self.setting);
        Halt::bad_config(cause, remedy).into()
    }

    /// Edits need one order, which only a single partition gives.
    pub fn check_editable(&self) -> Result<(), Fault> {
        match self.cache.partitions() {
            1 => Ok(()),
            count => {
                Err(self.unusable(&format!("has {count} partitions"), "use a topic that has one"))
            }
        }
    }

    /// Stores what `decide` makes of the latest values. It may be asked more than once.
    pub fn edit<T, E: From<Fault>>(
        &self,
        mut decide: impl FnMut(&Values) -> Result<(Edits, T), E>,
    ) -> Result<T, E> {
        let mut wait = Wait::new(&self.admin, "take an earlier edit");
        let _turn = lock(&self.editing);
        // Fails after too long a wait for the lock, as the caller may have given up since.
        wait.check()?;
        // An edit that changes nothing need not fence another editor.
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
        self.read_edits(OffsetSpec::End)?;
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
        match self.commit(&mut producer, &edits) {
            // Waits to read it back, so that anyone whom the caller tells can read it too.
            Ok(Some(end)) => self.cache.await_offset(&self.admin, 0, end)?,
            Ok(None) => {}
            Err(fault) => {
                producer.abort();
                *in_doubt = Some((edits, outcome));
                return Err(fault);
            }
        }
        Ok(Ok(outcome))
    }

    /// Gives the offset after the last edit. Only the broker can tell it, as more than records and
    /// markers may take up offsets.
    fn commit(&self, producer: &mut Producer, edits: &Edits) -> Result<Option<i64>, Fault> {
        let cause = format!("topic {} has been deleted", self.topic);
        let if_deleted = Halt::new(HaltCode::TopicMissing, cause, "restart every worker");
        let topic = producer.open(&self.topic, if_deleted)?;
        for (key, value) in edits {
            // Compaction removes a tombstone, and a reader that was cut off would never see it.
            let value = Some(value.as_deref().unwrap_or_default());
            producer.put(&topic, &format!("{KEY_PREFIX}{key}"), value)?;
        }
        producer.flush()?;
        let end = producer.client.native.stored_end(&topic, 0);
        producer.commit().map(|()| end)
    }

    /// Stores values unconditionally. A log takes either appends or edits, never both.
    pub fn append(&self, edits: &Edits) -> Result<(), Fault> {
        self.check_ours()?;
        let goal = format!("store records in topic {}", self.topic);
        let mut appender = lock(&self.appender);
        // A producer is kept only for as long as nothing fails.
        let (topic, client) = match appender.take() {
            Some(appender) => appender,
            None => {
                let client = self.admin.endpoint.plain_producer()?;
                client.describe_one(&self.topic)?;
                let topic =
                    Topic::new(&client.native, &self.topic).map_err(client.failed_to(&goal))?;
                (topic.keyed_over(self.cache.partitions()), client)
            }
        };
        for (key, value) in edits {
            let key = format!("{KEY_PREFIX}{key}");
            topic
                .produce_plain(key.as_bytes(), value.as_deref())
                .map_err(client.failed_to(&goal))?;
        }
        await_plain_delivery(&client, &goal, || self.describe().map(drop))?;
        *appender = Some((topic, client));
        Ok(())
    }
}
