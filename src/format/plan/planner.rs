//! Drafts a record, runs the transforms over it, and compiles what they leave.

use std::sync::Arc;

use super::frame::Frame;
use super::program::{NoEvent, Program, Room, parse_answer};
use super::record_time::StampPlan;
use super::table_plan::{Part, Plan, RecordPlan};
use super::topic_owners::TopicOwners;
use crate::config::{ConnectorConfig, Converter};
use crate::format::KeySchemas;
use crate::format::codec::json::writer::HeaderJson;
use crate::format::codec::serializer::{Serializer, Side};
use crate::format::codec::string::writer::JavaString;
use crate::format::debezium::envelope::{Layout, RecordKind};
use crate::format::registry::offline_schemas::OfflineSchemas;
use crate::model::{Fault, Halt, HaltCode, Table};
use crate::transform::{
    Constant, Draft, Function, Image, Kind, Node, Oracle, Schema, TimeForm, apply_chain,
};

pub(crate) struct Planner {
    pub config: ConnectorConfig,
    keys: Serializer,
    values: Serializer,
    owners: TopicOwners,
}

/// What the transforms asked about an event, in order, each with the bytes of its answer.
pub(crate) type Questions = Vec<(Program, Vec<u8>)>;

impl Planner {
    pub fn new(config: &ConnectorConfig) -> Self {
        Self {
            config: config.clone(),
            keys: Serializer::new(&config.records.key, Side::Key),
            values: Serializer::new(&config.records.value, Side::Value),
            owners: TopicOwners::new(config),
        }
    }

    pub fn go_offline(&mut self, offline_schemas: &OfflineSchemas) {
        for side in [&mut self.keys, &mut self.values] {
            if let Serializer::Avro { subjects, .. } = side {
                subjects.offline_schemas = Some(offline_schemas.clone());
            }
        }
    }

    pub fn keep_key_schemas(&mut self, key_schemas: KeySchemas) {
        if let Serializer::Avro { subjects, .. } = &mut self.keys {
            subjects.key_schemas = Some(key_schemas);
        }
    }

    pub fn check_registry(&self) -> Result<(), Fault> {
        self.keys.check_registry()?;
        self.values.check_registry()
    }

    pub fn check_tables(&self, tables: &[Arc<Table>]) -> Result<(), Halt> {
        let mut owners = TopicOwners::new(&self.config);
        tables.iter().try_for_each(|table| {
            owners.claim(&self.config.table_topic(&table.name), &table.name)?;
            self.dry_run(table).map(drop)
        })
    }

    pub fn prepare(&mut self, table: &Table) -> Result<(), Fault> {
        self.dry_run(table)?.map_or(Ok(()), |draft| self.compile(draft).map(drop))
    }

    /// The record for a created row; `None` if there is none, or if a transform must see the row.
    fn dry_run(&self, table: &Table) -> Result<Option<Draft>, Halt> {
        let draft = Layout::of(table, &self.config)?.draft(RecordKind::Create)?;
        let mut oracle = Rehearsal::default();
        let result = self.transform(draft, &format!("table {}", table.name), &mut oracle);
        if oracle.needs_row { Ok(None) } else { result }
    }

    /// A plan that has no records yet.
    pub fn start_plan(&mut self, table: &Arc<Table>) -> Result<Plan, Halt> {
        let layout = Layout::of(table, &self.config)?;
        self.owners.claim(&layout.topic, &table.name)?;
        let compile = |image| layout.key(image)?.as_ref().map(Program::question).transpose();
        let keys = compile(Image::Before)?.zip(compile(Image::After)?);
        Ok(Plan::new(Arc::clone(table), layout.key_columns, keys))
    }

    /// The record of this kind for the frame's event, and for any other with the same answers.
    pub fn plan_record(
        &mut self,
        kind: RecordKind,
        frame: &mut Frame<'_>,
        room: &mut Room,
    ) -> Result<(Questions, Option<RecordPlan>), Fault> {
        let (event, records) = (frame.event, &self.config.records);
        if kind.operation().is_some_and(|operation| records.skipped.contains(&operation))
            || (kind.is_tombstone() && !records.tombstones)
        {
            return Ok((Vec::new(), None));
        }
        let draft = Layout::of(event.table, &self.config)?.draft(kind)?;
        let mut oracle = Interview { frame, room, questions: Vec::new() };
        let origin = format!("table {}", event.table.name);
        let draft = self.transform(draft, &origin, &mut oracle).map_err(|halt| {
            if halt.code() == HaltCode::UnrepresentableValue {
                return halt;
            }
            let cause = format!("{}, {}", halt.cause(), event.place());
            Halt::new(halt.code(), cause, halt.remedy())
        })?;
        Ok((oracle.questions, draft.map(|draft| self.compile(draft)).transpose()?))
    }

