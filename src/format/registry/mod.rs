//! The schema registry, and which id each Avro schema gets.

pub(crate) mod canonical;
pub(crate) mod client;
pub(crate) mod offline_schemas;
pub(crate) mod subjects;
