//! Collects what the engine reports: the stored status, log lines, and notifications for consumers.

mod marks;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::Settings;
use super::report::Report;
use super::tracked::Tracked;
use crate::model::{
    Amendment, Audit, BlockedChange, Blocker, CHANGES_JOINER, Drift, Notice, NoticeStep, Position,
    Reason, Status, Suspicion, TableName,
};

pub(super) struct StatusLog {
    /// Where in the log the engine is, for the entries that name it.
    pub position: Position,
    status: Tracked<Status>,
    changed: bool,
    /// The accepted schema changes that the open transaction has applied. Their acceptance ends with it.
    passed: Vec<(TableName, String)>,
    /// If false, whatever would be healed is drift.
    heals: bool,
    /// Whether a truncate's rows count as dropped, and so are kept.
    keeps_truncated: bool,
    audits: BTreeMap<TableName, Audit>,
    changed_audits: BTreeSet<TableName>,
    /// The marks that healing has yet to hear of.
    pub marked: BTreeSet<(TableName, Suspicion)>,
    pub reports: Vec<Report>,
    pub notices: Vec<Notice>,
}

impl StatusLog {
    pub fn new(
        mut status: Status,
        audits: Vec<Audit>,
        position: Position,
        settings: &Settings,
    ) -> Self {
        let settings = settings.healing.as_ref();
        Self {
            position,
            changed: status.halt.take().is_some(),
            status: Tracked::new(status),
            passed: Vec::new(),
            heals: settings.is_some(),
            keeps_truncated: settings.is_some_and(|it| it.keeps_truncated),
            audits: audits.into_iter().map(|audit| (audit.table.clone(), audit)).collect(),
            changed_audits: BTreeSet::new(),
            marked: BTreeSet::new(),
            reports: Vec::new(),
            notices: Vec::new(),
        }
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    /// For a change to no table's entry.
    pub fn status_mut(&mut self) -> &mut Status {
        self.changed = true;
        self.status.head_mut()
    }

    /// For a change to this table's mark, drift or blockers.
    pub fn edit(&mut self, table: &TableName) -> &mut Status {
        self.changed = true;
        self.status.edit(table)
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
        self.edit(table).drift.insert(table.clone(), drift);
        self.report(Report::Drift { table: table.clone(), cause });
    }

    /// Like [`drift`](Self::drift), but warns only once of a cause that keeps recurring.
    pub fn drift_again(&mut self, table: &TableName, cause: &str) {
        match self.status.edit(table).drift.get_mut(table).filter(|drift| drift.cause == cause) {
            Some(drift) => (drift.position, self.changed) = (self.position, true),
            None => self.drift(table, cause),
        }
    }

    /// Forgets the table's drift, unless another has taken its place.
    pub fn clear_drift(&mut self, table: &TableName, drift: &Drift) {
        if self.status.drift.get(table) == Some(drift) {
            self.edit(table).drift.remove(table);
        }
    }

    /// `verify` has found the topic equal, so what kept healing from mending this drift is over too.
    pub fn verified(&mut self, table: &TableName, drift: &Drift) {
        let has_obstacle = self.audit(table).is_some_and(|audit| audit.obstacle.is_some());
        if has_obstacle && self.status.drift.get(table) == Some(drift) {
            self.audit_mut(table).obstacle = None;
        }
        self.clear_drift(table, drift);
    }

    pub fn has_drifted(&self, table: &TableName) -> bool {
        self.status.drift.contains_key(table)
    }

    /// Whether the table was uncaptured or unreadable before this discovery.
    pub fn was_blocked(&self, table: &TableName) -> bool {
        self.status.uncaptured.contains_key(table) || self.status.unreadable.contains_key(table)
    }

    pub fn set_uncaptured(&mut self, uncaptured: BTreeMap<TableName, Blocker>) {
        let gone = self.status.uncaptured.keys().filter(|&table| !uncaptured.contains_key(table));
        for table in Vec::from_iter(gone.cloned()) {
            self.edit(&table).uncaptured.remove(&table);
        }
        for (table, blocker) in uncaptured {
            if self.status.uncaptured.get(&table) != Some(&blocker) {
                self.edit(&table).uncaptured.insert(table, blocker);
            }
        }
    }

    pub fn unreadable(&mut self, table: &TableName, blocker: Blocker) {
        if self.status.unreadable.get(table) != Some(&blocker) {
            self.edit(table).unreadable.insert(table.clone(), blocker.clone());
            self.report(Report::Unreadable(blocker));
        }
    }

    /// Clears the unreadable mark of every table that `keeps` rejects.
    pub fn retain_unreadable(&mut self, keeps: impl Fn(&TableName) -> bool) {
        let rejected = self.status.unreadable.keys().filter(|table| !keeps(table));
        Vec::from_iter(rejected.cloned()).iter().for_each(|table| self.clear_unreadable(table));
    }

    pub fn clear_unreadable(&mut self, table: &TableName) {
        if self.status.unreadable.contains_key(table) {
            self.edit(table).unreadable.remove(table);
        }
    }

    pub fn refuse_signal(&mut self, id: &str, cause: String) {
        self.status_mut().refused_signal = Some(format!("signal {id}: {cause}"));
        self.report(Report::SignalRefused { id: id.to_owned(), cause });
    }

    /// Whether these destructive changes have been accepted. If not, they are now the ones to accept.
    pub fn pass_or_block(&mut self, table: &TableName, description: &str) -> bool {
        if self.status.unaccepted(table, description).is_empty() {
            self.passed.push((table.clone(), description.to_owned()));
            return true;
        }
        let (table, description) = (table.clone(), description.to_owned());
        // Those accepted for the same transaction stay, or two changes would block each other.
        self.status_mut().blocked.retain(|blocked| blocked.accepted);
        self.status_mut().blocked.push(BlockedChange { table, description, accepted: false });
        false
    }

    /// With no `change`, accepts the one that has halted the pipeline.
    pub fn accept(&mut self, id: &str, table: &TableName, change: Option<String>) {
        let waiting = self.status.blocked.iter().rfind(|blocked| blocked.table == *table);
        let Some(description) = change.or(waiting.map(|it| it.description.clone())) else {
            return self.refuse_signal(id, format!("no schema change of {table} is waiting"));
        };
        let blocked = &mut self.status_mut().blocked;
        blocked.retain(|it| (&it.table, &it.description) != (table, &description));
        blocked.push(BlockedChange { table: table.clone(), description, accepted: true });
    }

    pub fn seal(&mut self) {
        for (table, description) in mem::take(&mut self.passed) {
            self.status_mut().blocked.retain_mut(|blocked| {
                if blocked.table == table {
                    let is_left =
                        |change: &&str| !description.split(CHANGES_JOINER).any(|it| it == *change);
                    let left = blocked.description.split(CHANGES_JOINER).filter(is_left);
                    blocked.description = Vec::from_iter(left).join(CHANGES_JOINER);
                }
                blocked.accepted && !blocked.description.is_empty()
            });
        }
    }

    pub fn has_changed(&self) -> bool {
        self.changed || !self.changed_audits.is_empty()
    }

    pub fn take_status(&mut self) -> Option<Amendment<Status>> {
        mem::take(&mut self.changed).then(|| self.status.take_amendment())
    }
}
