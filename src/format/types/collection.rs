//! Arrays (`{1,2}`), key-value lists (`"a"=>"b"`) and vectors (`[1,2]`).

use std::iter::from_fn;

use super::error::{ConvertError, Result};
use super::text::{Scratch, between, checked_utf8, integer, parse, split_at_byte};
use crate::format::codec::Nullability::{Optional, Required};
use crate::format::codec::{Collection, Writer};

/// Takes one item off the front of `rest`, quotes and all. An unquoted one ends at `delimiter`.
fn take_item<'a>(rest: &mut &'a [u8], delimiter: u8) -> Result<&'a [u8]> {
    let end = if rest.starts_with(b"\"") {
        let mut index = 1;
        loop {
            let tail = rest.get(index..).ok_or(ConvertError::Malformed)?;
            index += memchr::memchr2(b'"', b'\\', tail).ok_or(ConvertError::Malformed)?;
            if rest.get(index) == Some(&b'"') {
                break index + 1;
            }
            index += 2;
        }
    } else {
        split_at_byte(rest, delimiter).0.len()
    };
    rest.split_off(..end).ok_or(ConvertError::Malformed)
}

/// Passes over `separator`, unless the text has ended.
fn skip(rest: &mut &[u8], separator: &[u8]) -> Result<()> {
    if !rest.is_empty() {
        *rest = rest.strip_prefix(separator).ok_or(ConvertError::Malformed)?;
    }
    Ok(())
}

/// `None` for a null.
fn unquote<'a>(item: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let [b'"', inner @ .., b'"'] = item else { return (item != b"NULL").then_some(item) };
    if !inner.contains(&b'\\') {
        return Some(inner);
    }
    let mut bytes = inner.iter();
    buffer.clear();
    buffer.extend(from_fn(|| {
        bytes.next().and_then(|byte| if *byte == b'\\' { bytes.next() } else { Some(byte) })
    }));
    Some(buffer)
}

pub(super) fn write_array<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    delimiter: u8,
    scratch: &mut Scratch,
    write_item: impl Fn(&[u8], &mut Scratch, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    if text.starts_with(b"[") || text.starts_with(b"{{") {
        return Err(ConvertError::ArrayShape);
    }
    let mut rest = between(b"{", text, b"}")?;
    let items = from_fn(|| {
        (!rest.is_empty()).then(|| {
            let item = take_item(&mut rest, delimiter)?;
            skip(&mut rest, &[delimiter]).map(|()| item)
        })
    });
    // The element's own conversion may need the scratch space too.
    let mut buffer = std::mem::take(&mut scratch.item);
    let written = W::collection(out, Collection::Array, items, |out, item| {
        let Some(text) = unquote(item?, &mut buffer) else {
            W::null(out, Optional);
            return Ok(());
        };
        W::present(out, Optional);
        write_item(text, scratch, out)
    });
    scratch.item = buffer;
    written
}

pub(super) fn write_hstore<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    buffer: &mut Vec<u8>,
) -> Result<()> {
    let mut rest = checked_utf8(text)?;
    let entries = from_fn(|| {
        (!rest.is_empty()).then(|| {
            let key = take_item(&mut rest, b'=')?;
            skip(&mut rest, b"=>")?;
            let value = take_item(&mut rest, b',')?;
            skip(&mut rest, b", ").map(|()| (key, value))
        })
    });
    W::collection(out, Collection::Map, entries, |out, entry| {
        let (key, value) = entry?;
        W::string(out, unquote(key, buffer).ok_or(ConvertError::Malformed)?);
        W::close_key(out, Collection::Map);
        match unquote(value, buffer) {
            Some(value) => {
                W::present(out, Optional);
                W::string(out, value);
            }
            None => W::null(out, Optional),
        }
        Ok(())
    })
}

fn numbers(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').filter(move |_| !list.is_empty())
}

pub(super) fn vector_items(text: &[u8]) -> Result<impl Iterator<Item = &[u8]>> {
    between(b"[", text, b"]").map(numbers)
}

/// The text is like `{1:0.5,3:2}/5`.
pub(super) fn write_sparse_vector<W: Writer>(out: &mut Vec<u8>, text: &[u8]) -> Result<()> {
    let index = |text| {
        i16::try_from(integer(text)?).map(i64::from).map_err(|_| ConvertError::VectorTooLong)
    };
    let (entries, dimensions) = split_at_byte(text, b'/');
    let (entries, dimensions) = (numbers(between(b"{", entries, b"}")?), index(dimensions)?);
    W::open_struct(out);
    W::field(out, "dimensions", Required, |out| W::integer(out, dimensions));
    W::field(out, "vector", Required, |out| {
        W::collection(out, Collection::Pairs, entries, |out, entry| {
            let (key, value) = split_at_byte(entry, b':');
            W::integer(out, index(key)?);
            W::close_key(out, Collection::Pairs);
            W::double(out, parse(value)?);
            Ok(())
        })
    })?;
    W::close_struct(out);
    Ok(())
}
