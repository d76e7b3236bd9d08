//! Admin requests, which any client can make.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::{Offset, TopicPartitionList};

use super::{Client, Code, Error, Owned, c_string, millis, sys, text};
use crate::config::TopicSettings;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For creating and deleting topics.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

/// A request, or why it could not be made.
pub(crate) type Submitted<'a, T> = Result<Request<'a, T>, Error>;
pub(in crate::kafka) type ByTopic<T> = BTreeMap<String, Result<T, Error>>;
type ByPartition = BTreeMap<(String, i32), Result<i64, Error>>;
type Config = BTreeMap<String, String>;
type Event = *mut sys::rd_kafka_event_t;
/// Reads the answer from a live event of the type that its request gets.
type Read<T> = unsafe fn(Event) -> Result<T, Error>;

/// A request under way. Dropping it discards the answer.
pub(crate) struct Request<'a, T> {
    queue: Owned<sys::rd_kafka_queue_t>,
    options: Owned<sys::rd_kafka_AdminOptions_t>,
    read: Read<T>,
    client: &'a Client,
    failures_before: u64,
}

/// Without it the borrow would end at the last use, and the queue could be freed after its client.
impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {}
}

#[derive(Clone, Debug)]
pub(crate) struct TopicDescription {
    /// Differs when a topic has been deleted and created again. Empty from a broker before 2.8.
    pub id: String,
    pub partitions: i32,
    /// The fewest that any partition has.
    pub replicas: usize,
    /// Whether every partition has a leader.
    pub led: bool,
}

/// Which offset of a partition to list.
#[derive(Clone, Copy)]
pub(crate) enum OffsetSpec {
    Start,
    /// The high watermark, which open transactions do not hold back.
    End,
    /// The last stable offset: where the first open transaction begins, or else the end.
    Stable,
    /// The first record from this time on, in milliseconds since 1970; -1 if there is none.
    Time(i64),
}

#[derive(Clone, Copy)]
pub(crate) enum ConfigResource<'a> {
    Topic(&'a str),
    AnyBroker,
}

impl<T> Request<'_, T> {
    /// The answer, if it comes within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Option<Result<T, Error>> {
        // SAFETY: the queue gets only the answer that `read` was chosen for.
        let read = |event: Owned<_>| unsafe { (self.read)(event.0) };
        let answer = self.queue.poll(timeout).map(|event| event.check().and_then(|()| read(event)));
        // librdkafka sends it to the broker that was last named as the controller, and would not
        // ask for another until its metadata is minutes old.
        if answer.is_none() && self.client.failures() != self.failures_before {
            self.client.refresh_brokers();
        }
        answer
    }
}

