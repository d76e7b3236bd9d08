//! Builds a record's template, runs the transforms over it, and compiles the result.

use std::sync::Arc;

use super::frame::Frame;
use super::program::{ConstantEvaluator, Program, parse_answer};
use super::record_plan::{Part, RecordPlan, SchemaHeaders};
use super::topic_owners::TopicOwners;
use crate::config::{ConnectorConfig, RawBytes};
use crate::format::Dialect;
use crate::format::codec::{Compiled, HeaderJson, JavaString, Raw, Serializer};
use crate::format::debezium::envelope::{RecordKind, TableTemplates};
use crate::model::{Fault, Halt, HaltCode, Header, Side, Table};
use crate::runtime::StopHandle;
use crate::transform::{
    Constant, DECIMAL, Evaluator, Function, Kind, Node, Schema, Template, TimeForm, apply_chain,
};

pub(crate) struct Planner {
    pub config: ConnectorConfig,
    pub dialect: &'static dyn Dialect,
    pub keys: Serializer,
    pub values: Serializer,
    /// `None` for Connect's `SimpleHeaderConverter`.
    headers: Option<Serializer>,
    pub stop: StopHandle,
    pub extent: Extent,
    pub(super) owners: TopicOwners,
}

/// How much of a row's record is wanted. A comparison has no use for most of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// The key, and of an envelope only `after`.
    KeyAndRow,
    Key,
}

/// What the transforms asked about an event, in order, each with the bytes of its answer.
pub(crate) type Questions = Vec<(Program, Vec<u8>)>;

impl Planner {
    pub fn new(config: &ConnectorConfig, dialect: &'static dyn Dialect, stop: &StopHandle) -> Self {
        let records = &config.records;
        Self {
            config: config.clone(),
            dialect,
            keys: Serializer::new(&records.key, Side::Key, stop),
            values: Serializer::new(&records.value, Side::Value, stop),
            headers: records.header.as_ref().map(|it| Serializer::new(it, Side::Value, stop)),
            stop: stop.clone(),
            extent: Extent::Whole,
            owners: TopicOwners::new(config),
        }
    }

    pub fn check_tables(&self, tables: &[Arc<Table>]) -> Result<(), Halt> {
        let mut owners = TopicOwners::new(&self.config);
        tables.iter().try_for_each(|table| {
            owners.claim(&self.config.table_topic(&table.name), &table.name)?;
            self.dry_run(table).map(drop)
        })
    }

    pub fn prepare(&mut self, table: &Table) -> Result<(), Fault> {
        self.dry_run(table)?.map_or(Ok(()), |template| self.compile(template).map(drop))
    }

    /// The record for a created row; `None` if there is none, or if a transform must see the row.
    fn dry_run(&self, table: &Table) -> Result<Option<Template>, Halt> {
        let template = self.templates(table)?.template(RecordKind::Create)?;
        let mut evaluator = DryRun::default();
        let result = self.transform(template, &format!("table {}", table.name), &mut evaluator);
        if evaluator.needs_row { Ok(None) } else { result }
    }

    pub fn templates<'a>(&'a self, table: &'a Table) -> Result<TableTemplates<'a>, Halt> {
        TableTemplates::of(table, &self.config, self.dialect, Box::new(ConstantEvaluator))
    }

    /// The record of this kind for the frame's event, and for any other with the same answers.
    pub fn plan_record(
        &mut self,
        kind: RecordKind,
        frame: &mut Frame<'_>,
    ) -> Result<(Questions, Option<RecordPlan>), Fault> {
        let (event, records) = (frame.event, &self.config.records);
        if kind.operation().is_some_and(|operation| records.skipped.contains(&operation))
            || (kind.is_tombstone() && !records.tombstones)
        {
            return Ok((Vec::new(), None));
        }
        let template = self.templates(event.table)?.template(kind)?;
        let mut evaluator = EventEvaluator { frame, questions: Vec::new() };
        let origin = format!("table {}", event.table.name);
        let template = self.transform(template, &origin, &mut evaluator).map_err(|halt| {
            if halt.code() == HaltCode::UnrepresentableValue {
                return halt;
            }
            let cause = format!("{}, {}", halt.cause(), event.place());
            Halt::new(halt.code(), cause, halt.remedy())
        })?;
        let Some(mut template) = template else { return Ok((evaluator.questions, None)) };
        match (self.extent, &mut template.value) {
            (Extent::Key, value) => *value = None,
            (Extent::KeyAndRow, Some(Node::Struct(envelope))) => {
                envelope.fields.retain(|(name, _)| name == "after");
            }
            _ => {}
        }
        let former_keys = self.former_keys(event.table, kind, &mut evaluator)?;
        let is_compactable = self.config.may_compact(&event.table.name);
        let record = RecordPlan { former_keys, is_compactable, ..self.compile(template)? };
        Ok((evaluator.questions, Some(record)))
    }

    /// The same for a record that is not a table's row.
    pub fn plan_control(
        &mut self,
        template: Template,
        frame: &mut Frame<'_>,
    ) -> Result<(Questions, Option<RecordPlan>), Fault> {
        let mut evaluator = EventEvaluator { frame, questions: Vec::new() };
        let origin = format!("topic {}", template.topic);
        let template = self.transform(template, &origin, &mut evaluator)?;
        Ok((evaluator.questions, template.map(|it| self.compile(it)).transpose()?))
    }

