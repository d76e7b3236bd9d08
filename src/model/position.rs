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
    /// Whether it counts transactions rather than bytes. Only its text depends on that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_count: bool,
}

impl Position {
    pub const fn new(offset: u64) -> Self {
        Self { offset, is_count: false }
    }

    /// The place after this many transactions, in a log that is counted so.
    pub const fn count(transactions: u64) -> Self {
        Self { offset: transactions, is_count: true }
    }

    pub fn is_count(self) -> bool {
        self.is_count
    }

    /// How much log lies between `earlier` and this position; zero if `earlier` is later.
    pub fn bytes_since(self, earlier: Self) -> u64 {
        self.offset.saturating_sub(earlier.offset)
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
        if self.is_count {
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
    fn text_form_is_the_servers() {
        let position = Position::new(0x16_0000_0B28);
        assert_eq!(position.to_string(), "16/B28");
        assert_eq!("16/B28".parse(), Ok(position));
        assert_eq!(Position::count(26).to_string(), "#26");
        assert_eq!("1/100000000".parse::<Position>(), Err(()));
    }
}
