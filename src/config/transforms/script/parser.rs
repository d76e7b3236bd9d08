//! Turns CEL's syntax tree into a [`Formula`], and refuses by name what no formula has.

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::parser::Parser;
use serde_json::Value;

use super::expression::{Comparison, Formula, Method, Variable};
use super::spelling::{PART_MATCH, STRICTLY, TRUTH, UNLESS_NULL, WHOLE_MATCH};
use crate::config::syntax::rewrite::ExactPattern;
use crate::config::transforms::declared::Language;

/// Each link of a chain of fields, sums or choices counts as a level.
const NESTING_MAX: u16 = 64;
/// Each gives a field of a struct.
#[rustfmt::skip]
const GETTERS: [&str; 11] = [
    "get", "getBoolean", "getFloat32", "getFloat64", "getInt8", "getInt16", "getInt32", "getInt64",
    "getString", "getStruct", "getWithoutDefault",
];

/// An error says what the expression has that it may not.
type Parsed<T> = Result<T, String>;

pub(super) fn parse(cel: &str, language: Language) -> Parsed<Formula> {
    let tree = Parser::new().max_recursion_depth(NESTING_MAX).parse(cel);
    let tree =
        tree.map_err(|_| "more or less than one expression, or one that is nested too deeply")?;
    formula(&tree, language)
}

fn formula(tree: &IdedExpr, language: Language) -> Parsed<Formula> {
    Ok(match &tree.expr {
        Expr::Ident(name) => Formula::Variable(match name.as_str() {
            "key" => Variable::Key,
            "value" => Variable::Value,
            "keySchema" => Variable::KeySchema,
            "valueSchema" => Variable::ValueSchema,
            "topic" => Variable::Topic,
            "header" => Variable::Header,
            _ => return Err(format!("the variable {name}")),
        }),
        Expr::Select(select) if !select.test => {
            Formula::Member(formula(&select.operand, language)?.into(), select.field.clone())
        }
        Expr::Call(call @ CallExpr { target: Some(target), .. }) => method(target, call, language)?,
        Expr::Call(call) => operator(call, language)?,
        Expr::Literal(_) => Formula::Literal(literal(tree)?),
        _ => return Err("a list, map or loop that is no test of membership".into()),
    })
}

fn literal(tree: &IdedExpr) -> Parsed<Value> {
    Ok(match &tree.expr {
        Expr::Literal(LiteralValue::Null) => Value::Null,
        Expr::Literal(LiteralValue::Boolean(value)) => (**value).into(),
        Expr::Literal(LiteralValue::Int(value)) => (**value).into(),
        Expr::Literal(LiteralValue::Double(value)) => (**value).into(),
        Expr::Literal(LiteralValue::String(value)) => (&**value).into(),
        _ => return Err("a name, pattern or item that is not a plain string or number".into()),
    })
}

fn text(tree: &IdedExpr) -> Parsed<String> {
    let text = literal(tree)?.as_str().map(str::to_owned);
    text.ok_or_else(|| "a name or pattern that is not a string".into())
}

fn one_of(item: &IdedExpr, list: &IdedExpr, language: Language) -> Parsed<Formula> {
    let Expr::List(list) = &list.expr else { return Err("`in` without a list".into()) };
    let items = list.elements.iter().map(literal).collect::<Parsed<_>>()?;
    Ok(Formula::OneOf(formula(item, language)?.into(), items))
}

fn matches(text: Formula, pattern: &str, takes_null: bool) -> Parsed<Formula> {
    let pattern = ExactPattern::new(pattern).map_err(|fault| format!("a pattern that {fault}"))?;
    Ok(Formula::Matches { text: text.into(), pattern, takes_null })
}

