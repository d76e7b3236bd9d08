//! How a setting is declared, and how its value is read and checked against the declaration.

mod reader;
mod setting;

pub(crate) use crate::model::Secret;
pub(crate) use {reader::*, setting::*};
