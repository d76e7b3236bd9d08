//! A user's condition on the rows of a backfill. It must stay one expression that only reads.
//!
//! Four checks enforce that: it cannot close the parentheses that it is put in; it calls only the
//! functions listed here; the server must take it as one statement to prepare; and it runs in a
//! read-only transaction.

use crate::model::TableName;
use crate::source::mysql::conn::{
    Client, DEADLOCK, LOCK_WAIT_TIMEOUT, QueryError, QueryResult, sql,
};

/// What may stand before a parenthesis: keywords, types, and built-in functions with no effect. The
/// server does not mark the others, some of which sleep, take locks or read files.
const CALLABLE: &str = "
    all and any as between by case div else exists from having in interval join like mod not of on
    or regexp rlike row select some then union using when where xor
    binary cast char convert datetime decimal
    coalesce greatest if ifnull isnull least nullif avg count max min sum
    abs ceil ceiling crc32 exp floor ln log pow power round sign sqrt truncate bit_count
    ascii bin char_length character_length concat concat_ws elt field find_in_set hex instr lcase
    left length locate lower lpad ltrim md5 octet_length position regexp_instr regexp_like
    regexp_replace regexp_substr replace reverse right rpad rtrim sha1 sha2 strcmp substr substring
    substring_index trim ucase unhex upper bin_to_uuid uuid_to_bin inet_aton inet6_aton
    adddate addtime convert_tz curdate current_date current_time current_timestamp curtime date
    date_add date_format date_sub datediff day dayofmonth dayofweek dayofyear extract from_days
    from_unixtime hour last_day makedate minute month now quarter second str_to_date subdate subtime
    time timediff timestamp timestampadd timestampdiff to_days unix_timestamp utc_date utc_time
    utc_timestamp week weekday year yearweek
    json_array json_contains json_contains_path json_extract json_keys json_length json_object
    json_overlaps json_type json_unquote json_valid json_value";

const INTERRUPTED: u16 = 1317;
const SHUTTING_DOWN: u16 = 1053;
const TOO_MANY_PREPARED: u16 = 1461;

/// Why `filter` cannot be used on `table`, if it cannot. Nothing of it is run, or quoted back.
pub(crate) async fn objection(
    client: &mut Client,
    table: &TableName,
    filter: &str,
) -> QueryResult<Option<String>> {
    if let Err(objection) = only_reads(filter) {
        return Ok(Some(objection.to_owned()));
    }
    let statement = format!("SELECT 1 FROM {} WHERE ({filter})", sql::table(table));
    let retriable = [LOCK_WAIT_TIMEOUT, DEADLOCK, INTERRUPTED, SHUTTING_DOWN, TOO_MANY_PREPARED];
    match client.prepare(&statement).await {
        Ok(()) => Ok(None),
        Err(error) => match error.answer() {
            Some((code, _)) if !error.is(&retriable) => Ok(Some(describe(code))),
            _ => Err(error),
        },
    }
}

/// The reason, if this is an error that a filter can cause as it runs.
pub(super) fn blame(error: QueryError) -> QueryResult<String> {
    const CLASSES: &[&str] = &["21", "22", "25", "42"];
    match error.answer() {
        // Values that do not compare, and regular expressions: these have no class.
        Some((code @ (1267 | 1525 | 3685..=3700), _)) => Ok(describe(code)),
        Some((code, state)) if CLASSES.iter().any(|class| state.starts_with(class)) => {
            Ok(describe(code))
        }
        _ => Err(error),
    }
}

/// The server's own message would quote the filter, or a row.
fn describe(code: u16) -> String {
    let meaning = match code {
        1046 => {
            "it names a function that does not exist, or a table or function without its database"
        }
        1054 => "it names a column that does not exist",
        1064 => "its syntax is wrong",
        1142 | 1143 | 1146 => "it names a table that does not exist, or may not be read",
        1242 => "a subquery gives more than one row",
        1525 => "it has a value that does not fit its column",
        _ => "the server refuses it",
    };
    format!("{meaning} (error {code})")
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Quoted,
    Sign(char),
}

