//! A librdkafka client instance, and the thread that polls its events.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{io, ptr, slice};

use openssl::x509::X509VerifyResult;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaType;
use rdkafka::{ClientConfig, ClientContext};

use super::deliveries::{Rejection, Stored, note_delivery};
use super::login::Login;
use super::sockets::Sockets;
use super::{Code, Error, Owned, millis, sys, text};
use crate::kafka::tokens::Tokens;
use crate::model::Fault;
use crate::runtime::{lock, spawn};

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Producer,
    Consumer,
}

pub(crate) struct Client {
    listener: Option<JoinHandle<()>>,
    // Declared before `handle`, as a queue must be freed before its client.
    events: Arc<Owned<sys::rd_kafka_queue_t>>,
    pub(super) handle: rdkafka::client::Client<Reports>,
}

/// What a client has reported outside of any call.
#[derive(Default)]
pub(super) struct Reports {
    closing: AtomicBool,
    sockets_closed: AtomicU64,
    errors: AtomicU64,
    seen: Mutex<Seen>,
    /// Why a broker's certificate last failed verification.
    certificate_fault: Mutex<Option<&'static str>>,
    login: Arc<Login>,
    sockets: Arc<Sockets>,
}

#[derive(Default)]
pub(super) struct Seen {
    connection_error: Option<Error>,
    refreshed_at: Option<Instant>,
    lists_produce: bool,
    lists_transactions: bool,
    /// Whether a broker's list of the requests that it takes has been read to its end.
    has_listed_requests: bool,
    pub rejection: Option<Rejection>,
    pub stored: Stored,
}

impl ClientContext for Reports {}

impl Client {
    pub fn new(
        role: Role,
        settings: &BTreeMap<&'static str, String>,
        tokens: Option<Arc<Tokens>>,
        sockets: Arc<Sockets>,
    ) -> Result<Self, Error> {
        // If librdkafka used it first, OpenSSL would free its state at exit, under running threads.
        openssl::init();
        let mut config = ClientConfig::new();
        for (&name, value) in settings {
            config.set(name, value);
        }
        let debugs = settings.contains_key("debug");
        config.set_log_level(if debugs { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info });
        let native = config.create_native_config().map_err(refused)?;
        let (kind, events) = match role {
            Role::Producer => (RDKafkaType::RD_KAFKA_PRODUCER, sys::RD_KAFKA_EVENT_DR),
            Role::Consumer => (RDKafkaType::RD_KAFKA_CONSUMER, sys::RD_KAFKA_EVENT_REBALANCE),
        };
        let wanted = sys::RD_KAFKA_EVENT_ERROR | sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH;
        // SAFETY: the configuration is live, and not yet shared.
        unsafe {
            sys::rd_kafka_conf_set_events(native.ptr(), events | wanted);
            sys::rd_kafka_conf_set_connect_cb(native.ptr(), Some(connect_socket));
            sys::rd_kafka_conf_set_closesocket_cb(native.ptr(), Some(close_socket));
            sys::rd_kafka_conf_set_ssl_cert_verify_cb(native.ptr(), Some(on_certificate_verified));
        }
        let reports =
            Reports { login: Arc::new(Login::new(tokens)), sockets, ..Reports::default() };
        let handle =
            rdkafka::client::Client::new(&config, native, kind, reports).map_err(refused)?;
        // SAFETY: the client is live, and outlives the queue.
        let events = unsafe { sys::rd_kafka_queue_get_main(handle.native_ptr()) };
        let events = Arc::new(Owned(events, sys::rd_kafka_queue_destroy));
        let (queue, reports) = (Arc::clone(&events), Arc::clone(handle.context()));
        // SAFETY: only the listener leads to a use of it, and `drop` detaches it.
        unsafe { reports.login.attach(handle.native_ptr()) };
        let listener = spawn("kafka-events", move || reports.listen(&queue));
        let code = Code::CriticalSystemResource;
        let listener = listener.map_err(|error| Error { code, detail: error.to_string() })?;
        Ok(Self { listener: Some(listener), events, handle })
    }

