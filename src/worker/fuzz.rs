//! The fuzzers' way to the records that only workers know.

use super::cluster::records::{Connector, Status, Verification};
use crate::model::fuzz::reopen;

pub(crate) fn reopen_any(bytes: &[u8]) -> Option<()> {
    let opened = [
        reopen::<Connector>(bytes).map(drop),
        reopen::<Status>(bytes).map(drop),
        reopen::<Verification>(bytes).map(drop),
    ];
    opened.into_iter().flatten().next()
}
