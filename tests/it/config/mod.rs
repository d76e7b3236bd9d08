//! Connector files: the ready-made ones, wrong ones, and settings given by reference.

mod bad_input;
mod connectors;
mod providers;
mod source_writes;
