//! Which changes of a MySQL column's type consumers can follow.

use super::MysqlDialect;
use crate::model::{ColumnType, SqlType, TypeRules, Widening};

impl TypeRules for MysqlDialect {
    fn widening(&self, old: &ColumnType, new: &ColumnType) -> Option<Widening> {
        use SqlType::*;
        use Widening::{NewSchema, SameSchema};
        // A text's limit is in bytes, of which a character takes four at most.
        let holds =
            |length_bytes: u8, bytes: u64| bytes >> (8 * u32::from(length_bytes.min(4))) == 0;
        match (old.declared()?, new.declared()?) {
            // Under `bigint.unsigned.handling.mode=precise` it is no integer at all.
            (_, Integer { bytes: 8, unsigned: true }) => None,
            (&Integer { bytes: old, unsigned: was_unsigned }, &Integer { bytes, unsigned }) => {
                let field_bytes =
                    |bytes: u8, unsigned| (bytes + u8::from(unsigned)).next_power_of_two();
                let is_same = field_bytes(old, was_unsigned) == field_bytes(bytes, unsigned);
                (bytes > old && (was_unsigned || !unsigned)).then_some(if is_same {
                    SameSchema
                } else {
                    NewSchema
                })
            }
            (Decimal { precision: old, scale: old_scale }, Decimal { precision, scale }) => {
                (precision >= old && scale == old_scale).then_some(NewSchema)
            }
            (Float { .. }, Double) => Some(NewSchema),
            (Char { characters: old }, Char { characters })
            | (Char { characters: old } | VarChar { characters: old }, VarChar { characters })
            | (Binary { bytes: old } | VarBinary { bytes: old }, VarBinary { bytes: characters }) => {
                (characters >= old).then_some(SameSchema)
            }
            (&(Char { characters } | VarChar { characters }), &Text { length_bytes }) => {
                holds(length_bytes, 4 * u64::from(characters)).then_some(SameSchema)
            }
            (&(Binary { bytes } | VarBinary { bytes }), &Blob { length_bytes }) => {
                holds(length_bytes, bytes.into()).then_some(SameSchema)
            }
            (Text { length_bytes: old }, Text { length_bytes })
            | (Blob { length_bytes: old }, Blob { length_bytes }) => {
                (length_bytes >= old).then_some(SameSchema)
            }
            (Time { digits: old }, Time { digits }) => (digits >= old).then_some(SameSchema),
            // From four digits on, the field counts microseconds.
            (&DateTime { digits: old }, &DateTime { digits }) => {
                (digits >= old && (digits > 3) == (old > 3)).then_some(SameSchema)
            }
            (Enum { labels: old }, Enum { labels }) => {
                old.iter().all(|label| labels.contains(label)).then_some(SameSchema)
            }
            // A set's text has its members in the labels' order.
            (Set { labels: old }, Set { labels }) => {
                labels.iter().filter(|label| old.contains(label)).eq(old).then_some(SameSchema)
            }
            _ => None,
        }
    }

    /// Only the catalog has a float's scale.
    fn keeps_accepted(&self, accepted: &ColumnType, observed: &ColumnType) -> bool {
        [accepted, observed]
            .iter()
            .all(|kind| matches!(kind.declared(), Some(SqlType::Float { .. })))
    }
}

#[cfg(test)]
mod tests {
    use super::MysqlDialect;
    use crate::engine::evolve;
    use crate::model::SqlType::{self, *};
    use crate::model::{Column, Table, TableName};

    fn table(kind: &SqlType, is_key: bool) -> Table {
        let kind = kind.clone().into();
        let column = Column {
            name: "v".into(),
            kind,
            nullable: false,
            default: None,
            is_filled: false,
            former_kinds: Vec::new(),
            declaration: None,
            inherited: None,
        };
        Table {
            name: TableName::new("shop", "t"),
            columns: vec![column],
            key: is_key.then_some(0).into_iter().collect(),
        }
    }

    #[test]
    fn only_widenings_flow_and_in_a_key_only_those_that_keep_its_field() {
        let (int, unsigned) =
            (|bytes| Integer { bytes, unsigned: false }, |bytes| Integer { bytes, unsigned: true });
        let labels = |list: &str| list.chars().map(String::from).collect();
        let (one_of, any_of) =
            (|list| Enum { labels: labels(list) }, |list| Set { labels: labels(list) });
        let decimal = |precision, scale| Decimal { precision, scale };
        let varchar = |characters| VarChar { characters };
        for (old, new, flows, flows_in_key) in [
            (int(1), int(2), true, false),
            (int(3), int(4), true, true),
            (int(4), int(8), true, false),
            (unsigned(4), int(8), true, true),
            (int(8), int(4), false, false),
            (int(4), unsigned(4), false, false),
            (int(2), unsigned(4), false, false),
            (unsigned(4), unsigned(8), false, false),
            (decimal(8, 2), decimal(12, 2), true, false),
            (decimal(8, 2), decimal(12, 3), false, false),
            (Float { has_scale: false }, Double, true, false),
            (varchar(10), varchar(20), true, true),
            (varchar(20), varchar(10), false, false),
            (varchar(10), Char { characters: 10 }, false, false),
            (varchar(255), Text { length_bytes: 2 }, true, true),
            (varchar(255), Text { length_bytes: 1 }, false, false),
            (Binary { bytes: 4 }, Binary { bytes: 8 }, false, false),
            (DateTime { digits: 0 }, DateTime { digits: 3 }, true, true),
            (DateTime { digits: 3 }, DateTime { digits: 6 }, false, false),
            (Timestamp { digits: 0 }, Timestamp { digits: 3 }, false, false),
            (one_of("ab"), one_of("bca"), true, true),
            (one_of("ab"), one_of("ac"), false, false),
            (any_of("ab"), any_of("acb"), true, true),
            (any_of("ab"), any_of("ba"), false, false),
        ] {
            for (is_key, expected) in [(false, flows), (true, flows_in_key)] {
                let destructive =
                    evolve(&table(&old, is_key), &table(&new, is_key), &MysqlDialect, |_| true)
                        .destructive;
                assert_eq!(destructive.is_empty(), expected, "{old} to {new}, key: {is_key}");
            }
        }
    }

    #[test]
    fn a_float_keeps_its_field_when_the_catalog_no_longer_has_its_scale() {
        let [scaled, bare] = [true, false].map(|has_scale| table(&Float { has_scale }, false));
        assert_eq!(evolve(&scaled, &bare, &MysqlDialect, |_| true).table, scaled);
    }
}
