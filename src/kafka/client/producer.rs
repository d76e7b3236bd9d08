//! The transactional producer, and the rules for what may follow a failure.
//!
//! ```text
//! Idle ── produce ──▶ Open ── commit ──▶ Idle
//!                      ├── a send fails ──▶ Failed ── abort ──▶ Idle
//!                      └── fenced, expired, or a commit or abort in doubt ──▶ Fatal
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::endpoint::{BATCH_BYTES_DEFAULT, Client, Endpoint, QueueBytes};
use super::faults::{is_not_ready, is_unknown_topic};
use super::first_batches::FirstBatches;
use super::wait::{SLICE, Wait};
use crate::kafka::ffi::{Code, ConfigResource, Error, Run, Sent, Shortfall, Topic};
use crate::model::{Fault, Halt, HaltCode, Header, Stamp};
use crate::runtime::Scale;

const TRANSACTION_TIMEOUT_MILLIS: u64 = 600_000;
/// Java's default, for a cluster that refuses ours and does not tell its ceiling.
const MODEST_TRANSACTION_TIMEOUT_MILLIS: u64 = 60_000;
/// A commit takes milliseconds, and giving one up costs only a new start, whose fence settles it.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);
const DIAGNOSIS_INTERVAL: Duration = Duration::from_secs(3);
const FULL_BATCHES_WAIT_MAX: Duration = Duration::from_secs(1);
const QUEUE_POLL: Duration = Duration::from_micros(500);
/// What librdkafka keeps for each queued record, beside its bytes.
const RECORD_OVERHEAD_BYTES: usize = 200;
/// The most that the lengths of a header's name and value take up.
const HEADER_OVERHEAD_BYTES: usize = 10;

pub(crate) struct Producer {
    pub client: Client,
    /// The one that the brokers have agreed to.
    pub transaction_timeout: Duration,
    /// How long the coordinator takes to answer a commit, when nothing else holds it up.
    pub round_trip: Option<Duration>,
    phase: Phase,
    /// What has been queued, and has not been seen to leave.
    queued_bytes: usize,
    /// Since the queue was last empty: of headers, which no report counts, and of stored values.
    header_bytes: usize,
    put_bytes: usize,
    queue_bytes: QueueBytes,
    pub queue_scale: Scale,
    batch_bytes: usize,
    first_batches: FirstBatches,
    sent: Sent,
    /// Records without a key fill a batch for one partition, and then move on to the next.
    keyless_bytes: usize,
    /// Each topic that has been opened, by name.
    topics: BTreeMap<String, OpenTopic>,
}

struct OpenTopic {
    id: usize,
    if_deleted: Halt,
}

enum Phase {
    Idle,
    Open,
    Failed(Fault),
    Fatal(Fault),
}

impl Producer {
    /// Fences every earlier producer with this id, which ends its open transaction.
    /// `topic` is any that we may describe.
    pub fn fence(endpoint: &Arc<Endpoint>, id: &str, topic: &str) -> Result<Self, Fault> {
        let goal = format!("fence transactional id {id}");
        let chosen = endpoint.transaction_timeout_millis();
        let start = |timeout_millis| -> Result<Client, Fault> {
            let client = endpoint.transactional_producer(id, timeout_millis)?;
            // With no broker connected, the search for the coordinator first sleeps for 500 ms.
            client.describe_one(topic)?;
            Ok(client)
        };
        let mut millis = chosen.unwrap_or(TRANSACTION_TIMEOUT_MILLIS);
        let mut client = start(millis)?;
        let mut outcome = initialize(&client, &goal)?;
        let too_long = outcome.as_ref().is_err_and(|e| e.code == Code::InvalidTransactionTimeout);
        if too_long && chosen.is_none() {
            let ceiling = client.setting(ConfigResource::AnyBroker, "transaction.max.timeout.ms");
            let ceiling = ceiling.ok().flatten().and_then(|millis| millis.parse().ok());
            millis = ceiling.unwrap_or(MODEST_TRANSACTION_TIMEOUT_MILLIS);
            tracing::info!(
                "using transaction.timeout.ms={millis}, as the brokers refuse the default"
            );
            client = start(millis)?;
            outcome = initialize(&client, &goal)?;
        }
        outcome.map_err(|error| client.fault(&goal, &error))?;
        Ok(Self {
            client,
            transaction_timeout: Duration::from_millis(millis),
            round_trip: None,
            phase: Phase::Idle,
            queued_bytes: 0,
            header_bytes: 0,
            put_bytes: 0,
            queue_bytes: endpoint.queue_bytes(),
            queue_scale: Scale::default(),
            batch_bytes: endpoint.batch_bytes(),
            first_batches: FirstBatches::new(endpoint.batch_bytes()),
            sent: Sent::default(),
            keyless_bytes: 0,
            topics: BTreeMap::new(),
        })
    }

