//! The fuzzers' entry to the stored keys and values that are private to this layer.

use super::sink::copier::Progress;
use super::state::{Index, Owner, StateKey, TopicMarker};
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
