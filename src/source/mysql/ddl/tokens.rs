//! Splits a statement as the server does, so that no comment, string or quoting can hide a word
//! or fake one.

use std::borrow::Cow;

/// Is added to an `sql_mode`, where no server uses this bit, for a statement of MariaDB's.
pub(crate) const MARIADB: u64 = 1 << 63;
pub(super) const REAL_AS_FLOAT: u64 = 1;
const ANSI_QUOTES: u64 = 1 << 2;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    /// A keyword, a number, or a name without quotes.
    Word(&'a str),
    /// Quoted or after a dot, and so never a keyword.
    Name(Cow<'a, str>),
    /// With its quotes and escapes.
    Text(&'a str),
    Symbol(char),
}

impl Token<'_> {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    pub fn as_name(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(word),
            Self::Name(name) => Some(name),
            Self::Text(_) | Self::Symbol(_) => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Tokens<'a> {
    rest: &'a str,
    sql_mode: u64,
    is_in_versioned_comment: bool,
    follows_dot: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, sql_mode: u64) -> Self {
        Self { rest: text, sql_mode, is_in_versioned_comment: false, follows_dot: false }
    }

    /// Takes the next token if it passes the test.
    pub fn take_if(&mut self, test: impl FnOnce(&Token<'a>) -> bool) -> Option<Token<'a>> {
        let mut ahead = self.clone();
        let token = ahead.next().filter(test)?;
        *self = ahead;
        Some(token)
    }

    /// Takes the next token if it is one of these keywords.
    pub fn take_any(&mut self, keywords: &[&str]) -> bool {
        self.take_if(|token| token.is_any(keywords)).is_some()
    }

    pub fn take_symbol(&mut self, symbol: char) -> bool {
        self.take_if(|token| *token == Token::Symbol(symbol)).is_some()
    }

    /// Takes a string, and gives its value.
    pub fn take_text(&mut self) -> Option<String> {
        match self.take_if(|token| matches!(token, Token::Text(_)))? {
            Token::Text(quoted) => unescape(quoted, !self.has_mode(NO_BACKSLASH_ESCAPES)),
            _ => None,
        }
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// Takes a token, and gives what stood before it and how it was written.
    pub fn next_spelled(&mut self) -> Option<(&'a str, &'a str)> {
        let before = self.rest;
        self.skip_blanks_and_comments();
        let (gap, start) = before.split_at(before.len() - self.rest.len());
        self.next()?;
        Some((gap, &start[..start.len() - self.rest.len()]))
    }

    pub fn has_mode(&self, mode: u64) -> bool {
        self.sql_mode & mode != 0
    }

    /// What has not been taken, as it was written.
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    fn skip_blanks_and_comments(&mut self) {
        let after = |text: &'a str, end| text.split_once(end).map_or("", |(_, rest)| rest);
        let is_blank = |character: char| character <= ' ';
        loop {
            let rest = self.rest.trim_start_matches(is_blank);
            let is_dashed = |rest: &&str| rest.chars().next().is_none_or(is_blank);
            let own = || rest.strip_prefix("/*M!").filter(|_| self.has_mode(MARIADB));
            self.rest = if let Some(inside) = rest.strip_prefix("/*!").or_else(own) {
                // The server logs a versioned comment that it did not run as a plain one.
                self.is_in_versioned_comment = true;
                &inside[version_bytes(inside, self.has_mode(MARIADB))..]
            } else if let Some(inside) = rest.strip_prefix("/*") {
                after(inside, "*/")
            } else if let Some(rest) =
                rest.strip_prefix("*/").filter(|_| self.is_in_versioned_comment)
            {
                self.is_in_versioned_comment = false;
                rest
            } else if let Some(line) =
                rest.strip_prefix('#').or(rest.strip_prefix("--").filter(is_dashed))
            {
                after(line, "\n")
            } else {
                self.rest = rest;
                return;
            };
        }
    }

    /// Takes what lies between two quotes, in which a doubled quote stands for one.
    fn quoted(&mut self, quote: u8, has_escapes: bool) -> &'a str {
        let (text, mut end) = (&self.rest[1..], 0);
        while let Some(&byte) = text.as_bytes().get(end) {
            let is_doubled = text.as_bytes().get(end + 1) == Some(&byte);
            match byte {
                b'\\' if has_escapes => end += 2,
                _ if byte == quote && is_doubled => end += 2,
                _ if byte == quote => break,
                _ => end += 1,
            }
        }
        self.rest = text.get(end + 1..).unwrap_or("");
        text.get(..end).unwrap_or(text)
    }

    fn quoted_name(&mut self, quote: &str) -> Token<'a> {
        let name = self.quoted(quote.as_bytes()[0], false);
        Token::Name(match name.contains(quote) {
            true => name.replace(&quote.repeat(2), quote).into(),
            false => name.into(),
        })
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks_and_comments();
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '\u{80}'..);
        let token = match self.rest.chars().next()? {
            '`' => self.quoted_name("`"),
            '"' if self.sql_mode & ANSI_QUOTES != 0 => self.quoted_name("\""),
            '"' | '\'' => {
                let start = self.rest;
                self.quoted(self.rest.as_bytes()[0], !self.has_mode(NO_BACKSLASH_ESCAPES));
                Token::Text(&start[..start.len() - self.rest.len()])
            }
            first if is_in_word(first) => {
                let end = self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len());
                let word;
                (word, self.rest) = self.rest.split_at(end);
                if self.follows_dot { Token::Name(word.into()) } else { Token::Word(word) }
            }
            symbol => {
                self.rest = &self.rest[1..];
                Token::Symbol(symbol)
            }
        };
        // In `DEFAULT 1. RENAME`, the dot is part of a number.
        self.follows_dot = token == Token::Symbol('.') && self.rest.starts_with(is_in_word);
        Some(token)
    }
}

/// The value of a string that has its quotes around it.
pub(crate) fn unescape(quoted: &str, has_escapes: bool) -> Option<String> {
    let quote = quoted.chars().next().filter(|quote| matches!(quote, '\'' | '"'))?;
    let (mut characters, mut text) = (quoted[1..].strip_suffix(quote)?.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '\\' if has_escapes => match characters.next()? {
                '0' => text.push('\0'),
                'b' => text.push('\x08'),
                'n' => text.push('\n'),
                'r' => text.push('\r'),
                't' => text.push('\t'),
                'Z' => text.push('\x1a'),
                wildcard @ ('%' | '_') => text.extend(['\\', wildcard]),
                other => text.push(other),
            },
            _ if character == quote => text.push(characters.next()?),
            other => text.push(other),
        }
    }
    Some(text)
}

/// A version has five digits, or six, which MySQL wants a blank after. Fewer are part of the statement.
fn version_bytes(comment: &str, is_mariadb: bool) -> usize {
    match comment.bytes().take_while(u8::is_ascii_digit).count() {
        0..=4 => 0,
        6 if is_mariadb || comment[6..].starts_with(char::is_whitespace) => 6,
        _ => 5,
    }
}
