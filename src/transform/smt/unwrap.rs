//! `ExtractNewRecordState`: the row in place of its envelope.

use crate::config::{AddedField, Deletes, FieldDropping, Unwrap};
use crate::model::Halt;
use crate::transform::record::template::{as_struct, inapplicable, no_field};
use crate::transform::{DECIMAL, Evaluator, Expression, Group, Kind, Node, Template};

pub(crate) fn apply(
    options: &Unwrap,
    mut template: Template,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Template>, Halt> {
    let text = |text: &str| Node::constant(Kind::String.optional(), text);
    if evaluator.is_null(template.value.as_ref())? {
        // In Debezium a tombstone shares the delete's headers, and then gets its own `op`.
        if let Some(delete) = template.header_source() {
            template.headers.extend(find_all(delete, &options.headers));
        }
        let headers = options.headers.iter().filter(|added| added.field == "op");
        template.headers.extend(headers.map(|added| (added.name.clone(), text("d"))));
        return Ok(options.keeps_tombstones.then_some(template));
    }
    let Some(envelope) = template.envelope().cloned() else { return Ok(Some(template)) };
    let operation = envelope.operation(evaluator)?;
    let is_delete = operation == "d";
    if operation == "t" || (is_delete && options.deletes == Deletes::Dropped) {
        return Ok(None);
    }
    let row = envelope.require(if is_delete { "before" } else { "after" })?;
    if let Some(column) = &options.topic_column {
        let node = row.field(column).ok_or_else(|| no_field(column))?;
        template.topic = evaluator
            .text(column, node)?
            .filter(|it| !it.trim().is_empty())
            .unwrap_or(template.topic);
    }
    template.headers.extend(find_all(&envelope, &options.headers));
    template.value = match options.deletes {
        Deletes::Tombstone if is_delete => None,
        Deletes::NullRow if is_delete => Some(Node::null(row.schema())),
        _ => {
            let mut row = Group { optional: false, ..as_struct(row.clone(), "row")? };
            if options.deletes == Deletes::OldRow {
                row.add("__deleted", text(&is_delete.to_string()))?;
            }
            for (name, node) in find_all(&envelope, &options.fields) {
                row.add(&name, node)?;
            }
            Some(Node::Struct(row))
        }
    };
    if let Some(dropping) = &options.dropping {
        drop_fields(dropping, &mut template, evaluator)?;
    }
    Ok(Some(template))
}

fn drop_fields(
    dropping: &FieldDropping,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let header = template.headers.iter().find(|(name, _)| *name == dropping.header);
    let listed = header.map(|(_, node)| evaluator.evaluate(node)).transpose()?.unwrap_or_default();
    if !listed.is_array() && !listed.is_null() {
        return Err(inapplicable(format!("its header {} is not a list", dropping.header)));
    }
    let names = listed.as_array().map_or(&[][..], Vec::as_slice);
    let key = template.key.as_mut().filter(|_| dropping.from_key);
    for side in key.into_iter().chain(&mut template.value) {
        let Node::Struct(group) = side else { continue };
        group.fields.retain(|(name, field)| {
            !names.iter().any(|it| it == name)
                || (dropping.only_optional && !field.schema().optional)
        });
    }
    Ok(())
}

/// As in Debezium, a field that is nowhere is left out.
fn find_all(envelope: &Group, wanted: &[AddedField]) -> Vec<(String, Node)> {
    let found =
        |added: &AddedField| Some((added.name.clone(), as_added(added, find(envelope, added)?)));
    wanted.iter().filter_map(found).collect()
}

fn find(envelope: &Group, added: &AddedField) -> Option<Node> {
    let within = |parent: &str| envelope.field(parent)?.field(&added.field);
    match &added.parent {
        Some(parent) => within(parent),
        None => (envelope.field(&added.field).cloned())
            .or_else(|| within("transaction"))
            .or_else(|| within("source")),
    }
}

/// An added field is optional, and loses its default and its parameters.
fn as_added(added: &AddedField, node: Node) -> Node {
    let Node::Leaf(mut schema, expression) = node else { return node.optional() };
    schema.default = None;
    if !schema.is_named(DECIMAL) {
        schema.parameters.clear();
    }
    match expression {
        // In Debezium this `false` is only the schema's default.
        Expression::Constant(mark) if added.field == "snapshot" && mark == "false" => {
            Node::null(schema)
        }
        _ => Node::Leaf(schema.optional(), expression),
    }
}
