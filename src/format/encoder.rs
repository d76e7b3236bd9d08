//! The format layer's face: events in, records out.

use std::collections::HashMap;
use std::sync::Arc;

use super::KeySchemas;
use super::debezium::control_events::{self, Facts};
use super::debezium::notification::notification;
use super::debezium::transaction_metadata::{Order, Tally};
use super::plan::planner::Planner;
use super::plan::table_plan::{Buffers, Plan};
use super::registry::offline_schemas::OfflineSchemas;
use crate::config::{ConnectorConfig, Destination};
use crate::model::{
    Alteration, Altered, ControlEvent, Event, EventKind, Fault, Halt, Notice, Records, Table,
    TableName,
};
use crate::runtime::since_epoch;
use crate::transform::Draft;

/// Its methods block while the registry answers, and never retry.
pub(crate) struct Encoder {
    planner: Planner,
    /// One for each table, for the shape that it last had.
    plans: Vec<Plan>,
    indexes: HashMap<TableName, usize>,
    /// The index of the last plan used, which is most often the next.
    recent: usize,
    buffers: Buffers,
    /// The open transaction, if transaction metadata is wanted.
    tally: Option<Tally>,
}

impl Encoder {
    pub fn new(config: &ConnectorConfig) -> Self {
        Self {
            planner: Planner::new(config),
            plans: Vec::new(),
            indexes: HashMap::new(),
            recent: 0,
            buffers: Buffers::default(),
            tally: None,
        }
    }

    /// An encoder that asks no registry: an Avro record's id is that of one of `offline_schemas`.
    pub fn offline(config: &ConnectorConfig, offline_schemas: &OfflineSchemas) -> Self {
        let mut encoder = Self::new(config);
        encoder.planner.go_offline(offline_schemas);
        encoder
    }

    /// Has Avro keys go on under the ids that their topics' keys have.
    pub fn keep_key_schemas(&mut self, key_schemas: KeySchemas) {
        self.planner.keep_key_schemas(key_schemas);
    }

    /// Obtains the schemas that the table's first record would, unless they depend on its row.
    pub fn prepare(&mut self, table: &Arc<Table>) -> Result<(), Fault> {
        self.find_plan(table)?;
        self.planner.prepare(table)
    }

    /// Whether each registry in use is there and takes our credentials. Creates nothing.
    pub fn check_registry(&self) -> Result<(), Fault> {
        self.planner.check_registry()
    }

    /// Whether these tables' topics and fields stay apart, and the column settings and transforms
    /// suit their rows. Does no I/O.
    pub fn check_tables(&self, tables: &[Arc<Table>]) -> Result<(), Halt> {
        self.planner.check_tables(tables)
    }

    /// Where the table's rows go; if that is not one topic, where they would without transforms.
    pub fn topic(&self, table: &TableName) -> String {
        match self.planner.config.destination(table) {
            Destination::Topic(topic) => topic,
            _ => self.planner.config.table_topic(table),
        }
    }

    /// Appends all of the event's records, or after an error none. False if the configuration
    /// removed the event.
    pub fn encode(&mut self, event: &Event<'_>, records: &mut Records) -> Result<bool, Fault> {
        if !self.plans.get(self.recent).is_some_and(|plan| Arc::ptr_eq(&plan.table, event.table)) {
            self.recent = self.find_plan(event.table)?;
        }
        let mark = records.mark();
        let zero_dates = self.buffers.altered().get(Alteration::ZeroDate);
        let written = self.write(event, records);
        if written.is_ok() && self.buffers.altered().get(Alteration::ZeroDate) > zero_dates {
            self.plans[self.recent].warn_of_zero_dates();
        }
        self.buffers.release_excess();
        written.inspect_err(|_| records.truncate(mark))
    }

    fn write(&mut self, event: &Event<'_>, records: &mut Records) -> Result<bool, Fault> {
        let mut order = None;
        if let (Some(_), EventKind::Change { xid, .. }) =
            (&self.planner.config.control_events.transaction_topic, event.kind)
        {
            if let Some(tally) = self.tally.as_mut().filter(|tally| !tally.has_begun) {
                tally.file_place = event.file_place.cloned();
            }
            self.begin_transaction(records)?;
            // A keyless table's held changes come after their transactions have ended.
            let alone = Order { xid, commit: event.position, ..Order::default() };
            order = Some(self.tally.as_ref().map_or(alone, |tally| tally.order(&event.table.name)));
        }
        let written = self.plans[self.recent].write(
            event,
            order.as_mut(),
            &mut self.planner,
            &mut self.buffers,
            records,
        )?;
        if let Some((tally, order)) = self.tally.as_mut().zip(order) {
            tally.count(&event.table.name, order);
        }
        Ok(written)
    }

