//! Reduces a row to one small hash for each field, the same under every version of its schema.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::ControlFlow;

use foldhash::quality::RandomState;

use crate::format::{DELETED_FIELD, Datum, DecodeError, Decoder, Kind};

pub(crate) type Hash = [u8; 4];

/// Stands for a null, and for a field that a record does not have.
const NULL: Hash = [0; 4];

/// The fields that a topic's rows are compared by.
#[derive(Default)]
pub(crate) struct Fields {
    pub in_envelope: bool,
    pub names: Vec<Vec<u8>>,
    /// What each field holds in place of an unchanged value, if that can be told from a real one.
    pub placeholders: Vec<Option<Hash>>,
    /// Every field that a record would have now, be it compared or not.
    pub known: BTreeSet<Vec<u8>>,
    /// Whether a record differs by having a value in any other field, as for a column that has
    /// since been excluded.
    pub is_strict: bool,
    /// Seeded anew in each run, so that two values that collide once do not collide again.
    hasher: RandomState,
}

impl Fields {
    pub fn add(&mut self, name: &[u8], placeholder: Option<&[u8]>) {
        // A type that never needs a placeholder is given zero, which real values can be too.
        let is_telling = |placeholder: &&[u8]| {
            placeholder.iter().any(|&byte| byte != 0)
                && !matches!(*placeholder, b"0" | b"0.0" | b"false")
        };
        if !self.names.iter().any(|known| known == name) {
            self.names.push(name.to_vec());
            self.placeholders
                .push(placeholder.filter(is_telling).map(|placeholder| self.hash(placeholder)));
        }
    }

    /// `next` is the slot after that of the field before, where this one most likely belongs.
    fn role_of(&self, name: &[u8], next: &mut usize, kind: Kind) -> Role {
        let slot = match self.names.get(*next) {
            Some(expected) if expected == name => Some(*next),
            _ => self.names.iter().position(|known| known == name),
        };
        *next = slot.map_or(*next, |slot| slot + 1);
        // In text, what looks like an unknown field is a part of the value before it.
        let joins = kind == Kind::Text && self.in_envelope;
        let slot = slot.or(next.checked_sub(1).filter(|_| joins));
        let is_unwanted = slot.is_none() && self.is_strict && !self.known.contains(name);
        Role { slot, says_deleted: name == DELETED_FIELD, is_unwanted }
    }

    #[inline]
    fn hash(&self, value: impl std::hash::Hash) -> Hash {
        let [a, b, c, d, ..] = self.hasher.hash_one(value).to_ne_bytes();
        u32::from_ne_bytes([a, b, c, d]).max(1).to_ne_bytes()
    }
}

pub(super) struct Digester<'a> {
    fields: &'a Fields,
    hashes: Vec<Hash>,
    /// Those of the last row's fields. Avro rows of one type have the same, so no name is looked up.
    roles: Vec<Role>,
    roles_of: Option<Kind>,
}

/// What a record's field means to its digest.
#[derive(Clone, Copy)]
struct Role {
    slot: Option<usize>,
    says_deleted: bool,
    /// Whether a value in it makes the row differ.
    is_unwanted: bool,
}

impl<'a> Digester<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self { fields, hashes: vec![NULL; fields.names.len()], roles: Vec::new(), roles_of: None }
    }

    /// The digest of the last row read.
    pub fn digest(&self) -> &[u8] {
        self.hashes.as_flattened()
    }

    /// Reads the row that a record's value leaves in place, and says whether there is one.
    pub fn read_new(
        &mut self,
        decoder: &Decoder,
        value: Option<Datum<'_>>,
    ) -> Result<bool, DecodeError> {
        Ok(self.read_sourced(decoder, value, false)?.0)
    }

    /// The same, with the envelope's `source` if it is wanted.
    #[inline]
    pub fn read_sourced<'v>(
        &mut self,
        decoder: &Decoder,
        value: Option<Datum<'v>>,
        wants_source: bool,
    ) -> Result<(bool, Option<Datum<'v>>), DecodeError> {
        let [row, source] = match value.filter(|_| self.fields.in_envelope) {
            Some(envelope) if wants_source => decoder.pick(envelope, ["after", "source"])?,
            Some(envelope) => [decoder.pick(envelope, ["after"])?[0], None],
            None => [value, None],
        };
        Ok((self.read(decoder, row)?, source))
    }

    /// Reads the row that an envelope replaces, and says whether it has one.
    pub fn read_old(
        &mut self,
        decoder: &Decoder,
        value: Option<Datum<'_>>,
    ) -> Result<bool, DecodeError> {
        let Some(envelope) = value.filter(|_| self.fields.in_envelope) else { return Ok(false) };
        self.read(decoder, decoder.pick(envelope, ["before"])?[0])
    }

    fn read(&mut self, decoder: &Decoder, row: Option<Datum<'_>>) -> Result<bool, DecodeError> {
        let Self { fields, hashes, roles, roles_of } = self;
        let Some(row) = row else { return Ok(false) };
        hashes.fill(NULL);
        if roles_of.take() != Some(row.kind) {
            roles.clear();
        }
        let (mut index, mut next, mut is_deleted, mut has_more) = (0, 0, false, false);
        decoder.fields(row, |name, value| {
            if index == roles.len() {
                roles.push(fields.role_of(name, &mut next, row.kind));
            }
            let Role { slot, says_deleted, is_unwanted } = roles[index];
            index += 1;
            is_deleted |= says_deleted && value.is_some_and(|value| value.is("true"));
            has_more |= is_unwanted && value.is_some();
            if let Some((hash, value)) = slot.and_then(|slot| hashes.get_mut(slot)).zip(value) {
                *hash = match *hash {
                    NULL => fields.hash(value.bytes),
                    earlier => fields.hash((earlier, name, value.bytes)),
                };
            }
            ControlFlow::Continue(())
        })?;
        *roles_of = matches!(row.kind, Kind::Avro(_)).then_some(row.kind);
        if let Some(hash) = hashes.first_mut().filter(|_| has_more) {
            *hash = fields.hash(*hash);
        }
        Ok(fields.in_envelope || !is_deleted)
    }
}
