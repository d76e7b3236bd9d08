//! The entry point of the format layer: turns events into records.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::codec::{Serializer, key_digest};
use super::debezium::control_events;
use super::debezium::envelope::RecordKind;
use super::debezium::event_metadata::{EventMetadata, Order};
use super::debezium::schema_change;
use super::debezium::source_block::truncate_has_transaction;
use super::debezium::transaction_metadata::{Boundary, OpenTransaction};
use super::plan::boundary_plan::BoundaryPlan;
use super::plan::planner::{Extent, Planner};
use super::plan::record_plan::Buffers;
use super::plan::table_plan::TablePlan;
use super::{Dialect, KeySchemas, OfflineSchemas, Registry};
use crate::config::ConnectorConfig;
use crate::model::{
    Alteration, Altered, ControlEvent, Event, EventKind, Fault, FilePlace, Ghost, Halt, HaltCode,
    Header, Notice, Position, Record, Records, SchemaChange, Side, SnapshotMark, Stamp, Table,
    TableName, Transaction,
};
use crate::runtime::{StopHandle, now_micros};
use crate::transform::{Kind, Node, Template};

/// Its methods block while the registry answers, and retry only a lag or a rate limit.
pub(crate) struct Encoder {
    planner: Planner,
    /// One for each table, for the schema that it last had.
    plans: Vec<TablePlan>,
    indexes: HashMap<TableName, usize>,
    /// The index of the last plan used, which is most often the next.
    recent: usize,
    buffers: Buffers,
    /// A header leaves the envelope's schema as Debezium has it. Made when first needed.
    healed_header: Option<Header>,
    /// One event's records, while they are being changed.
    own: Records,
    /// These two are `None` unless transaction metadata is wanted.
    boundaries: Option<BoundaryPlan>,
    transaction: Option<OpenTransaction>,
}

impl Encoder {
    /// `stop` ends a wait for the registry.
    pub fn new(config: &ConnectorConfig, dialect: &'static dyn Dialect, stop: &StopHandle) -> Self {
        Self {
            planner: Planner::new(config, dialect, stop),
            plans: Vec::new(),
            indexes: HashMap::new(),
            recent: 0,
            buffers: Buffers::default(),
            healed_header: None,
            own: Records::default(),
            boundaries: config.control_events.transaction_topic.as_deref().map(BoundaryPlan::new),
            transaction: None,
        }
    }

    /// An encoder that asks no registry: an Avro record's id is that of one of `offline_schemas`.
    pub fn offline(
        config: &ConnectorConfig,
        dialect: &'static dyn Dialect,
        offline_schemas: &OfflineSchemas,
    ) -> Self {
        let mut encoder = Self::new(config, dialect, &StopHandle::default());
        let Planner { keys, values, .. } = &mut encoder.planner;
        for subjects in [keys, values].into_iter().filter_map(Serializer::subjects) {
            subjects.offline_schemas = Some(offline_schemas.clone());
        }
        encoder
    }

    /// Leaves all else out of the records. Call it before the first event.
    pub fn write_only(&mut self, extent: Extent) {
        self.planner.extent = extent;
    }

    /// Lets Avro keys keep the schema ids that their topics' keys already have.
    pub fn keep_key_schemas(&mut self, key_schemas: KeySchemas) {
        if let Some(subjects) = self.planner.keys.subjects()
            && subjects.config.placement.is_in_payload()
        {
            subjects.key_schemas = Some(key_schemas);
        }
    }

    /// Obtains the schemas that the table's first record would, unless they depend on its row.
    pub fn prepare(&mut self, table: &Arc<Table>) -> Result<(), Fault> {
        self.find_plan(table)?;
        self.planner.prepare(table)
    }

    /// Whether each registry in use is there and takes our credentials. Creates nothing.
    pub fn check_registry(&self) -> Result<(), Fault> {
        let records = &self.planner.config.records;
        let registries = [&records.key, &records.value]
            .map(|converter| Registry::of(converter, &self.planner.stop));
        registries.iter().flatten().try_for_each(Registry::check)
    }

    /// Whether these tables' topics and fields stay apart, and the column settings and transforms
    /// suit their rows. Does no I/O.
    pub fn check_tables(&self, tables: &[Arc<Table>]) -> Result<(), Halt> {
        self.planner.check_tables(tables)
    }

    pub fn key_digest(&self, key: &[u8]) -> u64 {
        key_digest(&self.planner.config.records.key, key)
    }

    pub fn topic(&self, table: &TableName) -> String {
        self.planner.config.topic_of(table)
    }

