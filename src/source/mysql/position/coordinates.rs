//! A file of the binlog, and an offset in it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::Position;

/// Leaves half of a position's range to the shifts of failovers.
const FILE_NUMBER_MAX: u64 = 1 << 23;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Coordinates {
    pub file: Arc<str>,
    pub offset: u64,
}

impl Coordinates {
    /// Where the first event of each file is.
    pub const FIRST_OFFSET: u64 = 4;

    pub fn new(file: impl Into<Arc<str>>, offset: u64) -> Self {
        Self { file: file.into(), offset }
    }

    pub fn start_of(file: impl Into<Arc<str>>) -> Self {
        Self::new(file, Self::FIRST_OFFSET)
    }

    /// Whether it can be made a position.
    pub fn is_valid(&self) -> bool {
        (1..FILE_NUMBER_MAX).contains(&self.file_number())
            && (Self::FIRST_OFFSET..1 << Position::FILE_OFFSET_BITS).contains(&self.offset)
    }

    /// Orders the places in one server's log.
    #[inline]
    pub fn packed(&self) -> u64 {
        self.file_number() << Position::FILE_OFFSET_BITS | self.offset
    }

    #[inline]
    fn file_number(&self) -> u64 {
        self.file.rsplit_once('.').and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
    }
}

impl fmt::Display for Coordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}
