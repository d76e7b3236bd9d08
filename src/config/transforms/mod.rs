//! The chain of transforms, and their predicates.

mod date_format;
mod debezium;
pub(super) mod declared;
mod fields;
mod headers;
mod script;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;

pub(crate) use date_format::{DateFormat, DatePart};
pub(crate) use debezium::*;
pub(crate) use declared::{
    CastType, GeometryFormat, InvalidOperation, Language, NameAdjustment, NullHandling,
    PartitionHash, TimeTarget, UnixPrecision,
};
pub(crate) use fields::*;
pub(crate) use headers::*;
pub(crate) use script::*;
pub(crate) use values::*;

use super::schema::{Reader, Setting};
use super::syntax::rewrite::{ExactPattern, Rewrite};
use super::syntax::spelling::distance;

const CONNECT: &str = "org.apache.kafka.connect.transforms.";
/// Reading each alias takes a pass over all settings.
const ALIASES_MAX: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Transform {
    pub alias: String,
    pub action: Action,
    pub predicate: Option<Predicate>,
    pub negate: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Unwrap(Unwrap),
    Route(Rewrite),
    MergeTables(Box<MergeTables>),
    Outbox(Box<Outbox>),
    ValueToKey(Vec<FieldPath>),
    EditKey(Edit),
    EditValue(Edit),
    Filter,
    RouteByTime {
        topic: String,
        format: DateFormat,
    },
    InsertHeader(FixedHeader),
    DropHeaders(Vec<String>),
    KeyToHeaders(Transfer),
    ValueToHeaders(Transfer),
    HeadersToValue(Transfer),
    ListChanges(ChangeHeaders),
    FilterByScript(Box<Script>),
    RouteByScript(Box<Script>),
    Partition(Partitioning),
    ConvertZone(ZoneChange),
    EditGeometries(GeometryEdit),
    VectorsToJson,
    DescribeColumns,
    DecodeMessage(Expansion),
    ReadsToInserts,
    /// With the kinds to remove.
    FilterSchemaChanges(Vec<String>),
    /// It only reports to another system, and leaves records as they are.
    Nothing,
}

#[derive(Clone, Debug)]
pub(crate) enum Predicate {
    Topic(ExactPattern),
    Header(String),
    Tombstone,
}

/// The two settings list the aliases of the transforms and of the predicates.
pub(super) fn read_transforms(
    reader: &mut Reader,
    transform_list: &Setting,
    predicate_list: &Setting,
) -> Vec<Transform> {
    let mut predicates = HashMap::new();
    for alias in read_aliases(reader, predicate_list) {
        let predicate = within(reader, &format!("predicates.{alias}."), read_predicate);
        predicates.insert(alias, predicate);
    }
    let aliases = read_aliases(reader, transform_list);
    let read_one = |alias: String| {
        within(reader, &format!("transforms.{alias}."), |reader| {
            let predicate = reader.optional(declared::PREDICATE).and_then(|name| {
                if !predicates.contains_key(&name) {
                    reader.reject(declared::PREDICATE, "must be listed in predicates");
                }
                predicates.get(&name)?.clone()
            });
            let negate = reader.boolean(declared::NEGATE);
            Some(Transform { alias, action: read_action(reader)?, predicate, negate })
        })
    };
    aliases.into_iter().filter_map(read_one).collect()
}

fn read_aliases(reader: &mut Reader, setting: &Setting) -> Vec<String> {
    let aliases = reader.list(setting);
    if aliases.len() > ALIASES_MAX {
        reader.reject(setting, format!("lists over {ALIASES_MAX} aliases; remove some"));
        return Vec::new();
    }
    aliases
}

/// Reads the options under `prefix`, and reports those that `read` leaves.
fn within<T>(reader: &mut Reader, prefix: &str, read: impl FnOnce(&mut Reader) -> T) -> T {
    reader.within(prefix, |own| {
        let result = read(own);
        report_unknown_options(own);
        result
    })
}

fn report_unknown_options(own: &mut Reader) {
    for (key, value) in own.family("") {
        let known = declared::TRANSFORM_OPTIONS.iter();
        let mut near = known.filter(|it| distance(&key, it.name, 1) == Some(1));
        match near.next() {
            // Null is never replaced.
            _ if key == "replace.null.with.default" && value.eq_ignore_ascii_case("false") => {}
            Some(near) if [declared::INCLUDE.name, declared::EXCLUDE.name].contains(&near.name) => {
                own.errors.push(format!(
                    "{key} is unknown, so its fields would be sent; did you mean {}?",
                    near.name
                ));
            }
            Some(near) => {
                own.warnings.push(format!("{key} is ignored; did you mean {}?", near.name))
            }
            None => own.warnings.push(format!("{key} has no effect")),
        }
    }
}

