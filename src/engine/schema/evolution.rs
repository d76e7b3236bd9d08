//! Tells a schema change that consumers can follow from one that would break them.

use crate::model::{Column, Suspicion, Table, TypeRules, Widening};

/// How a table's present schema differs from its accepted one.
pub(crate) struct Evolution {
    /// The schema to write records under. It reads everything that the accepted one wrote.
    pub table: Table,
    pub harmless: Vec<String>,
    pub destructive: Vec<String>,
    /// Added columns that gave existing rows a value, which the log does not carry.
    pub filled: Vec<String>,
    /// What the change may have done to the rows that were there.
    pub suspicion: Suspicion,
    /// The columns that have a wider type, and with it another schema.
    pub widened: Vec<String>,
    /// The new columns that records show.
    pub added: Vec<String>,
    /// Whether names have changed places, as they do when two columns swap them.
    pub is_reordered: bool,
}

/// `is_shown` says whether records have the column of that name.
pub(crate) fn evolve(
    accepted: &Table,
    observed: &Table,
    rules: &dyn TypeRules,
    is_shown: impl Fn(&str) -> bool,
) -> Evolution {
    let ((harmless, destructive, filled, widened, added), suspicion) =
        (Default::default(), Suspicion::Altered);
    let is_reordered = !shared_names(accepted, observed).eq(shared_names(observed, accepted));
    let mut evolution = Evolution {
        is_reordered,
        table: observed.clone(),
        harmless,
        destructive,
        filled,
        suspicion,
        widened,
        added,
    };
    let mut suspect = |suspicion| evolution.suspicion = evolution.suspicion.max(suspicion);
    if is_reordered {
        suspect(Suspicion::Values);
    }
    let (old_key, new_key) = (accepted.key_names(), observed.key_names());
    if old_key != new_key {
        let (old_key, new_key) = (old_key.join(", "), new_key.join(", "));
        evolution.destructive.push(format!("its key changed from ({old_key}) to ({new_key})"));
        suspect(Suspicion::Keys);
    }
    // The log tells no rename from a drop and an addition, and a new name could show a hidden column.
    let is_new = |column: &&Column| accepted.column(&column.name).is_none();
    let shows_more = observed.columns.iter().filter(is_new).any(|new| is_shown(&new.name));
    for dropped in accepted.columns.iter().filter(|old| observed.column(&old.name).is_none()) {
        let change = format!("column {} was dropped or renamed", dropped.name);
        if shows_more {
            suspect(Suspicion::Values);
        }
        match shows_more || is_shown(&dropped.name) {
            true => evolution.destructive.push(change),
            false => evolution.harmless.push(change),
        }
    }
    for column in &mut evolution.table.columns {
        let in_key = new_key.contains(&column.name);
        let Some(old) = accepted.column(&column.name) else {
            if (!column.nullable || column.is_filled) && is_shown(&column.name) {
                evolution.filled.push(column.name.clone());
                suspect(Suspicion::Values);
            }
            evolution.added.extend(is_shown(&column.name).then(|| column.name.clone()));
            // Earlier records lack the column. A default would do until the day it is dropped.
            column.nullable = !in_key;
            evolution.harmless.push(format!("column {} was added", column.name));
            continue;
        };
        column.former_kinds.clone_from(&old.former_kinds);
        // Earlier records may hold nulls, so a column never becomes required again.
        if old.nullable && !column.nullable && !in_key {
            column.nullable = true;
            column.default.take_if(|_| column.kind.has_zero_dates() && old.default.is_none());
        }
        if rules.keeps_accepted(&old.kind, &column.kind) {
            column.kind = old.kind.clone();
        }
        if !old.kind.is_same_as(&column.kind) {
            let (name, from, to) =
                (&column.name, rules.describe(&old.kind), rules.describe(&column.kind));
            let change = format!("column {name} changed type from {from} to {to}");
            let widening = rules.widening(&old.kind, &column.kind);
            evolution
                .widened
                .extend(matches!(widening, Some(Widening::NewSchema)).then(|| name.clone()));
            match (widening, in_key) {
                (Some(Widening::SameSchema), _) | (Some(Widening::NewSchema), false) => {
                    evolution.harmless.push(change);
                }
                (None, false) if !is_shown(name) => evolution.harmless.push(change),
                // A key with a new schema has new bytes.
                _ => {
                    evolution.destructive.push(change);
                    suspect(if in_key { Suspicion::Keys } else { Suspicion::Values });
                }
            }
        }
    }
    evolution
}

