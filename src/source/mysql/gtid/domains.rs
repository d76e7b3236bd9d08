//! MariaDB's GTIDs. Each domain is a log of its own, so a position is the last GTID of each.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::set::{NotGtids, known_by_text};

/// Its number rises within a server's transactions. Across a domain's servers it does so only
/// under `gtid_strict_mode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DomainGtid {
    pub domain: u32,
    pub server: u32,
    pub number: u64,
}

/// In the order of their domains.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct DomainGtids(Vec<DomainGtid>);

impl DomainGtid {
    /// Whether its server logged `other` in the same domain, and no later than this one.
    pub fn covers(self, other: Self) -> bool {
        (self.domain, self.server) == (other.domain, other.server) && self.number >= other.number
    }
}

impl DomainGtids {
    pub fn iter(&self) -> impl Iterator<Item = DomainGtid> {
        self.0.iter().copied()
    }

    pub fn of(&self, domain: u32) -> Option<DomainGtid> {
        self.iter().find(|gtid| gtid.domain == domain)
    }

    /// Makes it the last of its domain.
    pub fn pass(&mut self, gtid: DomainGtid) {
        match self.0.binary_search_by_key(&gtid.domain, |it| it.domain) {
            Ok(index) => self.0[index] = gtid,
            Err(index) => self.0.insert(index, gtid),
        }
    }

    /// Whether it is as far on as `other` in each of that one's domains.
    pub fn has_reached(&self, other: &Self) -> bool {
        other.iter().all(|gtid| self.of(gtid.domain).is_some_and(|own| own.number >= gtid.number))
    }
}

impl fmt::Display for DomainGtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.domain, self.server, self.number)
    }
}

impl fmt::Display for DomainGtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(|gtid| gtid.to_string())).join(","))
    }
}

impl FromStr for DomainGtid {
    type Err = NotGtids;

    fn from_str(text: &str) -> Result<Self, NotGtids> {
        let read = || {
            let (domain, rest) = text.trim().split_once('-')?;
            let (server, number) = rest.split_once('-')?;
            Some(Self {
                domain: domain.parse().ok()?,
                server: server.parse().ok()?,
                number: number.parse().ok()?,
            })
        };
        read().ok_or(NotGtids)
    }
}

/// It also reads `gtid_binlog_state`, which has the last GTID of each server in each domain.
impl FromStr for DomainGtids {
    type Err = NotGtids;

    fn from_str(text: &str) -> Result<Self, NotGtids> {
        let parts = text.split(',').filter(|part| !part.trim().is_empty());
        let mut gtids = parts.map(str::parse).collect::<Result<Vec<DomainGtid>, _>>()?;
        gtids.sort_by_key(|gtid| gtid.domain);
        Ok(Self(gtids))
    }
}

known_by_text!(DomainGtids);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_domain_keeps_the_gtid_that_came_last_even_if_its_number_fell() {
        let mut gtids: DomainGtids = "7-1-9, 0-1-5".parse().unwrap();
        ["0-2-3", "3-1-1"].into_iter().for_each(|gtid| gtids.pass(gtid.parse().unwrap()));
        assert_eq!(gtids.to_string(), "0-2-3,3-1-1,7-1-9");
        assert!(gtids.has_reached(&"7-2-9".parse().unwrap()));
        assert!(!gtids.has_reached(&"7-1-9,8-1-1".parse().unwrap()));
        for text in ["0-1", "0-1-x", "0-1-2-3", "4294967296-1-1", "0-1-2'"] {
            assert_eq!(text.parse::<DomainGtids>(), Err(NotGtids), "{text}");
        }
    }
}