/// Here and below, `None` comes with an error in the reader.
fn read_action(reader: &mut Reader) -> Option<Action> {
    let class = reader.optional(declared::TYPE)?;
    let is_known_package = class.starts_with(CONNECT) || class.starts_with("io.debezium.");
    let name = class.rsplit_once('.').filter(|_| is_known_package).map_or(&*class, |it| it.1);
    let to_headers = [declared::SOURCE_FIELDS, declared::TARGET_HEADERS, declared::TO_HEADER_MODE];
    let to_value = [declared::TARGET_FIELDS, declared::SOURCE_HEADERS, declared::TO_VALUE_MODE];
    let action = match name.split_once('$').unwrap_or((name, "")) {
        ("ExtractNewRecordState" | "UnwrapFromEnvelope", "") => {
            Action::Unwrap(Unwrap::read(reader))
        }
        ("RegexRouter", "") => {
            Action::Route(read_rewrite(reader, declared::REGEX, declared::REPLACEMENT)?)
        }
        ("ByLogicalTableRouter" | "ToLogicalTopicRouter", "") => {
            Action::MergeTables(Box::new(MergeTables::read(reader)?))
        }
        ("EventRouter", "") => Action::Outbox(Box::new(Outbox::read(reader)?)),
        ("ValueToKey", "") => Action::ValueToKey(read_key_fields(reader)),
        ("Filter", "") if class.starts_with(CONNECT) => Action::Filter,
        ("Filter", "") if is_known_package => {
            Action::FilterByScript(Script::read(reader, declared::CONDITION)?)
        }
        ("ContentBasedRouter", "") => {
            Action::RouteByScript(Script::read(reader, declared::TOPIC_EXPRESSION)?)
        }
        ("TimestampRouter", "") => {
            let topic = reader.text(declared::TOPIC_FORMAT);
            let format = DateFormat::parse(&reader.text(declared::TOPIC_TIME_FORMAT));
            Action::RouteByTime {
                topic,
                format: reader.accept(declared::TOPIC_TIME_FORMAT, format)?,
            }
        }
        ("InsertHeader", "") => Action::InsertHeader(FixedHeader::read(reader)),
        ("DropHeaders", "") => Action::DropHeaders(reader.list(declared::DROPPED_HEADERS)),
        ("HeaderFrom", "Key") => Action::KeyToHeaders(Transfer::read(reader, to_headers)),
        ("HeaderFrom", "Value") => Action::ValueToHeaders(Transfer::read(reader, to_headers)),
        ("HeaderToValue", "") => Action::HeadersToValue(Transfer::read(reader, to_value)),
        ("ExtractChangedRecordState", "") => Action::ListChanges(ChangeHeaders::read(reader)),
        ("PartitionRouting", "") => Action::Partition(Partitioning::read(reader)),
        ("TimezoneConverter", "") => Action::ConvertZone(ZoneChange::read(reader)?),
        ("SwapGeometryCoordinates", "") => Action::EditGeometries(GeometryEdit::read_swap(reader)?),
        ("GeometryFormatTransformer", "") => {
            Action::EditGeometries(GeometryEdit::Format(reader.choice(declared::GEOMETRY_FORMAT)))
        }
        ("VectorToJsonConverter", "") => Action::VectorsToJson,
        ("ExtractSchemaToNewRecord", "") => Action::DescribeColumns,
        ("DecodeLogicalDecodingMessageContent", "") => Action::DecodeMessage(Expansion {
            keeps_nulls: reader.boolean(declared::KEEP_NULLS),
            keeps_empty_arrays: false,
        }),
        ("ReadToInsertEvent", "") => Action::ReadsToInserts,
        ("SchemaChangeEventFilter", "") => {
            Action::FilterSchemaChanges(reader.list(declared::EXCLUDED_CHANGES))
        }
        ("ActivateTracingSpan" | "OpenLineage", "") => {
            reader.family("tracing.");
            reader.warnings.push(format!(
                "type is {name}, which has no effect: no spans or lineage are reported"
            ));
            Action::Nothing
        }
        (name, "Key") => {
            Action::EditKey(Edit::read(name, reader).or_else(|| refuse(reader, &class))?)
        }
        (name, "Value") => {
            Action::EditValue(Edit::read(name, reader).or_else(|| refuse(reader, &class))?)
        }
        _ => return refuse(reader, &class),
    };
    Some(action)
}

fn read_predicate(reader: &mut Reader) -> Option<Predicate> {
    let class = reader.optional(declared::TYPE)?;
    let name = class.strip_prefix(CONNECT).and_then(|rest| rest.strip_prefix("predicates."));
    match name.unwrap_or(&class) {
        "TopicNameMatches" => read_pattern(reader, declared::PATTERN).map(Predicate::Topic),
        "HasHeaderKey" => reader.optional(declared::HEADER).map(Predicate::Header),
        "RecordIsTombstone" => Some(Predicate::Tombstone),
        _ => refuse(reader, &class),
    }
}

fn refuse<T>(reader: &mut Reader, class: &str) -> Option<T> {
    let reason = match class.rsplit('.').next().unwrap_or_default() {
        "EnforceRecordSize" => {
            "which cuts values with no sign of it; use column.truncate.to.<n>.chars, or see \
             docs/oversize.md"
        }
        "Neo4jCudConverter" => "which rowferry lacks; put it in the sink's connector",
        "TimescaleDb" => {
            "which has no chunks to route, as their rows go to the hypertable's topic; capture the \
             hypertable, and rename its topic with RegexRouter"
        }
        _ => {
            "which is not built in, and rowferry runs no Java; remove it, or use one of the \
             classes in docs/transforms.md"
        }
    };
    reader.reject(declared::TYPE, format!("is {class}, {reason}"));
    None
}

/// For an option where an empty text does not ask for the default.
fn read_possibly_empty(reader: &mut Reader, setting: &Setting) -> Option<String> {
    reader.family(setting.name).remove("").or_else(|| reader.optional(setting))
}

fn read_pattern(reader: &mut Reader, setting: &Setting) -> Option<ExactPattern> {
    let source = reader.optional(setting)?;
    reader.accept(setting, ExactPattern::new(&source))
}

fn read_rewrite(reader: &mut Reader, regex: &Setting, replacement: &Setting) -> Option<Rewrite> {
    let (pattern, text) = (read_pattern(reader, regex), reader.optional(replacement));
    reader.accept(replacement, Rewrite::new(pattern?, &text?))
}