fn shared_names<'a>(one: &'a Table, other: &'a Table) -> impl Iterator<Item = &'a String> {
    one.columns.iter().map(|it| &it.name).filter(|name| other.column(name).is_some())
}

/// Whether rows of one table can be read as rows of the other.
pub(crate) fn is_same_layout(one: &Table, other: &Table) -> bool {
    let same = |(a, b): (&Column, &Column)| a.name == b.name && a.kind.is_same_as(&b.kind);
    one.key == other.key
        && one.columns.len() == other.columns.len()
        && one.columns.iter().zip(&other.columns).all(same)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ColumnType, TableName};
    use crate::source::PostgresDialect;

    fn table(columns: &[(&str, &str, i32, bool)], key: &[usize]) -> Table {
        let column = |&(name, kind, modifier, nullable): &(&str, &str, i32, bool)| Column {
            name: name.into(),
            kind: ColumnType::builtin(kind, modifier),
            nullable,
            default: None,
            is_filled: false,
            former_kinds: Vec::new(),
            declaration: None,
            inherited: None,
        };
        let columns = columns.iter().map(column).collect();
        Table { name: TableName::new("public", "t"), columns, key: key.to_vec() }
    }

    fn evolve(accepted: &Table, observed: &Table) -> Evolution {
        super::evolve(accepted, observed, &PostgresDialect, |column| !column.starts_with("hidden"))
    }

    const ID: (&str, &str, i32, bool) = ("id", "int4", -1, false);

    #[test]
    fn an_added_required_column_is_optional_and_has_filled_existing_rows() {
        let evolution = evolve(&table(&[ID], &[0]), &table(&[ID, ("u", "uuid", -1, false)], &[0]));
        assert!(evolution.destructive.is_empty() && evolution.table.columns[1].nullable);
        assert_eq!(evolution.filled, ["u"]);
    }

    #[test]
    fn a_hidden_column_may_change_unless_it_is_the_key_or_a_new_name_could_show_it() {
        let shape = |name, kind, key| table(&[ID, (name, kind, -1, false)], key);
        let old = shape("hidden", "text", &[0]);
        for new in
            [table(&[ID], &[0]), shape("hidden", "uuid", &[0]), shape("hidden2", "text", &[0])]
        {
            let evolution = evolve(&old, &new);
            assert!(evolution.destructive.is_empty() && evolution.filled.is_empty(), "{new:?}");
        }
        assert_eq!(
            evolve(&old, &shape("shown", "text", &[0])).destructive,
            ["column hidden was dropped or renamed"]
        );
        let keyed = |kind| shape("hidden", kind, &[1]);
        assert_eq!(evolve(&keyed("text"), &keyed("uuid")).destructive.len(), 1);
    }

    #[test]
    fn an_optional_column_stays_optional() {
        let shape = |nullable| table(&[ID, ("v", "text", -1, nullable)], &[0]);
        assert_eq!(evolve(&shape(true), &shape(false)).table, shape(true));
    }

    #[test]
    fn swapping_or_reordering_key_columns_is_destructive() {
        let shape = |key| table(&[ID, ("other", "int4", -1, false)], key);
        assert_eq!(
            evolve(&shape(&[0]), &shape(&[1])).destructive,
            ["its key changed from (id) to (other)"]
        );
        assert_eq!(evolve(&shape(&[0, 1]), &shape(&[1, 0])).destructive.len(), 1);
    }

    #[test]
    fn only_widenings_flow_and_in_a_key_only_those_that_keep_its_bytes() {
        let numeric = |precision: i32, scale: i32| ("numeric", (precision << 16 | scale) + 4);
        for (old, new, flows, flows_in_key) in [
            (("varchar", 14), ("varchar", 24), true, true),
            (("varchar", 14), ("text", -1), true, true),
            (("text", -1), ("varchar", 14), false, false),
            (("int4", -1), ("int8", -1), true, false),
            (("int8", -1), ("int4", -1), false, false),
            (("int4", -1), ("text", -1), false, false),
            (numeric(8, 2), numeric(12, 2), true, false),
            (numeric(8, 2), numeric(12, 3), false, false),
            (numeric(8, 2), ("numeric", -1), false, false),
        ] {
            for (key, expected) in [(&[0], flows), (&[1], flows_in_key)] {
                let shape = |(kind, modifier)| table(&[ID, ("v", kind, modifier, false)], key);
                let destructive = evolve(&shape(old), &shape(new)).destructive;
                assert_eq!(destructive.is_empty(), expected, "{old:?} to {new:?}, key {key:?}");
            }
        }
    }
}
