//! The fuzzers' entry to the stored values that are private to workers.

use super::cluster::records::{Connector, Status, Verification};
use super::cluster::{LevelChange, Replaced};
use crate::model::fuzz::reopen;

pub(crate) fn reopen_any(bytes: &[u8]) -> Option<()> {
    let opened = [
        reopen::<Connector>(bytes).map(drop),
        reopen::<LevelChange>(bytes).map(drop),
        reopen::<Replaced>(bytes).map(drop),
        reopen::<Status>(bytes).map(drop),
        reopen::<Verification>(bytes).map(drop),
    ];
    opened.into_iter().flatten().next()
}