impl Client {
    fn request<T>(&self, timeout: Duration, read: Read<T>) -> Request<'_, T> {
        let any = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        // SAFETY: the client is live. The error text is not wanted, and has a length of zero.
        let options = unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.ptr(), any);
            let timeout = millis(timeout);
            sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout, ptr::null_mut(), 0);
            Owned(options, sys::rd_kafka_AdminOptions_destroy)
        };
        let (queue, failures_before) = (self.new_queue(), self.failures());
        Request { queue, options, read, client: self, failures_before }
    }

    /// Never creates a topic, whatever the broker's settings. `topics` holds no name twice.
    pub fn describe_topics(&self, topics: &[&str]) -> Submitted<'_, ByTopic<TopicDescription>> {
        let names = topics.iter().map(|name| c_string(name)).collect::<Result<Vec<_>, _>>()?;
        let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let request = self.request(REQUEST_TIMEOUT, read_descriptions);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            let list =
                sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let list = Owned(list, sys::rd_kafka_TopicCollection_destroy);
            sys::rd_kafka_DescribeTopics(self.ptr(), list.0, request.options.0, request.queue.0);
        }
        Ok(request)
    }

    /// Whether the account may write to the topic. A cluster that does not tell is taken to allow it.
    pub fn describe_write_right(&self, topic: &str) -> Submitted<'_, bool> {
        let name = c_string(topic)?;
        let request = self.request(REQUEST_TIMEOUT, read_write_right);
        // SAFETY: every pointer is live for the call, which copies what it keeps. The option has
        // no error for this kind of request.
        unsafe {
            sys::rd_kafka_AdminOptions_set_include_authorized_operations(request.options.0, 1);
            let list = sys::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            let list = Owned(list, sys::rd_kafka_TopicCollection_destroy);
            sys::rd_kafka_DescribeTopics(self.ptr(), list.0, request.options.0, request.queue.0);
        }
        Ok(request)
    }

    pub fn create_topics(
        &self,
        topics: &[(&str, TopicSettings)],
        validate_only: bool,
    ) -> Submitted<'_, ByTopic<()>> {
        let topics = topics.iter().map(|(name, settings)| new_topic(name, settings));
        let topics = topics.collect::<Result<Vec<_>, _>>()?;
        let mut list: Vec<_> = topics.iter().map(|topic| topic.0).collect();
        let request = self.request(CHANGE_TIMEOUT, read_creations);
        let (options, queue) = (request.options.0, request.queue.0);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            let is_trial = validate_only.into();
            sys::rd_kafka_AdminOptions_set_validate_only(options, is_trial, ptr::null_mut(), 0);
            sys::rd_kafka_CreateTopics(self.ptr(), list.as_mut_ptr(), list.len(), options, queue)
        };
        Ok(request)
    }

    pub fn delete_topic(&self, name: &str) -> Submitted<'_, ByTopic<()>> {
        let (name, request) = (c_string(name)?, self.request(CHANGE_TIMEOUT, read_deletions));
        let (options, queue) = (request.options.0, request.queue.0);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            let topic = sys::rd_kafka_DeleteTopic_new(name.as_ptr());
            let mut topic = Owned(topic, sys::rd_kafka_DeleteTopic_destroy);
            sys::rd_kafka_DeleteTopics(self.ptr(), &mut topic.0, 1, options, queue);
        }
        Ok(request)
    }

    pub fn count_brokers(&self) -> Request<'_, u64> {
        let request = self.request(REQUEST_TIMEOUT, read_broker_count);
        // SAFETY: every pointer is live for the call.
        unsafe { sys::rd_kafka_DescribeCluster(self.ptr(), request.options.0, request.queue.0) };
        request
    }

    pub fn describe_config(&self, owner: ConfigResource<'_>) -> Submitted<'_, Config> {
        use sys::rd_kafka_ResourceType_t::{RD_KAFKA_RESOURCE_BROKER, RD_KAFKA_RESOURCE_TOPIC};
        let (kind, name) = match owner {
            ConfigResource::Topic(name) => (RD_KAFKA_RESOURCE_TOPIC, c_string(name)?),
            ConfigResource::AnyBroker => {
                // SAFETY: the client is live.
                let broker =
                    unsafe { sys::rd_kafka_controllerid(self.ptr(), millis(REQUEST_TIMEOUT)) };
                (RD_KAFKA_RESOURCE_BROKER, c_string(&broker.to_string())?)
            }
        };
        let request = self.request(REQUEST_TIMEOUT, read_config);
        let (options, queue) = (request.options.0, request.queue.0);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            let resource = sys::rd_kafka_ConfigResource_new(kind, name.as_ptr());
            let mut resource = Owned(resource, sys::rd_kafka_ConfigResource_destroy);
            if resource.0.is_null() {
                return Err(Error::from_code(Code::InvalidArgument));
            }
            sys::rd_kafka_DescribeConfigs(self.ptr(), &mut resource.0, 1, options, queue);
        }
        Ok(request)
    }

    pub fn list_offsets(
        &self,
        partitions: &[(&str, i32)],
        spec: OffsetSpec,
    ) -> Submitted<'_, ByPartition> {
        let offset = match spec {
            OffsetSpec::Start => Offset::Beginning,
            OffsetSpec::End | OffsetSpec::Stable => Offset::End,
            OffsetSpec::Time(millis) => Offset::Offset(millis.max(0)),
        };
        let mut list = TopicPartitionList::new();
        for &(topic, partition) in partitions {
            c_string(topic)?;
            let added = list.add_partition_offset(topic, partition, offset);
            added.map_err(|_| Error::from_code(Code::InvalidArgument))?;
        }
        // An admin request's isolation level is read_uncommitted, whatever the client's is.
        let request = match spec {
            OffsetSpec::Time(_) => self.request(REQUEST_TIMEOUT, read_offsets::<-1>),
            _ => self.request(REQUEST_TIMEOUT, read_offsets::<0>),
        };
        let (options, queue) = (request.options.0, request.queue.0);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            if matches!(spec, OffsetSpec::Stable) {
                let level = sys::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED;
                Error::check_owned(sys::rd_kafka_AdminOptions_set_isolation_level(options, level))?;
            }
            sys::rd_kafka_ListOffsets(self.ptr(), list.ptr(), options, queue)
        };
        Ok(request)
    }

    /// Asks for the client id of each member. A group that does not exist has none.
    pub fn describe_group(&self, group: &str) -> Submitted<'_, Vec<String>> {
        let (group, request) = (c_string(group)?, self.request(REQUEST_TIMEOUT, read_members));
        let (options, queue) = (request.options.0, request.queue.0);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            sys::rd_kafka_DescribeConsumerGroups(self.ptr(), &mut group.as_ptr(), 1, options, queue)
        };
        Ok(request)
    }

    pub fn cluster_id(&self) -> Option<String> {
        self.handle.fetch_cluster_id(REQUEST_TIMEOUT)
    }
}

