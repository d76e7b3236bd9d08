//! Finds the fields of what the string converter writes: `Struct{id=1,name=Ada}`.
//!
//! Nothing in it is escaped, so a value that holds `,name=` reads as two fields.

use std::ops::ControlFlow;

use memchr::memmem;

pub(crate) const OPENING: &[u8] = b"Struct{";
const SOURCE: &[u8] = b"source=Struct{version=";
const AFTER: &[u8] = b"after=Struct{";

/// Gives each field that is not null. `None` if `text` is no struct.
pub(crate) fn fields<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a [u8], &'a [u8]) -> ControlFlow<()>,
) -> Option<()> {
    let mut rest = text.strip_prefix(OPENING)?.strip_suffix(b"}")?;
    while !rest.is_empty() {
        let (name, tail) = rest.split_at(memchr::memchr(b'=', rest)?);
        let tail = tail.get(1..)?;
        let (value, tail) = tail.split_at_checked(value_length(name, tail))?;
        if visit(name, value).is_break() {
            break;
        }
        rest = tail.get(1..).unwrap_or_default();
    }
    Some(())
}

/// An envelope's rows end where the field that is known to follow them begins.
fn value_length(name: &[u8], tail: &[u8]) -> usize {
    let before = |at: Option<usize>| at.and_then(|at| at.checked_sub(1));
    let source = || memmem::rfind(tail, SOURCE);
    let of_struct = match name {
        _ if !tail.starts_with(OPENING) => None,
        b"before" => before(memmem::find(tail, AFTER).or_else(source)),
        b"after" => before(source()),
        _ => Some(memmem::find(tail, b"},").map_or(tail.len(), |at| at + 1)),
    };
    let starts_field = |&at: &usize| {
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || **byte > 0x7F;
        let length = tail.iter().skip(at + 1).take_while(is_name).count();
        length > 0 && tail.get(at + 1 + length) == Some(&b'=')
    };
    of_struct.or_else(|| memchr::memchr_iter(b',', tail).find(starts_field)).unwrap_or(tail.len())
}
