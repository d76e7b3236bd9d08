//! A script's operators and methods, as nodes. Types are known when planning, so what Groovy and
//! JavaScript would convert, each in its own way, is refused. An error is a halt's cause.

use serde_json::Value;

use crate::config::{Comparison, ExactPattern, Method};
use crate::transform::{DECIMAL, Function, Kind, Node, Operator, TimeForm};

type Typed = Result<Node, &'static str>;

/// What an operator has to know of a value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Null,
    Boolean,
    Integer,
    Fraction,
    Text,
    List,
    Other,
}

fn sort(node: &Node) -> Sort {
    let schema = node.schema();
    match schema.kind {
        _ if node.is_null() => Sort::Null,
        // Connect holds these as objects.
        _ if TimeForm::of(&schema).is_some() => Sort::Other,
        Kind::Boolean => Sort::Boolean,
        Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 => Sort::Integer,
        Kind::Float32 | Kind::Float64 => Sort::Fraction,
        Kind::Bytes if schema.is_named(DECIMAL) => Sort::Fraction,
        Kind::String => Sort::Text,
        Kind::Array(_) => Sort::List,
        Kind::Bytes | Kind::Map(..) | Kind::Struct(_) => Sort::Other,
    }
}

pub(super) fn literal(value: &Value) -> Node {
    let schema = match value {
        Value::Bool(_) => Kind::Boolean.required(),
        Value::Number(number) if number.is_i64() => Kind::Int64.required(),
        Value::Number(_) => Kind::Float64.required(),
        Value::String(_) => Kind::String.required(),
        _ => Kind::String.optional(),
    };
    Node::constant(schema, value.clone())
}

pub(super) fn boolean(value: bool) -> Node {
    literal(&value.into())
}

fn unary(node: Node, kind: Kind, operator: Operator) -> Node {
    node.derive("in a script", kind.required(), Function::Script(operator))
}

fn binary(left: Node, right: Node, kind: Kind, operator: Operator) -> Node {
    left.derive_with(right, "in a script", kind.required(), Function::Script(operator))
}

/// A boolean, or null for false.
pub(super) fn truth(node: Node) -> Typed {
    match (sort(&node), node.schema().kind) {
        (Sort::Boolean, _) => Ok(node),
        (Sort::List, _) | (_, Kind::Map(..)) => {
            Err("its expression takes a list or map for a condition")
        }
        (Sort::Other, _) => compare(Comparison::Equal, node.nullness(), boolean(false)),
        _ => Ok(unary(node, Kind::Boolean, Operator::Truth)),
    }
}

pub(super) fn compare(comparison: Comparison, left: Node, right: Node) -> Typed {
    use Sort::{Fraction, Integer, List, Null, Other};
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::Unequal);
    let (left, right) = match (sort(&left), sort(&right)) {
        (Null, _) | (_, Null) if is_equality => (left.nullness(), right.nullness()),
        (List, List) | (Other, Other) if is_equality => (left.into_json(), right.into_json()),
        (List | Other, _) | (_, List | Other) => {
            return Err("its expression compares what is not a string, a number or a boolean");
        }
        (Null, _) | (_, Null) | (Integer | Fraction, Integer | Fraction) => (left, right),
        (one, other) if one == other => (left, right),
        _ => return Err("its expression compares values of different types"),
    };
    Ok(binary(left, right, Kind::Boolean, Operator::Compare(comparison)))
}

pub(super) fn one_of(node: Node, items: &[Value]) -> Typed {
    for item in items {
        compare(Comparison::Equal, node.clone(), literal(item))?;
    }
    Ok(unary(node, Kind::Boolean, Operator::OneOf(items.to_vec())))
}

pub(super) fn matches(node: Node, pattern: &ExactPattern) -> Typed {
    Ok(unary(printable(node)?, Kind::Boolean, Operator::Matches(pattern.clone())))
}

/// The two languages print only these alike.
fn printable(node: Node) -> Typed {
    match sort(&node) {
        Sort::Null | Sort::Boolean | Sort::Integer | Sort::Text => Ok(node),
        _ => Err("its expression makes text of what is not a string, an integer or a boolean"),
    }
}

pub(super) fn join(left: Node, right: Node) -> Typed {
    if sort(&left) != Sort::Text && sort(&right) != Sort::Text {
        return Err("its expression has a + with no string on either side");
    }
    Ok(binary(printable(left)?, printable(right)?, Kind::String, Operator::Join))
}

pub(super) fn remainder(number: Node, divisor: Node) -> Typed {
    match (sort(&number), sort(&divisor)) {
        (Sort::Integer, Sort::Integer) => {
            Ok(binary(number, divisor, Kind::Int64, Operator::Remainder))
        }
        _ => Err("its expression has a % between what are not integers"),
    }
}

pub(super) fn call(target: Node, method: Method, argument: Option<Node>) -> Typed {
    use Method::*;
    let operator = Operator::Method(method);
    Ok(match (sort(&target), method, argument) {
        (_, Equals, Some(other)) => compare(Comparison::Equal, target, other)?,
        (_, ToString, _) => join(Node::text(""), target)?,
        (Sort::Text, StartsWith | EndsWith | Contains, Some(part)) if sort(&part) == Sort::Text => {
            binary(target, part, Kind::Boolean, operator)
        }
        (Sort::Text, LowerCase | UpperCase | Trim, _) => unary(target, Kind::String, operator),
        (Sort::Text, Length, _) => unary(target, Kind::Int64, operator),
        (Sort::Text, IsEmpty, _) => compare(Comparison::Equal, target, Node::text(""))?,
        (Sort::List, IsEmpty, _) => {
            compare(Comparison::Equal, target.into_json(), Node::text("[]"))?
        }
        (Sort::List, Length, _) => unary(target.into_json(), Kind::Int64, Operator::ItemCount),
        (Sort::List, Contains, Some(item)) => {
            binary(target.into_json(), printable(item)?, Kind::Boolean, Operator::HasItem)
        }
        _ => return Err("its expression calls a method on a type that does not have it"),
    })
}
