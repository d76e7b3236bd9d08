//! Masks, hashes and truncates columns, before any transform can copy them.

use super::smt::values::derive_default;
use super::{Conversion, Evaluator, Expression, Function, Kind, Node};
use crate::config::{ColumnRules, Treatment};
use crate::model::{Column, Halt, HaltCode, TableName};

/// A column's field in a row; `None` if it is left out.
pub(crate) fn treat_field(
    rules: &ColumnRules,
    table: &TableName,
    column: &Column,
    declared_length: Option<usize>,
    node: Node,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Node>, Halt> {
    if !rules.includes(table, column) {
        return Ok(None);
    }
    let length = declared_length.unwrap_or(usize::MAX);
    Ok(Some(match rules.treatment(table, column) {
        Some(&Treatment::Truncate { characters }) if characters < length => {
            truncate(characters, column, node, evaluator)
        }
        None | Some(Treatment::Truncate { .. }) => node,
        Some(Treatment::Hash(hashing)) => {
            let function = Function::Hash { hashing: hashing.clone(), digits: length };
            derive(column, as_masked(table, column, node)?, function, evaluator)
        }
        Some(&Treatment::Mask { characters }) => {
            let mut schema = as_masked(table, column, node)?.schema();
            let mask = "*".repeat(characters);
            schema.default = schema.default.map(|_| mask.as_str().into());
            Node::constant(schema, mask)
        }
    }))
}

/// A column's field in the key, which must keep rows apart and yet not show what rows hide.
pub(crate) fn treat_key_field(
    rules: &ColumnRules,
    table: &TableName,
    column: &Column,
    node: Node,
    evaluator: &mut dyn Evaluator,
) -> Result<Node, Halt> {
    let hidden = match rules.treatment(table, column) {
        _ if !rules.includes(table, column) => "left out",
        Some(Treatment::Mask { .. }) => "masked",
        Some(Treatment::Hash(hashing)) => {
            let function = Function::Hash { hashing: hashing.clone(), digits: usize::MAX };
            return Ok(derive(column, as_masked(table, column, node)?, function, evaluator));
        }
        None | Some(Treatment::Truncate { .. }) => return Ok(node),
    };
    Err(Halt::new(
        HaltCode::BadConfig,
        format!("column {} of {table} is {hidden}, but the key would show it", column.name),
        match column.inherited {
            Some(_) => "hash it, or if it needs no protection, add it to column.unprotected.list",
            None => {
                "include the column, hash it instead, or choose another key with message.key.columns"
            }
        },
    ))
}

/// Marks the field as masked. Only a string can be.
fn as_masked(table: &TableName, column: &Column, node: Node) -> Result<Node, Halt> {
    match node {
        Node::Leaf(schema, expression) if matches!(schema.kind, Kind::String) => {
            Ok(Node::Leaf(schema.with_parameter("masked", true), expression))
        }
        _ => Err(Halt::new(
            HaltCode::BadConfig,
            format!("column {} of {table} is to be masked, but is not a string", column.name),
            "leave it out with column.exclude.list, or narrow the mask's pattern",
        )),
    }
}

fn truncate(characters: usize, column: &Column, node: Node, evaluator: &mut dyn Evaluator) -> Node {
    let Node::Leaf(schema, Expression::Column(value)) = node else { return node };
    let can_be_cut =
        matches!(schema.kind, Kind::String) || matches!(value.conversion, Conversion::Binary(_));
    let schema = schema.with_parameter("truncateLength", characters);
    let node = Node::Leaf(schema, Expression::Column(value));
    if can_be_cut { derive(column, node, Function::Truncate(characters), evaluator) } else { node }
}

/// The default goes the way of the values.
fn derive(column: &Column, node: Node, function: Function, evaluator: &mut dyn Evaluator) -> Node {
    let mut schema = node.schema();
    schema.default = derive_default(&schema, &schema, &function, evaluator);
    node.derive(&column.name, schema, function)
}
