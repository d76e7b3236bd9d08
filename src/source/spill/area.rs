//! A connector's space on disk: one file, allocated in blocks, so that any number of spills take
//! one descriptor. The file has no name, so no one else can open it and no crash can leave it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::config::SpillConfig;
use crate::model::{Halt, HaltCode};
use crate::runtime::{Scale, lock};

pub(super) const BLOCK_BYTES: u64 = 64 << 10;

/// Clones share the file and the limit.
#[derive(Clone)]
pub(crate) struct SpillArea(Arc<Shared>, pub(super) Scale);

struct Shared {
    directory: PathBuf,
    bytes_max: u64,
    /// Outside the lock, which is held while the disk works.
    used_bytes: AtomicU64,
    disk: Mutex<Disk>,
}

#[derive(Default)]
struct Disk {
    /// Open only while a block is in use.
    file: Option<File>,
    /// The file's length in blocks. The last is never free.
    blocks: u32,
    free: BTreeSet<u32>,
}

/// Bytes that lie in an area's blocks, which go back when this is dropped.
pub(super) struct Extent {
    area: SpillArea,
    blocks: Vec<u32>,
    length: u64,
}

impl SpillArea {
    pub fn new(config: &SpillConfig) -> Self {
        let shared = Shared {
            directory: config.directory.clone().unwrap_or_else(std::env::temp_dir),
            bytes_max: config.bytes_max,
            used_bytes: AtomicU64::new(0),
            disk: Mutex::default(),
        };
        Self(Arc::new(shared), Scale::default())
    }

    /// The same area, for spills that keep as much in memory as `scale` lets them.
    pub fn scaled(&self, scale: Scale) -> Self {
        Self(self.0.clone(), scale)
    }

    /// Refuses a `spill.dir` that cannot be written to, before a large transaction finds it out.
    pub fn check(config: &SpillConfig) -> Result<(), Halt> {
        let Some(directory) = &config.directory else { return Ok(()) };
        tempfile::tempfile_in(directory).map(drop).map_err(|error| {
            Halt::bad_config(
                format!("no file can be made in spill.dir, {}: {error}", directory.display()),
                "create the directory, and let rowferry's user write to it",
            )
        })
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.used_bytes.load(Ordering::Relaxed)
    }

    /// The lowest free block, so that the file's end is the first to fall free.
    fn allocate(&self, disk: &mut Disk) -> Result<u32, Halt> {
        if self.used_bytes() + BLOCK_BYTES > self.0.bytes_max || disk.blocks == u32::MAX {
            return Err(Halt::new(
                HaltCode::SpillLimit,
                format!(
                    "the transactions and keyless tables that wait on disk need more than {} bytes",
                    self.0.bytes_max
                ),
                "raise spill.max.bytes, then start again",
            ));
        }
        self.0.used_bytes.fetch_add(BLOCK_BYTES, Ordering::Relaxed);
        Ok(disk.free.pop_first().unwrap_or_else(|| {
            disk.blocks += 1;
            disk.blocks - 1
        }))
    }

    fn release(&self, blocks: impl DoubleEndedIterator<Item = u32>) {
        let mut disk = self.lock();
        for block in blocks.rev() {
            self.0.used_bytes.fetch_sub(BLOCK_BYTES, Ordering::Relaxed);
            disk.free.insert(block);
            while disk.free.last().is_some_and(|last| last + 1 == disk.blocks) {
                disk.free.pop_last();
                disk.blocks -= 1;
            }
        }
        if disk.blocks == 0 {
            disk.file = None;
        } else if let Some(file) = &disk.file {
            // If it fails, the space is only given back later.
            let _ = file.set_len(u64::from(disk.blocks) * BLOCK_BYTES);
        }
    }

    fn file<'a>(&self, disk: &'a mut Disk) -> io::Result<&'a File> {
        match &mut disk.file {
            Some(file) => Ok(file),
            none => Ok(none.insert(tempfile::tempfile_in(&self.0.directory)?)),
        }
    }

    pub(super) fn fault(&self, error: impl std::fmt::Display) -> Halt {
        Halt::new(
            HaltCode::Disk,
            format!("a temporary file in {} failed: {error}", self.0.directory.display()),
            "free some space there, or set spill.dir to another directory, then start again",
        )
    }

    fn lock(&self) -> MutexGuard<'_, Disk> {
        lock(&self.0.disk)
    }
}

impl Extent {
    pub fn new(area: &SpillArea) -> Self {
        Self { area: area.clone(), blocks: Vec::new(), length: 0 }
    }

    pub fn area(&self) -> &SpillArea {
        &self.area
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Halt> {
        let (area, end) = (&self.area, self.length + bytes.len() as u64);
        let mut disk = area.lock();
        while (self.blocks.len() as u64) < end.div_ceil(BLOCK_BYTES) {
            self.blocks.push(area.allocate(&mut disk)?);
        }
        self.each_piece(self.length, bytes.len(), |at, piece| {
            area.file(&mut disk)?.write_all_at(&bytes[piece], at)
        })?;
        self.length = end;
        Ok(())
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Halt> {
        let mut disk = self.area.lock();
        self.each_piece(offset, bytes.len(), |at, piece| {
            self.area.file(&mut disk)?.read_exact_at(&mut bytes[piece], at)
        })
    }

    pub fn truncate(&mut self, length: u64) {
        self.length = self.length.min(length);
        let kept = usize::try_from(self.length.div_ceil(BLOCK_BYTES)).unwrap_or(usize::MAX);
        if kept < self.blocks.len() {
            self.area.release(self.blocks.drain(kept..));
        }
    }

    /// Cuts `count` bytes from `offset` at the blocks' edges, and gives each piece's place in the file.
    fn each_piece(
        &self,
        offset: u64,
        count: usize,
        mut transfer: impl FnMut(u64, Range<usize>) -> io::Result<()>,
    ) -> Result<(), Halt> {
        let mut done = 0;
        while done < count {
            let at = offset + done as u64;
            let block = usize::try_from(at / BLOCK_BYTES).ok().and_then(|n| self.blocks.get(n));
            let block = block.ok_or_else(|| self.area.fault("it is read past its end"))?;
            let within = at % BLOCK_BYTES;
            let end = count.min(done + (BLOCK_BYTES - within) as usize);
            transfer(u64::from(*block) * BLOCK_BYTES + within, done..end)
                .map_err(|error| self.area.fault(error))?;
            done = end;
        }
        Ok(())
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.truncate(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extents_share_a_limit_and_the_file_shrinks_as_they_end() {
        let area = SpillArea::new(&SpillConfig { directory: None, bytes_max: 3 * BLOCK_BYTES });
        let file_bytes = || area.lock().file.as_ref().map(|file| file.metadata().unwrap().len());
        let block = vec![7; BLOCK_BYTES as usize];
        let [mut first, mut second, mut third] = [(); 3].map(|()| Extent::new(&area));
        first.append(&block).unwrap();
        second.append(&block).unwrap();
        second.append(&block).unwrap();
        assert_eq!(third.append(b"x").unwrap_err().code(), HaltCode::SpillLimit);
        assert_eq!((area.used_bytes(), file_bytes()), (3 * BLOCK_BYTES, Some(3 * BLOCK_BYTES)));
        drop(first);
        third.append(b"x").unwrap();
        drop(second);
        assert_eq!((area.used_bytes(), file_bytes()), (BLOCK_BYTES, Some(BLOCK_BYTES)));
        drop(third);
        assert_eq!((area.used_bytes(), file_bytes()), (0, None));
    }
}
