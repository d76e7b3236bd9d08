//! Producing, and the calls that frame a transaction.

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::deliveries::{Amount, Rejection, Sent, Shortfall};
use super::{Client, Code, Error, Owned, c_string, millis, sys, text};
use crate::model::{Header, Stamp};

/// Has librdkafka give a record the present time.
const NOW: i64 = 0;

/// A topic handle, so that producing needs no look-up by name for each record.
pub(crate) struct Topic {
    // Declared before `client`, as it must be freed first.
    pub(super) handle: Owned<sys::rd_kafka_topic_t>,
    client: Arc<Client>,
    /// How many partitions records are spread over.
    spread: i32,
}

impl Topic {
    pub fn new(client: &Arc<Client>, name: &str) -> Result<Self, Error> {
        let name = c_string(name)?;
        // SAFETY: the client and the name are live; the name is copied.
        let handle =
            unsafe { sys::rd_kafka_topic_new(client.ptr(), name.as_ptr(), ptr::null_mut()) };
        if handle.is_null() {
            return Err(Error::last());
        }
        let handle = Owned(handle, sys::rd_kafka_topic_destroy);
        Ok(Self { handle, client: Arc::clone(client), spread: 1 })
    }

    /// Spreads records over this many partitions, even if the topic is given more.
    pub fn keyed_over(self, partitions: i32) -> Self {
        Self { spread: partitions.max(1), ..self }
    }

    /// Where Java's default partitioner would put this key.
    #[inline]
    pub fn partition_of(&self, key: &[u8]) -> i32 {
        if self.spread == 1 {
            return 0;
        }
        let (topic, none) = (self.handle.0, ptr::null_mut());
        let (key, length) = (key.as_ptr().cast(), key.len());
        // SAFETY: it reads the key alone, and divides by a number that is above zero.
        unsafe {
            sys::rd_kafka_msg_partitioner_murmur2(topic, key, length, self.spread, none, none)
        }
    }

    /// Goes round the partitions as `turn` rises.
    pub fn partition_in_turn(&self, turn: usize) -> i32 {
        // The remainder is below `spread`, so it fits.
        (turn % self.spread.unsigned_abs() as usize) as i32
    }

    /// Tells this topic from the client's others, for as long as the handle lives.
    #[inline]
    pub fn id(&self) -> usize {
        self.handle.0.addr()
    }

    pub fn name(&self) -> String {
        // SAFETY: the handle is live, and owns its name.
        unsafe { text(sys::rd_kafka_topic_name(self.handle.0)) }
    }

    /// Queues a copy of one record. Its delivery report carries `number`.
    #[inline]
    pub(super) fn produce(
        &self,
        (partition, number): (i32, usize),
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
        stamp: Stamp,
    ) -> Result<(), Error> {
        use sys::rd_kafka_vtype_t::*;
        use sys::rd_kafka_vu_s__bindgen_ty_1 as Field;
        let bytes = |bytes: Option<&[u8]>| Field {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: bytes.map_or(ptr::null_mut(), |bytes| bytes.as_ptr().cast_mut().cast()),
                size: bytes.map_or(0, <[u8]>::len),
            },
        };
        let mut headers = native_headers(headers);
        let field = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
        let millis = stamp.timestamp_millis.map_or(NOW, i64::from);
        let fields = [
            field(RD_KAFKA_VTYPE_RKT, Field { rkt: self.handle.0 }),
            field(RD_KAFKA_VTYPE_MSGFLAGS, Field { i: sys::RD_KAFKA_MSG_F_COPY }),
            field(RD_KAFKA_VTYPE_KEY, bytes(key)),
            field(RD_KAFKA_VTYPE_VALUE, bytes(value)),
            field(RD_KAFKA_VTYPE_HEADERS, Field { headers: headers.0 }),
            field(RD_KAFKA_VTYPE_TIMESTAMP, Field { i64_: millis }),
            field(RD_KAFKA_VTYPE_PARTITION, Field { i32_: partition }),
            field(RD_KAFKA_VTYPE_OPAQUE, Field { ptr: ptr::without_provenance_mut(number) }),
        ];
        // SAFETY: each field holds what its type says; the key and value are only read and copied.
        unsafe {
            let error = sys::rd_kafka_produceva(self.client.ptr(), fields.as_ptr(), fields.len());
            Error::check_owned(error)?;
        }
        // The queued record owns them now.
        headers.0 = ptr::null_mut();
        Ok(())
    }

    /// Queues a record for a producer that has no transactions.
    pub fn produce_plain(&self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.produce((self.partition_of(key), 0), Some(key), value, &[], Stamp::default())
    }
}