fn new_topic(
    name: &str,
    settings: &TopicSettings,
) -> Result<Owned<sys::rd_kafka_NewTopic_t>, Error> {
    let (name, partitions, replicas) =
        (c_string(name)?, settings.partitions, settings.replication_factor);
    // SAFETY: the name is live, and copied. The error text is not wanted, and has a length of zero.
    let topic = unsafe {
        sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0)
    };
    if topic.is_null() {
        return Err(Error::from_code(Code::InvalidArgument));
    }
    let topic = Owned(topic, sys::rd_kafka_NewTopic_destroy);
    for (key, value) in &settings.configs {
        let (key, value) = (c_string(key)?, c_string(value)?);
        // SAFETY: the topic and both strings are live; the strings are copied.
        unsafe {
            let code = sys::rd_kafka_NewTopic_set_config(topic.0, key.as_ptr(), value.as_ptr());
            Error::check(code, ptr::null())?;
        }
    }
    Ok(topic)
}

/// # Safety
/// `get` returns an array that outlives `'a`, and writes its length.
unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut *const T) -> &'a [*const T] {
    let mut length = 0;
    let first = get(&mut length);
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, length) } }
}

unsafe fn read_descriptions(event: Event) -> Result<ByTopic<TopicDescription>, Error> {
    // SAFETY: `event` is a live DescribeTopics result, which owns all that is read here.
    unsafe {
        let describe = |topic| {
            Error::check_borrowed(sys::rd_kafka_TopicDescription_error(topic))?;
            let partitions = array(|n| sys::rd_kafka_TopicDescription_partitions(topic, n));
            let id = sys::rd_kafka_TopicDescription_topic_id(topic);
            let halves = (
                sys::rd_kafka_Uuid_most_significant_bits(id),
                sys::rd_kafka_Uuid_least_significant_bits(id),
            );
            Ok(TopicDescription {
                id: match halves {
                    (0, 0) => String::new(),
                    (high, low) => format!("{high:016x}{low:016x}"),
                },
                partitions: i32::try_from(partitions.len()).unwrap_or(i32::MAX),
                replicas: (partitions.iter())
                    .map(|&it| array(|n| sys::rd_kafka_TopicPartitionInfo_replicas(it, n)).len())
                    .min()
                    .unwrap_or_default(),
                led: partitions.iter().all(|&partition| {
                    let leader = sys::rd_kafka_TopicPartitionInfo_leader(partition);
                    !leader.is_null() && sys::rd_kafka_Node_id(leader) >= 0
                }),
            })
        };
        let topics = array(|n| sys::rd_kafka_DescribeTopics_result_topics(event, n)).iter();
        Ok(topics.map(|&t| (text(sys::rd_kafka_TopicDescription_name(t)), describe(t))).collect())
    }
}

