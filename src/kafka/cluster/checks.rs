//! What `check` asks of Kafka. Nothing here creates a topic or fences a producer.

use std::collections::BTreeMap;

use super::Cluster;
use crate::kafka::ffi::ConfigResource;
use crate::kafka::state::StoredState;
use crate::model::{Fault, Finding, Halt, HaltCode, Subject};
use crate::net::is_loopback;

/// What a data topic is given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Contents {
    /// Rows, of which each key's latest is all that must be kept.
    KeyedRows,
    /// Events, or rows with truncates among them.
    Events,
    KeylessRows,
}

impl Cluster {
    /// Whether the state and signal topics are as they must be, or could be created so.
    pub fn check_own_topics(&self) -> Result<(), Fault> {
        self.admin.client()?.validate_creation(self.missing_own_topics()?)
    }

    pub fn tls_finding(&self) -> Finding {
        let endpoint = &self.admin.endpoint;
        let (security, detail) =
            (endpoint.security(), |state| format!("the connection to Kafka {state}"));
        let is_local = |address: &str| address.rsplit_once(':').is_some_and(|it| is_loopback(it.0));
        match (security.protocol().ends_with("SSL"), security.tls.checks_host()) {
            (true, true) => Finding::pass(
                Subject::Tls,
                detail("is encrypted, and its certificates and host names are verified"),
            ),
            (true, false) => Finding::warn(
                Subject::Tls,
                detail("is encrypted, but its host names are not verified"),
                "remove ssl.endpoint.identification.algorithm",
            ),
            _ if endpoint.address().split(',').all(is_local) => {
                Finding::pass(Subject::Tls, detail("is not encrypted; it is local"))
            }
            _ => Finding::warn(
                Subject::Tls,
                detail("is not encrypted"),
                "use a listener with TLS, and security.protocol=SSL or SASL_SSL",
            ),
        }
    }

    pub fn transaction_findings(&self) -> Result<Vec<Finding>, Fault> {
        let settings = match self.admin.client()?.settings(ConfigResource::AnyBroker) {
            Err(Fault::Halt(halt)) if halt.code() == HaltCode::PermissionDenied => {
                let detail = "the brokers do not show their settings to this account, so only a start will try them";
                return Ok(vec![Finding::pass(Subject::Transactions, detail)]);
            }
            settings => settings?,
        };
        let number = |name| settings.get(name).and_then(|value| value.parse::<u64>().ok());
        let chosen = self.admin.endpoint.transaction_timeout_millis();
        let mut findings = Vec::new();
        if let Some((chosen, max)) = chosen.zip(number("transaction.max.timeout.ms"))
            && chosen > max
        {
            let cause = format!(
                "transaction.timeout.ms={chosen} is over the brokers' transaction.max.timeout.ms"
            );
            let remedy = format!("set producer.override.transaction.timeout.ms={max}");
            let halt = Halt::bad_config(cause, remedy);
            findings.push(Finding::fail(Subject::Transactions, halt));
        }
        let brokers = self.admin.client()?.broker_count()?;
        for name in ["transaction.state.log.replication.factor", "transaction.state.log.min.isr"] {
            if let Some(needed) = number(name).filter(|&needed| needed > brokers) {
                findings.push(Finding::warn(
                    Subject::Transactions,
                    format!("the brokers have {name}={needed}, but only {brokers} can be reached, so a transaction may never begin"),
                    format!("start more brokers, or set {name}={brokers} on each"),
                ));
            }
        }
        if findings.is_empty() {
            findings.push(Finding::pass(Subject::Transactions, "the brokers' settings allow them"));
        }
        Ok(findings)
    }

    /// `topics` says of each data topic what its records are.
    pub fn topic_findings(
        &self,
        topics: &BTreeMap<String, Contents>,
        stored: &StoredState,
    ) -> Result<Vec<Finding>, Fault> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let found = self
            .admin
            .client()?
            .describe(&Vec::from_iter(topics.keys().chain([&self.state_topic])))?;
        let (mut findings, mut new) =
            (self.admin.client()?.durability_findings(&found)?, Vec::new());
        let (mut expiring, mut missing) = (Vec::new(), BTreeMap::new());
        for name in topics.keys().filter(|&name| !found.contains_key(name)) {
            missing.insert(name, self.topic_rules.creation.settings_for(name).clone());
        }
        let for_rows = missing.iter_mut().filter(|(name, _)| topics[**name] == Contents::KeyedRows);
        self.admin.client()?.add_compaction(for_rows.map(|(_, settings)| settings).collect())?;
        for (name, &contents) in topics {
            match self.topic_rules.marker_in_force(name, stored.topics.get(name), found.get(name)) {
                Ok(marker) => {
                    if let Some((marker, now)) = marker.zip(found.get(name))
                        && let Some((cause, remedy)) =
                            marker.unused_partitions(name, now.partitions)
                    {
                        findings.push(Finding::warn(Subject::Topics, cause, remedy));
                    }
                }
                Err(halt) => {
                    findings.push(Finding::fail(Subject::Topics, halt));
                    continue;
                }
            }
            let configs = if let Some(settings) = missing.remove(name) {
                new.push((name.as_str(), settings.clone()));
                settings.configs
            } else {
                // The account need not be allowed to see them.
                let Ok(configs) = self.admin.client()?.settings(ConfigResource::Topic(name)) else {
                    continue;
                };
                configs
            };
            let policy = configs.get("cleanup.policy");
            let has_limit = |setting| configs.get(setting).is_some_and(|limit| limit != "-1");
            if contents == Contents::KeyedRows
                && policy.is_none_or(|policy| policy.contains("delete"))
                && (has_limit("retention.ms") || has_limit("retention.bytes"))
            {
                expiring.push(name);
            }
            if contents == Contents::KeylessRows
                && policy.is_some_and(|policy| policy.contains("compact"))
            {
                let cause = format!(
                    "topic {name} is compacted, so it would refuse its table's records, which have no key"
                );
                let remedy = "give the table a primary key, or the topic cleanup.policy=delete";
                let halt = Halt::new(HaltCode::KafkaFailed, cause, remedy);
                findings.push(Finding::fail(Subject::Topics, halt));
            }
        }
        let summary =
            format!("{} exist, and {} can be created", topics.len() - new.len(), new.len());
        self.admin.client()?.validate_creation(new)?;
        if findings.is_empty() {
            findings.push(Finding::pass(Subject::Topics, summary));
        }
        if let [first, others @ ..] = &expiring[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            findings.push(Finding::warn(
                Subject::Topics,
                format!("retention removes old records from topic {first}{more}, so a new consumer lacks the rows that have not changed since, and healing cannot delete those"),
                "set cleanup.policy=compact, with min.compaction.lag.ms and delete.retention.ms as long as retention.ms is now",
            ));
        }
        Ok(findings)
    }
}
