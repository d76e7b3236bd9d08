//! Applies a transform's [`Function`] to a value, and writes the result with any [`Writer`].

mod cast;
mod date_text;
mod geometry;
mod hash;
mod hash_code;
mod json_member;
mod operand;
mod script;
mod time;
mod zone;

pub(crate) use operand::{Operand, OperandWriter};

use crate::format::codec::{Writer, write_value};
use crate::model::{Event, Halt, HaltCode};
use crate::transform::{Function, Schema, outline_payload};

/// Why a function has no result for a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FunctionError {
    NotANumber,
    OutOfRange,
    NotInFormat,
    TimeOutOfRange,
    NotAGeometry,
    /// A script divides by zero, or gives null to a method that takes a string.
    BadArgument,
    TooCostly,
    /// The plan gave the function a type that it does not take.
    WrongType,
}

impl FunctionError {
    #[cold]
    pub fn halt(self, field: &str, event: Option<&Event<'_>>) -> Halt {
        let (what, remedy) = match self {
            Self::NotANumber => ("is not a number of the type to cast to", "cast it to a string"),
            Self::OutOfRange => ("is too large for the type to cast to", "cast it to a wider type"),
            Self::NotInFormat => {
                ("is not a time in the transform's format", "correct the transform's format")
            }
            Self::TimeOutOfRange => {
                ("is a time that the transform's target cannot hold", "choose another target.type")
            }
            Self::NotAGeometry => (
                "is a geometry of a kind whose axes cannot be swapped",
                "take its SRID out of srids",
            ),
            Self::BadArgument => {
                ("is a divisor of zero, or a null argument", "test for that first")
            }
            Self::TooCostly => ("takes too long to match", "simplify the pattern"),
            Self::WrongType => {
                ("has a type that its transform does not take", "correct the transform")
            }
        };
        let cause = match event {
            Some(event @ Event { table, .. }) => {
                format!("field {field} of {} {what}, {}", table.name, event.place())
            }
            None => format!("field {field} {what}"),
        };
        Halt::new(HaltCode::UnrepresentableValue, cause, remedy)
    }
}

/// False, with nothing written, if the result is null. Few functions have a second input. `schema` is the result's, and `text` is
/// an empty buffer to build one in.
pub(crate) fn apply<W: Writer>(
    function: &Function,
    [input, other]: [Operand<'_>; 2],
    schema: &Schema,
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<bool, FunctionError> {
    let constant = |out: &mut _, value: &_| {
        write_value::<W>(out, schema, value).map_err(|_| FunctionError::WrongType)
    };
    match (function, input) {
        (Function::IsNull, _) => W::boolean(out, matches!(input, Operand::Null)),
        (Function::IsBlank, Operand::Text(text)) => {
            W::boolean(out, text.bytes().all(|byte| byte <= b' '));
        }
        (Function::IsBlank, _) => {
            W::boolean(out, matches!(input, Operand::Null | Operand::Bytes([])))
        }
        (Function::Script(operator), _) => script::write::<W>(operator, [input, other], text, out)?,
        (Function::HashCode { hash, of }, _) => {
            let value = if let Operand::Null = input { other } else { input };
            let Some(code) = hash_code::of(*hash, of, value) else { return Ok(false) };
            W::integer(out, code.into());
        }
        (Function::Sum, _) => match (input, other) {
            (Operand::Integer(one), Operand::Integer(other)) => {
                W::integer(out, ((one + other) as i32).into())
            }
            (Operand::Integer(only), _) | (_, Operand::Integer(only)) => W::integer(out, only),
            _ => return Ok(false),
        },
        (_, Operand::Null) | (Function::Json, Operand::Text("null")) => return Ok(false),
        (Function::Json, Operand::Text(json)) => W::string(out, json.as_bytes()),
        (Function::Partition(count), Operand::Integer(hash)) => {
            let largest = i64::from(i32::MAX);
            W::integer(out, (hash & largest) % largest % i64::from(*count));
        }
        (Function::Zone(zone, form), _) => zone::write::<W>(zone, *form, input, text, out)?,
        (Function::VectorText, Operand::Text(json)) => W::string(out, vector_text(json).as_bytes()),
        (Function::Geometry(edit), Operand::Text(json)) => {
            constant(out, &geometry::edit(edit, json)?)?
        }
        (Function::Mask(mask), _) => constant(out, mask)?,
        (Function::Hash { hashing, digits }, Operand::Text(value)) => {
            hash::write_hex(hashing, value, text);
            text.truncate(*digits);
            W::string(out, text);
        }
        (Function::Truncate(units), Operand::Text(text)) => {
            W::string(out, truncate(text, *units).as_bytes());
        }
        (Function::Truncate(count), Operand::Bytes(bytes)) => {
            W::bytes(out, bytes.get(..*count).unwrap_or(bytes));
        }
        (Function::Cast(target), _) => cast::write::<W>(*target, input, text, out)?,
        (Function::Time { from, to }, _) => time::write::<W>(from, to, input, text, out)?,
        (Function::JsonOutline, Operand::Text(json)) => {
            let Some(()) = outline_payload(json, text) else { return Ok(false) };
            W::string(out, text);
        }
        (Function::JsonOutline, _) => return Ok(false),
        (Function::JsonMember(path), Operand::Text(json)) => {
            return json_member::write::<W>(json, path, schema, out);
        }
        _ => return Err(FunctionError::WrongType),
    }
    Ok(true)
}

/// From `[1.0,2.0]`, or `{"dimensions":5,"vector":[[1,1.0],[3,2.0]]}`, to Debezium's spelling.
fn vector_text(json: &str) -> String {
    let json = json.replace('"', "");
    let Some((dimensions, pairs)) = json.split_once(",vector:") else {
        return format!(r#"{{ "values": {} }}"#, json.replace(',', ", "));
    };
    let pairs = pairs
        .split(['[', ']'])
        .filter_map(|pair| pair.split_once(',').filter(|it| !it.0.is_empty()));
    let members: Vec<_> = pairs.map(|(index, value)| format!(r#""{index}": {value}"#)).collect();
    let dimensions = dimensions.trim_start_matches("{dimensions:");
    format!(r#"{{ "dimensions": {dimensions}, "vector": {{ {} }} }}"#, members.join(", "))
}

/// Java would keep half of a character that takes two units.
fn truncate(text: &str, units_max: usize) -> &str {
    let mut units = 0;
    let end = text.find(|character: char| {
        units += character.len_utf16();
        units > units_max
    });
    &text[..end.unwrap_or(text.len())]
}
