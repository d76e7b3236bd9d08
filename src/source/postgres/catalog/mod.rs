//! Tables, types, privileges and publications, as the catalog has them.

pub(super) mod access;
pub(super) mod defaults;
pub(super) mod inventory;
pub(super) mod partitions;
pub(super) mod publications;
pub(super) mod published;
pub(super) mod table;
pub(super) mod types;
