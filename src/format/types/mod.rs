//! Column types: the fields that they can become, and the parsers of their values' texts.
//!
//! A source gives every value as text. Its dialect picks a [`mapping`] for each column, and
//! [`convert`] runs that mapping's conversion on each value.

mod binary;
mod collection;
pub(super) mod convert;
mod decimal;
pub(super) mod error;
mod interval;
mod loss;
pub(crate) mod mapping;
mod shapes;
pub(super) mod text;
mod time;
mod wkb;
