//! What is particular to MySQL.

mod backfill;
mod binlog;
mod commands;
mod generated;
mod options;
mod reading_back;
mod values;
mod watermarks;
mod zero_dates;
