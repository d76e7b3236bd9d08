//! PostgreSQL's types and values, by backfill and by stream.

mod currencies;
mod dropped_types;
mod hard_values;
mod types;