fn operator(call: &CallExpr, language: Language) -> Parsed<Formula> {
    let part = |tree| formula(tree, language);
    let name = call.func_name.as_str();
    let (left, right) = match (name, &call.args[..]) {
        (operators::LOGICAL_NOT, [only]) => return Ok(Formula::Not(part(only)?.into())),
        (operators::CONDITIONAL, [test, yes, no]) => {
            return Ok(Formula::Choice([part(test)?, part(yes)?, part(no)?].into()));
        }
        (_, [left, right]) => (left, right),
        _ => return Err(unknown(name)),
    };
    let pair = || Ok::<_, String>(Box::new([part(left)?, part(right)?]));
    let is_marker = |tree: &IdedExpr, marker| matches!(&tree.expr, Expr::Ident(it) if it == marker);
    if name == operators::MULTIPLY && is_marker(left, TRUTH) {
        return Ok(Formula::Not(Formula::Not(part(right)?.into()).into()));
    } else if let Expr::Call(inner) = &left.expr
        && let [left, marker] = &inner.args[..]
        && is_marker(marker, STRICTLY)
    {
        let same = Formula::Identical([part(left)?, part(right)?].into());
        return Ok(if name == operators::EQUALS { same } else { Formula::Not(same.into()) });
    }
    if let Expr::Call(CallExpr { func_name, args, .. }) = &right.expr
        && let (operators::EQUALS, [pattern]) = (name, &args[..])
    {
        match func_name.as_str() {
            WHOLE_MATCH => return matches(part(left)?, &text(pattern)?, true),
            PART_MATCH => {
                return matches(
                    part(left)?,
                    &format!("(?s:.*?)(?:{})(?s:.*)", text(pattern)?),
                    true,
                );
            }
            _ => {}
        }
    }
    Ok(match name {
        operators::LOGICAL_AND => Formula::And(pair()?),
        operators::LOGICAL_OR => Formula::Or(pair()?),
        operators::EQUALS => Formula::Compare(Comparison::Equal, pair()?),
        operators::NOT_EQUALS => Formula::Compare(Comparison::Unequal, pair()?),
        operators::LESS => Formula::Compare(Comparison::Less, pair()?),
        operators::LESS_EQUALS => Formula::Compare(Comparison::AtMost, pair()?),
        operators::GREATER => Formula::Compare(Comparison::Greater, pair()?),
        operators::GREATER_EQUALS => Formula::Compare(Comparison::AtLeast, pair()?),
        operators::ADD => Formula::Join(pair()?),
        operators::MODULO => Formula::Remainder(pair()?),
        operators::INDEX => Formula::Member(part(left)?.into(), text(right)?),
        // JavaScript's asks for a property.
        operators::IN if language == Language::Groovy => one_of(left, right, language)?,
        _ => return Err(unknown(name)),
    })
}

/// CEL calls an operator by its sign, with `_` for each operand.
fn unknown(name: &str) -> String {
    let is_function = name.starts_with(char::is_alphabetic);
    let what = if is_function { "function" } else { "operator" };
    format!("the {what} {}", name.trim_matches(['_', '@']))
}

fn method(target: &IdedExpr, call: &CallExpr, language: Language) -> Parsed<Formula> {
    let part = |tree| formula(tree, language).map(Box::new);
    let (name, arguments) = (call.func_name.as_str(), &call.args[..]);
    let method = match (name, arguments) {
        (UNLESS_NULL, []) => return Ok(Formula::UnlessNull(part(target)?)),
        (_, [field]) if GETTERS.contains(&name) => {
            return Ok(Formula::Member(part(target)?, text(field)?));
        }
        ("contains" | "includes", [item]) if matches!(target.expr, Expr::List(_)) => {
            return one_of(item, target, language);
        }
        ("matches", [pattern]) => return matches(*part(target)?, &text(pattern)?, false),
        ("equalsIgnoreCase", [other]) => {
            let lower = |text| Box::new(Formula::Call(text, Method::LowerCase, None));
            let other = Box::new(Formula::UnlessNull(part(other)?));
            let target = part(target)?;
            let target = match *target {
                Formula::UnlessNull(_) => Box::new(Formula::UnlessNull(lower(target))),
                _ => lower(target),
            };
            return Ok(Formula::Call(target, Method::Equals, Some(lower(other))));
        }
        ("startsWith", [_]) => Method::StartsWith,
        ("endsWith", [_]) => Method::EndsWith,
        ("contains" | "includes", [_]) => Method::Contains,
        ("containsKey", [_]) => Method::ContainsKey,
        ("equals", [_]) => Method::Equals,
        ("field", [_]) => Method::Field,
        ("toLowerCase", []) => Method::LowerCase,
        ("toUpperCase", []) => Method::UpperCase,
        ("trim", []) => Method::Trim,
        ("length" | "size", []) => Method::Length,
        ("isEmpty", []) => Method::IsEmpty,
        ("toString", []) => Method::ToString,
        ("schema", []) => Method::Schema,
        ("name", []) => Method::Name,
        _ => return Err(format!("the method {name}")),
    };
    Ok(Formula::Call(part(target)?, method, arguments.first().map(part).transpose()?))
}
