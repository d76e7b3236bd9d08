//! A user's condition on the rows of a backfill. It must stay one expression that only reads.
//!
//! Three checks enforce that: it cannot close the parentheses that it is put in; it calls nothing that
//! the server marks volatile; and it runs as a prepared statement in a read-only transaction.

use crate::model::TableName;
use crate::source::postgres::conn::{Client, QueryError, QueryResult, sql};

/// Why `filter` cannot be used on `table`, if it cannot. Nothing of it is run, or quoted back.
pub(crate) async fn objection(
    client: &Client,
    table: &TableName,
    filter: &str,
) -> QueryResult<Option<String>> {
    if let Err(objection) = stays_enclosed(filter) {
        return Ok(Some(objection.to_owned()));
    }
    // With its partitions, each of them would be locked.
    let from = sql::table(table);
    // The planner folds a WITH query into its parent unless it calls a volatile function.
    let explain = format!(
        "EXPLAIN WITH rowferry_filter AS (SELECT FROM ONLY {from} WHERE ({filter})) SELECT FROM rowferry_filter"
    );
    match client.rows_once(&explain).await {
        Ok(plan) => {
            let is_volatile =
                plan.iter().any(|line| line.get::<_, &str>(0).contains("CTE rowferry_filter"));
            Ok(is_volatile.then(|| "it calls a volatile function or locks rows".to_owned()))
        }
        Err(error) => error.blame_on_filter().map(Some),
    }
}

/// [`objection`], outside a transaction.
pub(crate) async fn check(
    client: &Client,
    table: &TableName,
    filter: &str,
) -> QueryResult<Option<String>> {
    client.execute("BEGIN READ ONLY").await?;
    let objection = objection(client, table, filter).await?;
    client.execute("ROLLBACK").await?;
    Ok(objection)
}

impl QueryError {
    /// The server's reason, if this is an error that a filter can cause.
    pub fn blame_on_filter(self) -> QueryResult<String> {
        const CLASSES: &[&str] =
            &["0A", "20", "21", "22", "25", "2F", "38", "39", "3F", "42", "54", "P0"];
        match self.answer {
            Some((code, message)) if CLASSES.iter().any(|class| code.starts_with(class)) => {
                Ok(message)
            }
            _ => Err(self),
        }
    }
}

/// Checks the text as the server will read it. Whatever would make that hard to be sure of is refused.
fn stays_enclosed(filter: &str) -> Result<(), &'static str> {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut previous = ' ';
    for character in filter.chars() {
        match (quote, previous, character) {
            (_, _, '\0') => return Err("it has a zero byte"),
            // Whether it escapes a quote depends on a prefix, which an earlier line can carry.
            (Some('\''), '\\', '\'') => return Err("it has a backslash before a quote"),
            (Some(open), _, _) if character == open => quote = None,
            (Some(_), _, _) => {}
            (None, _, '\'' | '"') => quote = Some(character),
            (None, _, '(') => depth += 1,
            (None, _, ')') => depth = depth.checked_sub(1).ok_or("its parentheses do not match")?,
            (None, _, ';') => return Err("it has a semicolon"),
            (None, _, '$') => return Err("it has a dollar sign outside quotes"),
            (None, '-', '-') | (None, '/', '*') => return Err("it has a comment"),
            (None, _, _) => {}
        }
        previous = character;
    }
    match (quote, depth) {
        (None, 0) => Ok(()),
        (None, _) => Err("its parentheses do not match"),
        (Some(_), _) => Err("it has an unclosed quote"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_conditions_pass() {
        for filter in [
            "id > 5 AND (a = 'x;--)' OR \"we)rd\" IS NULL)",
            "name ~ '^\\d+$'",
            "v = 'it''s'",
            "n - -1 > 0",
        ] {
            assert_eq!(stays_enclosed(filter), Ok(()), "{filter}");
        }
    }

    #[test]
    fn nothing_can_leave_its_parentheses() {
        for filter in [
            "true); DELETE FROM t WHERE (true",
            "true) UNION SELECT * FROM other WHERE (true",
            "true --",
            "true /* ( */ )",
            "v = E'\\'(' ) OR ('' = '",
            "v = $$($$)",
            "v = 'open",
        ] {
            assert!(stays_enclosed(filter).is_err(), "{filter}");
        }
    }
}
