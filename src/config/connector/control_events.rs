//! The settings of the records that are not rows: heartbeats, transaction metadata and messages.

use std::time::Duration;

use super::declared;
use super::records::RecordConfig;
use crate::config::schema::{Reader, Secret};
use crate::config::syntax::pattern_list::NameFilter;

#[derive(Clone, Debug)]
pub(crate) struct ControlEventConfig {
    pub heartbeat_interval: Option<Duration>,
    pub heartbeat_topic: String,
    pub heartbeat_action: Option<Secret>,
    /// `None` unless transaction metadata is wanted.
    pub transaction_topic: Option<String>,
    pub message_topic: String,
    message_prefixes: NameFilter,
}

impl ControlEventConfig {
    pub fn wants_message(&self, prefix: &str) -> bool {
        self.message_prefixes.admits(prefix)
    }

    pub(super) fn read(reader: &mut Reader, topic_prefix: &str, records: &RecordConfig) -> Self {
        let delimiter = &records.topic_delimiter;
        let interval = Duration::from_millis(reader.integer(declared::HEARTBEAT_INTERVAL));
        let heartbeat_topic =
            [&reader.text(declared::HEARTBEAT_PREFIX), topic_prefix].join(delimiter);
        let transaction_topic =
            [topic_prefix, &reader.text(declared::TRANSACTION_TOPIC)].join(delimiter);
        let heartbeat_action = reader.secret(declared::HEARTBEAT_ACTION);
        if heartbeat_action.is_some() && interval.is_zero() {
            let warning = "heartbeat.action.query is never run without heartbeat.interval.ms";
            reader.warnings.push(warning.into());
        }
        Self {
            heartbeat_action,
            heartbeat_interval: (!interval.is_zero()).then_some(interval),
            heartbeat_topic: reader.optional(declared::HEARTBEAT_TOPIC).unwrap_or(heartbeat_topic),
            transaction_topic: reader
                .boolean(declared::TRANSACTION_METADATA)
                .then_some(transaction_topic),
            message_topic: format!("{topic_prefix}.message"),
            message_prefixes: reader.filter(declared::MESSAGE_INCLUDE, declared::MESSAGE_EXCLUDE),
        }
    }
}
