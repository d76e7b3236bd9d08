//! The options of Debezium's transforms that hash or convert the values in an envelope.

use jiff::tz::{Offset, TimeZone};

use super::declared::{self, GeometryFormat, PartitionHash};
use crate::config::schema::{Reader, Setting};

/// `PartitionRouting`.
#[derive(Clone, Debug)]
pub(crate) struct Partitioning {
    pub fields: Vec<Vec<String>>,
    pub count: i32,
    pub hash: PartitionHash,
}

impl Partitioning {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let path = |text: &String| text.split('.').map(|name| name.trim().to_owned()).collect();
        Self {
            fields: reader.list(declared::PARTITION_FIELDS).iter().map(path).collect(),
            count: reader.integer(declared::PARTITION_COUNT),
            hash: reader.choice(declared::PARTITION_HASH),
        }
    }
}

/// `TimezoneConverter`.
#[derive(Clone, Debug)]
pub(crate) struct ZoneChange {
    pub zone: TimeZone,
    pub rules: Vec<ZoneRule>,
    /// Whether the rules name all that is converted, rather than what is not.
    pub rules_include: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ZoneRule {
    pub scope: ZoneScope,
    pub name: String,
    pub field: Option<String>,
}

/// What a rule's name is that of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ZoneScope {
    Topic,
    Table,
    Either,
}

impl ZoneChange {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let included = read_rules(reader, declared::ZONE_INCLUDE);
        let excluded = read_rules(reader, declared::ZONE_EXCLUDE);
        let rules_include = !included.is_empty();
        if rules_include && !excluded.is_empty() {
            reader.reject(declared::ZONE_INCLUDE, "and exclude.list cannot both be set; keep one");
        }
        let zone = parse_zone(&reader.optional(declared::ZONE)?).ok_or_else(|| {
            "must be a zone such as Europe/Paris, or an offset such as +05:30".into()
        });
        let rules = if rules_include { included } else { excluded };
        Some(Self { zone: reader.accept(declared::ZONE, zone)?, rules, rules_include })
    }
}

fn parse_zone(text: &str) -> Option<TimeZone> {
    let Some(digits) = text.strip_prefix(['+', '-']) else { return TimeZone::get(text).ok() };
    let number = |part: &str| part.parse::<u8>().ok().filter(|&it| it < 60 && part.len() == 2);
    let [hours, minutes, seconds] = match digits.split(':').map(number).collect::<Vec<_>>()[..] {
        [hours, minutes] => [hours?, minutes?, 0],
        [hours, minutes, seconds] => [hours?, minutes?, seconds?],
        _ => return None,
    }
    .map(i32::from);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let offset = Offset::from_seconds(sign * (hours * 3600 + minutes * 60 + seconds));
    offset.ok().map(TimeZone::fixed)
}

/// As in Debezium, a rule with no scope has that of the one before it.
fn read_rules(reader: &mut Reader, setting: &Setting) -> Vec<ZoneRule> {
    let (mut rules, mut scope) = (Vec::new(), ZoneScope::Either);
    for item in reader.list(setting) {
        let mut parts: Vec<_> = item.split(':').collect();
        if let [first @ ("topic" | "source"), _, ..] = parts[..] {
            scope = if first == "topic" { ZoneScope::Topic } else { ZoneScope::Table };
            parts.remove(0);
        }
        if parts.len() > 2 || parts.contains(&"") {
            let fault = format!("has {item:?}, which is not [source: or topic:]name[:field]");
            reader.reject(setting, fault);
        }
        let field = parts.get(1).map(|&field| field.to_owned());
        rules.push(ZoneRule { scope, name: parts[0].to_owned(), field });
    }
    rules
}

/// `SwapGeometryCoordinates` and `GeometryFormatTransformer`.
#[derive(Clone, Debug)]
pub(crate) enum GeometryEdit {
    /// In the geometries that have one of these SRIDs.
    Swap(Vec<i64>),
    Format(GeometryFormat),
}

impl GeometryEdit {
    pub(super) fn read_swap(reader: &mut Reader) -> Option<Self> {
        let srids: Result<_, _> =
            reader.list(declared::SRIDS).iter().map(|it| it.parse()).collect();
        let srids = srids.map_err(|_| "must be a list of numbers".into());
        reader.accept(declared::SRIDS, srids).map(Self::Swap)
    }
}
