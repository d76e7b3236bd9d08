//! Finds typos in masks and exclusions, which would let the data that they are meant for through.
//!
//! A pattern may rightly match nothing: its column is yet to come, or has gone. So it counts as a
//! typo only if a word of it has never been in a name that it matched, and it would match an
//! unprotected column whose name was spelled with that word, or had fewer or more parts.

use std::collections::BTreeSet;

use super::ConnectorConfig;
use super::columns::ColumnRules;
use crate::config::source::TableFilter;
use crate::config::syntax::Pattern;
use crate::config::syntax::spelling::distance;
use crate::config::transforms::{Action, Edit, Transform};
use crate::model::{Finding, Halt, Subject, Table, TableName};

/// From this length on, a word may be two edits away.
const LONG_WORD: usize = 8;
/// The envelope's fields, which a transform may hide although they are not columns.
const ENVELOPE: [&str; 8] =
    ["before", "after", "source", "op", "transaction", "ts_ms", "ts_us", "ts_ns"];

#[derive(Clone)]
pub(crate) struct TypoFinder(Vec<Candidate>);

#[derive(Clone)]
struct Candidate {
    setting: &'static str,
    pattern: Pattern,
    /// The pattern without quotes, and split at `;` and spaces, which users mistake for commas.
    cleaned: Vec<Pattern>,
    words: BTreeSet<String>,
    /// The words that were in none of the names that the pattern has matched.
    unmatched_words: BTreeSet<String>,
}

impl TypoFinder {
    pub fn new(rules: &ColumnRules) -> Self {
        let candidate = |(setting, pattern): (_, &Pattern)| {
            let (source, words) = (pattern.source(), words(pattern.source()));
            let plain = source.replace(['"', '`', '\''], "").replace('/', ".");
            let parts = plain.split(|it: char| it == ';' || it.is_whitespace());
            let cleaned = parts.filter(|&it| it != source).filter_map(|it| Pattern::new(it).ok());
            let (pattern, cleaned) = (pattern.clone(), cleaned.collect());
            Candidate { setting, pattern, cleaned, unmatched_words: words.clone(), words }
        };
        Self(rules.protective_patterns().map(candidate).collect())
    }

    /// Takes note of a column that exists, or once did.
    pub fn saw(&mut self, table: &TableName, column: &str) {
        let name = format!("{table}.{column}").to_lowercase();
        self.0.retain_mut(|Candidate { pattern, unmatched_words, .. }| {
            if pattern.matches_text(&name) {
                unmatched_words.retain(|word| !name.contains(word));
            }
            !unmatched_words.is_empty()
        });
    }

    /// Fails if a pattern seems to be meant for this column, which nothing protects.
    pub fn check(&self, table: &TableName, column: &str) -> Result<(), Halt> {
        let parts = [&table.schema, &table.table, column].map(str::to_lowercase);
        let Some(missed) = self.0.iter().find(|it| it.misses(&parts)) else { return Ok(()) };
        let (setting, source) = (missed.setting, missed.pattern.source());
        let name = format!("{table}.{column}");
        let cause = format!(
            "the pattern `{source}` in {setting} just misses column {name}, which would be sent as it is"
        );
        let remedy = format!(
            "make it match the whole of {name}, or if it is meant for another column, add \
             {name} to column.unprotected.list"
        );
        Err(Halt::bad_config(cause, remedy))
    }
}

