//! The records that a configuration would give, made from the database alone.

use std::sync::Arc;

use crate::config::ConnectorConfig;
use crate::format::{Encoder, OfflineSchema, OfflineSchemas};
use crate::model::{Event, EventKind, Fault, Records, SnapshotMark, Table, Verdict};
use crate::runtime::{StopHandle, now_millis, query_runtime};
use crate::source::{Observer, dialect};

pub(crate) struct Sample {
    pub table: Arc<Table>,
    pub topic: String,
    /// Its Avro schemas, but for any that it shares with an earlier table.
    pub schemas: Vec<OfflineSchema>,
    pub records: Records,
}

/// Gives `each` the first `rows_max` rows of every captured table that `wanted` picks.
pub(crate) fn sample_tables(
    config: &ConnectorConfig,
    drafts: &OfflineSchemas,
    rows_max: usize,
    wanted: impl Fn(&Table) -> bool,
    mut each: impl FnMut(Sample) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (config, runtime) = (Arc::new(config.clone()), query_runtime()?);
    let mut database = Observer::connect(&config, runtime.handle(), &StopHandle::default())?;
    let (capture_plan, position) = (database.capture_plan()?, database.head()?);
    let warnings = capture_plan.findings.iter().filter(|finding| finding.verdict != Verdict::Pass);
    warnings.for_each(|finding| tracing::warn!("{finding}"));
    let (mut encoder, mut known) = (Encoder::offline(&config, dialect(&config), drafts), 0);
    encoder.check_tables(&capture_plan.tables)?;
    for table in capture_plan.tables.into_iter().filter(|table| wanted(table)) {
        let rows = database.first_rows(&table, rows_max)?;
        let nulls_zero_dates = config.records.nulls_zero_dates();
        let table = rows.iter().fold(table, |table, row| {
            table.admitting(row, nulls_zero_dates).map_or(table, Arc::new)
        });
        encoder.prepare(&table)?;
        let mut records = Records::default();
        for row in &rows {
            let event = Event {
                table: &table,
                kind: EventKind::Read { row, mark: SnapshotMark::Middle },
                position,
                previous_commit: None,
                source_time_micros: now_millis().saturating_mul(1000),
                file_place: None,
            };
            encoder.encode(&event, &mut records)?;
        }
        let schemas = drafts.after(known);
        known += schemas.len();
        each(Sample { topic: encoder.topic(&table.name), table, schemas, records })?;
    }
    Ok(())
}