    /// The record's key as it was before each time that it was widened.
    fn former_keys(
        &mut self,
        table: &Table,
        kind: RecordKind,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Vec<(Program, Vec<Header>)>, Fault> {
        let mut programs = Vec::new();
        for index in 0..table.columns.iter().map(|it| it.former_kinds.len()).max().unwrap_or(0) {
            let mut former = table.clone();
            for column in &mut former.columns {
                column.kind = column.former_kinds.get(index).unwrap_or(&column.kind).clone();
            }
            let template = self.templates(&former)?.template(kind)?;
            let Some(Template { topic, key: Some(key), .. }) =
                self.transform(template, "", evaluator)?
            else {
                continue;
            };
            match self.keys.compile(&topic, &key) {
                Ok(program) => programs.push(program),
                // No key of this topic can have a schema that its registry refuses.
                Err(Fault::Halt(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(programs)
    }

    /// Where the transforms send a record that has only constants, if anywhere. Does no I/O.
    pub fn topic_of_constants(&self, template: Template) -> Result<Option<String>, Halt> {
        Ok(self.transform_constants(template)?.map(|template| template.topic))
    }

    fn transform_constants(&self, template: Template) -> Result<Option<Template>, Halt> {
        let origin = format!("topic {}", template.topic);
        self.transform(template, &origin, &mut ConstantEvaluator)
    }

    pub fn plan_constants(&mut self, template: Template) -> Result<Option<RecordPlan>, Fault> {
        self.transform_constants(template)?.map(|template| self.compile(template)).transpose()
    }

    fn transform(
        &self,
        template: Template,
        origin: &str,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Option<Template>, Halt> {
        let topic = template.topic.clone();
        let template = apply_chain(&self.config.records.transforms, template, origin, evaluator)?;
        if let Some(routed) = template.as_ref().filter(|template| template.topic != topic) {
            self.owners.check_routed(&routed.topic, origin)?;
        }
        Ok(template)
    }

    fn compile(&mut self, template: Template) -> Result<RecordPlan, Fault> {
        let Template { topic, key, value, headers, timestamp, partition, .. } = template;
        let [raw_keys, raw_values] = self.config.records.raw_bytes;
        let (key, mut schema_headers) = compile_part(&mut self.keys, raw_keys, &topic, key)?;
        let key_headers = schema_headers.len();
        let (value, of_value) = compile_part(&mut self.values, raw_values, &topic, value)?;
        schema_headers.extend(of_value);
        let header = |(name, node): (String, Node)| Ok((name.into(), self.header(node)?));
        Ok(RecordPlan {
            key,
            value,
            headers: headers.into_iter().map(header).collect::<Result<_, Fault>>()?,
            schema_headers: SchemaHeaders { all: schema_headers, of_key: key_headers },
            timestamp_millis: timestamp.as_ref().map(Program::operand).transpose()?,
            partition: partition.as_ref().map(Program::operand).transpose()?,
            topic: topic.into(),
            former_keys: Vec::new(),
            is_compactable: false,
        })
    }

    pub fn header(&mut self, node: Node) -> Result<Part, Fault> {
        match &mut self.headers {
            Some(serializer) => Ok(compile_part(serializer, RawBytes::Never, "", Some(node))?.0),
            None => Ok(compile_header(node)?),
        }
    }
}

/// With the headers that say how to read it.
fn compile_part(
    serializer: &mut Serializer,
    raw_bytes: RawBytes,
    topic: &str,
    node: Option<Node>,
) -> Result<(Part, Vec<Header>), Fault> {
    if let Some(node) = &node
        && is_raw(raw_bytes, node)?
    {
        return Ok((unless_null(node, Program::compile::<Raw>(node, b"", b"")?)?, Vec::new()));
    }
    let writes_null = serializer.writes_null();
    let Some(node) = node.filter(|node| writes_null || !node.is_null()) else {
        return Ok((Part::Absent, Vec::new()));
    };
    let (program, headers) = serializer.compile(topic, &node)?;
    Ok((if writes_null { Part::Present(program) } else { unless_null(&node, program)? }, headers))
}

/// Whether the node goes without an encoding.
fn is_raw(raw_bytes: RawBytes, node: &Node) -> Result<bool, Halt> {
    let schema = node.schema();
    let is_bytes = matches!(schema.kind, Kind::Bytes) && !schema.is_named(DECIMAL);
    if raw_bytes == RawBytes::Only && !is_bytes {
        return Err(Halt::bad_config(
            "a key or value is not bytes, and its converter takes nothing else",
            "use io.debezium.converters.BinaryDataConverter, and name a converter for the rest in its delegate.converter.type",
        ));
    }
    Ok(is_bytes && raw_bytes != RawBytes::Never)
}

fn unless_null(node: &Node, program: Program) -> Result<Part, Halt> {
    let nullness = node.nullness();
    Ok(match nullness.is_constant() {
        true if ConstantEvaluator.evaluate(&nullness)? == true => Part::Absent,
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

/// Evaluates nodes against an event, and keeps each question with its answer.
struct EventEvaluator<'a, 'event> {
    frame: &'a mut Frame<'event>,
    questions: Questions,
}

impl Evaluator for EventEvaluator<'_, '_> {
    fn evaluate(&mut self, node: &Node) -> Result<Constant, Halt> {
        if node.is_constant() {
            return ConstantEvaluator.evaluate(node);
        }
        let (question, mut answer) = (Program::question(node)?, Vec::new());
        question.write(self.frame, &mut answer)?;
        let value = parse_answer(&answer);
        self.questions.push((question, answer));
        value
    }
}

/// Has no event, and ends the chain at the first question about one.
#[derive(Default)]
struct DryRun {
    needs_row: bool,
}

impl Evaluator for DryRun {
    fn evaluate(&mut self, node: &Node) -> Result<Constant, Halt> {
        self.needs_row |= !node.is_constant();
        ConstantEvaluator.evaluate(node)
    }
}
