//! `EventRouter`: each row that is inserted into an outbox table is an event of the application's.

use super::payload::payload_schema;
use crate::config::{DateFormat, Expansion, InvalidOperation, Outbox, Place, UnixPrecision};
use crate::model::Halt;
use crate::transform::record::template::{as_struct, bad_field};
use crate::transform::{
    Conversion, Evaluator, Expression, Function, Group, Kind, Node, TIMESTAMP, Template, TimeForm,
};

pub(crate) fn apply(
    options: &Outbox,
    mut template: Template,
    origin: &str,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Template>, Halt> {
    if evaluator.is_null(template.value.as_ref())? {
        return Ok(None);
    }
    let Some(envelope) = template.envelope().cloned() else { return Ok(Some(template)) };
    match envelope.operation(evaluator)?.as_str() {
        Some("c" | "r") => {}
        Some("u") => return report_update(options.on_update, origin).map(|()| None),
        _ => return Ok(None),
    }
    let row = as_struct(envelope.require("after")?.clone(), "row")?;
    let mut payload = row.require(&options.payload)?.clone();
    template.key = Some(row.require(&options.key)?.clone());
    template.headers.push(("id".to_owned(), row.require(&options.id)?.clone()));
    template.timestamp = envelope.field("ts_ms").cloned();
    if let Some(column) = &options.timestamp {
        let time = row.require(column)?;
        let millis = as_millis(column, time.clone())?;
        if !evaluator.is_null(Some(time))? {
            template.timestamp = Some(millis);
        }
    }

    let mut beside_payload = Vec::new();
    for placement in &options.placements {
        let node = match row.require(&placement.column) {
            Err(_) if options.ignores_missing => continue,
            found => found?.clone(),
        };
        match (placement.place, node.schema().kind) {
            (Place::Header, _) => template.headers.push((placement.name.clone(), node)),
            (Place::Envelope, _) => beside_payload.push((placement.name.clone(), node)),
            (Place::Partition, Kind::Int16 | Kind::Int32 | Kind::Int64) => {
                template.partition = Some(node)
            }
            (Place::Partition, _) => return Err(bad_field(&placement.column, "is not an integer")),
        }
    }

    let route = evaluator.text(&options.route, row.require(&options.route)?.clone())?;
    let route = route.ok_or_else(|| {
        let remedy = "route by a column that is never null";
        Halt::bad_config(format!("its field {} is null", options.route), remedy)
    })?;
    template.topic = options.topic.apply(&route)?.unwrap_or_else(|| route.clone());

    let is_blank = payload.clone().derive("", Kind::Boolean.required(), Function::IsBlank);
    if options.empty_is_tombstone && evaluator.evaluate(&is_blank)? == true {
        template.value = None;
        return Ok(Some(template));
    }
    if let Some(expansion) = options.expansion {
        payload = expand(payload, &options.payload, expansion, evaluator)?;
    }
    if options.placements.iter().any(|placement| placement.place == Place::Envelope) {
        let stem = envelope.name.as_deref().and_then(|name| name.strip_suffix("Envelope"));
        let mut value = Group {
            name: Some(format!("{}{route}.Value", stem.unwrap_or_default())),
            version: version(options, &row, evaluator)?,
            optional: false,
            fields: vec![("payload".to_owned(), payload)],
        };
        beside_payload.into_iter().try_for_each(|(name, node)| value.add(&name, node))?;
        payload = Node::Struct(value);
    }
    template.value = Some(payload);
    Ok(Some(template))
}

fn as_millis(field: &str, mut time: Node) -> Result<Node, Halt> {
    let from = match (time.schema().name.as_deref(), &mut time) {
        (Some("io.debezium.time.Timestamp" | TIMESTAMP), _) => TimeForm::Timestamp,
        (Some("io.debezium.time.MicroTimestamp"), _) => TimeForm::Unix(UnixPrecision::Microseconds),
        (Some("io.debezium.time.NanoTimestamp"), _) => TimeForm::Unix(UnixPrecision::Nanoseconds),
        (Some("io.debezium.time.ZonedTimestamp"), Node::Leaf(_, Expression::Column(column))) => {
            let in_micros = Conversion::ZonedTimestamp { fraction_digits: 6 };
            match column.conversion.calendar() {
                Some(calendar) => calendar.conversion = in_micros,
                None => column.conversion = in_micros,
            }
            let format = DateFormat::parse("yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'");
            TimeForm::Text(format.map_err(Halt::internal)?)
        }
        _ => return Err(bad_field(field, "is not a timestamp")),
    };
    Ok(time.derive(field, Kind::Int64.optional(), Function::Time { from, to: TimeForm::Timestamp }))
}

/// As this runs while planning, it logs once for each table rather than for each row.
fn report_update(behavior: InvalidOperation, origin: &str) -> Result<(), Halt> {
    let text = format!("{origin} is an outbox, so its updates give no events");
    match behavior {
        InvalidOperation::Warn => tracing::warn!("{text}"),
        InvalidOperation::Error => tracing::error!("{text}"),
        InvalidOperation::Fatal => {
            let remedy = "set table.op.invalid.behavior=warn, which leaves updates out";
            return Err(Halt::bad_config("a row of an outbox was updated", remedy));
        }
    }
    Ok(())
}

fn version(
    options: &Outbox,
    row: &Group,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<u32>, Halt> {
    let Some(column) = &options.version else { return Ok(None) };
    let text = evaluator.text(column, row.require(column)?.clone())?;
    let version = text.map(|text| text.parse()).transpose();
    version.map_err(|_| bad_field(column, "is not a version number"))
}

/// A payload that no struct can hold stays as it is.
fn expand(
    payload: Node,
    field: &str,
    expansion: Expansion,
    evaluator: &mut dyn Evaluator,
) -> Result<Node, Halt> {
    let function = Function::JsonOutline;
    let outline =
        evaluator.evaluate(&payload.clone().derive(field, Kind::String.optional(), function))?;
    let schema = |outline: &str| payload_schema(outline.as_bytes(), expansion, Some(field));
    Ok(match outline.as_str().and_then(schema) {
        Some(schema) => payload.derive(field, schema, Function::JsonMember(Vec::new())),
        None => payload,
    })
}
