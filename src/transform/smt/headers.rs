//! The transforms that write headers, or move values between them and fields.

use serde_json::Value;

use crate::config::{ChangeHeaders, FixedHeader, Transfer};
use crate::model::Halt;
use crate::transform::record::template::{as_struct, bad_field};
use crate::transform::{Changes, Evaluator, Expression, Group, Kind, Node, Schema, Template};

pub(crate) fn insert(FixedHeader { name, literal }: &FixedHeader, template: &mut Template) {
    template.headers.push((name.clone(), parse_literal(literal)));
}

/// Connect guesses a literal's type. Where that would change its text, as of `1.0`, it stays a string.
fn parse_literal(literal: &str) -> Node {
    let Ok(value) = serde_json::from_str::<Value>(literal) else { return Node::text(literal) };
    let kind = match &value {
        Value::Null => return Node::null(Kind::String.required()),
        Value::Bool(_) => Kind::Boolean,
        Value::Array(items) if items.iter().all(Value::is_string) => {
            Kind::array(Kind::String.required())
        }
        _ => match value.as_i64() {
            Some(number) if i8::try_from(number).is_ok() => Kind::Int8,
            Some(number) if i16::try_from(number).is_ok() => Kind::Int16,
            Some(number) if i32::try_from(number).is_ok() => Kind::Int32,
            Some(_) => Kind::Int64,
            None => return Node::text(literal),
        },
    };
    Node::constant(kind.required(), value)
}

/// `HeaderFrom`. Connect fails on a null, which here has no fields to give.
pub(crate) fn from_fields(
    transfer: &Transfer,
    (side, what): (&mut Option<Node>, &str),
    headers: &mut Vec<(String, Node)>,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let is_null = evaluator.is_null(side.as_ref())?;
    let Some(node) = side.as_mut().filter(|_| !is_null) else { return Ok(()) };
    let mut group = as_struct(node.clone(), what)?;
    for (field, header) in &transfer.pairs {
        headers.push((header.clone(), group.require(field)?.clone()));
    }
    if transfer.removes_source {
        group.fields.retain(|(name, _)| transfer.pairs.iter().all(|(field, _)| field != name));
        *node = Node::Struct(Group { optional: false, ..group });
    }
    Ok(())
}

/// `HeaderToValue`.
pub(crate) fn to_fields(
    transfer: &Transfer,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let pair_of = |name: &String| transfer.pairs.iter().find(|(_, header)| header == name);
    let is_null = evaluator.is_null(template.value.as_ref())?;
    let Some(value) = template.value.as_mut().filter(|_| !is_null) else { return Ok(()) };
    for (name, header) in &template.headers {
        let Some((path, _)) = pair_of(name) else { continue };
        let root = Group { optional: false, ..as_struct(value.clone(), "value")? };
        *value = put(Node::Struct(root), path, header)?;
    }
    template.headers.retain(|(name, _)| !transfer.removes_source || pair_of(name).is_none());
    Ok(())
}

/// Sets the field at a path. Of a null struct on the way, only the schema changes.
fn put(parent: Node, path: &str, node: &Node) -> Result<Node, Halt> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let is_null = parent.is_null();
    let mut group = parent.into_struct().ok_or_else(|| bad_field(path, "is not in a struct"))?;
    let index = group.fields.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
        let empty = Group { name: None, version: None, optional: true, fields: Vec::new() };
        group.fields.push((name.to_owned(), Node::Struct(empty)));
        group.fields.len() - 1
    });
    let field = &mut group.fields[index].1;
    *field = rest.map_or_else(|| Ok(node.clone()), |rest| put(field.clone(), rest, node))?;
    let parent = Node::Struct(group);
    Ok(if is_null { Node::null(parent.schema()) } else { parent })
}

/// `ExtractChangedRecordState`. It compares the fields and not the columns, so it does not tell
/// whether a masked one changed.
pub(crate) fn list_changes(headers: &ChangeHeaders, template: &mut Template) {
    let Some(envelope) = template.envelope().or(template.header_source()) else { return };
    let mut fields = Vec::new();
    if let (Some(Node::Struct(before)), Some(Node::Struct(after))) =
        (envelope.field("before"), envelope.field("after"))
    {
        let pair = |(name, new): &(String, Node)| {
            let old = before.field(name).cloned().unwrap_or_else(|| Node::null(new.schema()));
            (name.clone(), [old, new.clone()])
        };
        fields.extend(after.fields.iter().map(pair));
    }
    for (name, lists_equal) in [(&headers.changed, false), (&headers.unchanged, true)] {
        let Some(name) = name else { continue };
        let list = Kind::array(Kind::String.optional()).optional();
        let expression = match fields.is_empty() {
            true => Expression::Constant(Value::Array(Vec::new())),
            false => Expression::Changes(Box::new(Changes { fields: fields.clone(), lists_equal })),
        };
        let node = Node::Leaf(Schema { name: Some(name.clone()), ..list }, expression);
        template.headers.push((name.clone(), node));
    }
}
