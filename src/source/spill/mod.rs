//! Buffers records in memory while they are few, and then on disk.
//!
//! Nothing here outlives the process. After a crash the server sends it all again.

mod area;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod keyless;

use bytes::{Buf, Bytes};

pub(crate) use area::SpillArea;
pub(super) use keyless::KeylessRows;

use crate::model::Halt;
use area::Extent;

/// How much is written or read at once, by those that expect to spill.
pub(super) const RUN_BYTES: usize = 256 << 10;
/// A record is its length, in little-endian order, and then its bytes.
const LENGTH_BYTES: usize = size_of::<u32>();

/// A record is known by its offset, and lies wholly on disk or wholly in memory.
pub(super) struct Spill {
    disk: Extent,
    memory: Vec<u8>,
    memory_bytes_max: usize,
}

/// Records that were read together, and share their buffer.
#[derive(Default)]
pub(super) struct Run(Bytes);

impl Spill {
    pub fn new(area: &SpillArea, memory_bytes_max: usize) -> Self {
        let memory_bytes_max = area.1.of(memory_bytes_max);
        Self { disk: Extent::new(area), memory: Vec::new(), memory_bytes_max }
    }

    /// The offset that the next record gets.
    pub fn end(&self) -> u64 {
        self.disk.len() + self.memory.len() as u64
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory.capacity()
    }

    /// Adds one record. After an error the spill may only be dropped.
    pub fn push(&mut self, head: &[u8], body: &[u8]) -> Result<(), Halt> {
        let length = head.len() + body.len();
        let is_full = self.memory.len() + LENGTH_BYTES + length > self.memory_bytes_max;
        let length = u32::try_from(length)
            .map_err(|_| self.disk.area().fault("it cannot hold a row of 4 GiB"))?;
        self.memory.extend_from_slice(&length.to_le_bytes());
        self.memory.extend_from_slice(head);
        if is_full {
            self.disk.append(&self.memory)?;
            self.memory.clear();
            return self.disk.append(body);
        }
        self.memory.extend_from_slice(body);
        Ok(())
    }

    /// Frees all of its memory.
    pub fn write_out(&mut self) -> Result<(), Halt> {
        self.disk.append(&std::mem::take(&mut self.memory))
    }

    /// Forgets the records from this offset on.
    pub fn truncate(&mut self, end: u64) {
        self.disk.truncate(end);
        self.memory.truncate(usize::try_from(end - self.disk.len()).unwrap_or(usize::MAX));
    }

    /// The record at `offset`, which is moved on to the next.
    pub fn read<'a>(&'a self, offset: &mut u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Halt> {
        let record = match self.memory_from(*offset) {
            Some(memory) => first_record(memory).ok_or_else(|| self.damaged())?,
            None => {
                buffer.resize(self.length_on_disk(*offset)?, 0);
                self.disk.read_at(*offset + LENGTH_BYTES as u64, buffer)?;
                buffer
            }
        };
        *offset += (LENGTH_BYTES + record.len()) as u64;
        Ok(record)
    }

    /// The records from `offset`, which is moved past them: about [`RUN_BYTES`], and at least one.
    pub fn read_run(&self, offset: &mut u64) -> Result<Run, Halt> {
        let mut bytes = match self.memory_from(*offset) {
            Some(memory) => memory.to_vec(),
            None => {
                let left = usize::try_from(self.disk.len() - *offset).unwrap_or(usize::MAX);
                let first = LENGTH_BYTES + self.length_on_disk(*offset)?;
                let mut bytes = vec![0; first.max(RUN_BYTES).min(left)];
                self.disk.read_at(*offset, &mut bytes)?;
                bytes
            }
        };
        let mut whole = 0;
        while let Some(record) = first_record(&bytes[whole..]) {
            whole += LENGTH_BYTES + record.len();
        }
        if whole == 0 {
            return Err(self.damaged());
        }
        bytes.truncate(whole);
        *offset += whole as u64;
        Ok(Run(bytes.into()))
    }

