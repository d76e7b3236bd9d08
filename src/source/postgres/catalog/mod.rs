//! Tables, types, privileges and publications, as the catalog has them.

pub(crate) mod access;
pub(crate) mod defaults;
pub(crate) mod inventory;
pub(crate) mod partitions;
pub(crate) mod publications;
pub(crate) mod published;
pub(crate) mod table;
pub(crate) mod types;
