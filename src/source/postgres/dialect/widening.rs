//! Which changes of a PostgreSQL column's type consumers can follow.

use super::PostgresDialect;
use super::fields::{HEADER_BYTES, precision_and_scale};
use crate::model::{ColumnType, TypeClass, TypeRules, Widening};

impl TypeRules for PostgresDialect {
    fn widening(&self, old: &ColumnType, new: &ColumnType) -> Option<Widening> {
        match (&old.class, &new.class) {
            (TypeClass::Builtin, TypeClass::Builtin) => {}
            (TypeClass::Array { element: old, .. }, TypeClass::Array { element: new, .. }) => {
                return self.widening(old, new);
            }
            _ => return None,
        }
        let longer = new.modifier == -1 || (old.modifier != -1 && new.modifier >= old.modifier);
        match (old.name.as_str(), new.name.as_str()) {
            ("varchar" | "text", "varchar" | "text") if longer => Some(Widening::SameSchema),
            ("int2", "int4" | "int8") | ("int4", "int8") | ("float4", "float8") => {
                Some(Widening::NewSchema)
            }
            ("numeric", "numeric") => {
                let (old_precision, old_scale) = precision_and_scale(old.modifier)?;
                let (new_precision, new_scale) = precision_and_scale(new.modifier)?;
                (old_scale == new_scale && new_precision >= old_precision)
                    .then_some(Widening::NewSchema)
            }
            _ => None,
        }
    }

    fn describe(&self, kind: &ColumnType) -> String {
        if let TypeClass::Array { element, .. } = &kind.class {
            return format!("{}[]", self.describe(element));
        }
        match (kind.name.as_str(), precision_and_scale(kind.modifier)) {
            (name, _) if kind.modifier < 0 => name.to_owned(),
            ("numeric", Some((precision, scale))) => format!("numeric({precision},{scale})"),
            (name @ ("varchar" | "bpchar"), _) => {
                format!("{name}({})", kind.modifier - HEADER_BYTES)
            }
            (name, _) => format!("{name}({})", kind.modifier),
        }
    }
}
