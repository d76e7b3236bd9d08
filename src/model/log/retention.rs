//! How near a server is to dropping log that we still need.

use crate::model::{Finding, Subject};

/// The shares of a limit at which the warning begins, and then grows louder.
const STAGES: [(u64, &str); 3] = [(50, "half"), (75, "three quarters"), (90, "nine tenths")];

/// The log that a server holds for us.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LogUse {
    pub retained_bytes: Option<u64>,
    /// How much more it can write before it gives that log up; `None` with no limit.
    pub room_bytes: Option<u64>,
    pub room_limit: LimitName,
    pub expiry: Option<Expiry>,
}

/// A limit in time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expiry {
    pub limit_seconds: u64,
    /// What the server holds against the limit. If `None`, that is the connector's lag.
    pub used_seconds: Option<u64>,
    pub name: LimitName,
}

/// The words of a warning: what is over a share of which setting, and what would be given up.
/// A limit that is no setting is described, as "the …".
pub(crate) type LimitName = [&'static str; 3];

impl LogUse {
    /// How long the log is sure to be kept, given the age of the oldest that is not delivered.
    pub fn room_seconds(&self, lag_seconds: Option<u64>) -> Option<u64> {
        self.time(lag_seconds).map(|(used, limit)| limit.saturating_sub(used))
    }

    /// Its text changes only from one stage to the next.
    pub fn warning(&self, lag_seconds: Option<u64>) -> Option<Finding> {
        let bytes = self.retained_bytes.zip(self.room_bytes);
        let by_size = stage(bytes.map(|(used, room)| (used, used.saturating_add(room))));
        let by_time = stage(self.time(lag_seconds));
        let (_, share) = by_size.max(by_time)?;
        let expiry = self.expiry.filter(|_| by_time > by_size);
        let [state, setting, loss] = expiry.map_or(self.room_limit, |expiry| expiry.name);
        let or_raise = if setting.starts_with("the ") {
            String::new()
        } else {
            format!(", or raise {setting}")
        };
        Some(Finding::warn(
            Subject::Retention,
            format!("{state} over {share} of {setting}, past which the server gives up {loss}"),
            format!("get the connector streaming and caught up{or_raise}"),
        ))
    }

    /// The time that is used, and its limit.
    fn time(&self, lag_seconds: Option<u64>) -> Option<(u64, u64)> {
        let Expiry { limit_seconds, used_seconds, .. } = self.expiry?;
        Some((used_seconds.or(lag_seconds)?, limit_seconds))
    }
}

fn stage(used_and_limit: Option<(u64, u64)>) -> Option<(u64, &'static str)> {
    let (used, limit) = used_and_limit?;
    let is_past = |percent: u64| u128::from(used) * 100 > u128::from(limit) * u128::from(percent);
    STAGES.into_iter().rfind(|&(percent, _)| is_past(percent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_limit_is_named_from_half_way_on() {
        let expiry = |used_seconds, setting| {
            Some(Expiry { limit_seconds: 100, used_seconds, name: ["", setting, ""] })
        };
        let (idle, binlog) = (|used| expiry(Some(used), "idle_"), expiry(None, "binlog_"));
        for (room_bytes, expiry, lag, room_seconds, warning) in [
            (None, None, Some(u64::MAX), None, None),
            (Some(60), idle(50), Some(99), Some(50), None),
            (Some(59), None, None, None, Some("half of max_slot")),
            (Some(0), idle(80), None, Some(20), Some("nine tenths of max_slot")),
            (Some(59), idle(76), None, Some(24), Some("three quarters of idle_")),
            (None, binlog, None, None, None),
            (None, binlog, Some(101), Some(0), Some("nine tenths of binlog_")),
        ] {
            let log = LogUse {
                retained_bytes: Some(60),
                room_bytes,
                room_limit: ["", "max_slot", ""],
                expiry,
            };
            assert_eq!(log.room_seconds(lag), room_seconds);
            let found = log.warning(lag).map(|finding| finding.detail);
            assert_eq!(found.is_some(), warning.is_some(), "{found:?}");
            assert!(found.unwrap_or_default().contains(warning.unwrap_or_default()));
        }
    }
}
