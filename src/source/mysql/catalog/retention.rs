//! Reads how long the server keeps its binlog. It purges by age, whoever has read it.

use std::collections::HashMap;

use crate::model::{Expiry, Finding, LogUse, Subject};
use crate::source::mysql::conn::{Client, QueryResult};

const HOUR_SECONDS: u64 = 3600;
/// Less than this does not last over a weekend.
const RETENTION_ADVISED_HOURS: u64 = 72;

/// Only 8.0 has the limit in days, which counts if the other is zero.
const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN \
     ('binlog_expire_logs_auto_purge', 'binlog_expire_logs_seconds', 'expire_logs_days')";

/// `None` if it is kept until it is purged by hand.
pub(crate) async fn seconds(client: &mut Client) -> QueryResult<Option<u64>> {
    let variables: HashMap<String, String> = client.rows(VARIABLES).await?.into_iter().collect();
    let limit = |name| variables.get(name)?.parse::<u64>().ok().filter(|&limit| limit > 0);
    let purges = variables.get("binlog_expire_logs_auto_purge").is_none_or(|value| value == "ON");
    let days = limit("expire_logs_days").map(|days| days.saturating_mul(24 * HOUR_SECONDS));
    Ok(limit("binlog_expire_logs_seconds").or(days).filter(|_| purges))
}

pub(crate) fn log_use(seconds: Option<u64>) -> LogUse {
    let name = ["the connector is behind by", "binlog_expire_logs_seconds", "its binlog"];
    let expiry = seconds.map(|limit_seconds| Expiry { limit_seconds, used_seconds: None, name });
    LogUse { expiry, ..LogUse::default() }
}

pub(crate) fn finding(seconds: Option<u64>) -> Finding {
    match seconds.map(|seconds| seconds / HOUR_SECONDS) {
        None => Finding::pass(Subject::Retention, "the binlog does not expire"),
        Some(hours @ RETENTION_ADVISED_HOURS..) => {
            Finding::pass(Subject::Retention, format!("the binlog is kept for {} days", hours / 24))
        }
        Some(_) => Finding::warn(
            Subject::Retention,
            format!(
                "the binlog is kept for {} s, and a connector that is stopped for longer has to start afresh",
                seconds.unwrap_or_default()
            ),
            "run: SET PERSIST binlog_expire_logs_seconds = 604800",
        ),
    }
}
