//! The declared settings, as Kafka Connect's REST API describes a plugin's.

use serde::Serialize;

use crate::config::connector::{ConverterClass, declared};
use crate::config::schema::{Choice, Fallback, Kind, SIDES, Setting};
use crate::config::source::{ConnectorClass, PROFILES};

/// A connector class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ConnectorPlugin(ConnectorClass);

#[derive(Serialize)]
pub(crate) struct Definition {
    pub name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    required: bool,
    pub default_value: Option<&'static str>,
    importance: &'static str,
    documentation: &'static str,
    pub group: &'static str,
    width: &'static str,
    display_name: String,
    dependents: [&'static str; 0],
    /// Connect has renamed the first to the second.
    order: usize,
    order_in_group: usize,
    #[serde(skip)]
    pub choices: Vec<&'static str>,
}

impl ConnectorPlugin {
    pub fn all() -> impl Iterator<Item = Self> {
        ConnectorClass::VALUES.iter().copied().map(Self)
    }

    /// Connect also knows a class without its package, and then without `Connector`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim();
        let is_it =
            |known: &&str| [Some(*known), known.strip_suffix("Connector")].contains(&Some(name));
        let index = ConnectorClass::SPELLINGS.iter().position(|names| names.iter().any(is_it))?;
        Some(Self(ConnectorClass::VALUES[index]))
    }

    pub fn class(self) -> &'static str {
        self.0.profile().classes[0]
    }

    pub fn converter_classes() -> impl Iterator<Item = &'static str> {
        ConverterClass::SPELLINGS.iter().map(|names| names[0])
    }

    /// The settings of this class. Those whose keys hold a parameter, such as a mask's length, are left out.
    pub fn definitions(self) -> Vec<Definition> {
        let own = self.0.profile().name;
        let is_of_other_database =
            |group| group != own && PROFILES.iter().any(|it| it.name == group);
        let mut definitions = Vec::new();
        let groups = declared::ALL.chunk_by(|one, next| one.group == next.group);
        for group in groups.filter(|group| !is_of_other_database(group[0].group)) {
            let settings = group.iter().filter(|setting| !setting.name.contains('<'));
            let named = settings.flat_map(|setting| {
                let mut names = SIDES.map(|side| setting.name.replace("{side}", side)).to_vec();
                names.dedup();
                names.into_iter().map(move |name| (name, *setting))
            });
            definitions.extend((1..).zip(named).map(|(order, (name, it))| define(name, it, order)));
        }
        definitions
    }
}

impl Definition {
    /// For a key that has an error and no declaration. Clients name an error by its definition.
    pub fn undeclared(name: String) -> Self {
        let (kind, default) = (Kind::Text, Fallback::Unset);
        define(
            name,
            &Setting { name: "", aliases: &[], kind, default, help: "", group: "Other" },
            1,
        )
    }
}

fn define(name: String, setting: &Setting, order: usize) -> Definition {
    let required = matches!(setting.default, Fallback::Required);
    Definition {
        display_name: name.clone(),
        name,
        kind: match setting.kind {
            Kind::Secret => "PASSWORD",
            Kind::Boolean => "BOOLEAN",
            Kind::Integer(_, most) if most > i64::from(i32::MAX) => "LONG",
            Kind::Integer(..) => "INT",
            Kind::List | Kind::Patterns | Kind::AnyOf(_) => "LIST",
            Kind::Text | Kind::Topic | Kind::OneOf(_) => "STRING",
        },
        required,
        default_value: if let Fallback::Value(text) = setting.default { Some(text) } else { None },
        importance: if required { "HIGH" } else { "MEDIUM" },
        documentation: setting.help,
        group: setting.group,
        width: "MEDIUM",
        dependents: [],
        order,
        order_in_group: order,
        choices: match setting.kind {
            Kind::OneOf(spellings) | Kind::AnyOf(spellings) => {
                spellings.iter().map(|names| names[0]).collect()
            }
            _ => Vec::new(),
        },
    }
}
