//! What is particular to PostgreSQL.

mod backfill;
mod partition_keys;
mod poolers;
mod publications;
mod schema_changes;
mod slots;
mod toast;
mod values;
