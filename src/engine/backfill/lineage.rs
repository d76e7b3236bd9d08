//! Applies discoveries: tables that appear or vanish, and rows that changed without being logged.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Backfill;
use super::breaks::{Break, breaks, find};
use crate::engine::schema::schemas::Schemas;
use crate::engine::status_log::StatusLog;
use crate::model::{
    Absence, DiscoveredTable, Discovery, Job, LastBackfill, Lineage, Partition, Position, Reason,
    Suspicion, TableName, TableProgress,
};

impl Backfill {
    /// Forgets the tables that are no longer captured, so that they count as new if they return.
    pub fn retain_tables(
        &mut self,
        captures: impl Fn(&TableName) -> bool,
        status_log: &mut StatusLog,
    ) {
        let dropped: Vec<_> =
            self.state.tables.keys().filter(|table| !captures(table)).cloned().collect();
        for table in dropped {
            let cause = "it is no longer captured";
            if status_log.heals() {
                status_log.mark(&table, Suspicion::Absent(Absence::Uncaptured), cause);
            }
            self.forget(&table, cause, status_log);
        }
    }

    pub fn discover(
        &mut self,
        discovery: &Discovery,
        frontier: Position,
        now: Duration,
        schemas: &Schemas,
        status_log: &mut StatusLog,
    ) {
        self.saw_head(discovery.head);
        if discovery.is_repeat {
            return;
        }
        let mut found: Vec<_> =
            discovery.tables.iter().map(|discovered| &discovered.name).collect();
        found.sort();
        // One that the stream has met, and that cannot be published yet, is still to come.
        let is_missing = |(table, progress): &(&TableName, &TableProgress)| {
            found.binary_search(table).is_err()
                && (progress.lineage.is_some() || !discovery.uncaptured.contains_key(table))
        };
        let missing = self.state.tables.iter().filter(is_missing).map(|(table, _)| table.clone());
        for table in missing.collect::<Vec<_>>() {
            // The stream may still have changes for it, or this discovery may be older than it.
            match self.missing_since.get(&table) {
                None => drop(self.missing_since.insert(table, discovery.head)),
                Some(&since) if frontier < since => {}
                Some(_) => {
                    // A source whose tables have no ids lists only those that the user may see.
                    let id = self
                        .state
                        .tables
                        .get(&table)
                        .and_then(|it| it.lineage.as_ref())
                        .map_or(0, |it| it.table);
                    let is_dropped = id != 0 && !discovery.uncaptured.contains_key(&table);
                    let absence =
                        if is_dropped { Absence::Dropped(id) } else { Absence::Uncaptured };
                    let cause = "it was dropped, renamed or taken out of the publication";
                    status_log.mark(&table, Suspicion::Absent(absence), cause);
                    self.forget(&table, "it is gone", status_log);
                }
            }
        }
        let (mut added, mut returned) = (Vec::new(), Vec::new());
        for discovered in discovery.tables.iter().cloned() {
            let DiscoveredTable { name, lineage, rows_estimate, skips_existing_rows, late } =
                discovered;
            let was_missing = self.missing_since.remove(&name).is_some();
            let is_new = !self.state.tables.contains_key(&name);
            if is_new {
                self.admit(&name);
            }
            if is_new && schemas.knows(&name) {
                let cause = "it was not captured for a time, so its topic may keep deleted rows";
                status_log.mark(&name, Suspicion::Unsure, cause);
            }
            let wants_existing_rows = self.settings.existing_rows && !skips_existing_rows;
            // Ids wrap around, so they decide only what appeared while we were down.
            let was_blocked = status_log.was_blocked(&name);
            let is_young =
                self.has_discovered || was_blocked || lineage.table > self.newest_old_table;
            if is_new && (wants_existing_rows || is_young) {
                let (jobs, reason) = if schemas.knows(&name) {
                    (&mut returned, Reason::Repair)
                } else {
                    (&mut added, Reason::Added)
                };
                jobs.push((name.clone(), Job::new(reason, None, rows_estimate)));
            } else if is_new {
                self.progress_or_new(&name).last_backfill = Some(LastBackfill::SKIPPED);
            }
            if lineage.has_deferrable_key {
                self.deferrable.entry(name.clone()).or_default();
            } else {
                self.deferrable.remove(&name);
            }
            let earlier = self.state.tables.get(&name).and_then(|it| it.lineage.clone());
            if earlier.as_ref() != Some(&lineage) {
                (self.progress_or_new(&name).lineage, self.changed) = (Some(lineage.clone()), true);
                self.by_id.take();
            }
            let newest_known = match self.state.newest_table {
                0 => self.newest_old_table,
                id => id,
            };
            if let (None, Some(late)) = (&earlier, late)
                && (was_blocked || lineage.table > newest_known)
            {
                self.discovered_new(&name, late, (discovery.head, now));
            }
            let is_altered = |old: &Lineage| {
                old.columns != lineage.columns
                    || old.keys.is_some_and(|it| Some(it) != lineage.keys)
            };
            if earlier.as_ref().is_some_and(is_altered) {
                status_log.mark(&name, Suspicion::Altered, "it was altered");
            }
            for Break { cause, suspicion, adds_rows } in
                earlier.iter().flat_map(|old| breaks(old, &lineage, was_missing))
            {
                status_log.mark(&name, suspicion, cause);
                if adds_rows {
                    self.repair(&name, status_log);
                }
            }
            let is_attached = |now: &&Partition| {
                earlier.as_ref().is_some_and(|old| {
                    find(old, now).map_or(!now.has_all_inserts, |then| {
                        (then.attachment, then.membership) != (now.attachment, now.membership)
                    })
                })
            };
            let attached = lineage.partitions.iter().filter(is_attached).map(|it| it.id);
            self.read_partitions(&name, attached.collect(), status_log);
        }
        self.add_jobs(added, status_log);
        self.add_jobs(returned, status_log);
        self.compare_write_counts(discovery, (frontier, now), schemas, status_log);
        self.changed |= self.state.newest_table < discovery.newest_table;
        self.state.head_mut().newest_table = self.state.newest_table.max(discovery.newest_table);
        self.has_discovered = true;
        self.has_other_tables = self.state.tables.len() != discovery.tables.len();
    }

