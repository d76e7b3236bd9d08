//! Column types: the fields that they can become, and the parsers of their values' texts.
//!
//! A source gives every value as text. Its dialect picks a [`mapping`] for each column, and
//! [`convert()`] runs that mapping's conversion on each value.

mod binary;
mod collection;
mod convert;
mod decimal;
mod error;
mod geometry;
mod interval;
mod loss;
pub(crate) mod mapping;
mod text;
mod time;

pub(super) use convert::convert;
pub(crate) use error::ConvertError;
pub(super) use text::Scratch;
