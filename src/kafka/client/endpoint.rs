//! Where the cluster is, and the settings that each kind of client starts with.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::event_hubs;
use crate::config::{ClientSettings, KafkaConfig, Security, TokenSource};
use crate::kafka::ffi::{self, Role, Sockets};
use crate::kafka::tokens::Tokens;
use crate::model::{Fault, Halt};
use crate::runtime::{OnDemand, StopHandle, lock};

type Settings = BTreeMap<&'static str, String>;

/// How long a wait may go without progress before it is given up.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a request waits for a broker that has frozen, as in librdkafka's other clients.
const SOCKET_TIMEOUT_MILLIS: u64 = 60_000;
const QUEUE_BYTES_MIN: usize = 4 << 20;
const QUEUE_BYTES_MAX: usize = 26 << 20;
/// Enough for the requests in flight, and for the next to be ready behind them.
const QUEUE_BATCHES: usize = 8;
const QUEUE_BYTES_PER_PARTITION: usize = 80 << 10;

/// Just under a topic's default limit, as librdkafka sends a partition one batch per round trip.
pub(super) const BATCH_BYTES_DEFAULT: usize = 1_000_000;
/// Where a round trip costs next to nothing, batches that the processor's cache holds go faster.
const BATCH_BYTES_NEARBY: usize = 500_000;
/// Where round trips limit the rate. A topic's limit is on the compressed batch, and records nearly
/// always shrink by half. If they do not, one refusal halves it.
const BATCH_BYTES_DISTANT: usize = 2_000_000;
pub(super) const NEARBY: Duration = Duration::from_millis(2);
const DISTANT: Duration = Duration::from_millis(10);
/// The most that librdkafka allows.
const LINGER_MAX: Duration = Duration::from_secs(900);

const CONNECTION_DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "rowferry"),
    ("allow.auto.create.topics", "false"),
    ("enable.metrics.push", "false"),
    ("socket.keepalive.enable", "true"),
    // Half of this passes between a client's first connection and its second.
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("retry.backoff.ms", "5"),
    // Topics are awaited before they are used, so one that is unknown for this long is gone.
    ("topic.metadata.propagation.max.ms", "5000"),
];

const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("compression.codec", "lz4"),
    // Just under a broker's limit on a request, so that the topic's limit is the one to raise.
    ("message.max.bytes", "100000000"),
];

const CONSUMER_DEFAULTS: &[(&str, &str)] = &[
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("check.crcs", "true"),
    ("fetch.error.backoff.ms", "50"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "20000"),
];

const MEMBER_DEFAULTS: &[(&str, &str)] = &[
    // Under an eager assignor, every member hears of a rebalance as soon as it begins.
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "range"),
    // A member learns of a rebalance from a heartbeat, so this adds to the time of a failover.
    ("heartbeat.interval.ms", "500"),
    ("enable.auto.commit", "false"),
];

/// A cluster's address and settings, from which clients are made.
pub(crate) struct Endpoint {
    pub(super) settings: ClientSettings,
    tokens: Option<Arc<Tokens>>,
    /// Of all its own clients, and of the one that it shares with other endpoints.
    pub(super) sockets: Arc<Sockets>,
    pub(super) shared_sockets: Mutex<Arc<Sockets>>,
    /// Whether a thread is looking for brokers that have departed.
    pub(super) is_looking: AtomicBool,
    pub(super) is_event_hubs: bool,
    pub stop: StopHandle,
    pub stall_timeout: Duration,
    /// Whether a transaction's records wait for a silent broker until they expire. The source
    /// then keeps its connection and its place through an outage.
    pub waits_out_stalls: bool,
    /// It decides the size of batches, so it is set before a producer is made.
    pub round_trip: Mutex<Duration>,
    /// How many replicas the state topic has, once that is known.
    pub state_replicas: AtomicI32,
}

/// One client of the cluster. Clones share its connections.
#[derive(Clone)]
pub(crate) struct Client {
    pub native: Arc<ffi::Client>,
    pub endpoint: Arc<Endpoint>,
}

/// A client for admin requests that is there only while they are made. Clones share it.
#[derive(Clone)]
pub(crate) struct Admin {
    pub endpoint: Arc<Endpoint>,
    client: OnDemand<Client>,
}

impl Admin {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), client: OnDemand::default() }
    }

    pub fn client(&self) -> Result<Client, Fault> {
        self.client.get_or_make(|| self.endpoint.admin())
    }
}

