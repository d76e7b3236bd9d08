//! The fuzz targets of this source.

pub(crate) mod definitions;
pub(crate) mod events;
pub(crate) mod transactions;

use super::gtid::GtidTrail;
use super::position::{Place, ResumeToken};
use super::schema_history::SchemaHistory;
use crate::model::{Checkpoint, SchemaPage};

/// Does with a stored checkpoint what a stream does as it starts.
pub(crate) fn resume(checkpoint: &Checkpoint) -> Option<()> {
    let Some(ResumeToken { place, .. }) = ResumeToken::of(checkpoint).ok()? else {
        return Some(());
    };
    drop((place.position(), place.origin(), place.to_string()));
    let by_gtids = match place {
        Place::Gtids(place) => Some(place),
        Place::File(place) => place.by_gtids(),
    };
    if let Some(place) = by_gtids {
        assert!(place.gtids.contains_all(&place.to_skip(&Default::default())));
        GtidTrail::new(place).pass(format!("{}:1", uuid::Uuid::nil()).parse().ok()?, None, None);
    }
    Some(())
}

pub(crate) fn recall(page: SchemaPage) -> Option<()> {
    let as_of = page.as_of;
    SchemaHistory::recalled(7, &[page], as_of).ok().map(drop)
}