    pub fn plan_constants(&mut self, draft: Draft) -> Result<Option<RecordPlan>, Fault> {
        let origin = format!("topic {}", draft.topic);
        self.transform(draft, &origin, &mut NoEvent)?.map(|draft| self.compile(draft)).transpose()
    }

    fn transform(
        &self,
        draft: Draft,
        origin: &str,
        oracle: &mut dyn Oracle,
    ) -> Result<Option<Draft>, Halt> {
        let topic = draft.topic.clone();
        let draft = apply_chain(&self.config.records.transforms, draft, origin, oracle)?;
        if let Some(routed) = draft.as_ref().filter(|draft| draft.topic != topic) {
            self.owners.check_routed(&routed.topic, origin)?;
        }
        Ok(draft)
    }

    fn compile(&mut self, draft: Draft) -> Result<RecordPlan, Fault> {
        let Draft { topic, key, value, headers, timestamp, partition, .. } = draft;
        let records = &self.config.records;
        let part = |serializer: &mut Serializer, converter: &Converter, node: Option<Node>| {
            // Only the JSON converter writes anything for a null that has a schema.
            let writes_null = matches!(converter, Converter::Json { .. });
            let Some(node) = node.filter(|node| writes_null || !node.is_null()) else {
                return Ok::<_, Fault>(Part::Absent);
            };
            let program = serializer.compile(&topic, &node)?;
            Ok(if writes_null { Part::Present(program) } else { unless_null(&node, program)? })
        };
        let header = |(name, node): (String, Node)| Ok((name.into(), compile_header(node)?));
        Ok(RecordPlan {
            key: part(&mut self.keys, &records.key, key)?,
            value: part(&mut self.values, &records.value, value)?,
            headers: headers.into_iter().map(header).collect::<Result<_, Halt>>()?,
            stamp: StampPlan::compile(timestamp, partition)?,
            topic: topic.into(),
        })
    }
}

fn unless_null(node: &Node, program: Program) -> Result<Part, Halt> {
    let nullness = node.nullness();
    Ok(match nullness.is_constant() {
        true if NoEvent.ask(&nullness)? == true => Part::Absent,
        true => Part::Present(program),
        false => Part::Nullable { is_null: Program::question(&nullness)?, program },
    })
}

/// As Connect's `SimpleHeaderConverter`: JSON for what has parts, and otherwise bare text.
fn compile_header(mut node: Node) -> Result<Part, Halt> {
    let schema = node.schema();
    if let Some(from) = TimeForm::of(&schema) {
        let text = Schema { optional: schema.optional, ..Kind::String.required() };
        node = node.derive("header", text, Function::Time { from, to: TimeForm::Shown });
    }
    let program = match schema.kind {
        Kind::Array(_) | Kind::Map(..) | Kind::Struct(_) => Program::compile::<HeaderJson>,
        _ => Program::compile::<JavaString>,
    };
    unless_null(&node, program(&node, b"", b"")?)
}

/// Answers from an event, and keeps the questions.
struct Interview<'a, 'event> {
    frame: &'a mut Frame<'event>,
    room: &'a mut Room,
    questions: Questions,
}

impl Oracle for Interview<'_, '_> {
    fn ask(&mut self, node: &Node) -> Result<Constant, Halt> {
        if node.is_constant() {
            return NoEvent.ask(node);
        }
        let (question, mut answer) = (Program::question(node)?, Vec::new());
        question.write(self.frame, self.room, &mut answer)?;
        let value = parse_answer(&answer);
        self.questions.push((question, answer));
        value
    }
}

/// Has no event, and ends the chain at the first question about one.
#[derive(Default)]
struct Rehearsal {
    needs_row: bool,
}

impl Oracle for Rehearsal {
    fn ask(&mut self, node: &Node) -> Result<Constant, Halt> {
        self.needs_row |= !node.is_constant();
        NoEvent.ask(node)
    }
}
