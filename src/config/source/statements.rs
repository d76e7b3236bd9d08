//! The statements that the user has rowferry run on the source.

use super::declared::INITIAL_STATEMENTS;
use crate::config::schema::{Reader, Secret};

/// They are secrets, as one may set a password or a key.
pub(super) fn read_initial(reader: &mut Reader) -> Vec<Secret> {
    split(&reader.text(INITIAL_STATEMENTS)).map(Secret::new).collect()
}

/// A semicolon ends a statement, even within quotes, and two stand for one.
fn split(text: &str) -> impl Iterator<Item = String> {
    let mut statements = vec![String::new()];
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match statements.last_mut() {
            Some(last) if character != ';' || characters.next_if_eq(&';').is_some() => {
                last.push(character)
            }
            _ => statements.push(String::new()),
        }
    }
    statements.into_iter().filter(|statement| !statement.trim().is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_doubled_semicolon_stays_in_its_statement() {
        let statements = Vec::from_iter(super::split("SET a = 'x;;y';;; SET b = 1; \n"));
        assert_eq!(statements, ["SET a = 'x;y';", " SET b = 1"]);
    }
}
