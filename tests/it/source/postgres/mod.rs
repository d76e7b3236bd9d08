//! What is particular to PostgreSQL.

mod backfill;
mod inheritance;
mod managed;
mod partition_keys;
mod partition_topics;
mod poolers;
mod publications;
mod schema_changes;
mod slots;
mod timescale;
mod toast;
mod values;
