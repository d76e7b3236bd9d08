//! Java's regular expressions.

use fancy_regex::{Expr, Regex};

use crate::model::{Blocker, TableName};

const ESCAPED_DOT: &str = r"\.";
/// In one list.
const PATTERNS_MAX: usize = 50_000;
/// Far longer than any name. Repeats of what matches nothing escape the limit on backtracking.
const REPEATS_MAX: usize = 65_536;

/// A pattern that must match a whole name, in any case, as Debezium's do.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    source: String,
    /// `None` for a plain name. A list can have thousands, and each regex takes some 30 kB.
    regex: Option<Regex>,
}

impl Pattern {
    /// The error says what is wrong with `source`.
    pub fn new(source: &str) -> Result<Self, String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if source.split(ESCAPED_DOT).flat_map(str::bytes).all(is_plain) {
            return Ok(Self { source: source.to_owned(), regex: None });
        }
        let translated = translate(source);
        // Alone first: `a)|(b` would pass inside the group that anchors it.
        compile(&translated)
            .and_then(|_| compile(&format!(r"(?i)\A(?:{translated})\z")))
            .map(|regex| Self { source: source.to_owned(), regex: Some(regex) })
            .map_err(|error| {
                let hint = if source.starts_with('*') { "; `.*` matches anything" } else { "" };
                format!("`{source}` is not a regular expression ({error}){hint}")
            })
    }

    pub fn matches(&self, table: &TableName) -> bool {
        self.matches_text(&table.to_string())
    }

    /// As it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// In lower case, if it has no special character but dots.
    pub fn plain_name(&self) -> Option<String> {
        self.regex.is_none().then(|| self.source.replace(ESCAPED_DOT, ".").to_ascii_lowercase())
    }

    /// `None` if the regex engine gives up.
    fn decide(&self, text: &str) -> Option<bool> {
        if let Some(regex) = &self.regex {
            return regex.is_match(text).ok();
        }
        let (mut pattern, mut text) = (self.source.chars(), text.chars());
        loop {
            let is_same = match (pattern.next(), text.next()) {
                (Some('\\'), Some(found)) => pattern.next() == Some(found),
                (Some('.'), Some(found)) => found != '\n',
                (Some(wanted), Some(found)) => wanted.eq_ignore_ascii_case(&found),
                (wanted, found) => return Some(wanted == found),
            };
            if !is_same {
                return Some(false);
            }
        }
    }

    /// False if the regex engine gives up, which is safe for a pattern that lets data through.
    pub fn matches_text(&self, text: &str) -> bool {
        self.decide(text).unwrap_or(false)
    }

    /// True if the regex engine gives up, which is safe for a pattern that holds data back.
    pub fn may_match(&self, text: &str) -> bool {
        self.decide(text).unwrap_or(true)
    }

    /// The reason to hold a table back, if the regex engine gives up on `text`.
    pub fn undecided(&self, text: &str) -> Option<Blocker> {
        self.decide(text).is_none().then(|| {
            Blocker::new(
                format!(
                    "the pattern `{}` backtracks too much to be matched with {text}",
                    self.source
                ),
                "write it without nested repeats, look-arounds and back-references",
            )
        })
    }
}

pub(crate) fn compile(translated: &str) -> Result<Regex, String> {
    let tree = Expr::parse_tree(translated).map_err(|error| error.to_string())?;
    if least_repeats(&tree.expr) > REPEATS_MAX {
        return Err(format!("it repeats something over {REPEATS_MAX} times"));
    }
    Regex::new(translated).map_err(|error| error.to_string())
}

fn least_repeats(expr: &Expr) -> usize {
    let own = if let Expr::Repeat { lo, .. } = *expr { lo.max(1) } else { 1 };
    own.saturating_mul(expr.children_iter().map(least_repeats).max().unwrap_or(1))
}

