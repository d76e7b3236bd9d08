//! Maps each Kafka error to a [`Fault`], which says whether to retry, fence again or halt.

use super::endpoint::Client;
use super::event_hubs;
use crate::kafka::ffi::{Code, Error, Rejection};
use crate::model::{Fault, Halt, HaltCode};

/// What a failed login says when the next may succeed. The last three are MSK's.
const PASSING_LOGIN_FAILURES: &[&str] = &[
    "Local: ",
    "Disconnected",
    "to acquire",
    "Cannot change principals",
    "Session too short",
    "Too many connects",
];

impl Client {
    /// `goal` is what was being tried, as a clause that follows "to".
    pub fn fault(&self, goal: &str, error: &Error) -> Fault {
        let cause = format!("Kafka at {} failed to {goal}: {error}", self.endpoint.address());
        let halt = |code, remedy| Fault::Halt(Halt::new(code, &cause, remedy));
        let retriable = |remedy| Fault::Retriable(Halt::new(HaltCode::KafkaFailed, &cause, remedy));
        match error.code {
            Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::MessageTimedOut
            | Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve => self.unreachable(goal),
            code if is_not_ready(code) => Fault::Unreachable(cause),
            Code::Fenced
            | Code::ProducerFenced
            | Code::InvalidProducerEpoch
            | Code::TransactionCoordinatorFenced
            | Code::InvalidProducerIdMapping
            | Code::UnknownProducerId
            | Code::InvalidTransactionalState
            | Code::OutOfOrderSequenceNumber => Fault::ProducerLost(cause),
            Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism => {
                halt(HaltCode::AuthFailed, self.login_remedy())
            }
            Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed => halt(
                HaltCode::PermissionDenied,
                "grant this account the ACLs that docs/security.md lists",
            ),
            Code::InvalidTransactionTimeout => halt(
                HaltCode::BadConfig,
                "lower transaction.timeout.ms to the brokers' transaction.max.timeout.ms",
            ),
            Code::InvalidSessionTimeout => halt(
                HaltCode::BadConfig,
                "keep session.timeout.ms between the brokers' group.min.session.timeout.ms and \
                 group.max.session.timeout.ms",
            ),
            Code::InconsistentGroupProtocol => {
                halt(HaltCode::BadConfig, "choose a group.id that nothing else uses")
            }
            Code::InvalidTopic
            | Code::InvalidArgument
            | Code::InvalidConfig
            | Code::InvalidPartitions
            | Code::InvalidReplicationFactor
            | Code::PolicyViolation => halt(
                HaltCode::BadConfig,
                "correct the topic's name or topic.creation.*, or create the topic yourself",
            ),
            Code::InvalidRecord => halt(
                HaltCode::KafkaFailed,
                "a compacted topic takes no record without a key, so give the topic of a keyless \
                 table cleanup.policy=delete, and for a TRUNCATE's record add t to skipped.operations",
            ),
            Code::InvalidTimestamp => halt(
                HaltCode::KafkaFailed,
                "widen the topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms, \
                 or unset the outbox's table.field.event.timestamp",
            ),
            // A topic that is being made or deleted can also lack one for a while.
            Code::UnknownPartition => retriable(
                "if a transform picks the partition, add partitions to the topic, then start again",
            ),
            Code::UnsupportedFeature | Code::UnsupportedVersion => {
                halt(HaltCode::KafkaFailed, self.transactions_remedy())
            }
            Code::UnsupportedCompressionType | Code::UnsupportedForMessageFormat => halt(
                HaltCode::BadConfig,
                "set producer.override.compression.type to a codec that the cluster takes: gzip or \
                 none on Event Hubs",
            ),
            _ => retriable("look in the brokers' logs for the reason, then start again"),
        }
    }

