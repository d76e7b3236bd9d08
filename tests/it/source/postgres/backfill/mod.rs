//! The backfill on PostgreSQL. A race is forced by holding a message in a proxy.

mod keyless;
mod keys;
mod later_tables;
mod lock_table;
mod pages;
mod published;
mod races;
mod requests;
mod resuming;

use crate::harness::backfill::*;
use crate::harness::*;