    /// Appends all of the event's records, or after an error none. False if the configuration
    /// removed the event.
    pub fn encode(&mut self, event: &Event<'_>, records: &mut Records) -> Result<bool, Fault> {
        if !self.plans.get(self.recent).is_some_and(|plan| Arc::ptr_eq(&plan.table, event.table)) {
            self.recent = self.find_plan(event.table)?;
        }
        let mark = records.mark();
        let zero_dates = self.buffers.altered().get(Alteration::ZeroDate);
        self.buffers.make_room(match event.kind {
            EventKind::Change { rows, .. } => rows.size_bytes(),
            EventKind::Read { row, .. } => row.size_bytes(),
        });
        let written = self.write(event, records);
        if written.is_ok() && self.buffers.altered().get(Alteration::ZeroDate) > zero_dates {
            self.plans[self.recent].warn_of_zero_dates();
        }
        self.buffers.release_excess();
        written.inspect_err(|_| records.truncate(mark))
    }

    /// The same for an event that mends its topic. The records of a ghost's delete go under that
    /// ghost's key, and to its partition.
    pub fn encode_healed(
        &mut self,
        event: &Event<'_>,
        ghost: Option<&Ghost>,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        let mut own = std::mem::take(&mut self.own);
        own.clear();
        self.buffers.workspace.is_healing = true;
        let encoded = self.encode(event, &mut own);
        self.buffers.workspace.is_healing = false;
        let is_bare =
            matches!(event.kind, EventKind::Change { rows, .. } if rows.size_bytes() == 0);
        match encoded {
            // A transform needs the row, and a tombstone has to do.
            Err(Fault::Halt(halt)) if is_bare && halt.code() == HaltCode::BadConfig => {}
            outcome => _ = outcome?,
        }
        if ghost.is_some() && own.is_empty() {
            let (topic, stamp) = (&self.topic(&event.table.name).into(), Stamp::default());
            own.push(Record {
                topic,
                key: None,
                value: None,
                headers: &[],
                stamp,
                partition_key: None,
            });
        }
        let healed = self.healed_header()?;
        for mut record in own.iter() {
            if let Some(Ghost { key, partition, .. }) = ghost {
                (record.key, record.stamp.partition) = (Some(&key.0[..]), Some(*partition));
            }
            // A ghost's key may have another schema than the table's keys have now.
            let of_ghost = ghost.and_then(|it| it.header_id).map(|id| id.headers(Side::Key));
            let headers = match (record.headers, of_ghost) {
                ([], None) => std::slice::from_ref(healed),
                (own, of_ghost) => {
                    let own =
                        own.iter().filter(|it| ghost.is_none() || !Side::Key.is_described_by(it));
                    let others = of_ghost.into_iter().flatten().chain([healed.clone()]);
                    &Vec::from_iter(own.cloned().chain(others))
                }
            };
            records.push(Record { headers, ..record });
        }
        self.own = own;
        Ok(!self.own.is_empty())
    }

    fn healed_header(&mut self) -> Result<&Header, Fault> {
        let header = match self.healed_header.take() {
            Some(header) => header,
            None => {
                let part = self.planner.header(Node::constant(Kind::Boolean.required(), true))?;
                Header { name: "__rowferry.healed".into(), value: part.constant()?.map(Vec::from) }
            }
        };
        Ok(self.healed_header.insert(header))
    }

