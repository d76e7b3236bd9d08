//! Reading a database. What every source must do is in `behaviour/`.

mod failover;
mod mysql;
mod new_tables;
mod postgres;
mod spill;
mod yielding;