    pub(super) fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.handle.native_ptr()
    }

    pub(super) fn new_queue(&self) -> Owned<sys::rd_kafka_queue_t> {
        // SAFETY: the client is live.
        Owned(unsafe { sys::rd_kafka_queue_new(self.ptr()) }, sys::rd_kafka_queue_destroy)
    }

    /// Rises before any request is sent again on a new connection.
    pub fn sockets_closed(&self) -> u64 {
        self.handle.context().sockets_closed.load(Ordering::SeqCst)
    }

    /// Rises while connections are failing.
    pub fn failures(&self) -> u64 {
        self.sockets_closed() + self.handle.context().errors.load(Ordering::SeqCst)
    }

    /// Asks any live broker for fresh metadata, without waiting for the answer.
    pub(super) fn refresh_brokers(&self) {
        let mut seen = self.handle.context().seen();
        if seen.refreshed_at.is_some_and(|at| at.elapsed() < REFRESH_INTERVAL) {
            return;
        }
        seen.refreshed_at = Some(Instant::now());
        drop(seen);
        // A request for only the topics that the client knows would create those that are gone.
        let (all_topics, mut metadata) = (1, ptr::null());
        // SAFETY: the client is live, and what it gives is ours to free.
        unsafe {
            sys::rd_kafka_metadata(self.ptr(), all_topics, ptr::null_mut(), &mut metadata, 0);
            if !metadata.is_null() {
                sys::rd_kafka_metadata_destroy(metadata);
            }
        }
    }

    /// The `host:port` of each broker, if one answers in time. For a client that knows no topic.
    pub fn broker_addresses(&self, timeout: Duration) -> Option<Vec<String>> {
        let (all_topics, mut answer) = (0, ptr::null());
        // SAFETY: the client is live, and what it gives is ours to free, after its text is copied.
        unsafe {
            let timeout = millis(timeout);
            sys::rd_kafka_metadata(self.ptr(), all_topics, ptr::null_mut(), &mut answer, timeout);
            let metadata = answer.as_ref()?;
            let brokers = match usize::try_from(metadata.broker_cnt) {
                Ok(count @ 1..) => slice::from_raw_parts(metadata.brokers, count),
                _ => &[],
            };
            let addresses = brokers.iter().map(|it| format!("{}:{}", text(it.host), it.port));
            let addresses = addresses.collect();
            sys::rd_kafka_metadata_destroy(answer);
            Some(addresses)
        }
    }

    /// Whether the brokers take a transaction's requests. Only a client with `debug=feature` learns
    /// that, a moment after it has connected.
    pub fn has_transactions(&self) -> Option<bool> {
        let seen = self.handle.context().seen();
        seen.has_listed_requests.then_some(seen.lists_transactions)
    }

    /// The last thing that went wrong with a connection.
    pub fn connection_error(&self) -> Option<Error> {
        self.handle.context().seen().connection_error.clone()
    }

    pub fn token_fault(&self) -> Option<Fault> {
        self.handle.context().login.token_fault()
    }

    pub fn certificate_fault(&self) -> Option<&'static str> {
        *lock(&self.handle.context().certificate_fault)
    }

    /// Called once the cluster has answered, so that an old error does not explain a new stall.
    pub fn forget_connection_error(&self) {
        self.handle.context().seen().connection_error = None;
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.handle.context().login.detach();
        self.handle.context().closing.store(true, Ordering::SeqCst);
        // SAFETY: the queue is live.
        unsafe { sys::rd_kafka_queue_yield(self.events.0) };
        if let Some(listener) = self.listener.take() {
            let _ = listener.join();
        }
    }
}

