//! Kafka Connect's `topic.creation.*` settings: how new data topics are made.

use std::collections::BTreeMap;

use fancy_regex::Regex;

use crate::config::schema::{Reader, items};
use crate::config::syntax::Settings;

const PREFIX: &str = "topic.creation.";
const DEFAULT_GROUP: &str = "default";

/// What a new topic is created with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TopicSettings {
    /// -1 takes the broker's default.
    pub partitions: i32,
    /// -1 takes the broker's default.
    pub replication_factor: i32,
    /// Topic-level settings, which the broker checks.
    pub configs: BTreeMap<String, String>,
    /// Those of `configs` that the user did not ask for and that a cluster may refuse, in groups
    /// that are left out together.
    pub dispensable: Vec<Vec<&'static str>>,
}

impl Default for TopicSettings {
    fn default() -> Self {
        Self {
            partitions: -1,
            replication_factor: -1,
            configs: BTreeMap::new(),
            dispensable: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TopicCreation {
    /// In the order of `topic.creation.groups`.
    groups: Vec<Group>,
    default: TopicSettings,
}

#[derive(Clone, Debug, Default)]
struct Group {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    settings: TopicSettings,
}

impl TopicCreation {
    pub fn read(reader: &mut Reader) -> Self {
        let entries = &reader.family(PREFIX);
        let listed = entries.get("groups").map_or("", String::as_str);
        let names: Vec<_> = items(listed).filter(|&name| name != DEFAULT_GROUP).collect();
        for key in entries.keys().filter(|&key| key != "groups") {
            let mut groups = names.iter().chain([&DEFAULT_GROUP]);
            if ["enable", "default.include", "default.exclude"].contains(&key.as_str()) {
                reader.warnings.push(format!("{PREFIX}{key} has no effect"));
            } else if !groups.any(|group| setting_of(group, key).is_some()) {
                reader.warnings.push(format!(
                    "{PREFIX}{key} has no effect, as its group is not in {PREFIX}groups"
                ));
            }
        }
        let default =
            Group::parse(DEFAULT_GROUP, entries, TopicSettings::default(), reader).settings;
        let parse = |name: &&str| {
            let group = Group::parse(name, entries, default.clone(), reader);
            if entries.get(&format!("{name}.include")).is_none_or(|text| items(text).count() == 0) {
                let warning = format!("{PREFIX}{name}.include is not set, so it matches no topic");
                reader.warnings.push(warning);
            }
            group
        };
        Self { groups: names.iter().map(parse).collect(), default }
    }

    /// The settings of the first group that takes `topic`, or else of the default group.
    pub fn settings_for(&self, topic: &str) -> &TopicSettings {
        let any = |patterns: &[Regex]| patterns.iter().any(|p| p.is_match(topic).unwrap_or(false));
        let group = self.groups.iter().find(|group| any(&group.include) && !any(&group.exclude));
        group.map_or(&self.default, |group| &group.settings)
    }

    /// The default group's, which rowferry's own topics share.
    pub fn replication_factor(&self) -> i32 {
        self.default.replication_factor
    }
}

impl Group {
    fn parse(name: &str, entries: &Settings, base: TopicSettings, reader: &mut Reader) -> Self {
        let mut group = Self { settings: base, ..Self::default() };
        for (key, value) in entries {
            let Some(setting) = setting_of(name, key) else { continue };
            let (value, settings) = (value.trim(), &mut group.settings);
            let outcome = match setting {
                "include" => patterns(value).map(|include| group.include = include),
                "exclude" => patterns(value).map(|exclude| group.exclude = exclude),
                "partitions" => count(value, 100_000).map(|count| settings.partitions = count),
                "replication.factor" => {
                    count(value, 10_000).map(|count| settings.replication_factor = count)
                }
                _ => {
                    settings.configs.insert(setting.to_owned(), value.to_owned());
                    Ok(())
                }
            };
            reader.errors.extend(outcome.err().map(|problem| format!("{PREFIX}{key} {problem}")));
        }
        group
    }
}

fn setting_of<'a>(group: &str, key: &'a str) -> Option<&'a str> {
    key.strip_prefix(group)?.strip_prefix('.')
}

/// Each pattern must match a topic's whole name.
fn patterns(text: &str) -> Result<Vec<Regex>, String> {
    let compile = |pattern| {
        Regex::new(&format!("^(?:{pattern})$"))
            .map_err(|_| format!("has `{pattern}`, which is not a regular expression"))
    };
    items(text).map(compile).collect()
}

fn count(text: &str, most: i32) -> Result<i32, String> {
    let count = text.parse().ok().filter(|count| *count == -1 || (1..=most).contains(count));
    count.ok_or_else(|| format!("must be from 1 to {most}, or -1 for the broker's default"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pairs: &[(&str, &str)]) -> (TopicCreation, Vec<String>, Vec<String>) {
        let entries = pairs.iter().map(|&(key, value)| (format!("{PREFIX}{key}"), value.into()));
        let mut reader = Reader::nested(entries.collect());
        (TopicCreation::read(&mut reader), reader.errors, reader.warnings)
    }

    #[test]
    fn the_first_matching_group_wins_and_inherits_from_the_default() {
        let (creation, errors, warnings) = parse(&[
            ("default.partitions", "3"),
            ("default.cleanup.policy", "compact"),
            ("groups", "wide, all"),
            ("wide.include", r"shop\..*"),
            ("wide.exclude", r"shop\.small"),
            ("wide.partitions", "12"),
            ("all.include", "shop.*,other"),
            ("all.cleanup.policy", "delete"),
        ]);
        assert_eq!((errors, warnings), (vec![], vec![]));
        let of = |topic| {
            let settings = creation.settings_for(topic);
            (settings.partitions, settings.configs["cleanup.policy"].as_str())
        };
        assert_eq!(of("shop.orders"), (12, "compact"));
        assert_eq!(of("shop.small"), (3, "delete"));
        assert_eq!(of("another"), (3, "compact"));
        assert_eq!(creation.replication_factor(), -1);
    }

    #[test]
    fn every_bad_value_is_listed_and_an_unlisted_group_warns() {
        let (_, errors, warnings) = parse(&[
            ("default.partitions", "0"),
            ("groups", "a"),
            ("a.include", "("),
            ("b.partitions", "2"),
        ]);
        assert!(errors[0].starts_with("topic.creation.default.partitions must be"));
        assert!(errors[1].starts_with("topic.creation.a.include has `(`"));
        assert!(matches!(&warnings[..], [only] if only.starts_with("topic.creation.b.partitions")));
    }
}