    pub fn open(&mut self, name: &str, if_deleted: Halt) -> Result<Topic, Fault> {
        let goal = format!("open topic {name}");
        let topic = Topic::new(&self.client.native, name).map_err(self.client.failed_to(&goal))?;
        self.topics.insert(name.to_owned(), OpenTopic { id: topic.id(), if_deleted });
        Ok(topic)
    }

    pub fn written_partitions(&self) -> usize {
        self.sent.partitions()
    }

    /// Fails unless records can be added.
    pub fn check_usable(&self) -> Result<(), Fault> {
        match &self.phase {
            Phase::Idle | Phase::Open => Ok(()),
            Phase::Failed(fault) | Phase::Fatal(fault) => Err(fault.clone()),
        }
    }

    /// Adds a record to the transaction, which it begins if none is open.
    pub fn produce(
        &mut self,
        topic: &Topic,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
        stamp: Stamp,
    ) -> Result<(), Fault> {
        let mut run = Run::new(topic);
        self.produce_in(&mut run, key, value, headers, stamp)?;
        self.queue(&mut run)
    }

    /// The same for one of a run of records, which [`Self::queue`] must end. Without that, the
    /// transaction has records that are never shown to be stored, and cannot commit.
    #[inline]
    pub fn produce_in<'a>(
        &mut self,
        run: &mut Run<'a>,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: &[Header],
        stamp: Stamp,
    ) -> Result<(), Fault> {
        let topic = run.topic;
        if !matches!(self.phase, Phase::Open) {
            self.begin()?;
        }
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let header_bytes = headers.iter().map(|h| h.name.len() + length(h.value.as_deref()));
        let payload_bytes = length(key) + length(value);
        let size_bytes = payload_bytes + header_bytes.sum::<usize>();
        let partition = stamp.partition.unwrap_or_else(|| match key {
            Some(key) => topic.partition_of(key),
            None => {
                let turn = self.keyless_bytes / self.batch_bytes;
                self.keyless_bytes += size_bytes;
                topic.partition_in_turn(turn)
            }
        });
        let place = (topic.id(), partition);
        let room_bytes = size_bytes + RECORD_OVERHEAD_BYTES + headers.len() * HEADER_OVERHEAD_BYTES;
        let queue_bytes = self.queue_scale.of(self.queue_bytes.max_for(self.sent.partitions()));
        if self.queued_bytes + size_bytes > queue_bytes {
            self.queue(run)?;
            self.make_room(queue_bytes.saturating_sub(size_bytes))?;
        }
        if !self.first_batches.admit(place, room_bytes) {
            self.queue(run)?;
            self.flush()?;
        }
        self.queued_bytes += room_bytes;
        self.header_bytes += room_bytes - payload_bytes - RECORD_OVERHEAD_BYTES;
        let number = self.sent.number(place, payload_bytes);
        let added = run.add((partition, number), key, value, headers, stamp);
        added.map_err(|error| self.refused(topic, size_bytes, &error))
    }

    pub fn queue(&mut self, run: &mut Run<'_>) -> Result<(), Fault> {
        run.queue().map_err(|error| self.failed_to_queue(run.topic, &error))
    }

    /// Adds a stored value. Those may be compressed already, and a start that writes them cannot
    /// try again with smaller batches, so they are kept within a topic's default limit as they are.
    pub fn put(&mut self, topic: &Topic, key: &str, value: Option<&[u8]>) -> Result<(), Fault> {
        let size_bytes = key.len() + value.map_or(0, <[u8]>::len) + RECORD_OVERHEAD_BYTES;
        if self.put_bytes > 0 && self.put_bytes + size_bytes > BATCH_BYTES_DEFAULT {
            self.flush()?;
        }
        self.produce(topic, Some(key.as_bytes()), value, &[], Stamp::default())?;
        self.put_bytes += size_bytes;
        Ok(())
    }

    /// After an error other than a halt, only stored state can say whether the commit succeeded.
    pub fn commit(&mut self) -> Result<(), Fault> {
        self.check_usable()?;
        if matches!(self.phase, Phase::Idle) {
            return Ok(());
        }
        self.flush()?;
        let (client, goal) = (self.client.clone(), "commit a transaction");
        let sockets_closed = client.native.sockets_closed();
        let mut wait = Wait::new(&client, goal).at_most(COMMIT_TIMEOUT);
        let asked_at = Instant::now();
        while let Err(error) = client.native.commit_transaction(SLICE) {
            let fault = match error.code {
                Code::OperationTimedOut => match wait.check() {
                    Ok(()) => continue,
                    Err(fault) => fault,
                },
                _ => self.explain(goal, &error),
            };
            return Err(self.poison(match fault {
                Fault::Unreachable(_) | Fault::Retriable(_) => {
                    Fault::ProducerLost(format!("{fault}, so its outcome is unknown"))
                }
                fault => fault,
            }));
        }
        // The request was sent again if its connection dropped. Should the first copy still
        // arrive, it would commit a part of the next transaction, unless a fence comes first.
        if client.native.sockets_closed() != sockets_closed {
            let address = client.endpoint.address();
            let cause = format!("a connection to Kafka at {address} dropped during a commit");
            return Err(self.poison(Fault::ProducerLost(cause)));
        }
        // It falls at once and rises slowly, so that one stall does not count.
        let took = asked_at.elapsed();
        self.round_trip = Some(self.round_trip.map_or(took, |usual| took.min(usual + usual / 8)));
        self.ended();
        Ok(())
    }

    /// Aborts the open transaction. If that fails, the next fence or the transaction's timeout does it.
    pub fn abort(&mut self) {
        if matches!(self.phase, Phase::Idle | Phase::Fatal(_)) {
            return;
        }
        let native = &self.client.native;
        let sockets_closed = native.sockets_closed();
        let cause = match native.abort_transaction(ABORT_TIMEOUT) {
            // A late copy of the request could abort a part of the next transaction.
            Ok(()) if native.sockets_closed() != sockets_closed => {
                "a connection dropped".to_owned()
            }
            Ok(()) => return self.ended(),
            Err(error) => error.to_string(),
        };
        self.poison(Fault::ProducerLost(format!(
            "a Kafka transaction's abort is in doubt: {cause}"
        )));
    }

    /// Makes sure that nothing is committed before an abort.
    pub fn fail(&mut self, fault: Fault) -> Fault {
        match (&self.phase, &fault) {
            (Phase::Fatal(_), _) | (_, Fault::ProducerLost(_)) => self.poison(fault),
            (Phase::Idle, _) => fault,
            (Phase::Open | Phase::Failed(_), _) => {
                self.phase = Phase::Failed(fault.clone());
                fault
            }
        }
    }

    /// Makes sure that this producer is never used again.
    fn poison(&mut self, fault: Fault) -> Fault {
        self.phase = Phase::Fatal(fault.clone());
        fault
    }

    fn begin(&mut self) -> Result<(), Fault> {
        self.check_usable()?;
        if let Err(error) = self.client.native.begin_transaction() {
            let fault = self.explain("begin a transaction", &error);
            return Err(self.poison(fault));
        }
        self.phase = Phase::Open;
        Ok(())
    }

    /// The transaction has committed or aborted, and every delivery report has come.
    fn ended(&mut self) {
        self.client.native.forget_deliveries();
        self.sent.clear();
        self.first_batches.clear();
        self.phase = Phase::Idle;
        (self.queued_bytes, self.header_bytes, self.put_bytes) = (0, 0, 0);
    }

    /// Waits until the brokers have shown every record of the transaction to be stored.
    pub fn flush(&mut self) -> Result<(), Fault> {
        let goal = "store records";
        self.await_full_batches(0);
        await_delivery(Wait::new(&self.client, goal).waiting_out_stalls(), || self.check_topics())
            .map_err(|fault| self.fail(fault))?;
        if let Some(rejection) = self.client.native.rejection() {
            let fault = self.explain(goal, &Error::from_code(rejection.code));
            return Err(self.fail(fault));
        }
        if let Some(shortfall) = self.client.native.shortfall(&self.sent) {
            // A transaction that has failed drops its records unsent, and that failure is the cause.
            let fault = match self.client.native.fatal_error().or_else(|| self.abortable_error()) {
                Some(error) => self.explain(goal, &error),
                None => self.unconfirmed(&shortfall),
            };
            return Err(self.fail(fault));
        }
        self.first_batches.flushed();
        self.keyless_bytes = self.keyless_bytes.next_multiple_of(self.batch_bytes);
        (self.queued_bytes, self.header_bytes, self.put_bytes) = (0, 0, 0);
        Ok(())
    }

    #[cold]
    fn unconfirmed(&self, shortfall: &Shortfall) -> Fault {
        let Shortfall { partition: (id, partition), sent, stored } = *shortfall;
        let topic = self.topics.iter().find(|(_, topic)| topic.id == id);
        let topic = topic.map_or("", |(name, _)| name);
        Fault::Retriable(Halt::new(
            HaltCode::KafkaFailed,
            format!(
                "Kafka at {} has shown only {stored} of {sent} records to be in partition \
                 {partition} of topic {topic}, so their transaction was not committed",
                self.client.endpoint.address()
            ),
            "look in the brokers' logs for refused batches or a truncated log, then start again",
        ))
    }

    /// Full batches leave by themselves, so that the brokers stay busy while more is queued. A
    /// flush sends the partial ones too, and explains a wait or a failure.
    #[cold]
    fn make_room(&mut self, queued_bytes_max: usize) -> Result<(), Fault> {
        let enough = queued_bytes_max - queued_bytes_max / 4;
        if self.await_full_batches(enough) { Ok(()) } else { self.flush() }
    }

    /// librdkafka sends a partition's next batch only when fewer than five of its records are in
    /// flight. While records that are due wait for that, its thread busy-polls, and a flush makes
    /// every record due. So only what is short of a batch, and would linger, is left to the flush.
    ///
    /// Says whether less than `queued_bytes` is left, which ends the wait early.
    fn await_full_batches(&mut self, queued_bytes: usize) -> bool {
        let (native, since) = (&self.client.native, Instant::now());
        while self.queued_bytes > self.batch_bytes
            && native.queued_records() > 0
            && native.rejection().is_none()
            && since.elapsed() < FULL_BATCHES_WAIT_MAX
        {
            let outstanding = native.outstanding(&self.sent);
            let room =
                outstanding.iter().map(|it| it.size_bytes + it.records * RECORD_OVERHEAD_BYTES);
            self.queued_bytes = self.header_bytes + room.sum::<usize>();
            if self.queued_bytes < queued_bytes {
                return true;
            } else if outstanding.iter().all(|it| it.size_bytes <= self.batch_bytes) {
                break;
            }
            std::thread::sleep(QUEUE_POLL);
        }
        false
    }

    #[cold]
    fn refused(&mut self, topic: &Topic, size_bytes: usize, error: &Error) -> Fault {
        if error.code != Code::MessageSizeTooLarge {
            return self.failed_to_queue(topic, error);
        }
        let topic = topic.name();
        self.fail(Fault::Halt(Halt::new(
            HaltCode::RecordTooLarge,
            format!("a record of {size_bytes} bytes for topic {topic} is over max.request.size"),
            "raise producer.override.max.request.size and the topic's max.message.bytes, \
             then start again",
        )))
    }

    #[cold]
    fn failed_to_queue(&mut self, topic: &Topic, error: &Error) -> Fault {
        // Lets the report of an earlier failure, which is the cause, come in.
        self.client.native.flush(ABORT_TIMEOUT);
        let fault = self.explain(&format!("store records in topic {}", topic.name()), error);
        self.fail(fault)
    }

    /// Finds the first cause of `error`, which is often only "wrong state".
    fn explain(&self, goal: &str, error: &Error) -> Fault {
        let native = &self.client.native;
        if let Some(fatal) = native.fatal_error() {
            return match self.client.fault(goal, &fatal) {
                fault @ (Fault::Halt(_) | Fault::ProducerLost(_)) => fault,
                fault => Fault::ProducerLost(fault.to_string()),
            };
        }
        let abortable = (error.code == Code::State).then(|| self.abortable_error()).flatten();
        let error = abortable.as_ref().unwrap_or(error);
        let (code, fault) = match native.rejection() {
            Some(rejection) => (rejection.code, self.client.rejected(&rejection)),
            None => (error.code, self.client.fault(goal, error)),
        };
        if is_unknown_topic(code) { self.check_topics().err().unwrap_or(fault) } else { fault }
    }

    /// The error that made the transaction abortable. Trying to begin another is what reports it.
    fn abortable_error(&self) -> Option<Error> {
        let is_open = matches!(self.phase, Phase::Open);
        let error = is_open.then(|| self.client.native.begin_transaction().err()).flatten();
        error.filter(|error| error.code != Code::State)
    }

    /// librdkafka waits for a deleted topic to return for as long as the transaction lasts.
    fn check_topics(&self) -> Result<(), Fault> {
        let found = self.client.describe_known(&Vec::from_iter(self.topics.keys()))?;
        match self.topics.iter().find(|(name, _)| !found.contains_key(*name)) {
            Some((_, topic)) => Err(topic.if_deleted.clone().into()),
            None => Ok(()),
        }
    }
}

