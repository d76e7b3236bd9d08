//! What an encoding must be able to write.

use crate::transform::Schema;

/// Whether a value may be null. Avro lays the two optional kinds out differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nullability {
    Required,
    Optional,
    OptionalWithDefault,
}

impl Nullability {
    pub fn of(schema: &Schema) -> Self {
        match (schema.optional, &schema.default) {
            (false, _) => Self::Required,
            (true, None) => Self::Optional,
            (true, Some(_)) => Self::OptionalWithDefault,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Collection {
    Array,
    /// A map with strings for keys.
    Map,
    /// Any other map.
    Pairs,
}

/// An encoding, as functions that append to a buffer. It keeps no state, so whatever does not
/// depend on the event can be written once and copied. For the same reason a separator *follows*
/// every field and item, and closing takes the last one back.
pub(crate) trait Writer {
    /// False if nothing marks where a field or struct ends.
    const DELIMITED: bool = true;

    fn null(out: &mut Vec<u8>, nullability: Nullability);
    /// Comes before every value that is not null.
    fn present(_out: &mut Vec<u8>, _nullability: Nullability) {}

    fn boolean(out: &mut Vec<u8>, value: bool);
    fn integer(out: &mut Vec<u8>, value: i64);
    fn float(out: &mut Vec<u8>, value: f32);
    fn double(out: &mut Vec<u8>, value: f64);
    /// `text` is UTF-8.
    fn string(out: &mut Vec<u8>, text: &[u8]);
    fn bytes(out: &mut Vec<u8>, bytes: &[u8]);
    /// `unscaled` is big-endian two's complement.
    fn decimal(out: &mut Vec<u8>, unscaled: &[u8], _scale: u16) {
        Self::bytes(out, unscaled);
    }

    fn open_struct(_out: &mut Vec<u8>) {}
    fn open_field(_out: &mut Vec<u8>, _name: &str) {}
    #[inline]
    fn close_field(out: &mut Vec<u8>) {
        if Self::DELIMITED {
            out.push(b',');
        }
    }
    fn close_struct(out: &mut Vec<u8>) {
        if Self::DELIMITED {
            out.pop_if(|last| *last == b',');
            out.push(b'}');
        }
    }

    fn open_collection(_out: &mut Vec<u8>, _collection: Collection) {}
    fn open_item(_out: &mut Vec<u8>, _collection: Collection) {}
    fn close_key(_out: &mut Vec<u8>, _collection: Collection) {}
    fn close_item(_out: &mut Vec<u8>, _collection: Collection) {}
    /// The first of the `count` items starts at `start`.
    fn close_collection(out: &mut Vec<u8>, collection: Collection, start: usize, count: usize);

    fn field<T>(
        out: &mut Vec<u8>,
        name: &str,
        nullability: Nullability,
        value: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        Self::open_field(out, name);
        Self::present(out, nullability);
        let result = value(out);
        Self::close_field(out);
        result
    }

    fn null_field(out: &mut Vec<u8>, name: &str, nullability: Nullability) {
        Self::open_field(out, name);
        Self::null(out, nullability);
        Self::close_field(out);
    }

    /// `write` writes one item: for a map, its key, [`close_key`](Self::close_key) and its value.
    fn collection<T, E>(
        out: &mut Vec<u8>,
        collection: Collection,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Vec<u8>, T) -> Result<(), E>,
    ) -> Result<(), E> {
        Self::open_collection(out, collection);
        let (start, mut count) = (out.len(), 0);
        for item in items {
            Self::open_item(out, collection);
            write(out, item)?;
            Self::close_item(out, collection);
            count += 1;
        }
        Self::close_collection(out, collection, start, count);
        Ok(())
    }
}

/// The bytes that `write` gives.
pub(crate) fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}