    /// For a record that is not what was written.
    pub fn damaged(&self) -> Halt {
        self.disk.area().fault("a record in it is damaged")
    }

    /// `None` if the offset is on disk.
    fn memory_from(&self, offset: u64) -> Option<&[u8]> {
        let start = usize::try_from(offset.checked_sub(self.disk.len())?).unwrap_or(usize::MAX);
        Some(self.memory.get(start..).unwrap_or_default())
    }

    /// Never more than has been written, so a damaged length cannot cause a larger allocation.
    fn length_on_disk(&self, offset: u64) -> Result<usize, Halt> {
        let left = (self.disk.len() - offset).checked_sub(LENGTH_BYTES as u64);
        let (left, mut length) = (left.ok_or_else(|| self.damaged())?, [0; LENGTH_BYTES]);
        self.disk.read_at(offset, &mut length)?;
        let length = u32::from_le_bytes(length);
        let fitting = usize::try_from(length).ok().filter(|_| u64::from(length) <= left);
        fitting.ok_or_else(|| self.damaged())
    }
}

impl Run {
    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

impl Iterator for Run {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let length = first_record(&self.0)?.len();
        self.0.advance(LENGTH_BYTES);
        Some(self.0.split_to(length))
    }
}

fn first_record(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.get(..usize::try_from(u32::from_le_bytes(*length)).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SpillConfig;
    use crate::model::HaltCode;

    fn area() -> SpillArea {
        SpillArea::new(&SpillConfig { directory: None, bytes_max: u64::MAX })
    }

    #[test]
    fn spills_that_share_an_area_give_back_what_was_not_truncated_in_bounded_memory() {
        for seed in 0..20 {
            let (mut random, area) = (fastrand::Rng::with_seed(seed), area());
            let mut spills = [(); 3].map(|()| (Spill::new(&area, RUN_BYTES), Vec::new()));
            for step in 0..90 {
                let (spill, expected) = &mut spills[random.usize(..3)];
                match random.u8(..8) {
                    0 => spill.write_out().unwrap(),
                    1 if !expected.is_empty() => {
                        let kept = random.usize(..expected.len());
                        let (end, _) = expected.drain(kept..).next().unwrap();
                        spill.truncate(end);
                    }
                    _ => {
                        let mut record = vec![step; 1 + (600 << 10 >> random.u8(..20))];
                        random.fill(&mut record);
                        let offset = spill.end();
                        spill.push(&record[..1], &record[1..]).unwrap();
                        expected.push((offset, record));
                    }
                }
                assert!(spill.memory.len() <= RUN_BYTES);
            }
            for (spill, expected) in spills {
                let (mut offset, mut in_runs, mut buffer) = (0, Vec::new(), Vec::new());
                while offset < spill.end() {
                    in_runs.extend(spill.read_run(&mut offset).unwrap());
                }
                assert!(in_runs.iter().eq(expected.iter().map(|(_, record)| record)), "{seed}");
                for (mut offset, record) in expected {
                    assert!(spill.read(&mut offset, &mut buffer).unwrap() == record, "{seed}");
                }
            }
            assert_eq!(area.used_bytes(), 0);
        }
    }

    #[test]
    fn a_damaged_length_is_refused_before_anything_is_allocated() {
        for bytes in [&b"\xff\xff\xff\xffrow"[..], b"\x04\0\0\0row", b"\0\0"] {
            let (mut spill, mut buffer) = (Spill::new(&area(), RUN_BYTES), Vec::new());
            spill.memory = bytes.to_vec();
            for _in_memory_and_on_disk in 0..2 {
                assert_eq!(spill.read(&mut 0, &mut buffer).unwrap_err().code(), HaltCode::Disk);
                assert!(spill.read_run(&mut 0).is_err() && spill.read_run(&mut 99).is_err());
                spill.write_out().unwrap();
            }
            assert_eq!(buffer.capacity(), 0);
        }
    }
}
