//! How a source that has little to do gets by with one query connection.

use std::time::Duration;

/// Every other connection is closed once it has not been used for this long.
pub(crate) const CONNECTION_IDLE_MAX: Duration = Duration::from_secs(10);
/// How long a short query waits for that one connection, before it opens another.
pub(crate) const TURN_PATIENCE: Duration = Duration::from_millis(250);
