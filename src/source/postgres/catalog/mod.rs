//! Tables, types, privileges and publications, as the catalog has them.

pub(crate) mod access;
pub(crate) mod children;
pub(crate) mod defaults;
pub(super) mod fingerprint;
mod inventory;
pub(crate) mod partitions;
pub(crate) mod publications;
pub(crate) mod published;
pub(crate) mod table;
pub(crate) mod timescale;
pub(crate) mod trees;
pub(crate) mod types;

pub(super) use access::Access;
pub(super) use children::Children;
pub(super) use inventory::{Entry, Inventory, Membership};
pub(super) use partitions::{DESCENDANTS, FAMILY, KEYS_PER_STATEMENT, Link, MEMBERS, Partition};
pub(super) use publications::Publication;
pub(super) use published::Published;
pub(super) use table::CatalogTable;
pub(super) use trees::{Forest, TreeRules};