/// Checks the text as the server will read it. Whatever would make that hard to be sure of is refused.
fn only_reads(filter: &str) -> Result<(), &'static str> {
    use Token::{Quoted, Sign, Word};
    let is_among = |list: &str, word: &str| {
        list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
    };
    let (mut depth, mut recent) = (0_usize, [Sign(' '); 2]);
    for token in tokens(filter)? {
        match (recent, token) {
            ([before, Word(name)], Sign('('))
                if before != Sign('.') && is_among(CALLABLE, name) =>
            {
                depth += 1;
            }
            ([_, Word(_) | Quoted], Sign('(')) => {
                return Err("it calls a function that is not known to be free of effects");
            }
            (_, Sign('(')) => depth += 1,
            (_, Sign(')')) => depth = depth.checked_sub(1).ok_or("its parentheses do not match")?,
            (_, Sign(';')) => return Err("it has a semicolon"),
            (_, Sign('@' | '?' | ':')) => return Err("it has a variable or a parameter"),
            (_, Word(word)) if is_among("into share update", word) => {
                return Err("it has INTO, SHARE or UPDATE outside quotes");
            }
            _ => {}
        }
        recent = [recent[1], token];
    }
    if depth == 0 { Ok(()) } else { Err("its parentheses do not match") }
}

fn tokens(mut rest: &str) -> Result<Vec<Token<'_>>, &'static str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let mut length = 1;
        match first {
            ' ' | '\t' | '\n' | '\r' => {}
            '\'' | '"' | '`' => {
                let (inside, _) = rest[1..].split_once(first).ok_or("it has an unclosed quote")?;
                // Whether it escapes the quote depends on sql_mode, and on the backslashes before it.
                if inside.ends_with('\\') {
                    return Err("it has a backslash before a quote");
                }
                length = inside.len() + 2;
                tokens.push(Token::Quoted);
            }
            _ if ["#", "--", "/*"].iter().any(|opening| rest.starts_with(opening)) => {
                return Err("it has a comment");
            }
            // Version 9 has strings that are quoted by dollar signs.
            '$' | '\\' => return Err("it has a dollar sign or a backslash outside quotes"),
            _ if first.is_ascii_control() => return Err("it has a control character"),
            _ if is_word(first) => {
                length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                tokens.push(Token::Word(&rest[..length]));
            }
            _ => tokens.push(Token::Sign(first)),
        }
        rest = &rest[length..];
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_conditions_pass() {
        for filter in [
            "id > 5 AND (a = 'x;--)#' OR `we)rd` IS NULL)",
            "name REGEXP '^\\\\d+$' AND größe IN (1, 2)",
            "v = 'it''s' AND `share` = \"a@b:c?\"",
            "n - -1 > 0 AND at > NOW() - INTERVAL 1 DAY AND doc->>'$.a' = Lower (v)",
            "EXISTS (SELECT 1 FROM shop.other WHERE other.id = t.id)",
        ] {
            assert_eq!(only_reads(filter), Ok(()), "{filter}");
        }
    }

    #[test]
    fn nothing_can_leave_its_parentheses_or_have_an_effect() {
        for filter in [
            "true); DELETE FROM t WHERE (true",
            "true) UNION SELECT * FROM other WHERE (true",
            "true -- ",
            "true # (",
            "true /*! ) OR ( */",
            "v = '\\'(' ) OR ('' = '",
            "v = $$($$)",
            "v = 'open",
            "SLEEP(5)",
            "get_lock\n('a', 1)",
            "`sleep`(5)",
            "shop . abs(1)",
            "(@a := 1)",
            "id IN (SELECT id FROM shop.other FOR SHARE)",
            "id IN (SELECT id FROM shop.other LOCK IN SHARE MODE)",
        ] {
            assert!(only_reads(filter).is_err(), "{filter}");
        }
    }
}
