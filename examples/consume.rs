//! Prints a topic's events: `cargo run --example consume -- BROKERS REGISTRY TOPIC GROUP`

use std::error::Error;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message};
use schema_registry_converter::blocking::avro::AvroDecoder;
use schema_registry_converter::blocking::schema_registry::SrSettings;
use serde_json::Value;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, brokers, registry, topic, group] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: consume BROKERS REGISTRY TOPIC GROUP".into());
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", group)
        .set("isolation.level", "read_committed")
        .set("auto.offset.reset", "earliest")
        .create()?;
    consumer.subscribe(&[topic])?;
    let decoder = AvroDecoder::new(SrSettings::new(registry.clone()));
    for message in consumer.iter() {
        let message = message?;
        // A tombstone has no value.
        let Some(value) = message.payload() else { continue };
        let event = Value::try_from(decoder.decode(Some(value))?.value)?;
        println!("{} {}", event["op"].as_str().unwrap_or_default(), event["after"]);
    }
    Ok(())
}
