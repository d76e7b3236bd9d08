//! The places that the stream has been at, and that have yet to be committed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use super::coordinates::Coordinates;
use super::files::FilePosition;
use super::start::{GlobalId, Start};
use super::token::Place;
use crate::model::{Halt, HaltCode, Position};
use crate::runtime::lock;
use crate::source::mysql::gtid::{GtidSet, GtidTrail, XaStep};

/// The stream extends it, and the applier takes its resume tokens from it.
#[derive(Clone)]
pub(crate) struct SharedTrail(Arc<Mutex<Trail>>);

pub(crate) enum Trail {
    Gtids(Box<GtidTrail>),
    /// Each place that the engine has been told of, from the last that it committed.
    Files(VecDeque<FilePosition>),
}

impl SharedTrail {
    pub fn new(start: Place) -> Self {
        Self(Arc::new(Mutex::new(match start {
            Place::Gtids(start) => Trail::Gtids(Box::new(GtidTrail::new(start))),
            Place::File(start) => Trail::Files([start].into()),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Trail> {
        lock(&self.0)
    }
}

impl Trail {
    /// Where the stream is.
    pub fn head(&self) -> Place {
        match self {
            Self::Gtids(trail) => Place::Gtids(trail.head().clone()),
            Self::Files(steps) => Place::File(steps.back().cloned().unwrap_or_default()),
        }
    }

    pub fn position(&self) -> Position {
        match self {
            Self::Gtids(trail) => trail.head().position(),
            Self::Files(steps) => steps.back().map(FilePosition::position).unwrap_or_default(),
        }
    }

    /// Where this XA transaction was prepared, and whether it changes anything that is captured.
    pub fn prepared(&self, name: &str) -> Option<(String, bool)> {
        match self {
            Self::Gtids(trail) => {
                trail.head().prepared.get(name).map(|it| (it.gtid.to_string(), it.matters))
            }
            Self::Files(steps) => {
                steps.back()?.prepared.get(name).map(|it| (it.at.to_string(), it.matters))
            }
        }
    }

    /// Gives the positions at which a new transaction commits and ends. `replaces_last` says that
    /// the engine is never to hear of the place before it.
    pub fn pass(
        &mut self,
        (start, end): (&Start, &Coordinates),
        xa: Option<XaStep>,
        replaces_last: bool,
    ) -> Result<(Position, Position), Halt> {
        let positions = match (&mut *self, start.id) {
            (Self::Gtids(trail), Some(GlobalId::Mysql(gtid))) => {
                let commit = trail.pass(gtid, start.original_micros, xa);
                commit.map(|commit| (commit, Position::count(commit.offset + 1)))
            }
            (Self::Gtids(_), _) => None,
            (Self::Files(_), _) => self.step(end, replaces_last, |next| next.pass(start, end, xa)),
        };
        positions.ok_or_else(|| {
            let remedy =
                "connect to the database directly rather than through a proxy, then start again";
            Halt::new(HaltCode::Protocol, "a transaction came twice, or out of order", remedy)
        })
    }

    /// Moves over events between transactions, if positions count those.
    pub fn reach(&mut self, end: &Coordinates, replaces_last: bool) -> Option<Position> {
        self.step(end, replaces_last, |next| next.at = end.clone()).map(|(_, end)| end)
    }

    #[inline]
    fn step(
        &mut self,
        end: &Coordinates,
        replaces_last: bool,
        change: impl FnOnce(&mut FilePosition),
    ) -> Option<(Position, Position)> {
        let Self::Files(steps) = self else { return None };
        let head = steps.back()?;
        let positions =
            Some((head.position(), head.position_of(end))).filter(|(from, to)| from < to)?;
        if !replaces_last {
            steps.push_back(head.clone());
        }
        change(steps.back_mut()?);
        Some(positions)
    }

    /// The server had executed these by the head, and gives a GTID to all that follows.
    pub fn complete_gtids(&mut self, executed: &GtidSet) {
        if let Self::Files(steps) = self
            && let Some(head) = steps.back_mut()
        {
            head.passed.insert_all(executed);
            head.has_all_gtids = true;
        }
    }

    /// Where the stream was at `position`. What lies before it is forgotten, so the positions
    /// asked for must not fall.
    pub fn at(&mut self, position: Position) -> Place {
        match self {
            Self::Gtids(trail) => Place::Gtids(trail.at(position)),
            Self::Files(steps) => {
                let passed = steps.partition_point(|step| step.position() <= position);
                steps.drain(..passed.saturating_sub(1));
                Place::File(steps.front().cloned().unwrap_or_default())
            }
        }
    }

    /// The GTID of the transaction that commits at this position, or else where it is.
    pub fn name_at(&self, commit: Position) -> Option<String> {
        match self {
            Self::Gtids(trail) => trail.gtid_at(commit).map(|gtid| gtid.to_string()),
            Self::Files(steps) => {
                let after = steps.iter().find(|step| step.position() > commit)?;
                let last = after.last.as_ref().filter(|last| last.commit == commit.offset)?;
                let mut gtids = after.domains.iter().flat_map(|domains| domains.iter());
                let gtid = gtids.find(|it| {
                    last.domains.as_ref().and_then(|before| before.of(it.domain)) != Some(*it)
                });
                Some(gtid.map_or_else(|| last.at.to_string(), |gtid| gtid.to_string()))
            }
        }
    }
}