impl Candidate {
    fn misses(&self, [schema, table, column]: &[String; 3]) -> bool {
        let [tables, columns] = [table, column].map(|part| {
            let near = self.unmatched_words.iter().filter(move |word| is_near(word, part));
            Vec::from_iter([part].into_iter().chain(near))
        });
        if !tables.iter().chain(&columns).any(|&word| self.words.contains(word)) {
            return false;
        }
        let is_hit = |name: String| {
            self.unmatched_words.iter().any(|word| name.contains(word))
                && [&self.pattern].into_iter().chain(&self.cleaned).any(|it| it.matches_text(&name))
        };
        let mut pairs = tables.iter().flat_map(|table| columns.iter().map(move |it| (table, it)));
        pairs.any(|(table, column)| {
            let full = format!("{schema}.{table}.{column}");
            // The database's name is often put before the schema's, or in its place.
            let others = self.unmatched_words.iter().filter(|word| !differ_in_digits(word, schema));
            let longer =
                others.flat_map(|it| [format!("{it}.{full}"), format!("{it}.{table}.{column}")]);
            let shorter =
                [format!("{table}.{column}"), format!("{schema}.{table}"), column.to_string()];
            [full.clone()].into_iter().chain(shorter).chain(longer).any(is_hit)
        })
    }
}

impl ColumnRules {
    /// A warning of each protective pattern that matches no column of `tables`.
    pub fn idle_pattern_findings(&self, tables: &[impl AsRef<Table>]) -> Vec<Finding> {
        let names = tables.iter().map(AsRef::as_ref).flat_map(|table| {
            table.columns.iter().map(move |column| format!("{}.{}", table.name, column.name))
        });
        let names: Vec<_> = names.collect();
        let idle =
            self.protective_patterns().filter(|it| !names.iter().any(|name| it.1.may_match(name)));
        let warn = |(setting, pattern): (_, &Pattern)| {
            Finding::warn(
                Subject::Patterns,
                format!("the pattern `{}` in {setting} matches no column", pattern.source()),
                "make it match a whole schema.table.column, unless its column is yet to come or has gone",
            )
        };
        idle.map(warn).collect()
    }
}

impl TableFilter {
    /// Fails if an exclusion matches none of `tables`, and seems to be meant for one that is captured.
    pub fn check_exclusions(&self, tables: &[&TableName]) -> Result<(), Halt> {
        let idle = self.unmatched(tables).into_iter().filter(|it| it.0.ends_with(".exclude.list"));
        for (setting, source) in idle.filter(|it| !it.1.starts_with('(')) {
            let plain = source.replace(['\\', '"', '`'], "").to_lowercase();
            let given: Vec<_> = plain.split('.').collect();
            let is_meant = |name: &&&TableName| {
                let [schema, table] = [&name.schema, &name.table].map(|it| it.to_lowercase());
                let is_like = |word: &str, name: &str| word == name || is_near(word, name);
                match (setting == "table.exclude.list", &given[..]) {
                    (false, [only]) => is_like(only, &schema),
                    (true, [only]) => is_like(only, &table),
                    (true, [.., first, last]) => is_like(first, &schema) && is_like(last, &table),
                    _ => false,
                }
            };
            if let Some(name) = tables.iter().filter(|name| self.matches(name)).find(is_meant) {
                return Err(Halt::bad_config(
                    format!(
                        "the pattern `{source}` in {setting} just misses {name}, which would be sent"
                    ),
                    format!("correct it, or if it is meant for another, write it as `({source})`"),
                ));
            }
        }
        Ok(())
    }
}

impl ConnectorConfig {
    /// Fails if a transform hides a field that none of `tables` has, and one has a column like it.
    pub(crate) fn check_hidden_fields(&self, tables: &[impl AsRef<Table>]) -> Result<(), Halt> {
        let columns = || {
            let tables = tables.iter().map(AsRef::as_ref);
            tables.flat_map(|table| table.columns.iter().map(move |it| (&table.name, &it.name)))
        };
        let rules = &self.records.columns;
        for Transform { alias, action, .. } in &self.records.transforms {
            let (Action::EditKey(edit) | Action::EditValue(edit)) = action else { continue };
            let (Edit::Mask { fields, .. } | Edit::Replace { exclude: fields, .. }) = edit else {
                continue;
            };
            let is_unmatched = |field: &&String| {
                !(field.starts_with("__") || ENVELOPE.contains(&field.as_str()))
                    && columns().all(|(_, column)| column != *field)
            };
            for field in fields.iter().filter(is_unmatched) {
                let is_meant = |&(table, column): &(&TableName, &String)| {
                    let name = format!("{table}.{column}");
                    (field.eq_ignore_ascii_case(column)
                        || is_near(&field.to_lowercase(), &column.to_lowercase()))
                        && !fields.contains(column)
                        && rules.protection(&name).is_none()
                        && !rules.is_unprotected(&name)
                };
                let Some((table, column)) = columns().find(is_meant) else { continue };
                return Err(Halt::bad_config(
                    format!(
                        "the field {field} in transform {alias} just misses column \
                         {table}.{column}, which would be sent as it is"
                    ),
                    format!(
                        "write it as {column}, or if it is meant for another field, add \
                         {table}.{column} to column.unprotected.list"
                    ),
                ));
            }
        }
        Ok(())
    }
}