/// The outer error ends the wait; the inner one is the cluster's answer.
fn initialize(client: &Client, goal: &str) -> Result<Result<(), Error>, Fault> {
    let mut wait = Wait::new(client, goal);
    loop {
        match client.native.init_transactions(SLICE) {
            Err(error) if error.code == Code::OperationTimedOut || is_not_ready(error.code) => {
                wait.check()?;
            }
            outcome => {
                return Ok(outcome.map_err(|error| client.native.fatal_error().unwrap_or(error)));
            }
        }
    }
}

/// [`await_delivery`] for a producer without transactions. A rejected record is an error.
pub(crate) fn await_plain_delivery(
    client: &Client,
    goal: &str,
    diagnose: impl Fn() -> Result<(), Fault>,
) -> Result<(), Fault> {
    await_delivery(Wait::new(client, goal), diagnose)?;
    match (client.native.fatal_error(), client.native.rejection()) {
        (Some(error), _) => Err(client.fault(goal, &error)),
        (None, Some(rejection)) => Err(client.rejected(&rejection)),
        (None, None) => Ok(()),
    }
}

/// Waits until every queued record has been stored, or one rejected. While none is, `diagnose` is
/// called now and then, and can end the wait.
fn await_delivery(
    mut wait: Wait<'_>,
    diagnose: impl Fn() -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (client, goal) = (wait.client, wait.goal);
    let (mut fewest, mut diagnose_at) = (i32::MAX, DIAGNOSIS_INTERVAL);
    // The records behind a rejected one can stay queued until the transaction is aborted.
    while !client.native.flush(SLICE) && client.native.rejection().is_none() {
        let queued = client.native.queued_records();
        if queued < fewest {
            (fewest, diagnose_at) = (queued, DIAGNOSIS_INTERVAL);
            wait.progressed();
        }
        wait.check()?;
        if wait.stalled_for() >= diagnose_at {
            match diagnose() {
                // The records may have gone to brokers that do answer.
                Err(Fault::Unreachable(_))
                    if wait.has_no_timeout || client.native.queued_records() < fewest => {}
                Err(Fault::Unreachable(_)) => return Err(client.unreachable(goal)),
                outcome => outcome?,
            }
            diagnose_at = wait.stalled_for() + DIAGNOSIS_INTERVAL;
        }
    }
    Ok(())
}
