//! Abandons a backfill's read when another statement, such as `ALTER TABLE`, waits for its lock.
//!
//! Every query of the table would wait behind that statement, for as long as the read lasted. A
//! time limit would never let a long read finish, so a second connection watches for waiters.

use std::time::Duration;

use crate::model::{Fault, TableName};

/// How long a read runs before the first check for such a statement, and between checks.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The read's outcome, or `None` if `awaited` has succeeded first. If that fails, as when the server
/// has no connection to spare, the read goes on.
pub(crate) async fn unless_awaited<T>(
    table: &TableName,
    read: impl Future<Output = T>,
    awaited: impl Future<Output = Result<(), Fault>>,
) -> Option<T> {
    tokio::select! {
        biased;
        Ok(()) = awaited => {
            tracing::info!("the read of {table} gives way to a statement that waits for it, and will be made again");
            None
        }
        outcome = read => Some(outcome),
    }
}
