//! The schema registry, and which id each Avro schema gets.

mod api;
mod apicurio;
mod canonical;
pub(super) mod client;
mod confluent;
pub(super) mod offline_schemas;
pub(super) mod subjects;
mod transport;