unsafe fn read_write_right(event: Event) -> Result<bool, Error> {
    use sys::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_ALL, RD_KAFKA_ACL_OPERATION_WRITE};
    // SAFETY: `event` is a live DescribeTopics result, which owns all that is read here.
    unsafe {
        let topics = array(|n| sys::rd_kafka_DescribeTopics_result_topics(event, n));
        Ok(topics.iter().all(|&topic| {
            let mut count = 0;
            let first = sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
            let allowed = if first.is_null() { &[] } else { slice::from_raw_parts(first, count) };
            allowed.is_empty()
                || allowed.contains(&RD_KAFKA_ACL_OPERATION_WRITE)
                || allowed.contains(&RD_KAFKA_ACL_OPERATION_ALL)
        }))
    }
}

unsafe fn read_creations(event: Event) -> Result<ByTopic<()>, Error> {
    // SAFETY: `event` is a live CreateTopics result, which owns all that is read here.
    Ok(unsafe { outcomes(array(|n| sys::rd_kafka_CreateTopics_result_topics(event, n))) })
}

unsafe fn read_deletions(event: Event) -> Result<ByTopic<()>, Error> {
    // SAFETY: `event` is a live DeleteTopics result, which owns all that is read here.
    Ok(unsafe { outcomes(array(|n| sys::rd_kafka_DeleteTopics_result_topics(event, n))) })
}

unsafe fn outcomes(topics: &[*const sys::rd_kafka_topic_result_t]) -> ByTopic<()> {
    // SAFETY: each topic is live for as long as the event that it came from.
    let outcome = |&topic: &*const sys::rd_kafka_topic_result_t| unsafe {
        let detail = sys::rd_kafka_topic_result_error_string(topic);
        let result = Error::check(sys::rd_kafka_topic_result_error(topic), detail);
        (text(sys::rd_kafka_topic_result_name(topic)), result)
    };
    topics.iter().map(outcome).collect()
}

unsafe fn read_broker_count(event: Event) -> Result<u64, Error> {
    // SAFETY: `event` is a live DescribeCluster result, which owns the array.
    Ok(unsafe { array(|n| sys::rd_kafka_DescribeCluster_result_nodes(event, n)) }.len() as u64)
}

unsafe fn read_config(event: Event) -> Result<Config, Error> {
    let mut config = BTreeMap::new();
    // SAFETY: `event` is a live DescribeConfigs result, which owns all that is read here.
    unsafe {
        for &resource in array(|n| sys::rd_kafka_DescribeConfigs_result_resources(event, n)) {
            let detail = sys::rd_kafka_ConfigResource_error_string(resource);
            Error::check(sys::rd_kafka_ConfigResource_error(resource), detail)?;
            for &entry in array(|n| sys::rd_kafka_ConfigResource_configs(resource, n)) {
                let name = text(sys::rd_kafka_ConfigEntry_name(entry));
                config.insert(name, text(sys::rd_kafka_ConfigEntry_value(entry)));
            }
        }
    }
    Ok(config)
}

unsafe fn read_offsets<const LEAST: i64>(event: Event) -> Result<ByPartition, Error> {
    // SAFETY: `event` is a live ListOffsets result, which owns all that is read here.
    unsafe {
        let outcome = |&info: &*const sys::rd_kafka_ListOffsetsResultInfo_t| {
            let found = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
            let offset = Error::check(found.err, ptr::null()).and_then(|()| match found.offset {
                offset if offset < LEAST => Err(Error::from_code(Code::OffsetNotAvailable)),
                offset => Ok(offset),
            });
            ((text(found.topic), found.partition), offset)
        };
        let infos = array(|n| sys::rd_kafka_ListOffsets_result_infos(event, n));
        Ok(infos.iter().map(outcome).collect())
    }
}

unsafe fn read_members(event: Event) -> Result<Vec<String>, Error> {
    let mut ids = Vec::new();
    // SAFETY: `event` is a live DescribeConsumerGroups result, which owns all that is read here.
    unsafe {
        for &group in array(|n| sys::rd_kafka_DescribeConsumerGroups_result_groups(event, n)) {
            match Error::check_borrowed(sys::rd_kafka_ConsumerGroupDescription_error(group)) {
                Err(error) if error.code == Code::GroupIdNotFound => continue,
                outcome => outcome?,
            }
            for index in 0..sys::rd_kafka_ConsumerGroupDescription_member_count(group) {
                let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
                ids.push(text(sys::rd_kafka_MemberDescription_client_id(member)));
            }
        }
    }
    Ok(ids)
}