impl Reports {
    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        lock(&self.seen)
    }

    fn listen(&self, queue: &Owned<sys::rd_kafka_queue_t>) {
        while !self.closing.load(Ordering::SeqCst) {
            if let Some(event) = queue.poll(Duration::from_secs(10)) {
                self.handle(&event);
            }
        }
    }

    fn handle(&self, event: &Owned<sys::rd_kafka_event_t>) {
        // SAFETY: the event is live, and each accessor is used on the type of event that it is for.
        unsafe {
            match sys::rd_kafka_event_type(event.0) {
                sys::RD_KAFKA_EVENT_DR => {
                    let mut seen = self.seen();
                    if Code::from(sys::rd_kafka_event_error(event.0)) == Code::NoError {
                        note_delivery(event.0, &mut seen.stored);
                    } else if seen.rejection.is_none() {
                        seen.rejection = Rejection::of(event.0);
                    }
                }
                sys::RD_KAFKA_EVENT_ERROR => {
                    let Err(error) = event.check() else { return };
                    tracing::debug!(target: "librdkafka", "{error}");
                    self.errors.fetch_add(1, Ordering::SeqCst);
                    // `AllBrokersDown` only sums up earlier errors, which give the cause.
                    if error.code != Code::AllBrokersDown {
                        self.seen().connection_error = Some(error);
                    }
                }
                sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => self.login.refresh_token(),
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                    sys::rd_kafka_event_log(event.0, &mut facility, &mut line, &mut level);
                    let (facility, line) = (text(facility), text(line));
                    tracing::debug!(target: "librdkafka", "{facility} {line}");
                    // A peer that hangs up, as on a wrong security.protocol, is only logged.
                    if facility == "FAIL" {
                        let detail = line.split_once("]: ").map_or(&*line, |(_, rest)| rest).into();
                        let error = Error { code: Code::BrokerTransportFailure, detail };
                        self.seen().connection_error.get_or_insert(error);
                    } else if facility == "APIVERSION" {
                        self.seen().note_request_list(&line);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Seen {
    /// The log has a line for each request, in the order of their keys, and then one for each
    /// feature. A list counts only from its first line, as the log may have begun in its midst.
    fn note_request_list(&mut self, line: &str) {
        self.lists_produce |= line.contains("ApiKey Produce ");
        self.lists_transactions |= line.contains("ApiKey EndTxn ");
        self.has_listed_requests |= self.lists_produce && line.contains("abling feature ");
    }
}

/// Connects as librdkafka would, and notes where to.
unsafe extern "C" fn connect_socket(
    socket: c_int,
    address: *const libc::sockaddr,
    address_size: c_int,
    name: *const c_char,
    opaque: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka gives a socket, an address of that size and a string. `rdkafka` made the
    // client's context the opaque pointer, and frees it only after the client.
    unsafe {
        (*opaque.cast::<Reports>()).sockets.opened(socket, &text(name));
        if libc::connect(socket, address, address_size.cast_unsigned()) == 0 {
            return 0;
        }
    }
    io::Error::last_os_error().raw_os_error().filter(|&code| code != libc::EINPROGRESS).unwrap_or(0)
}

unsafe extern "C" fn close_socket(socket: c_int, opaque: *mut c_void) -> c_int {
    // SAFETY: librdkafka hands over the socket for closing. `rdkafka` made the client's context
    // the opaque pointer, and frees it only after the client.
    unsafe {
        let reports = &*opaque.cast::<Reports>();
        reports.sockets.closing(socket);
        drop(OwnedFd::from_raw_fd(socket));
        reports.sockets_closed.fetch_add(1, Ordering::SeqCst);
    }
    0
}

/// Passes on OpenSSL's verdict on a certificate, and records the reason, which librdkafka drops.
unsafe extern "C" fn on_certificate_verified(
    _client: *mut sys::rd_kafka_t,
    _broker_name: *const c_char,
    _broker_id: i32,
    verdict: *mut c_int,
    _depth: c_int,
    _certificate: *const c_char,
    _certificate_size: usize,
    _detail: *mut c_char,
    _detail_size: usize,
    opaque: *mut c_void,
) -> c_int {
    // SAFETY: `verdict` points to OpenSSL's result. `rdkafka` made the client's context the
    // opaque pointer, and frees it only after the client.
    let (verdict, reports) =
        unsafe { (X509VerifyResult::from_raw(*verdict), &*opaque.cast::<Reports>()) };
    if verdict != X509VerifyResult::OK {
        *lock(&reports.certificate_fault) = Some(verdict.error_string());
    }
    (verdict == X509VerifyResult::OK).into()
}

/// The `rdkafka` crate's own text for a refused setting quotes its value, which may be a password.
fn refused(error: KafkaError) -> Error {
    let detail = match error {
        KafkaError::ClientConfig(_, _, name, _) => format!("the value of {name} is refused"),
        KafkaError::ClientCreation(cause) => cause,
        _ => "a setting holds a NUL character".to_owned(),
    };
    Error { code: Code::InvalidArgument, detail }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    unsafe extern "C" {
        fn OPENSSL_atexit(on_cleanup: unsafe extern "C" fn() -> !) -> c_int;
    }

    /// Its first use decides that, so the test runs itself again in a process of its own.
    #[test]
    fn openssl_is_not_cleaned_up_at_exit() {
        const IS_ALONE: &str = "TEST_IS_ALONE";
        if std::env::var_os(IS_ALONE).is_some() {
            Client::new(Role::Producer, &BTreeMap::new(), None, Arc::default())
                .map(drop)
                .ok()
                .unwrap();
            // SAFETY: it only stores the function.
            assert_eq!(unsafe { OPENSSL_atexit(libc::abort) }, 1);
            return;
        }
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone.arg("openssl_is_not_cleaned_up").env(IS_ALONE, "1").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
        assert!(output.status.success(), "{}", output.status);
    }
}
