//! Takes typed values out of a map of settings, as their declarations say.
//!
//! A bad value is recorded as an error and a dummy is returned, so that one pass finds every error.
//! The dummy is never used, as [`Reader::finish`] then fails.

use super::setting::{Choice, Fallback, Kind, Setting, Spellings, index_of, main_names};
use crate::config::ConfigError;
use crate::config::syntax::Settings;
use crate::config::syntax::pattern::{Pattern, compile_patterns};
use crate::config::syntax::pattern_list::NameFilter;
use crate::config::syntax::providers::{Providers, References};
use crate::model::Secret;

pub(crate) const TOPIC_BYTES_MAX: usize = 249;

/// Whether it is a name of Debezium 1's, which its later versions ignore.
pub(crate) fn is_former_name(key: &str) -> bool {
    let list = key.strip_suffix(".whitelist").or(key.strip_suffix(".blacklist"));
    key == "database.server.name"
        || matches!(list, Some("database" | "schema" | "table" | "column"))
}

#[derive(Default)]
pub(crate) struct Reader {
    /// Those that have not been taken yet, with their references resolved.
    pub entries: Settings,
    references: References,
    /// The main names of the settings that were taken with a value.
    given: Vec<&'static str>,
    /// What `{side}` stands for.
    pub side: &'static str,
    /// What the placeholders of a [`Fallback::Template`] stand for.
    pub placeholders: Vec<(&'static str, String)>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// Warnings that are shown with errors too: a misspelled key is often why one is missing.
    pub unknown_keys: Vec<String>,
}

impl Reader {
    /// For the user's own file, whose references may read any file or variable.
    pub fn new(entries: Settings, errors: Vec<String>) -> Self {
        Self::resolving(entries, errors, &Providers::unrestricted())
    }

    pub fn resolving(entries: Settings, errors: Vec<String>, providers: &Providers) -> Self {
        let mut reader = Self { errors, ..Self::nested(entries) };
        reader.references = References::resolve(&mut reader.entries, providers, &mut reader.errors);
        reader
    }

    /// For entries out of another reader, whose references are resolved and must not be again.
    pub fn nested(entries: Settings) -> Self {
        Self { entries, ..Self::default() }
    }

    pub fn name(&self, setting: &Setting) -> String {
        setting.name.replace("{side}", self.side)
    }

    /// Whether a setting that has been read was given a value.
    pub fn was_given(&self, setting: &Setting) -> bool {
        self.given.contains(&setting.name)
    }

    /// Records an error; `fault` follows the setting's name.
    pub fn reject(&mut self, setting: &Setting, fault: impl AsRef<str>) {
        self.errors.push(format!("{} {}", self.name(setting), fault.as_ref()));
    }

    /// Records the error, if there is one, as [`reject`](Self::reject) does.
    pub fn accept<T>(&mut self, setting: &Setting, result: Result<T, String>) -> Option<T> {
        result.map_err(|fault| self.reject(setting, fault)).ok()
    }

    /// The setting's text or else its default, if it is of the declared kind.
    pub fn optional(&mut self, setting: &Setting) -> Option<String> {
        let text = self.take(setting).or_else(|| self.fallback(setting))?;
        self.accept(setting, check(&setting.kind, &text).map(|()| text))
    }

    pub fn text(&mut self, setting: &Setting) -> String {
        self.optional(setting).unwrap_or_default()
    }

    pub fn secret(&mut self, setting: &Setting) -> Option<Secret> {
        self.optional(setting).map(Secret::new)
    }

    pub fn boolean(&mut self, setting: &Setting) -> bool {
        self.optional_boolean(setting).unwrap_or_default()
    }

    pub fn optional_boolean(&mut self, setting: &Setting) -> Option<bool> {
        self.optional(setting).map(|text| text.eq_ignore_ascii_case("true"))
    }

    /// `T` must hold the declared range.
    pub fn integer<T: TryFrom<i64> + Default>(&mut self, setting: &Setting) -> T {
        let number = self.text(setting).parse::<i64>().ok();
        number.and_then(|number| T::try_from(number).ok()).unwrap_or_default()
    }

    pub fn list(&mut self, setting: &Setting) -> Vec<String> {
        items(&self.text(setting)).map(str::to_owned).collect()
    }

    pub fn patterns(&mut self, setting: &Setting) -> Vec<Pattern> {
        compile_patterns(&self.text(setting)).unwrap_or_default()
    }

    pub fn filter(&mut self, include: &Setting, exclude: &Setting) -> NameFilter {
        let filter = NameFilter {
            include: self.patterns(include).into(),
            exclude: self.patterns(exclude).into(),
        };
        if !filter.include.is_empty() && !filter.exclude.is_empty() {
            self.reject(include, format!("and {} cannot both be set; keep one", exclude.name));
        }
        filter
    }

