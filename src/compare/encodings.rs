//! The forms that a topic's keys come in: what stands before and after a key's value in its bytes.

use std::ops::ControlFlow;

use crate::format::{Datum, Decoder, Kind};

/// A topic has few, so an entry holds an index here in place of the bytes.
#[derive(Default)]
pub(super) struct Encodings {
    known: Vec<Encoding>,
    recent: usize,
}

struct Encoding {
    prefix: Vec<u8>,
    suffix: Vec<u8>,
    names: u32,
}

impl Encodings {
    /// The index of the key's encoding, and its [`field_names`]. `value` is a part of `key`.
    #[inline]
    pub fn of(&mut self, decoder: &Decoder, key: &[u8], value: Datum<'_>) -> (u32, u32) {
        let (prefix, rest) = key.split_at(value.bytes.as_ptr().addr() - key.as_ptr().addr());
        let suffix = &rest[value.bytes.len()..];
        let is_same = |it: &Encoding| it.prefix == prefix && it.suffix == suffix;
        if !self.known.get(self.recent).is_some_and(is_same) {
            self.recent = self.known.iter().position(is_same).unwrap_or_else(|| {
                let names = field_names(decoder, value);
                self.known.push(Encoding {
                    prefix: prefix.to_vec(),
                    suffix: suffix.to_vec(),
                    names,
                });
                self.known.len() - 1
            });
        }
        (self.recent as u32, self.known[self.recent].names)
    }

    pub fn key_bytes(&self, index: u32, value: &[u8]) -> Option<Vec<u8>> {
        let Encoding { prefix, suffix, .. } = self.known.get(index as usize)?;
        Some([prefix, value, suffix].concat())
    }
}

/// A hash of the key's field names, if its value's bytes do not have them. Keys of other columns
/// are other keys, even if their values are the same. But not if a header has their schema, as
/// their bytes are then the same too, and a delete of one would take the other.
pub(super) fn field_names(decoder: &Decoder, key: Datum<'_>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    if let (Kind::Avro(_), None) = (key.kind, decoder.header_id(key)) {
        let _ = decoder.fields(key, |name, _| {
            hasher.update(name);
            hasher.update(b",");
            ControlFlow::Continue(())
        });
    }
    hasher.finalize()
}