/// Rewrites what Java's syntax means differently.
pub(crate) fn translate(java: &str) -> String {
    let mut rust = String::new();
    let mut rest = java;
    while let Some((before, escape)) = rest.split_once('\\') {
        rust.push_str(before);
        let mut characters = escape.chars();
        let Some(escaped) = characters.next() else { return rust + "\\" };
        rest = characters.as_str();
        match escaped {
            'Q' => {
                let quoted;
                (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
                rust.extend(quoted.chars().map(literal));
            }
            // Java's classes are ASCII, and Rust's are Unicode.
            'd' | 'D' => rust.push_str(&ascii_class("digit", escaped)),
            's' | 'S' => rust.push_str(&ascii_class("space", escaped)),
            'w' | 'W' => rust.push_str(&ascii_class("word", escaped)),
            'h' => rust.push_str(r"[\t\p{Zs}]"),
            'p' | 'P' if posix_class(rest).is_some() => {
                let (class, after) = posix_class(rest).unwrap_or_default();
                rust.push_str(&ascii_class(&class.to_ascii_lowercase(), escaped));
                rest = after;
            }
            _ if escaped.is_ascii_alphanumeric() => rust.extend(['\\', escaped]),
            _ => rust.push_str(&literal(escaped)),
        }
    }
    rust + rest
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// An upper-case `escape` negates the class.
fn ascii_class(name: &str, escape: char) -> String {
    format!("[{}[:{name}:]]", if escape.is_ascii_uppercase() { "^" } else { "" })
}

fn posix_class(text: &str) -> Option<(&str, &str)> {
    const NAMES: &str =
        "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";
    let text = text.strip_prefix('{')?;
    NAMES.split(' ').find_map(|name| Some((name, text.strip_prefix(name)?.strip_prefix('}')?)))
}

/// Compiles a list. The error's text follows the setting's name.
pub(crate) fn compile_patterns(list: &str) -> Result<Vec<Pattern>, String> {
    let sources = split_patterns(list);
    if sources.len() > PATTERNS_MAX {
        return Err(format!("has over {PATTERNS_MAX} patterns; let one pattern match many names"));
    }
    let compiled: Result<_, _> = sources.iter().map(|source| Pattern::new(source)).collect();
    compiled.map_err(|fault| format!("cannot be used: {fault}"))
}

/// Splits at commas, except `\,` and those inside brackets, where no pattern could end.
pub(crate) fn split_patterns(list: &str) -> Vec<String> {
    let mut sources = Vec::new();
    let mut source = String::new();
    let mut depth = 0_usize;
    let mut characters = list.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next() {
                Some(',') => source.push(','),
                escaped => source.extend(['\\'].into_iter().chain(escaped)),
            },
            ',' if depth == 0 => sources.push(std::mem::take(&mut source)),
            _ => source.push(character),
        }
        match character {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    sources.push(source);
    let trimmed = sources.iter().map(|source| source.trim());
    trimmed.filter(|source| !source.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_java() {
        for (source, matching, other) in [
            ("public.orders", "PUBLIC.Orders", "public.orders_old"),
            ("a|b", "b", "ab"),
            (r"\Qa.b$\E\d+", "a.b$12", "axb$12"),
            (r"[\w-]+", "a_b-1", "é"),
            (r"\p{Alpha}+\P{Digit}", "ab_", "ab1"),
            (r"public\.(?!tmp_).*", "public.t", "public.tmp_t"),
            (r"a\<b\ c", "a<b c", "ab c"),
            (r"a++b", "aab", "aa"),
        ] {
            let pattern = Pattern::new(source).unwrap();
            assert!(pattern.matches_text(matching) && !pattern.matches_text(other), "{source}");
        }
    }

    #[test]
    fn a_plain_name_matches_what_its_regex_would() {
        let texts = ["", "a", "a.b", "A.B", "axb", "aéb", "a\nb", "a\\b", "a.b-_1", "a..b", "b"];
        for source in ["", "A", "a.b", r"a\.b", r"a\..b", "a.b-_1", "..."] {
            let [plain, regex] =
                [source, &format!("(?:{source})")].map(|it| Pattern::new(it).unwrap());
            assert!(plain.plain_name().is_some() && regex.plain_name().is_none());
            for text in texts {
                assert_eq!(plain.matches_text(text), regex.matches_text(text), "{source} {text}");
            }
        }
    }

    #[test]
    fn a_malformed_pattern_is_refused() {
        for source in ["a)|(b", "*", "[a", "a\\"] {
            assert!(Pattern::new(source).is_err(), "{source}");
        }
    }

    #[test]
    fn a_list_is_split_only_between_patterns() {
        let sources = split_patterns(r" a\.b ,c{1,2},, d{1\,2},e\[,[,f]");
        assert_eq!(sources, [r"a\.b", "c{1,2}", "d{1,2}", r"e\[", "[,f]"]);
    }
}
