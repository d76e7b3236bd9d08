//! What the declaration of a setting consists of.

/// One setting. Parsing, validation and the reference page all read this.
#[derive(Debug)]
pub(crate) struct Setting {
    /// `{side}` in it stands for both `key` and `value`.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub default: Fallback,
    pub help: &'static str,
    /// Its section of the reference page, and its group in the REST API.
    pub group: &'static str,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Text,
    /// Never trimmed, and never shown.
    Secret,
    Boolean,
    /// From the first bound to the second, inclusive.
    Integer(i64, i64),
    Topic,
    List,
    Patterns,
    OneOf(Spellings),
    AnyOf(Spellings),
}

/// What applies when a setting is absent or empty.
#[derive(Debug)]
pub(crate) enum Fallback {
    Required,
    Unset,
    Value(&'static str),
    /// A value in which `<name>` and `<topic.prefix>` stand for those settings.
    Template(&'static str),
}

/// For each choice, its name and then its other spellings.
pub(crate) type Spellings = &'static [&'static [&'static str]];

/// An enum that `choices!` declared. The two lists are in the same order.
pub(crate) trait Choice: Copy + 'static {
    const SPELLINGS: Spellings;
    const VALUES: &'static [Self];

    fn parse(text: &str) -> Option<Self> {
        index_of(Self::SPELLINGS, text).map(|index| Self::VALUES[index])
    }
}

/// The choice that `text` spells, in any case.
pub(super) fn index_of(spellings: Spellings, text: &str) -> Option<usize> {
    spellings.iter().position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(text)))
}

pub(crate) fn main_names(spellings: Spellings) -> Vec<&'static str> {
    spellings.iter().map(|names| names[0]).collect()
}

pub(crate) const INT_MAX: i64 = i32::MAX as i64;
pub(crate) const SIDES: [&str; 2] = ["key", "value"];

/// Whether `key` is `name`, in which `{side}` stands for either side and a final `*` for anything.
pub(crate) fn covers(name: &str, key: &str) -> bool {
    SIDES.iter().map(|side| name.replace("{side}", side)).any(|name| match name.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == name,
    })
}

/// Declares enums whose variants are the values that a setting can take.
macro_rules! choices {
    ($($(#[$meta:meta])* $visibility:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $($spelling:literal)|+,)+
    })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $crate::config::schema::Choice for $name {
            const SPELLINGS: $crate::config::schema::Spellings = &[$(&[$($spelling),+]),+];
            const VALUES: &'static [Self] = &[$(Self::$variant),+];
        }
    )+};
}

/// Declares a constant for each setting, and one called `$list` that lists them in order.
macro_rules! settings {
    ($(#[$meta:meta])* $list:ident: $($group:literal {
        $($constant:ident = $name:literal $(| $alias:literal)*: $kind:expr, $default:expr, $help:literal;)+
    })+) => {
        $($(pub(in crate::config) const $constant: &$crate::config::schema::Setting = {
            #[allow(unused_imports)]
            use $crate::config::schema::{Choice as _, Fallback::*, Kind::*, Setting};
            &Setting { name: $name, aliases: &[$($alias),*], kind: $kind, default: $default, help: $help, group: $group }
        };)+)+

        $(#[$meta])*
        pub const $list: &[&$crate::config::schema::Setting] = &[$($($constant),+),+];
    };
}

pub(crate) use {choices, settings};
