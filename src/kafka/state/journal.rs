//! Stores a value with many tables as a run of amendments, so that a commit writes only what changed.
//!
//! Its own key then holds only their number. The first is whole, and the run begins anew once the
//! others outweigh it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::kafka::consume::last_values::LastValues;
use crate::model::{Amendable, Amendment, Halt, Stored};

/// A smaller value is written whole, under its own key.
const PLAIN_BYTES_MAX: usize = 32 << 10;
/// Tells a [`Header`] from a value without parsing either.
const HEADER_START: &[u8] = br#"{"version":1001,"#;

/// Stands in a value's place. A release that knows no amendments takes it for a later format.
#[derive(Serialize, Deserialize)]
struct Header {
    amendments: usize,
}

impl Stored for Header {
    const NAME: &'static str = "header";
    const VERSION: u32 = 1001;
}

/// What this writer has written of one value since it was last whole.
#[derive(Default)]
pub(super) struct Journal {
    length: usize,
    /// How much more may be written before the value is whole again.
    allowance_bytes: usize,
}

impl Journal {
    /// The records that make the key's value `whole`. The amendments lead there from the last call's.
    pub fn write<T: Amendable>(
        &mut self,
        key: &str,
        whole: &T,
        amendments: &[Amendment<T>],
    ) -> Vec<(String, Vec<u8>)>
    where
        Amendment<T>: Stored,
    {
        let mut values = Vec::new();
        if self.allowance_bytes > 0 && amendments.iter().all(|it| it.tables.is_some()) {
            values.extend(amendments.iter().map(Stored::encode));
            let bytes = values.iter().map(Vec::len).sum();
            self.allowance_bytes = self.allowance_bytes.saturating_sub(bytes);
        } else {
            *self = Self::default();
            let plain = whole.encode();
            if plain.len() <= PLAIN_BYTES_MAX {
                return vec![(key.to_owned(), plain)];
            }
            self.allowance_bytes = plain.len();
            values.push(Amendment::whole(whole.clone()).encode());
        }
        let keys = (self.length..).map(|index| amendment_key(key, index));
        let mut records = Vec::from_iter(keys.zip(values));
        self.length += records.len();
        records.push((key.to_owned(), Header { amendments: self.length }.encode()));
        records
    }

    /// Those of the keys that are left from an earlier run of amendments.
    pub fn stale<V>(&self, key: &str, values: &BTreeMap<String, V>) -> Vec<String> {
        let keys = (self.length..).map(|index| amendment_key(key, index));
        keys.take_while(|key| values.contains_key(key)).collect()
    }
}

fn amendment_key(key: &str, index: usize) -> String {
    format!("amendment:{index}:{key}")
}

/// `stored` is what the key itself holds.
pub(super) fn read<T: Amendable>(values: &LastValues, key: &str, stored: &[u8]) -> Result<T, Halt>
where
    Amendment<T>: Stored,
{
    if !stored.starts_with(HEADER_START) {
        return T::decode(stored);
    }
    let mut whole = None;
    for index in 0..Header::decode(stored)?.amendments {
        let damaged = || T::damaged(&format!("at amendment {index}"));
        let stored = values.get(amendment_key(key, index).as_bytes()).and_then(Option::as_deref);
        let amendment = Amendment::<T>::decode(stored.ok_or_else(damaged)?)?;
        if index == 0 && amendment.tables.is_some() {
            return Err(damaged());
        }
        whole.get_or_insert_with(T::default).amend(&amendment);
    }
    whole.ok_or_else(|| T::damaged("in its header"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::{Blocker, HaltCode, Status, TableName};

    fn read_back(topic: &LastValues) -> Result<Status, Halt> {
        read(topic, "status", topic[b"status".as_slice()].as_ref().unwrap())
    }

    #[test]
    fn the_format_is_frozen() {
        assert_eq!(Header { amendments: 2 }.encode(), br#"{"version":1001,"amendments":2}"#);
        assert_eq!(amendment_key("state", 1), "amendment:1:state");
    }

    #[test]
    fn a_value_that_grows_and_shrinks_comes_back_and_costs_the_same_at_any_size() {
        let (mut journal, mut topic) = (Journal::default(), LastValues::new());
        let (mut status, mut written_bytes) = (Status::default(), 0);
        let steps = (0..1000).map(|n| (n, true)).chain((0..1000).map(|n| (n, false)));
        for (n, is_added) in steps {
            let table = TableName::new("s", format!("t{n}"));
            match is_added {
                true => status.uncaptured.insert(table.clone(), Blocker::new("c".repeat(999), "")),
                false => status.uncaptured.remove(&table),
            };
            let tables = BTreeSet::from([table]);
            let amendment = Amendment {
                value: status.excerpt(&tables),
                tables: Some(tables),
                advances: vec![],
            };
            for (key, value) in journal.write("status", &status, &[amendment]) {
                written_bytes += value.len();
                topic.insert(key.into(), Some(value));
            }
            assert!(n % 111 != 0 || read_back(&topic).unwrap() == status, "{n}");
        }
        assert!(written_bytes < 2000 * 3000, "{written_bytes}");
        topic.remove(b"amendment:1:status".as_slice());
        assert_eq!(read_back(&topic).unwrap_err().code(), HaltCode::StateFormat);
    }
}