/// What a consumer is for.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// Fetches with almost no wait, so that it learns at once that it is at the end.
    ToEnd,
    /// The same, but is given the records of open and aborted transactions too.
    Uncommitted,
    /// Waits for new records.
    Following,
    /// Waits for new records, and rewinds to the earliest when its offset is out of range.
    Rewinding,
}

impl Endpoint {
    pub fn new(
        kafka: &KafkaConfig,
        overrides: &ClientSettings,
        stop: &StopHandle,
    ) -> Result<Self, Halt> {
        // Whoever read the settings has shown their warnings.
        let mut settings = kafka.settings(&mut Vec::new())?.overridden_by(overrides)?;
        let is_event_hubs = event_hubs::is_named_in(&settings);
        if is_event_hubs {
            event_hubs::add_defaults(&mut settings);
        }
        let tokens = settings.token_source.clone().map(Tokens::new).map(Arc::new);
        Ok(Self {
            settings,
            tokens,
            sockets: Arc::default(),
            shared_sockets: Mutex::default(),
            is_looking: AtomicBool::new(false),
            is_event_hubs,
            stop: stop.clone(),
            stall_timeout: STALL_TIMEOUT,
            waits_out_stalls: false,
            round_trip: Mutex::new(NEARBY),
            state_replicas: AtomicI32::new(0),
        })
    }

    pub fn address(&self) -> &str {
        self.settings.connection.get("bootstrap.servers").map_or("", String::as_str)
    }

    pub fn security(&self) -> &Security {
        &self.settings.security
    }

    pub(super) fn logs_in_by_iam(&self) -> bool {
        matches!(self.settings.token_source, Some(TokenSource::Iam(_)))
    }

    /// `transaction.timeout.ms`, if the user has set it.
    pub fn transaction_timeout_millis(&self) -> Option<u64> {
        self.producer_number("transaction.timeout.ms")
    }

    pub(super) fn queue_bytes(&self) -> QueueBytes {
        let kibibytes = self.producer_number::<usize>("queue.buffering.max.kbytes");
        let least = self
            .batch_bytes()
            .saturating_mul(QUEUE_BATCHES)
            .clamp(QUEUE_BYTES_MIN, QUEUE_BYTES_MAX);
        let chosen = kibibytes.map(|kibibytes| kibibytes.saturating_mul(1024));
        QueueBytes { least: chosen.unwrap_or(least), most: chosen.unwrap_or(QUEUE_BYTES_MAX) }
    }

    pub fn batch_bytes(&self) -> usize {
        let is_compressed =
            self.settings.producer.get("compression.codec").is_none_or(|it| it != "none");
        let usual = match *lock(&self.round_trip) {
            short if short < NEARBY => BATCH_BYTES_NEARBY,
            long if long >= DISTANT && is_compressed && !self.is_event_hubs => BATCH_BYTES_DISTANT,
            _ => BATCH_BYTES_DEFAULT,
        };
        let request_bytes = self.producer_number("message.max.bytes").unwrap_or(usize::MAX);
        self.producer_number("batch.size").unwrap_or(usual).min(request_bytes)
    }

