//! Java's `Pattern.matches` and `Matcher.replaceFirst`, as transforms use them on topic names.

use fancy_regex::Regex;

use super::pattern::{self, translate};

/// A replacement can repeat a name, and so a chain of them could multiply it without end.
const RESULT_BYTES_MAX: usize = 1 << 20;

/// A pattern that must match a whole name, in the same case.
#[derive(Clone, Debug)]
pub(crate) struct ExactPattern {
    whole: Regex,
    anywhere: Regex,
}

/// Matching gave up, as the pattern backtracks too much, or its replacement grew too long.
#[derive(Debug)]
pub(crate) struct TooCostly;

impl ExactPattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let translated = translate(source);
        let compile = |text: &str| {
            pattern::compile(text).map_err(|error| format!("is not a regular expression ({error})"))
        };
        let anywhere = compile(&translated)?;
        Ok(Self { whole: compile(&format!(r"\A(?:{translated})\z"))?, anywhere })
    }

    pub fn matches(&self, name: &str) -> Result<bool, TooCostly> {
        self.whole.is_match(name).map_err(|_| TooCostly)
    }
}

/// A pattern, and what a name that matches it becomes.
#[derive(Clone, Debug)]
pub(crate) struct Rewrite {
    pattern: ExactPattern,
    replacement: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Character(char),
    Group(usize),
}

impl Rewrite {
    /// The error follows the name of the replacement's setting.
    pub fn new(pattern: ExactPattern, replacement: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = replacement.chars();
        while let Some(character) = rest.next() {
            parts.push(match character {
                '\\' => Part::Character(rest.next().ok_or("ends in a backslash")?),
                '$' => {
                    let (group, after) = split_group(&pattern.anywhere, rest.as_str())
                        .ok_or("has a $ that does not name one of the pattern's groups")?;
                    rest = after.chars();
                    Part::Group(group)
                }
                _ => Part::Character(character),
            });
        }
        Ok(Self { pattern, replacement: parts })
    }

    /// `None` unless the whole name matches. What is then replaced is the first match, which can
    /// be shorter.
    pub fn apply(&self, name: &str) -> Result<Option<String>, TooCostly> {
        if !self.pattern.matches(name)? {
            return Ok(None);
        }
        let groups = self.pattern.anywhere.captures(name).map_err(|_| TooCostly)?;
        let Some((found, groups)) = groups.and_then(|groups| Some((groups.get(0)?, groups))) else {
            return Ok(None);
        };
        let mut result = name[..found.start()].to_owned();
        for part in &self.replacement {
            match *part {
                Part::Character(character) => result.push(character),
                Part::Group(index) => result.extend(groups.get(index).map(|it| it.as_str())),
            }
            if result.len() > RESULT_BYTES_MAX {
                return Err(TooCostly);
            }
        }
        Ok(Some(result + &name[found.end()..]))
    }
}

/// Reads `{name}`, or as many digits as still give the number of a group.
fn split_group<'a>(regex: &Regex, text: &'a str) -> Option<(usize, &'a str)> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        return Some((regex.capture_names().position(|other| other == Some(name))?, rest));
    }
    let numbers = text.bytes().take_while(u8::is_ascii_digit).scan(0, |group, digit| {
        *group = *group * 10 + usize::from(digit - b'0');
        Some(*group).filter(|&group| group < regex.captures_len())
    });
    numbers.zip(1..).last().map(|(group, length)| (group, &text[length..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewrite(pattern: &str, replacement: &str) -> Result<Rewrite, String> {
        Rewrite::new(ExactPattern::new(pattern)?, replacement)
    }

    #[test]
    fn replacements_mean_what_they_mean_in_java() {
        for (pattern, replacement, expected) in [
            (r"([^.]+)\.(.*)", "$2_$1", Some("b_a")),
            (r"(a)\.b", "$10$0", Some("a0a.b")),
            (r"(?<first>a)(x)?\.b", r"${first}$2\$1", Some("a$1")),
            (r"a|a\.b", "z", Some("z.b")),
            ("a", "z", None),
            (r"A\.B", "z", None),
        ] {
            let result = rewrite(pattern, replacement).unwrap().apply("a.b").unwrap();
            assert_eq!(result.as_deref(), expected, "{pattern}");
        }
    }

    #[test]
    fn a_replacement_that_java_would_throw_on_is_refused() {
        for replacement in ["$2", "${other}", "$", "$x", "a\\"] {
            assert!(rewrite("(a)", replacement).is_err(), "{replacement}");
        }
    }

    #[test]
    fn a_replacement_that_grows_past_its_limit_is_too_costly() {
        let apply = |copies| rewrite(".*", &"$0".repeat(copies)).unwrap().apply(&"a".repeat(1024));
        assert!(apply(1024).is_ok() && apply(1025).is_err());
    }
}
