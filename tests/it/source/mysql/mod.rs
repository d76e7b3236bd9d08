//! What is particular to MySQL.

mod backfill;
mod binlog;
mod commands;
mod generated;
mod reading_back;
mod values;
mod watermarks;
mod zero_dates;
