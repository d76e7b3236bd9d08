//! `tail` and `replay`: the commands that read one topic, and need no database.

pub(super) mod bounds;
pub(super) mod replay;
pub(super) mod tail;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::replay::{Replay, Republish};
use self::tail::Tail;
use super::connections::cluster;
use super::session::Session;
use crate::config::{ClientSettings, ConnectorConfig, Converter, KafkaConfig, TlsSettings};
use crate::format::Decoder;
use crate::kafka::{StoredState, TopicClient};
use crate::model::{Fault, Halt};
use crate::runtime::StopHandle;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TopicCommand {
    Tail(Tail),
    Replay(Replay),
    Republish(Republish),
}

/// How to reach a topic and its schemas.
pub(crate) struct TopicAccess<'a> {
    pub kafka: &'a KafkaConfig,
    /// The connector that writes it, if that is known.
    pub connector: Option<&'a ConnectorConfig>,
    /// The URL of a registry, in place of the connector's.
    pub registry: Option<(String, TlsSettings)>,
}

impl TopicCommand {
    pub fn run(&self, access: &TopicAccess<'_>, session: &Session<'_>) -> Result<(), Halt> {
        let Session { terminal, stop, meter, .. } = session;
        let stored = access.state_of_writer(self.topics()[0]).map_err(Fault::into_halt)?;
        match self {
            Self::Tail(tail) => tail.run(access, stop, terminal.rows()),
            Self::Replay(replay) => replay.run(access, stored.as_ref(), session),
            Self::Republish(republish) => {
                let (copied, into) = (republish.run(access, stop, meter)?, &republish.into);
                let line = format!("copied {copied} records into {into}");
                session.print(json!({"copied": copied}), [line]);
                Ok(())
            }
        }
    }

    /// The topic that it reads, and then any that it writes.
    pub fn topics(&self) -> Vec<&str> {
        match self {
            Self::Tail(Tail { topic, .. }) | Self::Replay(Replay { topic, .. }) => vec![topic],
            Self::Republish(Republish { topic, into, .. }) => vec![topic, into],
        }
    }
}

impl<'a> TopicAccess<'a> {
    pub fn of(connector: &'a ConnectorConfig, kafka: &'a KafkaConfig) -> Self {
        Self { kafka, connector: Some(connector), registry: None }
    }

    fn client(&self, stop: &StopHandle) -> Result<TopicClient, Fault> {
        let overrides = self.connector.map(|connector| &connector.producer_overrides);
        TopicClient::new(self.kafka, overrides.unwrap_or(&ClientSettings::default()), stop)
    }

    fn decoder(&self, stop: &StopHandle) -> Decoder {
        let converters = self.connector.iter().flat_map(|it| [&it.records.value, &it.records.key]);
        let avro = converters.into_iter().find(|it| matches!(it, Converter::Avro(_)));
        match (&self.registry, avro.or(self.connector.map(|it| &it.records.value))) {
            (Some((url, tls)), _) => Decoder::at(url, tls, stop),
            (None, Some(converter)) => Decoder::of(converter, stop),
            (None, None) => Decoder::default(),
        }
    }

    /// What the connector has stored. Its access to Kafka is lent only for its own topics.
    fn state_of_writer(&self, topic: &str) -> Result<Option<StoredState>, Fault> {
        let Some(connector) = self.connector else { return Ok(None) };
        let stored = cluster(connector, self.kafka)?.read_state()?;
        let topics = stored.data_topics();
        if topics.contains(&topic) {
            return Ok(Some(stored));
        }
        let cause = format!("topic {topic} holds no rows of connector {}", connector.name);
        let remedy = match topics.iter().min_by_key(|own| strsim::levenshtein(own, topic)) {
            Some(nearest) => format!("name one of its topics; the nearest is {nearest}"),
            None => "wait for its first record".to_owned(),
        };
        Err(Halt::bad_config(cause, remedy).into())
    }
}
