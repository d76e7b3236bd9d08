//! Masks, hashes and truncates columns, before any transform can copy them.

use super::smt::values::derive_default;
use super::{Conversion, Evaluator, Expression, Function, Kind, Node};
use crate::config::{ColumnRules, Treatment};
use crate::model::{Column, Halt, TableName};

/// Applies the `column.*` settings to the fields of one table.
pub(crate) struct ColumnMasks<'a> {
    pub rules: &'a ColumnRules,
    pub table: &'a TableName,
    /// Masks the columns' defaults, which are constants.
    pub constants: Box<dyn Evaluator>,
}

impl ColumnMasks<'_> {
    /// An included column's field in a row. `length` is the most that its type holds.
    pub fn in_row(&mut self, column: &Column, length: usize, node: Node) -> Result<Node, Halt> {
        Ok(match self.rules.treatment(self.table, column) {
            Some(&Treatment::Truncate { characters }) if characters < length => {
                self.truncate(column, characters, node)
            }
            None | Some(Treatment::Truncate { .. }) => node,
            Some(Treatment::Hash(hashing)) => {
                let function = Function::Hash { hashing: hashing.clone(), digits: length };
                self.derive(column, self.as_masked(column, node)?, function)
            }
            Some(&Treatment::Mask { characters }) => {
                let mut schema = self.as_masked(column, node)?.schema();
                let mask = "*".repeat(characters);
                schema.default = schema.default.map(|_| mask.as_str().into());
                Node::constant(schema, mask)
            }
        })
    }

    /// A column's field in the key, which must keep rows apart and yet not show what rows hide.
    pub fn in_key(&mut self, column: &Column, node: Node) -> Result<Node, Halt> {
        let table = self.table;
        let hidden = match self.rules.treatment(table, column) {
            _ if !self.rules.includes(table, column) => "left out",
            Some(Treatment::Mask { .. }) => "masked",
            Some(Treatment::Hash(_)) => return self.in_row(column, usize::MAX, node),
            None | Some(Treatment::Truncate { .. }) => return Ok(node),
        };
        let remedy = if column.inherited.is_some() {
            "hash it, or if it needs no protection, add it to column.unprotected.list"
        } else {
            "include the column, hash it instead, or choose another key with message.key.columns"
        };
        let cause =
            format!("column {} of {table} is {hidden}, but the key would show it", column.name);
        Err(Halt::bad_config(cause, remedy))
    }

    /// Marks the field as masked. Only a string can be.
    fn as_masked(&self, column: &Column, node: Node) -> Result<Node, Halt> {
        let table = self.table;
        match node {
            Node::Leaf(schema, expression) if matches!(schema.kind, Kind::String) => {
                Ok(Node::Leaf(schema.with_parameter("masked", true), expression))
            }
            _ => Err(Halt::bad_config(
                format!("column {} of {table} is to be masked, but is not a string", column.name),
                "leave it out with column.exclude.list, or narrow the mask's pattern",
            )),
        }
    }

    fn truncate(&mut self, column: &Column, characters: usize, node: Node) -> Node {
        let Node::Leaf(schema, Expression::Column(value)) = node else { return node };
        let can_be_cut = matches!(schema.kind, Kind::String)
            || matches!(value.conversion, Conversion::Binary(_));
        let schema = schema.with_parameter("truncateLength", characters);
        let node = Node::Leaf(schema, Expression::Column(value));
        if can_be_cut { self.derive(column, node, Function::Truncate(characters)) } else { node }
    }

    /// The function is applied to the default too.
    fn derive(&mut self, column: &Column, node: Node, function: Function) -> Node {
        let mut schema = node.schema();
        schema.default = derive_default(&schema, &schema, &function, &mut *self.constants);
        node.derive(&column.name, schema, function)
    }
}