/// The words in a pattern, without escapes such as `\d`.
fn words(source: &str) -> BTreeSet<String> {
    let pieces = source.split('\\').enumerate().map(|(index, piece)| match index {
        0 => piece,
        _ => piece.strip_prefix(|it: char| it.is_ascii_alphabetic()).unwrap_or(piece),
    });
    let words = pieces.flat_map(|piece| piece.split(|it: char| !it.is_alphanumeric() && it != '_'));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn is_near(word: &str, name: &str) -> bool {
    let edits_max = if name.len() >= LONG_WORD { 2 } else { 1 };
    let is_close = word.len().max(name.len()) > 2 && distance(word, name, edits_max).is_some();
    (is_close || word.replace('_', "") == name.replace('_', "")) && !differ_in_digits(word, name)
}

/// `address2` is no typo for `address1`, nor `orders_2031` for `orders_2030`.
fn differ_in_digits(one: &str, other: &str) -> bool {
    let letters = |text: &str| text.replace(|it: char| it.is_ascii_digit(), "");
    letters(one) == letters(other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ConnectorConfig;

    /// The columns of `public.users` that an exclusion of `patterns` just misses.
    fn missed(patterns: &str, former: &[&str]) -> Vec<&'static str> {
        const COLUMNS: [&str; 6] = ["id", "ssn", "email", "address1", "card_number", "job"];
        let config = ConnectorConfig::minimal_with(&[("column.exclude.list", patterns)]).unwrap();
        let (rules, table) = (&config.records.columns, TableName::new("public", "users"));
        let mut finder = TypoFinder::new(rules);
        COLUMNS.iter().chain(former).for_each(|column| finder.saw(&table, column));
        let is_missed =
            |it: &&str| rules.includes_name(&table, it) && finder.check(&table, it).is_err();
        COLUMNS.into_iter().filter(is_missed).collect()
    }

    #[test]
    fn a_slip_in_any_part_is_found() {
        let slips = [
            "users.ssn",
            "ssn",
            r"users\.ssn",
            "public.users.snn",
            "public.user.ssn",
            "pubic.users.ssn",
            "shop.users.ssn",
            "shop.public.users.ssn",
            r#""public"."users"."ssn""#,
            r".*\.snn",
            r"public\.users\.(email|snn)",
            "public.users.email,public.users.sssn",
            "public.users.ssn;public.staff.pay",
        ];
        for slip in slips {
            assert_eq!(missed(slip, &[]), ["ssn"], "{slip}");
        }
        assert_eq!(missed("public.users.cardnumber", &[]), ["card_number"]);
    }

    #[test]
    fn a_pattern_for_a_column_that_is_yet_to_come_or_has_gone_is_none() {
        let sound = [
            "public.users.passport",
            "public.users.address2",
            "public.orders.ssn",
            r".*\.password",
            r"public\.users\.(ssn|tax_id)",
            "public.users.ssn,public.users.ssn2",
        ];
        for pattern in sound {
            assert_eq!(missed(pattern, &[]), [""; 0], "{pattern}");
        }
        assert_eq!(missed("public.users.dob", &[]), ["job"]);
        assert_eq!(missed("public.users.dob", &["dob"]), [""; 0]);
    }
}