    fn login_remedy(&self) -> &'static str {
        match self.endpoint.logs_in_by_iam() {
            true => {
                "allow rowferry's IAM identity kafka-cluster:Connect on this cluster, and use its \
                 bootstrap servers for IAM"
            }
            false => "check sasl.mechanism and sasl.jaas.config",
        }
    }

    pub(super) fn transactions_remedy(&self) -> &'static str {
        match self.endpoint.is_event_hubs {
            true => event_hubs::TRANSACTIONS_REMEDY,
            false => {
                "use Kafka 2.8 or newer, which before 3.0 has transactions only with ZooKeeper"
            }
        }
    }

    /// For one of our own topics that is not compacted.
    pub fn compaction_remedy(&self) -> &'static str {
        match self.endpoint.is_event_hubs {
            true => event_hubs::COMPACTION_REMEDY,
            false => "set its cleanup.policy to compact alone",
        }
    }

    /// [`Self::fault`], for `map_err`.
    pub fn failed_to(&self, goal: &str) -> impl Fn(Error) -> Fault {
        move |error| self.fault(goal, &error)
    }

    pub fn unreachable(&self, goal: &str) -> Fault {
        let (address, hint) = (self.endpoint.address(), self.connection_hint());
        Fault::Unreachable(format!("Kafka at {address} did not answer when asked to {goal}{hint}"))
    }

    pub fn connection_hint(&self) -> String {
        let token = self.native.token_fault().map(|fault| fault.into_halt().cause().to_owned());
        let cause = token.or(self.native.connection_error().map(|error| error.to_string()));
        match cause {
            None => String::new(),
            // A listener for another security protocol just closes the connection.
            Some(cause) if cause.contains("by peer") => format!(
                " ({cause}; if that goes on, check that the listener is for security.protocol={})",
                self.endpoint.security().protocol()
            ),
            Some(cause) => format!(" ({cause})"),
        }
    }

    /// The halt for a broker that refuses our credentials, or whose certificate we refuse.
    /// librdkafka would try again for ever, and uses the same codes for a dropped handshake.
    pub fn auth_failure(&self) -> Option<Halt> {
        if let Some(Fault::Halt(halt)) = self.native.token_fault() {
            return Some(halt);
        }
        let error = self.native.connection_error()?;
        let server = format!("Kafka at {}", self.endpoint.address());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.detail.contains(phrase));
        if error.code == Code::Authentication && !says(PASSING_LOGIN_FAILURES) {
            let cause = format!("cannot log in to {server}: {error}");
            return Some(Halt::new(HaltCode::AuthFailed, cause, self.login_remedy()));
        }
        let reason = self.native.certificate_fault().unwrap_or("no reason is known");
        // The address that failed may be an advertised listener, and not the bootstrap server.
        let broker = error.detail.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        let server = broker.map_or(server, |(address, _)| format!("Kafka at {address}"));
        self.endpoint.security().tls.halt_for(&server, &format!("{error}: {reason}"))
    }

    pub fn rejected(&self, rejection: &Rejection) -> Fault {
        let Rejection { code, topic, records, size_bytes, .. } = rejection;
        if !rejection.is_too_large() {
            return self
                .fault(&format!("store records in topic {topic}"), &Error::from_code(*code));
        }
        let (what, otherwise) = match records {
            1 => ("a record".to_owned(), ""),
            _ => {
                (format!("a batch of {records} records"), ", or lower producer.override.batch.size")
            }
        };
        Fault::Halt(Halt::new(
            HaltCode::RecordTooLarge,
            format!("topic {topic} refused {what} of {size_bytes} bytes as too large"),
            format!("raise the topic's max.message.bytes{otherwise}, then start again"),
        ))
    }
}

/// Whether the cluster is between leaders or short of replicas, which passes by itself.
pub(super) fn is_not_ready(code: Code) -> bool {
    matches!(
        code,
        Code::LeaderNotAvailable
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::FencedLeaderEpoch
            | Code::UnknownLeaderEpoch
            | Code::BrokerNotAvailable
            | Code::BrokerDestroy
            | Code::DestroyBroker
            | Code::NotController
            | Code::RequestTimedOut
            | Code::NetworkException
            | Code::NotEnoughReplicas
            | Code::NotEnoughReplicasAfterAppend
            | Code::CoordinatorLoadInProgress
            | Code::CoordinatorNotAvailable
            | Code::NotCoordinator
            | Code::ConcurrentTransactions
    )
}

pub(super) fn is_unknown_topic(code: Code) -> bool {
    matches!(
        code,
        Code::UnknownTopic
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::UnknownTopicId
    )
}
