//! Being a member of a consumer group.

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;

use super::{Client, Code, Error, Owned, c_string, sys};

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
        let Some(event) = self.queue.poll(timeout) else { return Ok(false) };
        // SAFETY: the client and the event are live, and the list is copied.
        unsafe {
            if sys::rd_kafka_event_type(event.0) != sys::RD_KAFKA_EVENT_REBALANCE {
                return event.check().map(|()| false);
            }
            let nothing = TopicPartitionList::new();
            let is_assignment =
                Code::from(sys::rd_kafka_event_error(event.0)) == Code::AssignPartitions;
            let taken = if is_assignment { nothing.ptr() } else { ptr::null_mut() };
            Error::check(sys::rd_kafka_assign(self.client.ptr(), taken), ptr::null())?;
            Ok(true)
        }
    }
}
