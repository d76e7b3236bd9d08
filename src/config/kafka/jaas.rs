//! Reads `sasl.jaas.config`: `some.LoginModule required name="value" ...;`.

use std::collections::BTreeMap;

const CONTROL_FLAGS: &[&str] = &["required", "requisite", "sufficient", "optional"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Module {
    /// PLAIN's or SCRAM's.
    Password,
    OAuthBearer,
    Iam,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Jaas {
    pub module: Module,
    pub options: BTreeMap<String, String>,
}

impl Jaas {
    /// The error's text follows the setting's name, and quotes nothing.
    pub fn parse(text: &str) -> Result<Self, String> {
        const MALFORMED: &str = "must read: MODULE required name=\"value\" ...; where MODULE is \
                                 Kafka's PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule, \
                                 or AWS's IAMLoginModule";
        let words = words(text).ok_or(MALFORMED)?;
        let [class, flag, options @ ..] = words.as_slice() else { return Err(MALFORMED.into()) };
        let module = match class.rsplit('.').next() {
            Some("PlainLoginModule" | "ScramLoginModule") => Module::Password,
            Some("OAuthBearerLoginModule") => Module::OAuthBearer,
            Some("IAMLoginModule") => Module::Iam,
            _ => return Err(MALFORMED.into()),
        };
        let (pairs, odd) = options.as_chunks::<2>();
        let options: BTreeMap<_, _> = pairs.iter().cloned().map(<(_, _)>::from).collect();
        let has_flag = CONTROL_FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag));
        if !has_flag || !odd.is_empty() || options.len() < pairs.len() {
            return Err(MALFORMED.into());
        }
        if module == Module::Password && !options.keys().eq(["password", "username"]) {
            return Err("must have a username and a password, and nothing else".into());
        }
        Ok(Self { module, options })
    }
}

/// Splits at spaces, `=` and `;`, outside quotes. `None` if a quote is left open.
fn words(text: &str) -> Option<Vec<String>> {
    let separates = |c: char| c.is_whitespace() || c == '=' || c == ';';
    let mut words = Vec::new();
    let mut rest = text.chars().peekable();
    while let Some(first) = rest.next() {
        let mut word = String::new();
        if first == '"' || first == '\'' {
            loop {
                match rest.next()? {
                    '\\' => word.push(rest.next()?),
                    c if c == first => break,
                    c => word.push(c),
                }
            }
        } else if separates(first) {
            continue;
        } else {
            word.push(first);
            word.extend(std::iter::from_fn(|| rest.next_if(|&c| !separates(c))));
        }
        words.push(word);
    }
    Some(words)
}
