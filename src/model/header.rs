//! A Kafka record's header.

use std::sync::Arc;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Header {
    pub name: Arc<str>,
    pub value: Option<Vec<u8>>,
}
