//! Rate-limits the warning that the server is near to dropping our log.

const REPEAT_AFTER_MILLIS: i64 = 600_000;

#[derive(Default)]
pub(super) struct Alarm {
    /// The last warning that was logged, and when.
    raised: Option<(String, i64)>,
}

impl Alarm {
    /// Each new warning at once, and one that stands now and then.
    pub fn is_due(&mut self, warning: &str, now: i64) -> bool {
        let is_recent = |(last, at): &(String, i64)| {
            last == warning && (0..REPEAT_AFTER_MILLIS).contains(&(now - at))
        };
        let is_due = !self.raised.as_ref().is_some_and(is_recent);
        if is_due {
            self.raised = Some((warning.to_owned(), now));
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_repeated_rarely_unless_it_changes() {
        let mut alarm = Alarm::default();
        let looks = [("half", 0), ("half", 599_999), ("half", 600_000), ("most", 600_001)];
        assert_eq!(looks.map(|(text, now)| alarm.is_due(text, now)), [true, false, true, true]);
    }
}
