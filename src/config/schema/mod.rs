//! How a setting is declared, and how its value is read and checked against the declaration.

mod reader;
mod secret;
mod setting;

pub(crate) use {reader::*, secret::Secret, setting::*};
