//! The records, their schemas and the schema registry.

mod control_events;
mod key_schemas;
mod records;
mod registry;
