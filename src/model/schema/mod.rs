//! Tables, their columns and the columns' types.

pub(crate) mod calendar;
pub(crate) mod declaration;
pub(crate) mod row;
pub(crate) mod sql_type;
pub(crate) mod table;
pub(crate) mod type_rules;
