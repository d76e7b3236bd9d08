//! Respells an expression of Groovy or JavaScript for the parser of the Common Expression Language
//! (CEL). The three share their grammar for fields, calls and operators. What CEL has no sign for
//! becomes a call of one of the functions here.

use crate::config::transforms::declared::Language;

pub(super) const UNLESS_NULL: &str = "__unless_null";
pub(super) const WHOLE_MATCH: &str = "__whole_match";
pub(super) const PART_MATCH: &str = "__part_match";
/// `a === b` becomes `a == __strictly == b`.
pub(super) const STRICTLY: &str = "__strictly";
/// `!!a` becomes `__truth * a`, as CEL's parser takes it for `a`.
pub(super) const TRUTH: &str = "__truth";
/// The parser recurses for each operator, so this bounds its stack.
const OPERATORS_MAX: usize = 400;

/// The error says what the expression has that it may not.
pub(super) fn to_cel(source: &str, language: Language) -> Result<String, String> {
    let source = source.trim().trim_end_matches(';');
    let mut rest = source.strip_prefix("return ").unwrap_or(source);
    let (mut cel, mut operators) = (String::new(), 0);
    let is_groovy = language == Language::Groovy;
    while let Some(first) = rest.chars().next() {
        let word_bytes = rest.find(|it: char| !it.is_alphanumeric() && it != '_');
        let (word, after_word) = rest.split_at(word_bytes.unwrap_or(rest.len()));
        let starts = |sign: &&str| rest.starts_with(sign);
        if !word.is_empty() {
            if is_octal(word, &cel) {
                return Err(format!("the number {word}, whose leading zero makes it octal"));
            }
            let is_long = is_groovy && first.is_ascii_digit();
            cel += word.strip_suffix(['L', 'l']).filter(|_| is_long).unwrap_or(word);
            rest = after_word;
            continue;
        }
        operators += usize::from(!first.is_whitespace());
        if operators > OPERATORS_MAX {
            return Err(format!("over {OPERATORS_MAX} signs and strings"));
        } else if let '\'' | '"' = first {
            cel += take_string(&mut rest, is_groovy)?;
        } else if let Some(sign) = ["==~", "=~"].into_iter().find(starts).filter(|_| is_groovy) {
            rest = rest[sign.len()..].trim_start();
            let function = if sign == "==~" { WHOLE_MATCH } else { PART_MATCH };
            cel += &format!("== {function}({})", take_pattern(&mut rest)?);
        } else if let Some(sign) = ["===", "!=="].into_iter().find(starts) {
            if is_groovy {
                return Err(format!("{sign}, which in Groovy compares objects and not values"));
            }
            cel += &format!("== {STRICTLY} {} ", &sign[..2]);
            rest = &rest[sign.len()..];
        } else if let Some(after) = strip_negations(rest) {
            let negations = rest[..rest.len() - after.len()].matches('!').count();
            cel += &if negations.is_multiple_of(2) { format!(" {TRUTH} * ") } else { "!".into() };
            rest = after;
        } else if let Some(after) = rest.strip_prefix("?.") {
            cel += &format!(".{UNLESS_NULL}().");
            rest = after;
        } else if let Some(sign) =
            ["?:", "??", "=>", "->", "!in ", "{", ";", "`", "/"].into_iter().find(starts)
        {
            return Err(format!("the sign {}", sign.trim()));
        } else {
            cel.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    Ok(cel)
}

/// The digits of a fraction or an exponent may start with a zero.
fn is_octal(word: &str, before: &str) -> bool {
    let mantissa = before.strip_suffix(['+', '-']).and_then(|it| it.strip_suffix(['e', 'E']));
    matches!(word.as_bytes(), [b'0', b'0'..=b'9', ..])
        && !before.ends_with('.')
        && !mantissa.is_some_and(|it| it.ends_with(|last: char| last.is_ascii_digit()))
}

/// What follows two or more `!` at the start.
fn strip_negations(rest: &str) -> Option<&str> {
    let after_two = rest.strip_prefix('!')?.trim_start().strip_prefix('!')?;
    Some(after_two.trim_start_matches(|it: char| it == '!' || it.is_whitespace()))
}

/// What `rest` has up to the next of its first character, with both.
fn take_quoted<'a>(rest: &mut &'a str) -> Result<&'a str, String> {
    let mut characters = rest.char_indices();
    let quote = characters.next().map(|(_, quote)| quote);
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if Some(character) == quote {
            let quoted;
            (quoted, *rest) = rest.split_at(index + character.len_utf8());
            return Ok(quoted);
        }
    }
    Err("a string that is not closed".into())
}

fn take_string<'a>(rest: &mut &'a str, is_groovy: bool) -> Result<&'a str, String> {
    let quoted = take_quoted(rest)?;
    if is_groovy && quoted.starts_with('"') && quoted.contains('$') {
        return Err("a $ in double quotes, in place of which + joins strings".into());
    }
    Ok(quoted)
}

/// A string, or a pattern between slashes, as a string.
fn take_pattern(rest: &mut &str) -> Result<String, String> {
    match rest.chars().next() {
        Some('\'' | '"') => take_string(rest, true).map(str::to_owned),
        Some('/') => {
            let quoted = take_quoted(rest)?;
            Ok(serde_json::Value::from(&quoted[1..quoted.len() - 1]).to_string())
        }
        _ => Err("a pattern that is not written out".into()),
    }
}
