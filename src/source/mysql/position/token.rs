//! What a checkpoint holds beside its position, for the stream to go on from there.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::coordinates::Coordinates;
use super::files::FilePosition;
use crate::model::{Checkpoint, Halt, HaltCode, Opaque, Position};
use crate::source::mysql::gtid::{BinlogPosition, DomainGtids, GtidSet};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ResumeToken {
    #[serde(flatten)]
    pub place: Place,
    /// The id of the schema history that has been followed to here. After a jump there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Place {
    Gtids(BinlogPosition),
    File(FilePosition),
}

/// How a server's log maps to positions.
#[derive(Clone, Copy)]
pub(crate) enum Numbering {
    Gtids { base: u64 },
    Files { shift: u64 },
}

/// Where the server is asked to send its binlog from.
pub(crate) enum Origin {
    Skipping(GtidSet),
    At(Coordinates),
    After(DomainGtids),
}

impl ResumeToken {
    pub fn of(checkpoint: &Checkpoint) -> Result<Option<Self>, Halt> {
        checkpoint.resume_token.as_ref().map(Opaque::read).transpose()
    }

    /// For a checkpoint that has a position.
    pub fn stored(checkpoint: &Checkpoint) -> Result<Self, Halt> {
        let is_whole = |stored: &Self| Some(stored.place.position()) == checkpoint.position;
        Self::of(checkpoint)?.filter(is_whole).ok_or_else(|| {
            Halt::new(
                HaltCode::SourceChanged,
                "the stored state is not of a MySQL server",
                "set connector.class back, or give the connector another name",
            )
        })
    }

    pub fn store(&self, checkpoint: &mut Checkpoint) {
        checkpoint.position = Some(self.place.position());
        checkpoint.resume_token = Some(Opaque::new(self));
    }
}

impl From<Place> for ResumeToken {
    fn from(place: Place) -> Self {
        Self { place, history: None }
    }
}

impl Place {
    pub fn position(&self) -> Position {
        match self {
            Self::Gtids(place) => place.position(),
            Self::File(place) => place.position(),
        }
    }

    pub fn numbering(&self) -> Numbering {
        match self {
            Self::Gtids(place) => Numbering::Gtids { base: place.base },
            Self::File(place) => Numbering::Files { shift: place.shift },
        }
    }

    /// For all that follows it, and nothing before.
    pub fn origin(&self) -> Origin {
        match self {
            Self::Gtids(place) => Origin::Skipping(place.gtids.clone()),
            Self::File(place) => Origin::of(&place.at, place.domains.as_ref()),
        }
    }

    pub fn has_passed(&self, global_id: &str) -> bool {
        let is_in = |gtids: &GtidSet| global_id.parse().is_ok_and(|gtid| gtids.contains(gtid));
        match self {
            Self::Gtids(place) => is_in(&place.gtids),
            Self::File(FilePosition { domains: Some(domains), .. }) => {
                global_id.parse().is_ok_and(|gtid| domains.iter().any(|last| last.covers(gtid)))
            }
            Self::File(place) => is_in(&place.passed),
        }
    }
}

impl Numbering {
    /// For a server whose positions are files and offsets.
    pub fn position_of(self, at: &Coordinates) -> Position {
        let shift = if let Self::Files { shift } = self { shift } else { 0 };
        FilePosition { shift, ..FilePosition::default() }.position_of(at)
    }
}

impl Origin {
    pub(super) fn of(at: &Coordinates, domains: Option<&DomainGtids>) -> Self {
        domains.cloned().map_or_else(|| Self::At(at.clone()), Self::After)
    }
}

/// As the server's own tools write it.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gtids(place) => place.gtids.fmt(f),
            Self::File(FilePosition { domains: Some(domains), .. })
                if domains.iter().next().is_some() =>
            {
                domains.fmt(f)
            }
            Self::File(place) => place.at.fmt(f),
        }
    }
}
