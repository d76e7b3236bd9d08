//! Java's `.properties` syntax.

/// Line ends must already be `\n`. Unlike Java, this drops unescaped spaces after a value, and
/// refuses a lone word, which is more likely part of a secret than a key with no value.
pub(crate) fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    let mut lines = text.lines().map(str::trim_start).zip(1..);
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let (mut line, mut last) = (first.to_owned(), first);
        while ends_in_escape(last) {
            line.pop();
            last = lines.next().map_or("", |(next, _)| next);
            line.push_str(last);
        }
        let (key, value) = split(&line).ok_or_else(|| format!("line {number} is not key=value"))?;
        let pair = unescape(key).zip(unescape(value));
        pairs.push(pair.ok_or(format!(
            "line {number} has a malformed \\u escape; write a backslash as \\\\"
        ))?);
    }
    Ok(pairs)
}

fn ends_in_escape(text: &str) -> bool {
    text.chars().rev().take_while(|&character| character == '\\').count() % 2 == 1
}

fn split(line: &str) -> Option<(&str, &str)> {
    let (end, _) = line.char_indices().find(|&(index, character)| {
        (matches!(character, '=' | ':') || character.is_whitespace())
            && !ends_in_escape(&line[..index])
    })?;
    let (key, rest) = line.split_at(end);
    let rest = Some(rest.trim_start()).filter(|rest| !rest.is_empty())?;
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    let trimmed = value.trim_end();
    Some((key, if ends_in_escape(trimmed) { value } else { trimmed }))
}

fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0C',
                'u' => {
                    let (digits, rest) = characters.as_str().split_at_checked(4)?;
                    units.push(u16::from_str_radix(digits, 16).ok()?);
                    characters = rest.chars();
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_escapes_and_continuations_are_javas() {
        let text =
            "# a \\\n! b\n a = 1 \nb:x=y\nc d\nd\\:e=\\u00e9\\\\\nf=1,\\\n   2\ng=\nh=x\\ \n";
        let expected = [
            ("a", "1"),
            ("b", "x=y"),
            ("c", "d"),
            ("d:e", "é\\"),
            ("f", "1,2"),
            ("g", ""),
            ("h", "x "),
        ];
        assert_eq!(parse(text).unwrap(), expected.map(|(key, value)| (key.into(), value.into())));
    }

    #[test]
    fn a_syntax_error_names_its_line_and_quotes_nothing() {
        assert_eq!(parse("a=1\n\nhunter2\n").unwrap_err(), "line 3 is not key=value");
        assert!(parse("a=C:\\users").unwrap_err().starts_with("line 1 has a malformed"));
    }
}
