//! Buffers all the rows of a table without a key on disk, until the stream reaches their snapshot.

use super::{RUN_BYTES, Run, Spill, SpillArea};
use crate::config::BackfillConfig;
use crate::model::{ChunkRows, Halt, HaltCode, Row, TableName};

/// All the rows of a keyless table, within the size that the configuration allows.
pub(in crate::source) struct KeylessRows<'a> {
    table: &'a TableName,
    config: &'a BackfillConfig,
    spill: Spill,
    size_bytes: u64,
}

struct SpilledRows {
    spill: Spill,
    offset: u64,
    run: Run,
}

impl<'a> KeylessRows<'a> {
    pub fn new(table: &'a TableName, config: &'a BackfillConfig, area: &SpillArea) -> Self {
        Self { table, config, spill: Spill::new(area, RUN_BYTES), size_bytes: 0 }
    }

    pub fn push(&mut self, row: &Row) -> Result<(), Halt> {
        self.spill.push(&[], row.packed())?;
        self.size_bytes += row.size_bytes() as u64;
        if !self.is_oversized() || self.config.keyless_at_least_once {
            return Ok(());
        }
        Err(Halt::new(
            HaltCode::KeylessTooLarge,
            format!(
                "table {} has no key and more than {} bytes of rows, which must go in one Kafka transaction",
                self.table, self.config.keyless_bytes_max
            ),
            "give it a primary key, raise snapshot.keyless.max.bytes, or set snapshot.keyless.oversize=at_least_once",
        ))
    }

    pub fn finish(mut self) -> Result<ChunkRows, Halt> {
        let oversized = self.is_oversized();
        if oversized {
            tracing::warn!(
                "table {} has no key and is over snapshot.keyless.max.bytes, so a crash now would repeat some of its rows",
                self.table
            );
        }
        self.spill.write_out()?;
        let rows = SpilledRows { spill: self.spill, offset: 0, run: Run::default() };
        Ok(ChunkRows::Spilled { rows: Box::new(rows), oversized })
    }

    fn is_oversized(&self) -> bool {
        self.size_bytes > self.config.keyless_bytes_max
    }
}

impl Iterator for SpilledRows {
    type Item = Result<Row, Halt>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.run.size_bytes() == 0 && self.offset < self.spill.end() {
            match self.spill.read_run(&mut self.offset) {
                Ok(run) => self.run = run,
                Err(halt) => return Some(Err(halt)),
            }
        }
        self.run.next().map(|packed| Ok(Row::from_packed(packed)))
    }
}
