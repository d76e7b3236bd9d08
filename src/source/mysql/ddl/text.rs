//! A statement's text, in the forms that the schema-change topic shows.

use std::collections::BTreeSet;

use super::statement::jdbc_type;
use super::tokens::{Token, Tokens};

pub(crate) struct StatementText<'a> {
    text: &'a str,
    pieces: Vec<Piece<'a>>,
}

struct Piece<'a> {
    /// The blanks and comments before it.
    gap: &'a str,
    spelling: &'a str,
    token: Token<'a>,
}

impl<'a> StatementText<'a> {
    pub fn new(text: &'a str, sql_mode: u64) -> Self {
        let mut tokens = Tokens::new(text, sql_mode);
        let pieces = std::iter::from_fn(|| {
            let token = tokens.peek()?;
            tokens.next_spelled().map(|(gap, spelling)| Piece { gap, spelling, token })
        });
        Self { text, pieces: pieces.collect() }
    }

    /// Without the comments before it. One that holds rows or a login is [`bare`](Self::bare).
    pub fn whole(&self) -> String {
        if (0..self.pieces.len()).any(|index| self.starts_data(index)) {
            return self.bare();
        }
        // The statement may begin inside a versioned comment.
        let gap = self.pieces.first().map_or("", |first| first.gap);
        let start = gap.rfind("/*!").or(gap.rfind("/*M!")).unwrap_or(gap.len());
        self.text[start..].trim_end().to_owned()
    }

    /// With no comment, and `?` for each literal but the sizes of types.
    pub fn bare(&self) -> String {
        let mut is_size = false;
        let spellings = self.pieces.iter().enumerate().map(|(index, piece)| {
            let is_number = piece.spelling.starts_with(|first: char| first.is_ascii_digit());
            is_size &= is_number || piece.token == Token::Symbol(',');
            is_size |= self.opens_sizes(index);
            let is_literal = matches!(piece.token, Token::Text(_))
                || piece.token.is_any(&["TRUE", "FALSE"])
                || (is_number && !is_size);
            (piece.gap, if is_literal { "?" } else { piece.spelling })
        });
        join(spellings)
    }

    /// Of a `DROP TABLE` or `RENAME TABLE`: the words before its list, and each item of that.
    pub fn list(&self) -> (String, Vec<String>) {
        let is_head = |piece: &&Piece<'_>| piece.token.is_any(&["IF", "EXISTS"]);
        let table = self.pieces.iter().position(|it| it.token.is_any(&["TABLE", "TABLES"]));
        let start = table.map_or(0, |table| table + 1);
        let (head, list) =
            self.pieces.split_at(start + self.pieces[start..].iter().take_while(is_head).count());
        let spell = |pieces: &[Piece<'_>]| join(pieces.iter().map(|it| (it.gap, it.spelling)));
        (spell(head), list.split(|piece| piece.token == Token::Symbol(',')).map(spell).collect())
    }

    pub fn words(&self) -> BTreeSet<String> {
        self.pieces.iter().filter_map(|piece| piece.token.as_name()).map(str::to_owned).collect()
    }

    pub fn is_about_sequence(&self) -> bool {
        self.pieces.get(1).is_some_and(|piece| piece.token.is("SEQUENCE"))
    }

    /// Whether a query starts here, or an option that says how to log in to another server.
    fn starts_data(&self, index: usize) -> bool {
        let mut rest = self.pieces[index + 1..].iter().map(|piece| &piece.token);
        let (token, next) = (&self.pieces[index].token, rest.find(|it| **it != Token::Symbol('=')));
        token.is("SELECT")
            || (token.is_any(&["VALUES", "VALUE"])
                && next.is_some_and(|next| next.is("ROW") || *next == Token::Symbol('(')))
            || (token.is_any(&["CONNECTION", "PASSWORD", "OPTION_LIST", "REMOTE_PASSWORD"])
                && matches!(next, Some(Token::Text(_))))
            // Spider keeps its login in a comment, as `password "…"`.
            || (matches!(token, Token::Text(_))
                && self.pieces[index].spelling.to_ascii_lowercase().split("password").skip(1).any(
                    |rest| rest.trim_start().starts_with(['"', '\\']) || rest.trim_start().starts_with("''"),
                ))
    }

    /// Whether this is the bracket after a column's name and its type.
    fn opens_sizes(&self, index: usize) -> bool {
        let [.., name, kind, bracket] = &self.pieces[..=index] else { return false };
        bracket.token == Token::Symbol('(')
            && name.token.as_name().is_some()
            && !kind.token.is_any(&["ENUM", "SET", "DATE"])
            && jdbc_type(&kind.spelling.to_ascii_uppercase()).is_some()
    }
}

/// Puts a blank in the place of comments.
fn join<'a>(pieces: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let blank = |gap: &'a str| if gap.trim().is_empty() { gap } else { " " };
    String::from_iter(pieces.flat_map(|(gap, spelling)| [blank(gap), spelling])).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_statement_has_no_literal_or_comment() {
        let text = "/* 1 */ ALTER TABLE t ADD a decimal(8, 2) DEFAULT -1.5e3, -- 'x'\n ADD b enum('x', \"y\") \
            DEFAULT _utf8 'x', ADD c binary(2) DEFAULT (CHAR(65, 0x42)), ADD CHECK (`d1` <> x'AB' OR TRUE) \
            /*!50100 PARTITION BY LIST (a) (PARTITION p VALUES IN (7)) */";
        assert_eq!(
            StatementText::new(text, 0).bare(),
            "ALTER TABLE t ADD a decimal(8, 2) DEFAULT -?.?, ADD b enum(?, ?) \
            DEFAULT _utf8 ?, ADD c binary(2) DEFAULT (CHAR(?, ?)), ADD CHECK (`d1` <> x? OR ?) \
            PARTITION BY LIST (a) (PARTITION p VALUES IN (?))"
        );
    }

    #[test]
    fn rows_and_logins_are_never_shown() {
        for (text, shown) in [
            ("CREATE TABLE t AS SELECT 'a' AS v, 2", "CREATE TABLE t AS SELECT ? AS v, ?"),
            ("CREATE TABLE t VALUES ROW('a')", "CREATE TABLE t VALUES ROW(?)"),
            ("CREATE TABLE t (a int) AS VALUES (5)", "CREATE TABLE t (a int) AS VALUES (?)"),
            (r#"ALTER TABLE t COMMENT 'user "u", PASSWORD "p"'"#, "ALTER TABLE t COMMENT ?"),
            ("ALTER TABLE t COMMENT 'The password'", "ALTER TABLE t COMMENT 'The password'"),
            ("ALTER TABLE t CONNECTION = 'mysql://u:p@h'", "ALTER TABLE t CONNECTION = ?"),
            (
                "/* app */ ALTER TABLE t ADD password int DEFAULT 1 ",
                "ALTER TABLE t ADD password int DEFAULT 1",
            ),
            ("/*!40000 ALTER TABLE t DISABLE KEYS */", "/*!40000 ALTER TABLE t DISABLE KEYS */"),
        ] {
            assert_eq!(StatementText::new(text, 0).whole(), shown);
        }
    }

    #[test]
    fn a_list_is_taken_apart() {
        let (head, items) = StatementText::new("DROP TABLE IF EXISTS `a,b`,s.c /* x */", 0).list();
        assert_eq!((&*head, items), ("DROP TABLE IF EXISTS", vec!["`a,b`".into(), "s.c".into()]));
    }
}
