//! Places in the source's log.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A place in the log. As a frontier or checkpoint it is exclusive: every transaction whose
/// commit record starts before it is included, and none that starts at or after it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    #[serde(rename = "lsn")]
    pub offset: u64,
    /// Whether it counts transactions rather than bytes. Order depends on neither flag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_count: bool,
    /// Whether its high bits count files, and its low ones the bytes of the last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_in_file: bool,
}

/// How far one position lies behind another, as far as the two tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lag {
    pub bytes: Option<u64>,
    pub transactions: Option<u64>,
}

/// A guess at the log that a transaction takes.
const TRANSACTION_BYTES: u64 = 1024;

impl Position {
    pub const FILE_OFFSET_BITS: u32 = 40;

    pub const fn new(offset: u64) -> Self {
        Self { offset, is_count: false, is_in_file: false }
    }

    /// The place after this many transactions, in a log that is counted so.
    pub const fn count(transactions: u64) -> Self {
        Self { is_count: true, ..Self::new(transactions) }
    }

    /// A file's number, above an offset of [`Self::FILE_OFFSET_BITS`].
    pub const fn in_file(file_and_offset: u64) -> Self {
        Self { is_in_file: true, ..Self::new(file_and_offset) }
    }

    /// Whether it is a number of our own, which means nothing to the server or to people.
    pub fn is_private(self) -> bool {
        self.is_count || self.is_in_file
    }

    /// About how much log lies between `earlier` and this position; zero if `earlier` is later.
    /// A file between them counts as more than any limit.
    pub fn bytes_since(self, earlier: Self) -> u64 {
        let distance = self.offset.saturating_sub(earlier.offset);
        if self.is_count { distance.saturating_mul(TRANSACTION_BYTES) } else { distance }
    }

    pub fn lag_of(self, earlier: Self) -> Lag {
        let file = |it: Self| it.offset >> Self::FILE_OFFSET_BITS;
        let distance = Some(self.offset.saturating_sub(earlier.offset));
        match self {
            Self { is_count: true, .. } => Lag { bytes: None, transactions: distance },
            Self { is_in_file: true, .. } if file(self) > file(earlier) => Lag::default(),
            _ => Lag { bytes: distance, transactions: None },
        }
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.offset == other.offset
    }
}

impl Eq for Position {}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        self.offset.cmp(&other.offset)
    }
}

impl Hash for Position {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.offset.hash(hasher);
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_private() {
            return write!(f, "#{}", self.offset);
        }
        write!(f, "{:X}/{:X}", self.offset >> 32, self.offset & 0xFFFF_FFFF)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let half = |digits| u32::from_str_radix(digits, 16).map(u64::from).map_err(drop);
        let (high, low) = text.split_once('/').ok_or(())?;
        Ok(Self::new(half(high)? << 32 | half(low)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lag_is_given_only_in_what_the_positions_measure() {
        let at =
            |file: u64, offset: u64| Position::in_file(file << Position::FILE_OFFSET_BITS | offset);
        let lag = |bytes, transactions| Lag { bytes, transactions };
        assert_eq!(Position::new(9).lag_of(Position::new(4)), lag(Some(5), None));
        assert_eq!(Position::count(9).lag_of(Position::count(4)), lag(None, Some(5)));
        assert_eq!(at(2, 9).lag_of(at(2, 4)), lag(Some(5), None));
        assert_eq!(at(2, 9).lag_of(at(1, 4)), lag(None, None));
        assert_eq!(at(1, 9).lag_of(at(2, 4)), lag(Some(0), None));
    }

    #[test]
    fn text_form_is_the_servers() {
        let position = Position::new(0x16_0000_0B28);
        assert_eq!(position.to_string(), "16/B28");
        assert_eq!("16/B28".parse(), Ok(position));
        assert_eq!(Position::count(26).to_string(), "#26");
        assert_eq!("1/100000000".parse::<Position>(), Err(()));
    }
}
