//! Queues small records many at a time, as librdkafka then takes its locks and reads its clocks
//! once for them all. One at a time, those are half of what it costs to queue a record.

use std::marker::PhantomData;
use std::ptr;

use super::{Code, Error, Topic, sys};
use crate::model::{Header, Stamp};

/// Few enough that the first batch can leave while the rest are being queued.
const RECORDS_MAX: usize = 256;
/// No limit that librdkafka allows refuses a record of this size, so none has to be told from the
/// others of its run. Larger ones would gain little.
const RECORD_BYTES_MAX: usize = 900;

/// Records of one topic, which [`Run::queue`] hands to librdkafka.
pub(crate) struct Run<'a> {
    pub topic: &'a Topic,
    messages: Vec<sys::rd_kafka_message_t>,
    keys_and_values: PhantomData<&'a [u8]>,
}

impl<'a> Run<'a> {
    pub fn new(topic: &'a Topic) -> Self {
        Self { topic, messages: Vec::new(), keys_and_values: PhantomData }
    }

    /// Adds one record, or queues it behind the others. Its delivery report carries `number`.
    #[inline]
    pub fn add(
        &mut self,
        (partition, number): (i32, usize),
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: &[Header],
        stamp: Stamp,
    ) -> Result<(), Error> {
        let [(key_start, key_len), (payload, len)] = [key, value].map(|bytes| match bytes {
            Some(bytes) => (bytes.as_ptr().cast_mut().cast(), bytes.len()),
            None => (ptr::null_mut(), 0),
        });
        // The call for many takes neither headers nor a timestamp.
        if key_len + len > RECORD_BYTES_MAX
            || !headers.is_empty()
            || stamp.timestamp_millis.is_some()
        {
            self.queue()?;
            return self.topic.produce((partition, number), key, value, headers, stamp);
        }
        self.messages.push(sys::rd_kafka_message_t {
            err: sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition,
            payload,
            len,
            key: key_start,
            key_len,
            offset: 0,
            _private: ptr::without_provenance_mut(number),
        });
        if self.messages.len() == RECORDS_MAX { self.queue() } else { Ok(()) }
    }

    /// Queues a copy of each record, and empties the run. After an error only some may be queued.
    pub fn queue(&mut self) -> Result<(), Error> {
        // Given several partitions at once, librdkafka would add its placeholder for those that
        // it has not heard of yet to the transaction. The sort is stable.
        self.messages.sort_by_key(|message| message.partition);
        for same in self.messages.chunk_by_mut(|a, b| a.partition == b.partition) {
            let (topic, partition, count) = (self.topic.handle.0, same[0].partition, same.len());
            // SAFETY: the keys and values outlive the run, and are only read and copied. The
            // count is at most `RECORDS_MAX`.
            unsafe {
                let flags = sys::RD_KAFKA_MSG_F_COPY;
                sys::rd_kafka_produce_batch(topic, partition, flags, same.as_mut_ptr(), count as _);
            }
        }
        let mut codes = self.messages.drain(..).map(|message| Code::from(message.err));
        codes.find(|&code| code != Code::NoError).map(Error::from_code).map_or(Ok(()), Err)
    }
}
