//! The settings of what waits on disk.

use std::path::PathBuf;

use super::declared;
use super::reader::Reader;

#[derive(Clone, Debug)]
pub(crate) struct SpillConfig {
    /// `None` for the system's temporary directory.
    pub directory: Option<PathBuf>,
    pub bytes_max: u64,
}

impl SpillConfig {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            directory: reader.optional(declared::SPILL_DIRECTORY).map(PathBuf::from),
            bytes_max: reader.integer(declared::SPILL_BYTES),
        }
    }
}
