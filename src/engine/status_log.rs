//! Collects what the engine reports: the stored status, log lines, and notifications for consumers.

use std::collections::BTreeMap;
use std::mem;

use super::output::Report;
use crate::model::{
    BlockedChange, Blocker, Drift, Notice, NoticeStep, Position, Reason, Status, TableName,
};

pub(super) struct StatusLog {
    /// Where in the log the engine is, for the entries that name it.
    pub position: Position,
    status: Status,
    changed: bool,
    /// The open transaction has applied the accepted schema change, so the acceptance ends with it.
    passed: bool,
    pub reports: Vec<Report>,
    pub notices: Vec<Notice>,
}

impl StatusLog {
    pub fn new(mut status: Status, position: Position) -> Self {
        let changed = status.halt.take().is_some();
        Self { position, status, changed, passed: false, reports: vec![], notices: vec![] }
    }

    pub fn report(&mut self, report: Report) {
        self.reports.push(report);
    }

    pub fn notice(&mut self, reason: &Reason, step: NoticeStep) {
        self.notices.push(Notice { reason: reason.clone(), step });
    }

    pub fn drift(&mut self, table: &TableName, cause: impl Into<String>) {
        let cause = cause.into();
        let drift = Drift { cause: cause.clone(), position: self.position };
        self.status.drift.insert(table.clone(), drift);
        self.changed = true;
        self.report(Report::Drift { table: table.clone(), cause });
    }

    /// Like [`drift`](Self::drift), but warns only once of a cause that keeps recurring.
    pub fn drift_again(&mut self, table: &TableName, cause: &str) {
        match self.status.drift.get_mut(table).filter(|drift| drift.cause == cause) {
            Some(drift) => (drift.position, self.changed) = (self.position, true),
            None => self.drift(table, cause),
        }
    }

    /// Forgets the table's drift, unless another has taken its place.
    pub fn clear_drift(&mut self, table: &TableName, drift: &Drift) {
        if self.status.drift.get(table) == Some(drift) {
            self.status.drift.remove(table);
            self.changed = true;
        }
    }

    pub fn has_drifted(&self, table: &TableName) -> bool {
        self.status.drift.contains_key(table)
    }

    /// Whether the table was uncaptured or unreadable before this discovery.
    pub fn was_blocked(&self, table: &TableName) -> bool {
        self.status.uncaptured.contains_key(table) || self.status.unreadable.contains_key(table)
    }

    pub fn set_uncaptured(&mut self, uncaptured: BTreeMap<TableName, Blocker>) {
        self.changed |= self.status.uncaptured != uncaptured;
        self.status.uncaptured = uncaptured;
    }

    pub fn unreadable(&mut self, table: &TableName, blocker: Blocker) {
        if self.status.unreadable.get(table) != Some(&blocker) {
            self.status.unreadable.insert(table.clone(), blocker.clone());
            self.changed = true;
            self.report(Report::Unreadable(blocker));
        }
    }

    /// Clears the unreadable mark of every table that `keeps` rejects.
    pub fn retain_unreadable(&mut self, keeps: impl Fn(&TableName) -> bool) {
        let count = self.status.unreadable.len();
        self.status.unreadable.retain(|table, _| keeps(table));
        self.changed |= self.status.unreadable.len() < count;
    }

    pub fn refuse_signal(&mut self, id: &str, cause: String) {
        self.status.refused_signal = Some(format!("signal {id}: {cause}"));
        self.changed = true;
        self.report(Report::SignalRefused { id: id.to_owned(), cause });
    }

    /// Whether this destructive change has been accepted. If not, it is now the one to accept.
    pub fn pass_or_block(&mut self, table: &TableName, description: &str) -> bool {
        let mut change = BlockedChange {
            table: table.clone(),
            description: description.to_owned(),
            accepted: true,
        };
        if self.status.blocked.contains(&change) {
            self.passed = true;
            return true;
        }
        change.accepted = false;
        // Those accepted for the same transaction stay, or two changes would block each other.
        self.status.blocked.retain(|blocked| blocked.accepted);
        self.status.blocked.push(change);
        self.changed = true;
        false
    }

    pub fn accept(&mut self, id: &str, table: &TableName) {
        match self.status.blocked.iter_mut().rfind(|blocked| blocked.table == *table) {
            Some(blocked) => {
                blocked.accepted = true;
                self.changed = true;
            }
            None => self.refuse_signal(id, format!("no schema change of {table} is waiting")),
        }
    }

    pub fn seal(&mut self) {
        if mem::take(&mut self.passed) {
            self.status.blocked.clear();
            self.changed = true;
        }
    }

    pub fn has_changed(&self) -> bool {
        self.changed
    }

    pub fn take_status(&mut self) -> Option<Status> {
        mem::take(&mut self.changed).then(|| self.status.clone())
    }
}
