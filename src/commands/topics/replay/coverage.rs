//! Whether a topic that has lost nothing was ever given its whole table.

use crate::config::{ConnectorConfig, Operation, SnapshotMode};
use crate::format::{Change, DecodeError, Decoder};
use crate::kafka::StoredState;
use crate::model::{BackfillOutcome, TableName, table_flags};

/// What the records up to the cutoff show of the table's backfill.
#[derive(Default)]
pub(super) struct Coverage {
    /// Flattened rows need not say how they came.
    has_operations: bool,
    has_read_rows: bool,
    has_begun: bool,
    has_ended: bool,
}

impl Coverage {
    pub fn note(&mut self, decoder: &Decoder, change: &Change<'_>) -> Result<(), DecodeError> {
        self.has_operations |= change.operation.is_some();
        self.has_read_rows |= change.is("r");
        let Some(source) = change.source.filter(|_| change.is("r")) else { return Ok(()) };
        let [mark] = decoder.pick(source, ["snapshot"])?;
        let mark = mark.map(|mark| decoder.to_text(mark)).transpose()?.unwrap_or_default();
        self.has_begun |= mark.starts_with("first");
        self.has_ended |= mark.starts_with("last");
        Ok(())
    }

    /// Each reason why the rows may not be the whole table. The connector's state is of the present.
    pub fn doubts(
        &self,
        topic: &str,
        writer: Option<(&ConnectorConfig, &StoredState)>,
        is_past: bool,
    ) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.has_begun && !self.has_ended && (is_past || writer.is_none()) {
            doubts.push("it has the first row of a backfill, but not the last".to_owned());
        }
        let Some((config, stored)) = writer else {
            doubts.extend((self.has_operations && !self.has_read_rows).then(|| {
                "it has no backfilled row, so it lacks any that are older than itself and have \
                 not changed; add --connector to go by what the connector has stored"
                    .to_owned()
            }));
            return doubts;
        };
        let changes = [
            (Operation::Create, "inserts"),
            (Operation::Update, "updates"),
            (Operation::Delete, "deletes"),
        ];
        let skipped = changes.iter().filter(|(it, _)| config.records.skipped.contains(it));
        doubts.extend(skipped.map(|(_, name)| format!("skipped.operations leaves out {name}")));
        let captured = stored.state.iter().flat_map(|state| state.tables.keys());
        for table in captured.filter(|table| config.topic_of(table) == topic) {
            let lack = self.lack_by_settings(config, table, last_outcome(stored, table));
            let lack = lack.or_else(|| lack_by_state(stored, table).filter(|_| !is_past));
            doubts.extend(lack.map(|lack| format!("for {table}, {lack}")));
        }
        doubts
    }

    fn lack_by_settings(
        &self,
        config: &ConnectorConfig,
        table: &TableName,
        outcome: Option<BackfillOutcome>,
    ) -> Option<String> {
        let backfill = &config.backfill;
        let is_copied = backfill.mode != SnapshotMode::NoData && backfill.includes(table);
        let was_skipped = match outcome {
            Some(BackfillOutcome::Skipped) => true,
            Some(BackfillOutcome::Copied) => false,
            Some(_) => !is_copied,
            None => !is_copied && !self.has_read_rows,
        };
        if was_skipped {
            Some(format!(
                "the settings left out the rows that it had at the first start; to send them, \
                 run `rowferry backfill FILE {}`",
                table_flags([table])
            ))
        } else if backfill.conditions.of(table).is_some() {
            Some("snapshot.select.statement.overrides leaves rows out".to_owned())
        } else {
            config.obstacle(table).map(str::to_owned)
        }
    }
}

fn last_outcome(stored: &StoredState, table: &TableName) -> Option<BackfillOutcome> {
    let progress = stored.state.as_ref()?.tables.get(table)?;
    progress.last_backfill.filter(|_| progress.jobs.is_empty()).map(|last| last.outcome)
}

fn lack_by_state(stored: &StoredState, table: &TableName) -> Option<String> {
    let status = &stored.status;
    let progress = stored.state.as_ref()?.tables.get(table)?;
    let is_dismissed = stored.audits.iter().any(|it| it.table == *table && it.is_dismissed);
    let mark = status
        .marks
        .get(table)
        .filter(|mark| mark.suspicions.iter().any(|it| it.removes_rows() || it.changes_any_row()));
    if let Some(blocker) = status.blockers().get(table) {
        Some(blocker.cause.clone())
    } else if !progress.jobs.is_empty() {
        Some("a backfill is unfinished".to_owned())
    } else if last_outcome(stored, table) == Some(BackfillOutcome::Cancelled) {
        Some("its last backfill was cancelled".to_owned())
    } else if let Some(drift) = status.drift.get(table) {
        Some(format!("there is drift: {}", drift.cause))
    } else if let Some(mark) = mark {
        Some(format!("healing is unfinished: {}", mark.cause))
    } else {
        is_dismissed.then(|| "drift was dismissed, and never mended".to_owned())
    }
}
