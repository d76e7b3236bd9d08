//! Works out the default that Debezium states for a column. The expression is parsed, never run.
//!
//! A key's schema holds its default, and a JSON key holds its schema. So even what Debezium makes
//! of a default that is no constant decides which partition a row goes to.

use crate::model::{ColumnType, TypeClass};

const CLOCKS: [&str; 5] =
    ["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"];

/// `expression` is as `pg_get_expr` prints it. The result need not be a value of the type, and
/// then the field has no default.
pub(crate) fn stated(expression: &str, kind: &ColumnType) -> Option<String> {
    let fallback_value = fallback_value(kind);
    let is_enum = matches!(kind.class, TypeClass::Enum { .. });
    if expression.starts_with("NULL::") || (fallback_value.is_none() && !is_enum) {
        None
    } else if is_call(expression) || CLOCKS.contains(&expression) {
        fallback_value.map(str::to_owned)
    } else {
        Some(first_literal(expression).unwrap_or_else(|| expression.to_owned()))
    }
}

/// The value that Debezium states for a function's result. `None` for a type whose defaults are left out.
fn fallback_value(kind: &ColumnType) -> Option<&'static str> {
    Some(match kind.name.as_str() {
        _ if kind.class != TypeClass::Builtin => return None,
        "bool" | "bit" | "varbit" | "int2" | "int4" | "int8" | "float4" | "float8" | "numeric" => {
            "0"
        }
        "text" | "varchar" | "bpchar" | "xml" => "",
        "json" | "jsonb" => "{}",
        "uuid" => "00000000-0000-0000-0000-000000000000",
        "date" => "1970-01-01",
        "time" => "00:00:00",
        "timestamp" => "1970-01-01 00:00:00",
        "timestamptz" => "1970-01-01 00:00:00+00",
        "interval" => "PT0S",
        _ => return None,
    })
}

/// Whether it starts with a function's name, inside one parenthesis at most.
fn is_call(expression: &str) -> bool {
    let inner = expression.strip_prefix('(').unwrap_or(expression);
    let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.".contains(c));
    rest.len() < inner.len() && rest.starts_with('(')
}

fn first_literal(expression: &str) -> Option<String> {
    let (_, mut text) = expression.split_once('\'')?;
    let mut value = String::new();
    loop {
        let (part, rest) = text.split_once('\'')?;
        value.push_str(part);
        match rest.strip_prefix('\'') {
            Some(rest) => text = rest,
            None => return Some(value),
        }
        value.push('\'');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_is_kept_and_a_call_gives_its_types_stand_in() {
        for (kind, expression, value) in [
            ("numeric", "1.50", Some("1.50")),
            ("int4", "'-3'::integer", Some("-3")),
            ("varchar", "'it''s f(x)'::character varying", Some("it's f(x)")),
            ("text", "NULL::text", None),
            ("date", "CURRENT_DATE", Some("1970-01-01")),
            ("timestamp", "(now() AT TIME ZONE 'utc'::text)", Some("1970-01-01 00:00:00")),
            ("int8", "nextval('t_id_seq'::regclass)", Some("0")),
            ("text", "('n'::text || nextval('s'::regclass))", Some("n")),
            ("inet", "'10.0.0.1'::inet", None),
        ] {
            let stated = stated(expression, &ColumnType::builtin(kind, -1));
            assert_eq!(stated.as_deref(), value, "{expression}");
        }
    }
}