fn native_headers(headers: &[Header]) -> Owned<sys::rd_kafka_headers_t> {
    let mut list = Owned(ptr::null_mut(), sys::rd_kafka_headers_destroy);
    if headers.is_empty() {
        return list;
    }
    // SAFETY: names and values are copied, and no slice is longer than `isize::MAX`.
    unsafe {
        list.0 = sys::rd_kafka_headers_new(headers.len());
        for Header { name, value } in headers {
            let (value, length) =
                value.as_ref().map_or((ptr::null(), 0), |v| (v.as_ptr(), v.len()));
            let (name, name_length) = (name.as_ptr().cast(), name.len().cast_signed());
            sys::rd_kafka_header_add(list.0, name, name_length, value.cast(), length.cast_signed());
        }
    }
    list
}

/// A transactional call that times out is resumed, not repeated, by making it again.
impl Client {
    pub fn init_transactions(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Error::check_owned(sys::rd_kafka_init_transactions(self.ptr(), millis(timeout))) }
    }

    pub fn begin_transaction(&self) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Error::check_owned(sys::rd_kafka_begin_transaction(self.ptr())) }
    }

    pub fn commit_transaction(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Error::check_owned(sys::rd_kafka_commit_transaction(self.ptr(), millis(timeout))) }
    }

    pub fn abort_transaction(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the client is live, and the error is ours.
        unsafe { Error::check_owned(sys::rd_kafka_abort_transaction(self.ptr(), millis(timeout))) }
    }

    /// Whether the queue has emptied. If so, every delivery report has been taken in.
    pub fn flush(&self, timeout: Duration) -> bool {
        // SAFETY: the client is live.
        Code::from(unsafe { sys::rd_kafka_flush(self.ptr(), millis(timeout)) }) == Code::NoError
    }

    pub fn queued_records(&self) -> i32 {
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_outq_len(self.ptr()) }
    }

    /// The first batch that failed since [`Self::forget_deliveries`].
    pub fn rejection(&self) -> Option<Rejection> {
        self.handle.context().seen().rejection.clone()
    }

    /// A partition for which the reports since [`Self::forget_deliveries`] do not cover `sent`.
    pub fn shortfall(&self, sent: &Sent) -> Option<Shortfall> {
        sent.shortfall(&self.handle.context().seen().stored)
    }

    /// The offset after the last record that those reports have shown in this partition.
    pub fn stored_end(&self, topic: &Topic, partition: i32) -> Option<i64> {
        self.handle.context().seen().stored.end_offset((topic.id(), partition))
    }

    /// For each partition, what those reports do not cover yet.
    pub fn outstanding(&self, sent: &Sent) -> Vec<Amount> {
        sent.outstanding(&self.handle.context().seen().stored)
    }

    pub fn forget_deliveries(&self) {
        let mut seen = self.handle.context().seen();
        seen.rejection = None;
        seen.stored.clear();
    }

    /// librdkafka's fatal error, after which this producer cannot be used.
    pub fn fatal_error(&self) -> Option<Error> {
        self.handle.fatal_error().map(|(code, detail)| Error { code, detail })
    }
}
