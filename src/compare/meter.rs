//! The progress of a long command, for another thread to show.

use std::sync::{Arc, Mutex};

use crate::model::Fault;
use crate::runtime::{StopHandle, lock};

const TICKS_PER_UPDATE: usize = 1024;

/// Clones share one [`Stage`].
#[derive(Clone, Default)]
pub(crate) struct Meter {
    stage: Arc<Mutex<Stage>>,
    tables: Arc<Mutex<Vec<String>>>,
}

#[derive(Clone, Default)]
pub(crate) struct Stage {
    pub name: String,
    pub done: u64,
    /// An estimate; zero if there is none.
    pub total: u64,
}

impl Meter {
    pub fn stage(&self) -> Stage {
        lock(&self.stage).clone()
    }

    /// The tables that the stages are for, if the work has named them.
    pub fn tables(&self) -> Vec<String> {
        lock(&self.tables).clone()
    }

    pub(crate) fn name_tables(&self, tables: Vec<String>) {
        *lock(&self.tables) = tables;
    }

    pub(crate) fn begin(&self, name: impl Into<String>, total: u64) {
        self.show(Stage { name: name.into(), done: 0, total });
    }

    pub(super) fn show(&self, stage: Stage) {
        *lock(&self.stage) = stage;
    }

    pub(super) fn ticks<'a>(&'a self, stop: &'a StopHandle) -> Ticks<'a> {
        Ticks { meter: self, stop, count: 0 }
    }

    pub(crate) fn advance(&self, count: usize) {
        lock(&self.stage).done += count as u64;
    }
}

/// Counts single items, and takes the locks of the meter and of the stop request only now and then.
pub(super) struct Ticks<'a> {
    meter: &'a Meter,
    stop: &'a StopHandle,
    count: usize,
}

impl Ticks<'_> {
    #[inline]
    pub fn tick(&mut self) -> Result<(), Fault> {
        self.count += 1;
        if self.count < TICKS_PER_UPDATE {
            return Ok(());
        }
        self.meter.advance(std::mem::take(&mut self.count));
        self.stop.sleep(Default::default())
    }
}
