//! How one column's values are laid out in a rows event.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use uuid::Uuid;

use super::charset::Charset;
use super::numbers::{
    append_bits, append_bytes, append_decimal, append_float, append_integer, append_vector,
};
use super::{compressed, json, times};
use crate::source::mysql::conn::Input;

pub(super) enum Cell {
    Integer {
        bytes: u8,
        unsigned: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit {
        bits: u8,
    },
    Year,
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    Text {
        length_bytes: u8,
        charset: Charset,
        is_padded: bool,
    },
    /// The log drops the zeros that fill a `BINARY` up to `bytes_min`.
    Bytes {
        length_bytes: u8,
        bytes_min: usize,
    },
    Enum {
        bytes: u8,
        labels: Vec<Vec<u8>>,
    },
    Set {
        bytes: u8,
        labels: Vec<Vec<u8>>,
    },
    Json {
        length_bytes: u8,
    },
    Vector {
        length_bytes: u8,
    },
    Uuid,
    Inet4,
    Inet6,
    /// `inflated` reads a length of four bytes, and the value.
    Compressed {
        length_bytes: u8,
        inflated: Box<Cell>,
    },
}

impl Cell {
    /// Takes one value off `input`, and appends its text.
    #[inline]
    pub fn append(&self, out: &mut Vec<u8>, input: &mut Input<'_>) -> Option<()> {
        match *self {
            Self::Integer { bytes, unsigned: true } => {
                append_integer(out, input.little_endian(bytes)?)
            }
            Self::Integer { bytes, unsigned: false } => {
                let spare_bits = 64 - 8 * bytes;
                let at_top = input.little_endian(bytes)? << spare_bits;
                append_integer(out, at_top.cast_signed() >> spare_bits);
            }
            Self::Decimal { precision, scale } => append_decimal(out, input, precision, scale)?,
            Self::Float => append_float(out, f32::from_le_bytes(input.array()?)),
            Self::Double => append_float(out, f64::from_le_bytes(input.array()?)),
            Self::Bit { bits } => append_bits(out, input.take(bits.div_ceil(8).into())?, bits)?,
            Self::Year => times::append_year(out, input)?,
            Self::Date => times::append_date(out, input)?,
            Self::Time { digits } => times::append_time(out, input, digits)?,
            Self::DateTime { digits } => times::append_datetime(out, input, digits)?,
            Self::Timestamp { digits } => times::append_timestamp(out, input, digits)?,
            Self::Text { length_bytes, ref charset, is_padded } => {
                append_text(out, input.prefixed(length_bytes)?, charset, is_padded)
            }
            Self::Bytes { length_bytes, bytes_min } => {
                let bytes = input.prefixed(length_bytes)?;
                append_bytes(out, bytes);
                out.resize(out.len() + 2 * bytes_min.saturating_sub(bytes.len()), b'0');
            }
            Self::Enum { bytes, ref labels } => {
                // Zero stands for a value that was not among the labels, and reads as empty.
                if let Some(index) = input.size(bytes)?.checked_sub(1) {
                    out.extend_from_slice(labels.get(index)?);
                }
            }
            Self::Set { bytes, ref labels } => {
                append_set(out, input.little_endian(bytes)?, labels)?
            }
            Self::Json { length_bytes } => json::append(out, input.prefixed(length_bytes)?)?,
            Self::Vector { length_bytes } => append_vector(out, input.prefixed(length_bytes)?)?,
            Self::Uuid => write!(out, "{}", Uuid::from_bytes(padded(input)?)).ok()?,
            Self::Inet4 => write!(out, "{}", Ipv4Addr::from(padded::<4>(input)?)).ok()?,
            Self::Inet6 => write!(out, "{}", Ipv6Addr::from(padded::<16>(input)?)).ok()?,
            Self::Compressed { length_bytes, ref inflated } => {
                inflated.append_inflated(out, input.prefixed(length_bytes)?)?
            }
        }
        Some(())
    }

    #[inline(never)]
    fn append_inflated(&self, out: &mut Vec<u8>, stored: &[u8]) -> Option<()> {
        let mut value = vec![0; size_of::<u32>()];
        if !stored.is_empty() {
            compressed::inflate(&mut value, Input(stored))?;
        }
        let (length, bytes) = value.split_first_chunk_mut()?;
        *length = u32::try_from(bytes.len()).ok()?.to_le_bytes();
        self.append(out, &mut Input(&value))
    }
}

/// A value that is logged as a `BINARY`, without the zeros at its end.
fn padded<const BYTES: usize>(input: &mut Input<'_>) -> Option<[u8; BYTES]> {
    let (logged, mut bytes) = (input.prefixed(1)?, [0; BYTES]);
    bytes.get_mut(..logged.len())?.copy_from_slice(logged);
    Some(bytes)
}

/// A `CHAR` is read without the spaces that pad it.
#[inline]
pub(super) fn append_text(out: &mut Vec<u8>, bytes: &[u8], charset: &Charset, is_padded: bool) {
    let start = out.len();
    charset.append(out, bytes);
    while is_padded && out.len() > start && out.pop_if(|last| *last == b' ').is_some() {}
}

fn append_set(out: &mut Vec<u8>, mut members: u64, labels: &[Vec<u8>]) -> Option<()> {
    let start = out.len();
    while members != 0 {
        // As the server does, which gives an empty first label no comma.
        out.extend((out.len() > start).then_some(b','));
        out.extend_from_slice(labels.get(members.trailing_zeros() as usize)?);
        members &= members - 1;
    }
    Some(())
}