    fn write(&mut self, event: &Event<'_>, records: &mut Records) -> Result<bool, Fault> {
        let mut order = None;
        if let (Some(_), EventKind::Change { xid, .. }) =
            (&self.planner.config.control_events.transaction_topic, event.kind)
        {
            if let Some(open) = self.transaction.as_mut().filter(|open| !open.has_begun) {
                open.file_place = event.file_place.cloned();
            }
            self.begin_transaction(records)?;
            // A keyless table's held changes come after their transactions have ended.
            let alone = Order { xid, commit: event.position, ..Order::default() };
            order =
                Some(self.transaction.as_ref().map_or(alone, |open| open.order(&event.table.name)));
        }
        let Self { plans, recent, planner, buffers, .. } = self;
        let written = plans[*recent].write(event, order.as_mut(), planner, buffers, records)?;
        if let Some((open, order)) = self.transaction.as_mut().zip(order) {
            open.count(&event.table.name, order);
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
        let template = match control {
            ControlEvent::Begin(transaction) => {
                let is_wanted = config.control_events.transaction_topic.is_some();
                self.transaction = is_wanted.then(|| OpenTransaction::new(*transaction));
                None
            }
            ControlEvent::End => {
                if self.transaction.as_ref().is_some_and(|open| open.has_begun) {
                    self.write_boundary(Boundary::End, records)?;
                }
                self.transaction = None;
                None
            }
            ControlEvent::Heartbeat => Some(control_events::heartbeat(config)),
            ControlEvent::SchemaChange { change, logged } => {
                Some(self.schema_change(change, logged))
            }
            ControlEvent::Message { message, transaction, previous_commit } => {
                self.begin_transaction(records)?;
                let order = self.transaction.as_mut().map(OpenTransaction::add_message);
                let mut template =
                    control_events::message(&self.planner.config, message, order.is_some())?;
                let metadata =
                    control_metadata(transaction, message.position, previous_commit, order);
                template.value.iter_mut().for_each(|value| metadata.resolve(value));
                Some(template)
            }
            ControlEvent::Truncate {
                table,
                transaction,
                position,
                previous_commit,
                file_place,
            } => {
                // This claims the topic, which no other table may have.
                self.find_plan(table)?;
                self.transaction.take_if(|_| !truncate_has_transaction(&self.planner.config));
                self.begin_transaction(records)?;
                let order = self.transaction.as_mut().map(|open| open.add(&table.name));
                let mut template = self.planner.templates(table)?.template(RecordKind::Truncate)?;
                let mut metadata =
                    control_metadata(Some(transaction), position, previous_commit, order);
                metadata.file_place = file_place;
                template.value.iter_mut().for_each(|value| metadata.resolve(value));
                Some(template)
            }
        };
        template.into_iter().try_for_each(|template| self.encode_constants(template, records))?;
        Ok(records.len() > count)
    }

    /// Where the transforms send its record, if anywhere. Does no I/O.
    pub fn topic_of_schema_change(
        &self,
        change: &SchemaChange,
        logged: Option<(&Transaction, &FilePlace)>,
    ) -> Result<Option<String>, Halt> {
        self.planner.topic_of_constants(self.schema_change(change, logged))
    }

    fn schema_change(
        &self,
        change: &SchemaChange,
        logged: Option<(&Transaction, &FilePlace)>,
    ) -> Template {
        let (transaction, file_place) = logged.unzip();
        let metadata = EventMetadata {
            file_place,
            snapshot: logged.is_none().then_some(SnapshotMark::Middle),
            ..control_metadata(transaction, Position::default(), None, None)
        };
        let mut template = schema_change::template(&self.planner.config, change, logged.is_none());
        template.value.iter_mut().for_each(|value| metadata.resolve(value));
        template
    }

    /// A transaction that gives no other record gets no BEGIN and END either.
    pub fn begin_transaction(&mut self, records: &mut Records) -> Result<(), Fault> {
        match self.transaction.as_mut().filter(|open| !open.has_begun) {
            Some(open) => open.has_begun = true,
            None => return Ok(()),
        }
        self.write_boundary(Boundary::Begin, records)
    }

    fn write_boundary(&mut self, boundary: Boundary, records: &mut Records) -> Result<(), Fault> {
        let Self { boundaries, transaction, planner, buffers, .. } = self;
        let Some((plan, open)) = boundaries.as_mut().zip(transaction.as_ref()) else {
            return Ok(());
        };
        plan.write(boundary, open, planner, buffers, records)
    }

    /// Appends nothing unless there is a notification topic.
    pub fn encode_notice(&mut self, notice: &Notice, records: &mut Records) -> Result<(), Fault> {
        let template = control_events::notification(&self.planner.config, notice);
        template.map_or(Ok(()), |template| self.encode_constants(template, records))
    }

    /// Appends a record that is not a table's row, as the transforms leave it; they may remove it.
    /// The trees hold only constants.
    pub(super) fn encode_constants(
        &mut self,
        template: Template,
        records: &mut Records,
    ) -> Result<(), Fault> {
        let Some(record) = self.planner.plan_constants(template)? else { return Ok(()) };
        Ok(record.write_constant(records)?)
    }

    fn find_plan(&mut self, table: &Arc<Table>) -> Result<usize, Fault> {
        let Some(&index) = self.indexes.get(&table.name) else {
            let plan = TablePlan::new(table, &mut self.planner)?;
            self.indexes.insert(table.name.clone(), self.plans.len());
            self.plans.push(plan);
            return Ok(self.plans.len() - 1);
        };
        let planned = &mut self.plans[index].table;
        if Arc::ptr_eq(planned, table) || planned == table {
            *planned = Arc::clone(table);
        } else {
            self.plans[index] = TablePlan::new(table, &mut self.planner)?;
        }
        Ok(index)
    }
}

fn control_metadata<'a>(
    transaction: Option<&Transaction>,
    position: Position,
    previous_commit: Option<Position>,
    order: Option<Order>,
) -> EventMetadata<'a> {
    let now_micros = now_micros();
    EventMetadata {
        xid: transaction.map(|it| it.xid),
        snapshot: None,
        position,
        previous_commit,
        file_place: None,
        source_time_micros: transaction.map_or(now_micros, |it| it.committed_at_micros),
        order: order.unwrap_or_default(),
        now: Duration::from_micros(now_micros.cast_unsigned()),
    }
}