    fn producer_number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.settings.producer.get(name)?.parse().ok()
    }

    /// A client for admin requests alone.
    pub fn admin(self: &Arc<Self>) -> Result<Client, Fault> {
        // librdkafka tells which requests a broker takes only in this part of its log.
        self.client(Role::Producer, owned(&[("debug", "feature")]))
    }

    pub fn consumer(self: &Arc<Self>, reading: Reading) -> Result<Client, Fault> {
        self.consumer_with(reading, &self.sockets)
    }

    pub(super) fn consumer_with(
        self: &Arc<Self>,
        reading: Reading,
        sockets: &Arc<Sockets>,
    ) -> Result<Client, Fault> {
        let mut settings = owned(CONSUMER_DEFAULTS);
        settings.extend(owned(match reading {
            Reading::ToEnd => &[("fetch.wait.max.ms", "2")],
            Reading::Uncommitted => {
                &[("fetch.wait.max.ms", "5"), ("isolation.level", "read_uncommitted")]
            }
            Reading::Following => &[],
            Reading::Rewinding => &[("auto.offset.reset", "earliest")],
        }));
        self.client_with(Role::Consumer, settings, sockets)
    }

    /// A client that can join `group`.
    pub fn member(
        self: &Arc<Self>,
        group: &str,
        client_id: &str,
        session_timeout: Duration,
    ) -> Result<Client, Fault> {
        let mut settings = owned(MEMBER_DEFAULTS);
        settings.extend([
            ("group.id", group.to_owned()),
            ("client.id", client_id.to_owned()),
            ("session.timeout.ms", session_timeout.as_millis().to_string()),
            ("max.poll.interval.ms", session_timeout.max(STALL_TIMEOUT).as_millis().to_string()),
        ]);
        self.client(Role::Consumer, settings)
    }

    pub fn plain_producer(self: &Arc<Self>) -> Result<Client, Fault> {
        let mut settings = self.producer_settings();
        settings.remove("transaction.timeout.ms");
        // No batch can then overtake one that was refused: see `first_batches`.
        settings.insert("max.in.flight", "1".to_owned());
        self.client(Role::Producer, settings)
    }

    pub fn transactional_producer(
        self: &Arc<Self>,
        id: &str,
        timeout_millis: u64,
    ) -> Result<Client, Fault> {
        let mut settings = self.producer_settings();
        settings.insert("transactional.id", id.to_owned());
        settings.insert("transaction.timeout.ms", timeout_millis.to_string());
        // Or librdkafka waits for a frozen broker all transaction long, even with a new leader.
        let request = self.producer_number::<u64>("request.timeout.ms").unwrap_or_default();
        let silence = (2 * request).clamp(SOCKET_TIMEOUT_MILLIS, 5 * SOCKET_TIMEOUT_MILLIS);
        if silence < timeout_millis {
            settings.insert("socket.timeout.ms", silence.to_string());
        }
        // Java lets a delivery outlast its transaction, and librdkafka refuses to start.
        let delivery = self.producer_number("message.timeout.ms").unwrap_or(u64::MAX);
        let delivery = Duration::from_millis(delivery.min(timeout_millis));
        settings.insert("message.timeout.ms", delivery.as_millis().to_string());
        // A batch is to leave only when it is full or flushed, which `first_batches` relies on.
        settings.insert("linger.ms", LINGER_MAX.min(delivery / 2).as_millis().to_string());
        self.client(Role::Producer, settings)
    }

    fn producer_settings(&self) -> Settings {
        let mut settings = owned(PRODUCER_DEFAULTS);
        settings.extend(self.settings.producer.clone());
        settings.insert("batch.size", self.batch_bytes().to_string());
        // The producer bounds its queue itself, as librdkafka's bound rejects any larger record.
        settings.insert("queue.buffering.max.kbytes", i32::MAX.to_string());
        settings.insert("queue.buffering.max.messages", "0".to_owned());
        settings
    }

    fn client(self: &Arc<Self>, role: Role, own: Settings) -> Result<Client, Fault> {
        self.client_with(role, own, &self.sockets)
    }

    fn client_with(
        self: &Arc<Self>,
        role: Role,
        own: Settings,
        sockets: &Arc<Sockets>,
    ) -> Result<Client, Fault> {
        let mut settings = owned(CONNECTION_DEFAULTS);
        // The user's first backoff may be longer than our default maximum.
        if self.settings.connection.contains_key("reconnect.backoff.ms") {
            settings.remove("reconnect.backoff.max.ms");
        }
        settings.extend(self.settings.connection.clone());
        settings.extend(own);
        let (tokens, sockets) = (self.tokens.clone(), Arc::clone(sockets));
        let native = ffi::Client::new(role, &settings, tokens, sockets).map_err(|error| {
            let cause = format!("the Kafka client cannot start: {error}");
            Halt::bad_config(cause, "correct the Kafka client settings")
        })?;
        Ok(Client { native: Arc::new(native), endpoint: Arc::clone(self) })
    }
}

/// How much a producer may have queued.
#[derive(Clone, Copy)]
pub(super) struct QueueBytes {
    least: usize,
    most: usize,
}

impl QueueBytes {
    /// Emptying the queue costs a request for each partition, so many partitions get more room.
    #[inline]
    pub fn max_for(self, partitions: usize) -> usize {
        partitions.saturating_mul(QUEUE_BYTES_PER_PARTITION).clamp(self.least, self.most)
    }
}

fn owned(pairs: &[(&'static str, &str)]) -> Settings {
    pairs.iter().map(|&(name, value)| (name, value.to_owned())).collect()
}
