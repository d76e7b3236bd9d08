//! The patterns of Java's `SimpleDateFormat`.

const LETTERS: &str = "G y Y M L w W d D F E u H k h K a m s S X Z z";
/// The widest that Rust can pad a number.
const WIDTH_MAX: usize = u16::MAX as usize;

#[derive(Clone, Debug)]
pub(crate) struct DateFormat(pub Vec<DatePart>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum DatePart {
    Literal(char),
    /// One of [`LETTERS`], and how often it is repeated.
    Field(char, usize),
}

impl DateFormat {
    /// The error's text follows the setting's name.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let (mut parts, mut quoted) = (Vec::new(), false);
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '\'' if characters.next_if_eq(&'\'').is_some() => {
                    parts.push(DatePart::Literal('\''));
                }
                '\'' => quoted = !quoted,
                _ if quoted || !character.is_ascii_alphabetic() => {
                    parts.push(DatePart::Literal(character));
                }
                _ if LETTERS.contains(character) => {
                    let repeats = std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                    if repeats >= WIDTH_MAX {
                        return Err(format!(
                            "has the letter {character} over {WIDTH_MAX} times in a row"
                        ));
                    }
                    parts.push(DatePart::Field(character, repeats + 1));
                }
                _ => {
                    return Err(format!(
                        "has the letter {character}, which is not supported; quote it, or use {LETTERS}"
                    ));
                }
            }
        }
        if quoted { Err("has a quote that is not closed".into()) } else { Ok(Self(parts)) }
    }
}
