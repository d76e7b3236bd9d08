//! Faults, which may be retried, and halts, which end a pipeline.
//!
//! No text in here may hold a row value, a key or a secret: it is logged and stored.

use std::fmt;

macro_rules! halt_codes {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal,)+) => {
        /// Why a pipeline ended. The names are stable, and `docs/troubleshooting.md` has the remedies.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum HaltCode {
            $($(#[doc = $doc])+ $variant,)+
        }

        impl HaltCode {
            const ALL: &[Self] = &[$(Self::$variant),+];

            /// The code as logs show it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

halt_codes! {
    /// A setting is missing, malformed or refused.
    BadConfig = "bad-config",
    /// A server refused the credentials.
    AuthFailed = "auth-failed",
    /// The account lacks a privilege.
    PermissionDenied = "permission-denied",
    /// The source server's settings or version rule out change capture.
    SourceSettings = "source-settings",
    /// The publication is missing, or publishes a table in a way that cannot be followed.
    Publication = "publication",
    /// The source is not the database that the stored state came from.
    SourceChanged = "source-changed",
    /// The source keeps answering with an error.
    SourceFailed = "source-failed",
    /// There is stored state, but the replication slot is gone.
    SlotMissing = "slot-missing",
    /// The server has removed log that the slot still needed.
    SlotLost = "slot-lost",
    /// The slot is past the stored position: it was recreated, or someone else read from it.
    SlotAhead = "slot-ahead",
    /// The slot is in use, or no slot is free.
    SlotUnavailable = "slot-unavailable",
    /// MySQL has removed binlog that has not been delivered.
    GtidsPurged = "gtids-purged",
    /// MySQL lacks transactions that have been delivered.
    GtidsMissing = "gtids-missing",
    /// A server, a replica or another connector has this connector's MySQL server id.
    ServerIdInUse = "server-id-in-use",
    /// One address leads to several servers.
    ServersDiffer = "servers-differ",
    /// A write to a captured table is in the binlog as a statement, without its rows.
    StatementLogged = "statement-logged",
    /// The binlog has rows of a table without their columns' names, and those cannot be worked out.
    ColumnsUnknown = "columns-unknown",
    /// The binlog has something that could change rows, and that this release cannot read.
    UnknownEvent = "unknown-event",
    /// The binlog fails its checksums, or the server says that it lacks changes.
    BinlogDamaged = "binlog-damaged",
    /// The source sent something that breaks its protocol.
    Protocol = "protocol",
    /// The slot has been read from before, but there is no stored state.
    StateMissing = "state-missing",
    /// Stored state cannot be read or written.
    StateUnavailable = "state-unavailable",
    /// Stored state is damaged, or a newer release wrote it.
    StateFormat = "state-format",
    /// The state topic is not compacted, or has more than one partition.
    StateTopic = "state-topic",
    /// Another instance of this connector has taken over.
    Fenced = "fenced",
    /// A topic that holds this connector's records has been deleted.
    TopicMissing = "topic-missing",
    /// A record is larger than the producer or the topic allows.
    RecordTooLarge = "record-too-large",
    /// A source transaction cannot fit Kafka's transaction timeout, and may not be split.
    TransactionTooLarge = "transaction-too-large",
    /// Kafka keeps answering with an error.
    KafkaFailed = "kafka-failed",
    /// The schema registry refused a schema, or keeps answering with an error.
    RegistryRefused = "registry-refused",
    /// A value cannot be represented in its field's type.
    UnrepresentableValue = "unrepresentable-value",
    /// Two tables would share a topic, or two columns a field.
    NameCollision = "name-collision",
    /// A table changed in a way that would break its consumers.
    SchemaChange = "schema-change",
    /// A keyless table is too large to backfill exactly once.
    KeylessTooLarge = "keyless-too-large",
    /// A record that was read back from a topic cannot be decoded.
    UndecodableRecord = "undecodable-record",
    /// Where Debezium left off cannot be told for certain.
    Takeover = "takeover",
    /// Retention or compaction may have removed records that a replay needs.
    RangeDamaged = "range-damaged",
    /// A comparison or a repair needs the connector to move on, and it does not.
    NotCaughtUp = "not-caught-up",
    /// A temporary file cannot be written or read.
    Disk = "disk",
    /// What waits on disk needs more than `spill.max.bytes`.
    SpillLimit = "spill-limit",
    /// A server stayed out of reach for longer than `errors.max.retries` allows.
    RetriesExhausted = "retries-exhausted",
    /// A fault in rowferry itself.
    Internal = "internal",
}

impl HaltCode {
    /// A code of a later release is taken for a fault in rowferry.
    pub(crate) fn named(name: &str) -> Self {
        Self::ALL.iter().copied().find(|code| code.as_str() == name).unwrap_or(Self::Internal)
    }

    /// Whether the set-up is at fault, rather than something that happened to a working pipeline.
    pub fn is_configuration(self) -> bool {
        matches!(
            self,
            Self::BadConfig | Self::AuthFailed | Self::PermissionDenied | Self::SourceSettings
        )
    }
}

impl fmt::Display for HaltCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

const FEW_FILES_LEFT: &str = "file descriptors are free";
const OPEN_FILES_REMEDY: &str = "raise the hard limit on open files, to 30 for each connector \
    (LimitNOFILE in systemd, --ulimit nofile in Docker), then start the process again";

/// Whether this process, and not a server, has run out of file descriptors. Any call can fail so, in
/// any library, and only the text of its error is sure to reach us.
fn is_out_of_files(cause: &str) -> bool {
    [FEW_FILES_LEFT, "(os error 24)", "create socket: Too many open files"]
        .iter()
        .any(|words| cause.contains(words))
}

/// The end of a pipeline that could not go on without losing or corrupting data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("[{code}] {cause}. Remedy: {remedy}.")]
pub struct Halt {
    code: HaltCode,
    cause: String,
    remedy: String,
}

impl Halt {
    /// `cause` and `remedy` are clauses, with no full stop at the end.
    pub(crate) fn new(code: HaltCode, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let cause = cause.into();
        let remedy = if is_out_of_files(&cause) { OPEN_FILES_REMEDY.into() } else { remedy.into() };
        Self { code, cause, remedy }
    }

    pub(crate) fn bad_config(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(HaltCode::BadConfig, cause, remedy)
    }

    pub(crate) fn internal(cause: impl Into<String>) -> Self {
        Self::new(HaltCode::Internal, cause, "report this as a bug, then start again")
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        let remedy = "raise the limit on threads or memory, then start again";
        Self::new(HaltCode::Internal, format!("a thread cannot be started: {error}"), remedy)
    }

    /// Reads what `Display` gave, as a task's trace has it.
    pub(crate) fn parse(text: &str) -> Self {
        let parse = || {
            let (code, rest) = text.strip_prefix('[')?.split_once("] ")?;
            let (cause, remedy) = rest.rsplit_once(". Remedy: ")?;
            Some(Self::new(HaltCode::named(code), cause, remedy.trim_end_matches('.')))
        };
        parse().unwrap_or_else(|| Self::internal(text))
    }

    /// The stable code.
    pub fn code(&self) -> HaltCode {
        self.code
    }

    /// What happened. It names tables, columns and positions, never a value.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

/// Why a step failed. [`Retry`](super::Retry) turns it into a wait or a halt.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// A server gave no answer, or said that it is not ready. The text names it and its address.
    #[error("{0}")]
    Unreachable(String),
    /// A server answered with an error that may pass. If it does not, this is the halt.
    #[error("{}", .0.cause)]
    Retriable(Halt),
    /// The producer was fenced or its transaction expired, or a commit's outcome is unknown.
    /// Only the stored owner and state can say which.
    #[error("{0}")]
    ProducerLost(String),
    /// Nothing has failed, but the stream must be opened again, perhaps without a feature.
    #[error("{cause}")]
    Reconnect { cause: String, without: Option<StreamFeature> },
    /// Trying again would give the same result.
    #[error(transparent)]
    Halt(#[from] Halt),
    /// A stop was requested while waiting.
    #[error("stopped")]
    Stopped,
}

/// An optional feature of a source's stream.
#[derive(Clone, Copy, Debug)]
pub(crate) enum StreamFeature {
    /// Large transactions are sent before they end.
    OpenTransactions,
    /// A new table's inserts are sent before it is discovered.
    NewTableInserts,
    /// The stream reaches every place at which the server says that it is writing.
    InsertPosition,
}

impl Fault {
    pub fn few_files_left(free: u64, limit: u64) -> Self {
        Self::Unreachable(format!("only {free} of the process's {limit} {FEW_FILES_LEFT}"))
    }

    /// Has a lack of file descriptors retried, whatever it was taken for, and shown with its remedy.
    pub fn retried_if_out_of_files(self) -> Self {
        let cause = match &self {
            Self::Halt(halt) => halt.cause.clone(),
            other => other.to_string(),
        };
        match is_out_of_files(&cause) {
            true => Self::Unreachable(format!("{cause}; {OPEN_FILES_REMEDY}")),
            false => self,
        }
    }

    /// Adds a place in the log to a halt's cause.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        if let Self::Halt(halt) = &mut self {
            halt.cause = format!("{}, {place}", halt.cause);
        }
        self
    }

    /// For a command, which tries only once.
    pub fn into_halt(self) -> Halt {
        match self {
            Self::Halt(halt) | Self::Retriable(halt) => halt,
            other => Halt::new(
                HaltCode::RetriesExhausted,
                other.to_string(),
                "check the address and that the server is up, then try again",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_descriptors_is_retried_and_has_its_own_remedy_unless_it_is_a_servers() {
        let ours = Halt::no_thread(std::io::Error::from_raw_os_error(libc::EMFILE));
        assert_eq!(ours.remedy(), OPEN_FILES_REMEDY);
        let retried = Fault::from(ours).retried_if_out_of_files();
        assert!(matches!(retried, Fault::Unreachable(text) if text.ends_with(OPEN_FILES_REMEDY)));
        let theirs = Halt::internal("could not open file: Too many open files");
        assert!(matches!(Fault::from(theirs).retried_if_out_of_files(), Fault::Halt(_)));
    }

    #[test]
    fn the_manual_lists_each_code_under_its_exit_code() {
        let (configuration, halted) =
            include_str!("../../../docs/troubleshooting.md").split_once("### Halted").unwrap();
        for code in HaltCode::ALL {
            let section = if code.is_configuration() { configuration } else { halted };
            assert!(section.contains(&format!("\n| `{code}` |")), "the manual lacks {code}");
        }
    }
}
