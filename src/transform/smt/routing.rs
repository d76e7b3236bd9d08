//! The transforms that pick a topic or a partition.

use crate::config::{DateFormat, MergeTables, Partitioning};
use crate::model::Halt;
use crate::transform::record::template::{as_struct, bad_field, inapplicable};
use crate::transform::{Evaluator, Function, Kind, Node, Template, TimeForm, schema_name};

/// `ByLogicalTableRouter`: several tables in one topic, under one set of schema names.
pub(crate) fn merge_tables(options: &MergeTables, template: &mut Template) -> Result<(), Halt> {
    let Some(topic) = options.topic.apply(&template.topic)? else { return Ok(()) };
    let name = |last: &str| schema_name(&format!("{topic}.{last}"), options.schema_names);
    if let Some(key) = template.key.take() {
        let mut key = as_struct(key, "key")?;
        key.name = Some(name("Key"));
        if let Some(field) = &options.key_field {
            let rewritten =
                options.key_value.as_ref().map(|rewrite| rewrite.apply(&template.topic));
            let table = rewritten.transpose()?.flatten().unwrap_or_else(|| template.topic.clone());
            key.add(field, Node::text(&table))?;
        }
        template.key = Some(Node::Struct(key));
    }
    if template.envelope().is_some()
        && let Some(Node::Struct(envelope)) = &mut template.value
    {
        envelope.name = Some(name("Envelope"));
        for (field, row) in &mut envelope.fields {
            if field == "before" || field == "after" {
                row.rename_schema(name("Value"));
            }
        }
    }
    template.topic = topic;
    Ok(())
}

/// `TimestampRouter`.
pub(crate) fn by_time(
    (topic, format): (&str, &DateFormat),
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let function = Function::Time { from: TimeForm::Timestamp, to: TimeForm::Text(format.clone()) };
    let millis = template.timestamp.clone().unwrap_or_else(|| Node::null(Kind::Int64.required()));
    let time =
        evaluator.evaluate(&millis.derive("timestamp", Kind::String.optional(), function))?;
    let time = time
        .as_str()
        .ok_or_else(|| inapplicable("it has no timestamp, which only EventRouter sets"))?;
    template.topic = topic.replace("${topic}", &template.topic).replace("${timestamp}", time);
    Ok(())
}

/// `PartitionRouting`. Debezium leaves a tombstone to its key's partition, where it removes nothing
/// and can overtake a later insert. Here it goes with its delete.
pub(crate) fn partition(
    options: &Partitioning,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let Some(envelope) = template.change_mut() else { return Ok(()) };
    let changed = match envelope.operation(evaluator)?.as_str() {
        Some("t" | "m") => return Ok(()),
        Some("d") => "before",
        _ => "after",
    };
    let (root, integer) = (Node::Struct(envelope.clone()), Kind::Int32.optional());
    let mut sum: Option<Node> = None;
    for path in &options.fields {
        let mut names = path.iter().map(|name| if name == "change" { changed } else { name });
        let Some(field) = names.try_fold(root.clone(), |node, name| node.field(name)) else {
            continue;
        };
        let (name, schema) = (path.join("."), field.schema());
        if field.is_null() {
            continue;
        } else if matches!(schema.kind, Kind::Array(_) | Kind::Map(..) | Kind::Struct(_)) {
            return Err(bad_field(&name, "has parts, and so no hash that lasts"));
        }
        // Debezium hashes the default of a null.
        let default = schema.default.clone().map(|value| Node::constant(schema.clone(), value));
        let default = default.unwrap_or_else(|| Node::null(schema.clone()));
        let function = Function::HashCode { hash: options.hash, of: Box::new(schema) };
        let hash = field.derive_with(default, &name, integer.clone(), function);
        sum = Some(match sum {
            Some(sum) => sum.derive_with(hash, &name, integer.clone(), Function::Sum),
            None => hash,
        });
    }
    let partition =
        sum.map(|sum| sum.derive("partition", integer, Function::Partition(options.count)));
    template.partition = partition.or(template.partition.take());
    Ok(())
}
