//! Safe, blocking handles on librdkafka. All of the crate's Kafka `unsafe` is in this folder.
//!
//! The `rdkafka` crate's own producer, consumer and admin client poll in steps of 100 ms, which
//! every commit and every close would pay. Its consumer also needs a group, and does not say at
//! which offset a partition ended.

mod admin;
mod client;
mod consumer;
mod deliveries;
mod group;
mod login;
mod producer;
mod run;
mod sockets;

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt;
use std::time::Duration;

use rdkafka::bindings as sys;

pub(super) use admin::{
    ByTopic, ConfigResource, OffsetSpec, REQUEST_TIMEOUT, Submitted, TopicDescription,
};
pub(super) use client::{Client, Role};
pub(crate) use consumer::Message;
pub(super) use consumer::{Consumer, Fetched};
pub(super) use deliveries::{Rejection, Sent, Shortfall, TopicPartition};
pub(super) use group::Subscription;
pub(super) use producer::Topic;
pub(super) use rdkafka::types::RDKafkaErrorCode as Code;
pub(super) use run::Run;
pub(super) use sockets::Sockets;

/// An error as librdkafka or a broker gave it. Neither ever quotes a record.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub code: Code,
    pub detail: String,
}

impl Error {
    pub fn from_code(code: Code) -> Self {
        Self { code, detail: String::new() }
    }

    /// # Safety
    /// `detail` is null or a C string.
    unsafe fn check(code: sys::rd_kafka_resp_err_t, detail: *const c_char) -> Result<(), Self> {
        match Code::from(code) {
            Code::NoError => Ok(()),
            // SAFETY: the caller's promise.
            code => Err(Self { code, detail: unsafe { text(detail) } }),
        }
    }

    /// # Safety
    /// `error` is null or a live error object.
    unsafe fn check_borrowed(error: *const sys::rd_kafka_error_t) -> Result<(), Self> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { Self::check(sys::rd_kafka_error_code(error), sys::rd_kafka_error_string(error)) }
    }

    /// # Safety
    /// `error` is null or an error object that the caller owns, and gives up.
    unsafe fn check_owned(error: *mut sys::rd_kafka_error_t) -> Result<(), Self> {
        let error = Owned(error, sys::rd_kafka_error_destroy);
        // SAFETY: the caller's promise; the text is copied before the object is freed.
        unsafe { Self::check_borrowed(error.0) }
    }

    /// The error that this thread's last call left behind.
    fn last() -> Self {
        // SAFETY: reads a thread-local.
        Self::from_code(unsafe { sys::rd_kafka_last_error() }.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.trim_end_matches('.') {
            "" => self.code.fmt(f),
            detail => f.write_str(detail),
        }
    }
}

/// A librdkafka object, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: every `Owned` is made from a pointer that it alone owns, and its destructor.
            unsafe { (self.1)(self.0) }
        }
    }
}

impl Owned<sys::rd_kafka_queue_t> {
    /// The next event, if one comes within `timeout`.
    fn poll(&self, timeout: Duration) -> Option<Owned<sys::rd_kafka_event_t>> {
        // SAFETY: the queue is live, and the event is ours.
        let event = unsafe { sys::rd_kafka_queue_poll(self.0, millis(timeout)) };
        (!event.is_null()).then(|| Owned(event, sys::rd_kafka_event_destroy))
    }
}

impl Owned<sys::rd_kafka_event_t> {
    fn check(&self) -> Result<(), Error> {
        let event = self.0;
        // SAFETY: the event is live, and owns its error text.
        unsafe {
            Error::check(sys::rd_kafka_event_error(event), sys::rd_kafka_event_error_string(event))
        }
    }
}

// SAFETY: librdkafka's queues and topic handles are thread-safe.
unsafe impl Send for Owned<sys::rd_kafka_queue_t> {}
// SAFETY: as above.
unsafe impl Sync for Owned<sys::rd_kafka_queue_t> {}
// SAFETY: as above.
unsafe impl Send for Owned<sys::rd_kafka_topic_t> {}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| Error {
        code: Code::InvalidArgument,
        detail: "a name or setting holds a NUL character".to_owned(),
    })
}

fn millis(duration: Duration) -> c_int {
    c_int::try_from(duration.as_millis()).unwrap_or(c_int::MAX)
}