    pub fn choice<T: Choice>(&mut self, setting: &Setting) -> T {
        self.choices(setting).pop().unwrap_or(T::VALUES[0])
    }

    pub fn choices<T: Choice>(&mut self, setting: &Setting) -> Vec<T> {
        items(&self.text(setting)).filter_map(T::parse).collect()
    }

    /// Takes every entry under `prefix`, and strips it from their keys.
    pub fn family(&mut self, prefix: &str) -> Settings {
        let mut family = Settings::new();
        self.entries.retain(|key, value| {
            let rest = key.strip_prefix(prefix);
            family.extend(rest.map(|rest| (rest.to_owned(), value.trim().to_owned())));
            rest.is_none()
        });
        family
    }

    /// Has `read` read the entries under `prefix` as if they had none. Messages get it back.
    pub fn within<T>(&mut self, prefix: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut own = Self::nested(self.family(prefix));
        let result = read(&mut own);
        self.errors.extend(own.errors.iter().map(|text| format!("{prefix}{text}")));
        self.warnings.extend(own.warnings.iter().map(|text| format!("{prefix}{text}")));
        result
    }

    /// The warnings, if there is no error. Every entry must have been taken by now.
    pub fn finish(mut self) -> Result<Vec<String>, ConfigError> {
        for message in self.errors.iter_mut().chain(&mut self.warnings) {
            self.references.conceal_in(message);
        }
        if !self.errors.is_empty() {
            return Err(ConfigError::new(self.errors, self.unknown_keys));
        }
        self.warnings.append(&mut self.unknown_keys);
        Ok(self.warnings)
    }

    fn take(&mut self, setting: &Setting) -> Option<String> {
        let mut found: Option<(String, String)> = None;
        for name in [setting.name].iter().chain(setting.aliases) {
            let name = name.replace("{side}", self.side);
            let Some(mut value) = self.entries.remove(&name) else { continue };
            self.references.add_main_name(&name, self.name(setting));
            if !matches!(setting.kind, Kind::Secret) {
                value = value.trim().to_owned();
            }
            match &found {
                _ if value.is_empty() => {}
                None => found = Some((name, value)),
                Some((_, first)) if *first == value => {}
                // A column that only the former list withholds must not be sent on a guess.
                Some((first_name, _)) if is_former_name(&name) && !name.starts_with("column.") => {
                    self.warnings.push(format!("{name} has no effect beside {first_name}"))
                }
                Some((first_name, _)) => self.errors.push(format!(
                    "{first_name} and {name} are one setting, and they disagree; remove {name}"
                )),
            }
        }
        self.given.extend(found.is_some().then_some(setting.name));
        found.map(|(_, value)| value)
    }

    fn fallback(&mut self, setting: &Setting) -> Option<String> {
        match setting.default {
            Fallback::Required => {
                self.reject(setting, format!("is required. {}", setting.help));
                None
            }
            Fallback::Unset => None,
            Fallback::Value(value) => Some(value.to_owned()),
            Fallback::Template(template) => {
                let fill = |text: String, (from, to): &(&str, String)| text.replace(from, to);
                Some(self.placeholders.iter().fold(template.to_owned(), fill))
            }
        }
    }
}

/// The fault's text follows the setting's name. It quotes only values of kinds that cannot
/// be secrets.
fn check(kind: &Kind, text: &str) -> Result<(), String> {
    let require = |holds: bool, what: &str| {
        if holds { Ok(()) } else { Err(format!("must be {what}, not {text:?}")) }
    };
    match *kind {
        _ if text.contains('\0') => Err("must not hold a NUL character".into()),
        Kind::Text | Kind::Secret => Ok(()),
        Kind::List if items(text).next().is_none() => Err("must list something".into()),
        Kind::List => Ok(()),
        Kind::Boolean => require(index_of(&[&["true", "false"]], text).is_some(), "true or false"),
        Kind::Integer(least, most) => require(
            text.parse().is_ok_and(|number| (least..=most).contains(&number)),
            &format!("a whole number from {least} to {most}"),
        ),
        Kind::Topic => require(
            text.len() <= TOPIC_BYTES_MAX && text.chars().all(is_topic_character),
            "at most 249 letters, digits, dots, underscores and hyphens",
        ),
        Kind::Patterns => require(!compile_patterns(text)?.is_empty(), "a list of patterns"),
        Kind::OneOf(spellings) => check_choice(spellings, text),
        Kind::AnyOf(spellings) => items(text).try_for_each(|item| check_choice(spellings, item)),
    }
}

pub(crate) fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn check_choice(spellings: Spellings, text: &str) -> Result<(), String> {
    let fault = || format!("does not support {text:?}; use {}", main_names(spellings).join(" or "));
    index_of(spellings, text).map(drop).ok_or_else(fault)
}