    /// The values that have been altered since the last call.
    pub fn take_altered(&mut self) -> Altered {
        std::mem::take(self.buffers.altered())
    }

    /// Appends the records that the configuration wants of it, and says whether there were any.
    pub fn encode_control(
        &mut self,
        control: ControlEvent<'_>,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        let (config, count) = (&self.planner.config, records.len());
        let draft = match control {
            ControlEvent::Begin(transaction) => {
                self.tally = config
                    .control_events
                    .transaction_topic
                    .is_some()
                    .then(|| Tally::new(*transaction));
                None
            }
            ControlEvent::End => self
                .tally
                .take()
                .filter(|tally| tally.has_begun)
                .and_then(|tally| tally.end(config)),
            ControlEvent::Heartbeat => Some(control_events::heartbeat(config, since_epoch())),
            ControlEvent::Message { message, transaction, previous_commit } => {
                self.begin_transaction(records)?;
                let (position, order) =
                    (message.position, self.tally.as_mut().map(Tally::add_message));
                let facts = Facts {
                    transaction,
                    position,
                    previous_commit,
                    file_place: None,
                    order,
                    now: since_epoch(),
                };
                Some(control_events::message(&self.planner.config, message, &facts)?)
            }
            ControlEvent::Truncate {
                table,
                transaction,
                position,
                previous_commit,
                file_place,
            } => {
                // No other table may have the topic.
                self.find_plan(table)?;
                // In MySQL it is a statement by itself, which Debezium gives no transaction.
                self.tally.take_if(|_| file_place.is_some());
                self.begin_transaction(records)?;
                let order = self.tally.as_mut().map(|tally| tally.add(&table.name));
                let transaction = Some(transaction);
                let facts = Facts {
                    transaction,
                    position,
                    previous_commit,
                    file_place,
                    order,
                    now: since_epoch(),
                };
                Some(control_events::truncate(&self.planner.config, table, &facts)?)
            }
        };
        draft.into_iter().try_for_each(|draft| self.encode_constants(draft, records))?;
        Ok(records.len() > count)
    }

    /// A transaction that gives no other record gets no BEGIN and END either.
    pub fn begin_transaction(&mut self, records: &mut Records) -> Result<(), Fault> {
        let begin = self.tally.as_mut().and_then(|tally| tally.begin(&self.planner.config));
        begin.into_iter().try_for_each(|draft| self.encode_constants(draft, records))
    }

    /// Appends nothing unless there is a notification topic.
    pub fn encode_notice(&mut self, notice: &Notice, records: &mut Records) -> Result<(), Fault> {
        let config = &self.planner.config;
        let Some(topic) = config.notification_topic.clone() else { return Ok(()) };
        let (key, value) = notification(notice, &config.topic_prefix, since_epoch());
        self.encode_constants(Draft::new(topic, Some(key), Some(value)), records)
    }

    /// Appends a record that is not a table's row, as the transforms leave it; they may remove it.
    /// The trees hold only constants.
    pub(crate) fn encode_constants(
        &mut self,
        draft: Draft,
        records: &mut Records,
    ) -> Result<(), Fault> {
        if let Some(record) = self.planner.plan_constants(draft)? {
            record.write_constant(records)?;
        }
        Ok(())
    }

    fn find_plan(&mut self, table: &Arc<Table>) -> Result<usize, Fault> {
        let Some(&index) = self.indexes.get(&table.name) else {
            let plan = self.planner.start_plan(table)?;
            self.indexes.insert(table.name.clone(), self.plans.len());
            self.plans.push(plan);
            return Ok(self.plans.len() - 1);
        };
        let planned = &mut self.plans[index].table;
        if Arc::ptr_eq(planned, table) || planned == table {
            *planned = Arc::clone(table);
        } else {
            self.plans[index] = self.planner.start_plan(table)?;
        }
        Ok(index)
    }
}
