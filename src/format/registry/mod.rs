//! The schema registry, and which id each Avro schema gets.

mod canonical;
pub(super) mod client;
pub(super) mod offline_schemas;
pub(super) mod subjects;
