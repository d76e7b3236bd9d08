//! Reading given partitions, with no consumer group.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{ptr, slice};

use super::{Client, Code, Error, Owned, Topic, millis, sys, text};
use crate::model::{Header, Payload, SchemaId, Side};

pub(crate) struct Consumer {
    // Declared before `client`, as they must be freed first.
    started: Vec<(Topic, i32)>,
    queue: Owned<sys::rd_kafka_queue_t>,
    client: Arc<Client>,
    /// Boxed twice, for a thin pointer that stays put.
    wake: Option<Box<Wake>>,
}

type Wake = Box<dyn Fn() + Send + Sync>;

pub(crate) enum Fetched<'a> {
    Record(Message<'a>),
    /// Nothing that is committed lies beyond this message's offset, for now.
    End(Message<'a>),
}

/// A record, borrowed from the consumer's buffer.
pub(crate) struct Message<'a>(Owned<sys::rd_kafka_message_t>, PhantomData<&'a Consumer>);

/// Without it the borrow would end at the last use, and the record could be freed after its client.
impl Drop for Message<'_> {
    fn drop(&mut self) {}
}

impl Consumer {
    pub fn new(client: &Arc<Client>) -> Self {
        Self {
            started: Vec::new(),
            queue: client.new_queue(),
            client: Arc::clone(client),
            wake: None,
        }
    }

    pub fn start(&mut self, topic: &str, partition: i32, offset: i64) -> Result<(), Error> {
        let topic = Topic::new(&self.client, topic)?;
        let (handle, queue) = (topic.handle.0, self.queue.0);
        // SAFETY: the topic and the queue are live until the partition is stopped, in `drop`.
        if unsafe { sys::rd_kafka_consume_start_queue(handle, partition, offset, queue) } != 0 {
            return Err(Error::last());
        }
        self.started.push((topic, partition));
        Ok(())
    }

    /// Has `wake` called whenever the queue stops being empty. It runs under the queue's lock.
    pub fn on_ready(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        unsafe extern "C" fn call(_: *mut sys::rd_kafka_t, wake: *mut c_void) {
            // SAFETY: it is the pointer below.
            unsafe { (*wake.cast::<Wake>())() }
        }
        let wake: Box<Wake> = Box::new(Box::new(wake));
        let pointer = ptr::from_ref::<Wake>(&wake).cast_mut().cast();
        // SAFETY: the queue is live, and the box is kept until the callback is replaced or removed.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.queue.0, Some(call), pointer) };
        self.wake = Some(wake);
    }

    pub fn is_ready(&self) -> bool {
        // SAFETY: the queue is live.
        unsafe { sys::rd_kafka_queue_length(self.queue.0) > 0 }
    }

    pub fn poll(&self, timeout: Duration) -> Result<Option<Fetched<'_>>, Error> {
        // SAFETY: the queue is live, and the message is ours.
        let take = |millis| unsafe { sys::rd_kafka_consume_queue(self.queue.0, millis) };
        // With a timeout, librdkafka reads the clock several times even if a record is there.
        let mut attempts = [0, millis(timeout)].into_iter().map(take);
        let Some(message) = attempts.find(|message| !message.is_null()) else { return Ok(None) };
        let message = Message(Owned(message, sys::rd_kafka_message_destroy), PhantomData);
        match Code::from(message.fields().err) {
            Code::NoError => Ok(Some(Fetched::Record(message))),
            Code::PartitionEOF => Ok(Some(Fetched::End(message))),
            // An error's payload is librdkafka's description of it.
            code => {
                let detail = String::from_utf8_lossy(message.value().unwrap_or_default()).into();
                Err(Error { code, detail })
            }
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // SAFETY: the queue is live. This takes its lock, so no call is under way afterwards.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.queue.0, None, ptr::null_mut()) };
        for (topic, partition) in &self.started {
            // SAFETY: the topic is live, and this partition was started once.
            unsafe { sys::rd_kafka_consume_stop(topic.handle.0, *partition) };
        }
    }
}

impl Message<'_> {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the pointer is not null, and is freed only with `self`.
        unsafe { &*self.0.0 }
    }

    pub fn topic(&self) -> String {
        // SAFETY: a record, and the end of a partition, hold a reference to their topic.
        unsafe { text(sys::rd_kafka_topic_name(self.fields().rkt)) }
    }

    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn timestamp_millis(&self) -> Option<i64> {
        // SAFETY: the message is live, and the timestamp's type is optional.
        let timestamp = unsafe { sys::rd_kafka_message_timestamp(self.0.0, ptr::null_mut()) };
        (timestamp != -1).then_some(timestamp)
    }

    pub fn headers(&self) -> Vec<Header> {
        let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns the list, and the list each name and value, which are copied.
        unsafe {
            sys::rd_kafka_message_headers(self.0.0, &mut list);
            while !list.is_null() {
                let index = headers.len();
                let code =
                    sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
                if Code::from(code) != Code::NoError {
                    break;
                }
                let value = (!value.is_null())
                    .then(|| slice::from_raw_parts(value.cast(), length).to_vec());
                headers.push(Header { name: text(name).into(), value });
            }
        }
        headers
    }

    /// The key and the value, each with the schema id that the headers give it.
    #[inline]
    pub fn payloads(&self) -> [Payload<'_>; 2] {
        let mut list = ptr::null_mut();
        // SAFETY: the message is live, and owns the list, which stays null if it has no headers.
        unsafe { sys::rd_kafka_message_headers(self.0.0, &mut list) };
        let header = |name: &CStr| {
            let (mut value, mut length) = (ptr::null(), 0);
            // SAFETY: the list owns the value, which stays null if no header has that name.
            unsafe {
                sys::rd_kafka_header_get_last(
                    list.as_ref()?,
                    name.as_ptr(),
                    &mut value,
                    &mut length,
                );
                (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), length))
            }
        };
        [(Side::Key, self.key()), (Side::Value, self.value())]
            .map(|(side, bytes)| Payload { bytes, header_id: SchemaId::in_headers(side, header) })
    }

    pub fn key(&self) -> Option<&[u8]> {
        let sys::rd_kafka_message_t { key, key_len, .. } = *self.fields();
        // SAFETY: the message owns that many bytes there.
        (!key.is_null()).then(|| unsafe { slice::from_raw_parts(key.cast(), key_len) })
    }

    pub fn value(&self) -> Option<&[u8]> {
        let sys::rd_kafka_message_t { payload, len, .. } = *self.fields();
        // SAFETY: the message owns that many bytes there.
        (!payload.is_null()).then(|| unsafe { slice::from_raw_parts(payload.cast(), len) })
    }
}
