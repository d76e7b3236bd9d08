//! Stores a value that is too large for one record: compressed, in parts under keys of their own.
//!
//! Its own key holds only their number. They are written in one transaction with that.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::kafka::consume::last_values::LastValues;
use crate::model::Stored;

/// Well below what brokers take by default.
const PART_BYTES: usize = 256 << 10;
const PART_PREFIX: &str = "part:";
/// Tells a [`Header`] from a value without parsing either.
const HEADER_START: &[u8] = br#"{"version":1000,"#;

/// Stands in a value's place. A release that cannot join parts takes it for a later format.
#[derive(Serialize, Deserialize)]
struct Header {
    parts: usize,
}

impl Stored for Header {
    const NAME: &'static str = "header";
    const VERSION: u32 = 1000;
}

/// By key: the most parts that its values have had. Those beyond a later value's are deleted.
pub(crate) type PartCounts = BTreeMap<String, usize>;

fn part_key(key: &str, index: usize) -> String {
    format!("{PART_PREFIX}{index}:{key}")
}

/// Gives `write` the records that store the value, or delete it.
pub(super) fn split<E>(
    key: &str,
    value: Option<&[u8]>,
    counts: &mut PartCounts,
    mut write: impl FnMut(&str, Option<&[u8]>) -> Result<(), E>,
) -> Result<(), E> {
    let large = value.filter(|value| value.len() > PART_BYTES);
    let compressed = large.map(|it| zstd::bulk::compress(it, 1).expect("it is all in memory"));
    let mut parts = compressed.as_deref().unwrap_or_default().chunks(PART_BYTES);
    let header = large.map(|_| Header { parts: parts.len() }.encode());
    let count = parts.len().max(counts.get(key).copied().unwrap_or(0));
    counts.extend((count > 0).then(|| (key.to_owned(), count)));
    (0..count).try_for_each(|index| write(&part_key(key, index), parts.next()))?;
    write(key, header.as_deref().or(value))
}

/// The key's value. `None` if it has none, or if a part is missing or damaged.
pub(super) fn value<'a>(values: &'a LastValues, key: &str) -> Option<Cow<'a, [u8]>> {
    let stored = values.get(key.as_bytes())?.as_deref()?;
    if !stored.starts_with(HEADER_START) {
        return Some(stored.into());
    }
    let mut compressed = Vec::new();
    for index in 0..Header::decode(stored).ok()?.parts {
        compressed.extend(values.get(part_key(key, index).as_bytes())?.as_deref()?);
    }
    zstd::decode_all(&compressed[..]).ok().map(Cow::from)
}

/// Whether the key has a whole value, or has been deleted.
pub(super) fn is_known(values: &LastValues, key: &str) -> bool {
    values.get(key.as_bytes()).is_some_and(|it| it.is_none() || value(values, key).is_some())
}

/// Puts each value in the place of its parts. One that cannot be joined is left to fail as it is decoded.
pub(super) fn join(values: &mut LastValues) -> PartCounts {
    let mut counts = PartCounts::new();
    for key in values.iter().filter(|it| it.1.is_some()).filter_map(|it| str::from_utf8(it.0).ok())
    {
        let part = key.strip_prefix(PART_PREFIX).and_then(|rest| rest.split_once(':'));
        if let Some((Ok(index), whole)) = part.map(|(index, whole)| (index.parse::<u16>(), whole)) {
            let count = counts.entry(whole.to_owned()).or_default();
            *count = (usize::from(index) + 1).max(*count);
        }
    }
    for key in counts.keys() {
        if let Some(Cow::Owned(whole)) = value(values, key) {
            values.insert(key.clone().into_bytes(), Some(whole));
        }
    }
    values.retain(|key, _| !key.starts_with(PART_PREFIX.as_bytes()));
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_frozen() {
        let records: [(&str, &[u8]); 3] = [
            ("part:0:table:a", b"\x28\xB5\x2F\xFD\x20\x02"),
            ("part:1:table:a", b"\x11\0\0{}"),
            ("table:a", br#"{"version":1000,"parts":2}"#),
        ];
        assert_eq!(Header { parts: 2 }.encode(), records[2].1);
        let mut values = records.map(|(key, value)| (key.into(), Some(value.into()))).into();
        join(&mut values);
        assert_eq!(values, [("table:a".into(), Some("{}".into()))].into());
    }

    #[test]
    fn a_value_of_any_size_comes_back_and_leaves_no_part_behind() {
        let (mut topic, mut counts) = (LastValues::new(), PartCounts::new());
        let mut random = fastrand::Rng::with_seed(1);
        for (bytes, parts) in [(9, 0), (PART_BYTES, 0), (PART_BYTES + 1, 2), (1 << 20, 5), (9, 0)] {
            let whole = Vec::from_iter((0..bytes).map(|_| random.u8(..)));
            let stored = split("state", Some(&whole), &mut counts, |key, value| {
                assert!(value.is_none_or(|value| value.len() <= PART_BYTES));
                topic.insert(key.into(), value.map(Vec::from));
                Ok::<_, ()>(())
            });
            assert_eq!((stored, topic.values().flatten().count()), (Ok(()), parts + 1));
            let mut read = topic.clone();
            assert_eq!(join(&mut read).get("state").copied().unwrap_or(0), parts);
            assert!(read == [(b"state".to_vec(), Some(whole))].into());

            let mut tail = topic.clone();
            tail.remove(b"part:0:state".as_slice());
            assert_eq!(is_known(&tail, "state"), parts == 0);
        }
    }
}
