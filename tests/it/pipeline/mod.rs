//! A running connector: its first load, outages of its servers, and its use as a library.

mod library;
mod outages;
mod snapshots;
