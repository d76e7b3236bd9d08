//! Being a member of a consumer group, and asking who its members are.

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;

use super::admin::array;
use super::{Client, Code, Error, Owned, Request, c_string, millis, sys, text};

/// A member that fetches nothing, whatever it is assigned. It leaves when its client is dropped.
pub(crate) struct Subscription {
    // Declared before `client`, as it must be freed first.
    queue: Owned<sys::rd_kafka_queue_t>,
    client: Arc<Client>,
}

impl Subscription {
    /// `client` has a `group.id`.
    pub fn new(client: Arc<Client>, topic: &str) -> Result<Self, Error> {
        c_string(topic)?;
        let mut topics = TopicPartitionList::new();
        topics.add_topic_unassigned(topic);
        // SAFETY: the client and the list are live; the list is copied.
        unsafe {
            Error::check(sys::rd_kafka_subscribe(client.ptr(), topics.ptr()), ptr::null())?;
            let queue = sys::rd_kafka_queue_get_consumer(client.ptr());
            Ok(Self { queue: Owned(queue, sys::rd_kafka_queue_destroy), client })
        }
    }

    /// Whether a rebalance begins or ends within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Result<bool, Error> {
        // SAFETY: the client and the queue are live, the event is ours, and the list is copied.
        unsafe {
            let event = sys::rd_kafka_queue_poll(self.queue.0, millis(timeout));
            let event = Owned(event, sys::rd_kafka_event_destroy);
            if event.0.is_null() {
                return Ok(false);
            }
            let code = sys::rd_kafka_event_error(event.0);
            if sys::rd_kafka_event_type(event.0) != sys::RD_KAFKA_EVENT_REBALANCE {
                return Error::check(code, sys::rd_kafka_event_error_string(event.0))
                    .map(|()| false);
            }
            let nothing = TopicPartitionList::new();
            let is_assignment = Code::from(code) == Code::AssignPartitions;
            let taken = if is_assignment { nothing.ptr() } else { ptr::null_mut() };
            Error::check(sys::rd_kafka_assign(self.client.ptr(), taken), ptr::null())?;
            Ok(true)
        }
    }
}

impl Client {
    /// Asks for the client id of each member. A group that does not exist has none.
    pub fn describe_group(
        &self,
        group: &str,
        timeout: Duration,
    ) -> Result<Request<'_, Vec<String>>, Error> {
        let (group, request) = (c_string(group)?, self.request(timeout, read_members));
        let (options, queue) = (request.options.0, request.queue.0);
        // SAFETY: every pointer is live for the call, which copies what it keeps.
        unsafe {
            sys::rd_kafka_DescribeConsumerGroups(self.ptr(), &mut group.as_ptr(), 1, options, queue)
        };
        Ok(request)
    }

    pub fn cluster_id(&self, timeout: Duration) -> Option<String> {
        self.handle.fetch_cluster_id(timeout)
    }
}

unsafe fn read_members(event: *mut sys::rd_kafka_event_t) -> Result<Vec<String>, Error> {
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