    /// Whether to apply the last discovery again would change nothing.
    pub fn matches_last_discovery(&self) -> bool {
        self.has_discovered
            && !self.has_other_tables
            && self.missing_since.is_empty()
            && self.write_counts.is_empty()
    }

    /// The table's lineage, if the last discovery found the table.
    pub fn found_lineage(&self, table: &TableName) -> Option<&Lineage> {
        self.state
            .tables
            .get(table)?
            .lineage
            .as_ref()
            .filter(|_| !self.missing_since.contains_key(table))
    }

    /// Another name under which the rows of the table with this id have been captured.
    pub fn earlier_name(&self, id: u32, name: &TableName) -> Option<&TableName> {
        let has_id = |table: &TableProgress| {
            table.lineage.as_ref().is_some_and(|lineage| {
                lineage.table == id || lineage.partitions.iter().any(|it| it.id == id)
            })
        };
        // Not every source has table ids.
        if id == 0 || self.state.tables.get(name).is_some_and(has_id) {
            return None;
        }
        self.find_by_id(id, has_id)
    }

    fn find_by_id(&self, id: u32, fits: impl Fn(&TableProgress) -> bool) -> Option<&TableName> {
        let by_id = self.by_id.get_or_init(|| {
            let mut by_id = BTreeSet::new();
            for (name, table) in &self.state.tables {
                let Some(Lineage { table, partitions, .. }) = &table.lineage else { continue };
                let ids = partitions.iter().map(|it| it.id).chain([*table]);
                by_id.extend(ids.map(|id| (id, name.clone())));
            }
            by_id
        });
        let named = by_id.range((id, TableName::default())..).take_while(|it| it.0 == id);
        named.map(|it| &it.1).find(|name| self.state.tables.get(name).is_some_and(&fits))
    }

    /// Notices a captured table being written to under another name, which it may have lost again
    /// before any discovery looks.
    pub fn written_as(&mut self, id: u32, name: &TableName, status_log: &mut StatusLog) {
        let has_id = |table: &TableProgress| {
            table.lineage.as_ref().is_some_and(|lineage| lineage.table == id)
        };
        if self.state.tables.get(name).is_some_and(has_id) {
            return;
        }
        if let Some(known) = self.find_by_id(id, has_id).cloned() {
            status_log.mark(
                &known,
                Suspicion::Anything,
                &format!("it was written to under the name {name}"),
            );
            self.hold_back();
            self.repair(&known, status_log);
        }
    }

    /// The stream says that a table with rows took this name. A discovery may have been first.
    pub fn arrived(&mut self, table: &TableName, has_records: bool, status_log: &mut StatusLog) {
        if self.job(table).is_none() {
            let reason = if has_records { Reason::Repair } else { Reason::Added };
            self.hold_back();
            self.admit(table);
            self.add_jobs(vec![(table.clone(), Job::new(reason, None, 0))], status_log);
        }
    }

    pub fn replaced(&mut self, table: &TableName, status_log: &mut StatusLog) {
        self.hold_back();
        self.repair(table, status_log);
    }

    pub fn removed(&mut self, table: &TableName, status_log: &mut StatusLog) {
        self.hold_back();
        self.forget(table, "it is gone", status_log);
    }

    fn forget(&mut self, table: &TableName, cause: &str, status_log: &mut StatusLog) {
        while self.job(table).is_some() {
            match status_log.heals() {
                // Nobody could bring its rows back, and if it returns it is read again.
                true => _ = self.drop_job(table, cause.to_owned(), status_log),
                false => self.abort_job(table, cause.to_owned(), status_log),
            }
        }
        self.has_other_tables |= self.state.edit(table).tables.remove(table).is_some();
        self.missing_since.remove(table);
        status_log.clear_unreadable(table);
        self.changed = true;
        self.restart(table);
    }
}
