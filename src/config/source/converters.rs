//! The `converters` that come with Debezium, all of which are for MySQL and MariaDB.

use std::collections::BTreeMap;

use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, tz::TimeZone};

use crate::config::schema::{Reader, items, settings};
use crate::config::syntax::pattern::{Pattern, compile_patterns};

const PACKAGES: [&str; 2] =
    ["io.debezium.connector.binlog.converters.", "io.debezium.connector.mysql.converters."];
const DATETIME: &str = "%Y-%m-%d %H:%M:%S";

settings! {
    CONVERTER_SETTINGS:
    "Records" {
        CONVERTERS = "converters": List, Unset,
            "The aliases of Debezium's own [column converters](mysql-records.md#column-converters), each with its class in `<alias>.type`";
    }
}

#[derive(Clone, Debug)]
pub(crate) enum ColumnConverter {
    TinyIntToBoolean { columns: Selection, checks_length: bool },
    JdbcSink { booleans: Selection, reals: Selection, strings: Selection, has_doubles: bool },
    ZeroDates(ZeroDateFallbacks),
}

/// Columns, by `database.table.column`.
#[derive(Clone, Debug)]
pub(crate) struct Selection(Vec<Pattern>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateType {
    Date,
    DateTime,
    Timestamp,
}

/// A fallback is in its column's text form, and `None` stands for null.
#[derive(Clone, Debug)]
pub(crate) struct ZeroDateFallbacks {
    columns: Selection,
    of_types: Vec<(DateType, Option<String>)>,
    /// Each with the type that its form is for.
    of_columns: BTreeMap<String, Option<(DateType, String)>>,
}

/// One converter's settings. Its alias can be any word, such as `time`, so no other key is taken.
struct Options<'a> {
    reader: &'a mut Reader,
    alias: &'a str,
}

impl ColumnConverter {
    pub(super) fn read_all(reader: &mut Reader) -> Vec<Self> {
        let aliases = reader.list(CONVERTERS);
        aliases.iter().filter_map(|alias| Self::read(&mut Options { reader, alias })).collect()
    }

    fn read(options: &mut Options<'_>) -> Option<Self> {
        let Some(class) = options.take("type") else {
            options.reject("type", "is required, as converters lists that alias");
            return None;
        };
        Some(match PACKAGES.iter().find_map(|package| class.strip_prefix(package)) {
            Some("TinyIntOneToBooleanConverter") => Self::TinyIntToBoolean {
                columns: options.selection("selector", ".*"),
                checks_length: options.is_on("length.checker"),
            },
            Some("JdbcSinkDataTypesConverter") => Self::JdbcSink {
                booleans: options.selection("selector.boolean", ""),
                reals: options.selection("selector.real", ""),
                strings: options.selection("selector.string", ""),
                has_doubles: options.is_on("treat.real.as.double"),
            },
            Some("ZeroDateFallbackConverter") => Self::ZeroDates(ZeroDateFallbacks::read(options)),
            _ => {
                let alias = options.alias;
                let fault = format!(
                    "is {class}, a Java class that rowferry cannot load; remove {alias} from \
                     converters, and see whether time.precision.mode or a transform does its work"
                );
                options.reject("type", &fault);
                return None;
            }
        })
    }
}

impl Selection {
    pub fn has(&self, column: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches_text(column))
    }
}

impl ZeroDateFallbacks {
    fn read(options: &mut Options<'_>) -> Self {
        let targets = options.take("target.types").unwrap_or("date,datetime,timestamp".into());
        let mut of_types = Vec::new();
        for (kind, name, example) in DateType::ALL {
            let option = format!("fallback.{name}");
            let text = options.take(&option).filter(|text| !is_null(text));
            let fallback = text.as_deref().and_then(|text| kind.parse(text));
            if text.is_some() && fallback.is_none() {
                options.reject(&option, &format!("must be NULL, or of the form {example}"));
            }
            if items(&targets).any(|target| target.eq_ignore_ascii_case(name)) {
                of_types.push((kind, fallback));
            }
        }
        let start = format!("{}.column.", options.alias);
        let keys = options.reader.entries.keys();
        let columns = keys.filter_map(|key| key.strip_prefix(&start)?.strip_suffix(".fallback"));
        let mut of_columns = BTreeMap::new();
        for column in Vec::from_iter(columns.map(str::to_owned)) {
            let option = format!("column.{column}.fallback");
            let text = options.take(&option).filter(|text| !is_null(text));
            let fallback = (DateType::ALL.iter())
                .find_map(|&(kind, ..)| Some((kind, kind.parse(text.as_deref()?)?)));
            if text.is_some() && fallback.is_none() {
                let forms = DateType::ALL.map(|(.., example)| example).join(" or ");
                options.reject(&option, &format!("must be NULL, or of the form {forms}"));
            }
            of_columns.insert(column, fallback);
        }
        Self { columns: options.selection("selector", ".*"), of_types, of_columns }
    }

    /// `None` if the column is not converted. The error is an example of the form that it needs.
    pub fn of(&self, column: &str, kind: DateType) -> Option<Result<Option<&str>, &'static str>> {
        let (_, of_type) = self.of_types.iter().find(|it| it.0 == kind)?;
        self.columns.has(column).then(|| match self.of_columns.get(column) {
            None => Ok(of_type.as_deref()),
            Some(None) => Ok(None),
            Some(Some((form, text))) if *form == kind => Ok(Some(text.as_str())),
            Some(Some(_)) => Err(DateType::ALL[kind as usize].2),
        })
    }
}

fn is_null(text: &str) -> bool {
    text.eq_ignore_ascii_case("null")
}

impl DateType {
    /// With the name in settings, and an example of a fallback.
    const ALL: [(Self, &str, &str); 3] = [
        (Self::Date, "date", "1970-01-01"),
        (Self::DateTime, "datetime", "1970-01-01 00:00:00"),
        (Self::Timestamp, "timestamp", "1970-01-01T00:00:00Z"),
    ];

    fn parse(self, text: &str) -> Option<String> {
        let time = match self {
            Self::Date => return Some(Date::strptime("%Y-%m-%d", text).ok()?.to_string()),
            Self::DateTime => DateTime::strptime(DATETIME, text).ok()?,
            Self::Timestamp => TimeZone::UTC.to_datetime(text.parse::<Timestamp>().ok()?),
        };
        Some(time.to_string().replace('T', " "))
    }
}

impl Options<'_> {
    fn take(&mut self, option: &str) -> Option<String> {
        let value = self.reader.entries.remove(&format!("{}.{option}", self.alias))?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn reject(&mut self, option: &str, fault: &str) {
        self.reader.errors.push(format!("{}.{option} {fault}", self.alias));
    }

    fn is_on(&mut self, option: &str) -> bool {
        self.take(option).is_none_or(|value| value.eq_ignore_ascii_case("true"))
    }

    fn selection(&mut self, option: &str, default: &str) -> Selection {
        let patterns = compile_patterns(self.take(option).as_deref().unwrap_or(default));
        Selection(patterns.map_err(|fault| self.reject(option, &fault)).unwrap_or_default())
    }
}
