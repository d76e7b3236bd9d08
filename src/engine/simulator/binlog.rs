//! A log whose transactions go by GTIDs, and whose positions count them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use fastrand::Rng;
use uuid::Uuid;

use super::coverage::Coverage;
use super::setup::chance;
use crate::model::Position;
use crate::source::gtid::{BinlogPosition, Gtid, GtidSet, GtidSource, GtidTrail, XaStep};

/// Hands out GTIDs as a replica logs them: from several servers, and with gaps that fill later.
pub(super) struct Numbering {
    next: Gtid,
    passed_over: Vec<Gtid>,
    /// What was executed before the log began.
    pub purged: GtidSet,
}

impl Numbering {
    pub fn new(executed: u64) -> Self {
        let purged = format!("{}:1-{executed}", Uuid::from_u128(1)).parse().unwrap();
        Self { next: Gtid { source: source(1), number: executed + 1 }, passed_over: vec![], purged }
    }

    pub fn take(&mut self, random: &mut Rng) -> Gtid {
        if chance(random, 15) {
            self.passed_over.push(self.next);
            self.next.number += 1;
        } else if chance(random, 15) && !self.passed_over.is_empty() {
            return self.passed_over.swap_remove(random.usize(..self.passed_over.len()));
        }
        self.next.number += 1;
        Gtid { number: self.next.number - 1, ..self.next }
    }

    pub fn promote(&mut self) {
        self.next = Gtid { source: source(self.next.source.uuid.as_u128() + 1), number: 1 };
    }
}

fn source(server: u128) -> GtidSource {
    let tag = if server.is_multiple_of(3) { "tag" } else { "" };
    GtidSource::new(Uuid::from_u128(server), tag.as_bytes()).unwrap()
}

/// One connection, which knows of the log only what the stored GTID set and the server tell it.
pub(super) struct Dump {
    pub trail: Rc<RefCell<GtidTrail>>,
    skipped: GtidSet,
    /// The prepared transactions whose rows it holds.
    prepared: BTreeSet<String>,
}

impl Dump {
    pub fn new(stored: &BinlogPosition, purged: &GtidSet) -> Self {
        let (skipped, trail) =
            (stored.to_skip(purged), Rc::new(GtidTrail::new(stored.clone()).into()));
        Self { trail, skipped, prepared: BTreeSet::new() }
    }

    /// The position of a transaction that the engine is to hear of.
    pub fn read(
        &mut self,
        gtid: Gtid,
        xa: Option<&XaStep>,
        coverage: &mut Coverage,
    ) -> Option<Position> {
        if self.skipped.contains(gtid) {
            return None;
        }
        match xa {
            Some(XaStep::Prepare { name, .. }) => drop(self.prepared.insert(name.clone())),
            Some(XaStep::End { name }) => {
                assert!(self.prepared.remove(name), "the rows of a prepared transaction are lost");
            }
            None => {}
        }
        let position = self.trail.borrow_mut().pass(gtid, None, xa.cloned());
        coverage.count_if(position.is_none(), "prepared transaction read again");
        position
    }
}
