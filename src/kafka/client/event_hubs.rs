//! Azure Event Hubs, which speaks Kafka's protocol within limits of its own.

use crate::config::ClientSettings;

const DOMAINS: &[&str] = &[
    ".servicebus.windows.net:",
    ".servicebus.chinacloudapi.cn:",
    ".servicebus.usgovcloudapi.net:",
];

/// Azure drops a connection without a word after four idle minutes.
const CONNECTION_DEFAULTS: &[(&str, &str)] =
    &[("connections.max.idle.ms", "180000"), ("topic.metadata.refresh.interval.ms", "180000")];

const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    // It takes no other.
    ("compression.codec", "gzip"),
    // It answers a larger request by closing the connection.
    ("message.max.bytes", "1000000"),
    ("request.timeout.ms", "60000"),
];

pub(super) const TRANSACTIONS_REMEDY: &str =
    "use a Premium or Dedicated namespace, as Event Hubs has transactions in no other tier";
pub(super) const COMPACTION_REMEDY: &str = "create that event hub in Azure yourself, with one \
    partition and the cleanup policy Compact, as Event Hubs has not made it so";

/// Known by its address, or behind another name by the user that goes with a connection string.
pub(super) fn is_named_in(settings: &ClientSettings) -> bool {
    let setting = |name| settings.connection.get(name).map_or("", String::as_str);
    let servers = setting("bootstrap.servers").to_ascii_lowercase();
    DOMAINS.iter().any(|domain| servers.contains(domain))
        || setting("sasl.username") == "$ConnectionString"
}

/// The user's own settings stay.
pub(super) fn add_defaults(settings: &mut ClientSettings) {
    let ClientSettings { connection, producer, .. } = settings;
    for (given, defaults) in [(connection, CONNECTION_DEFAULTS), (producer, PRODUCER_DEFAULTS)] {
        for &(name, value) in defaults {
            given.entry(name).or_insert(value.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::KafkaConfig;

    #[test]
    fn a_namespace_is_known_by_its_address() {
        for (servers, is_named) in [
            ("Shop.ServiceBus.windows.net:9093", true),
            ("a:1,shop.servicebus.chinacloudapi.cn:9093", true),
            ("shop.servicebus.windows.net.example.com:9093", false),
        ] {
            let settings = KafkaConfig::new(servers).settings(&mut Vec::new()).unwrap();
            assert_eq!(is_named_in(&settings), is_named, "{servers}");
        }
    }
}
