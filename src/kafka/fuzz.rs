//! The fuzzers' way to the keys and records that only this layer knows.

use super::sink::copier::Progress;
use super::sink::data_topics::TopicMarker;
use super::state::writer::Index;
use super::state::{Owner, StateKey};
use crate::model::fuzz::reopen;

pub(crate) fn reopen_any(bytes: &[u8]) -> Option<()> {
    let key = |bytes: &[u8]| StateKey::parse(bytes).map(|key| key.to_string());
    let opened = [
        key(bytes).map(|text| assert_eq!(key(text.as_bytes()), Some(text))),
        reopen::<Owner>(bytes).map(drop),
        reopen::<TopicMarker>(bytes).map(drop),
        reopen::<Index>(bytes).map(drop),
        reopen::<Progress>(bytes).map(drop),
    ];
    opened.into_iter().flatten().next()
}
