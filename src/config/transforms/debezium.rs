//! The options of Debezium's transforms.

use super::declared::{
    self, DeleteMode, EmptyArrays, InvalidOperation, MissingField, NameAdjustment, Nulls,
    OlderDeleteMode,
};
use super::{read_pattern, read_possibly_empty, read_rewrite};
use crate::config::schema::{Reader, Setting};
use crate::config::syntax::rewrite::Rewrite;

/// `ExtractNewRecordState`.
#[derive(Clone, Debug)]
pub(crate) struct Unwrap {
    pub deletes: Deletes,
    pub keeps_tombstones: bool,
    pub fields: Vec<AddedField>,
    pub headers: Vec<AddedField>,
    pub topic_column: Option<String>,
    pub dropping: Option<FieldDropping>,
}

#[derive(Clone, Debug)]
pub(crate) struct FieldDropping {
    /// The header that lists the fields.
    pub header: String,
    pub from_key: bool,
    pub only_optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deletes {
    Dropped,
    /// A null that still has the row's schema.
    NullRow,
    Tombstone,
    /// The old row, with `__deleted`.
    OldRow,
}

#[derive(Clone, Debug)]
pub(crate) struct AddedField {
    /// The struct in the envelope, if the setting names one.
    pub parent: Option<String>,
    pub field: String,
    pub name: String,
}

impl Unwrap {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let older_mode = reader.choices(declared::OLDER_DELETE_MODE).pop();
        let drop_tombstones = reader.optional(declared::DROP_TOMBSTONES);
        let has_older = older_mode.is_some() || drop_tombstones.is_some();
        let (deletes, keeps_tombstones) = match reader.choices(declared::DELETE_MODE).pop() {
            None if has_older => {
                reader.warnings.push(
                    "delete.tombstone.handling.mode is not set, so delete.handling.mode and \
                     drop.tombstones apply, which Debezium 3.7 ignores"
                        .into(),
                );
                let deletes = match older_mode {
                    None | Some(OlderDeleteMode::Drop) => Deletes::Dropped,
                    Some(OlderDeleteMode::Rewrite) => Deletes::OldRow,
                    Some(OlderDeleteMode::None) => Deletes::NullRow,
                };
                (deletes, drop_tombstones.is_some_and(|text| text.eq_ignore_ascii_case("false")))
            }
            None | Some(DeleteMode::Tombstone) => (Deletes::NullRow, false),
            Some(DeleteMode::Drop) => (Deletes::Dropped, false),
            Some(DeleteMode::Rewrite) => (Deletes::OldRow, false),
            Some(DeleteMode::RewriteWithTombstone) => (Deletes::OldRow, true),
            Some(DeleteMode::DeleteToTombstone) => (Deletes::Tombstone, false),
        };
        let from_key = reader.boolean(declared::DROP_FROM_KEY);
        let only_optional = reader.boolean(declared::DROP_ONLY_OPTIONAL);
        let header = reader.optional(declared::DROP_HEADER);
        Self {
            dropping: header.map(|header| FieldDropping { header, from_key, only_optional }),
            deletes,
            keeps_tombstones,
            fields: read_added(reader, declared::ADD_FIELDS, declared::FIELD_PREFIX),
            headers: read_added(reader, declared::ADD_HEADERS, declared::HEADER_PREFIX),
            topic_column: reader.optional(declared::TOPIC_COLUMN),
        }
    }
}

fn read_added(reader: &mut Reader, list: &Setting, prefix: &Setting) -> Vec<AddedField> {
    let prefix = read_possibly_empty(reader, prefix).unwrap_or_default();
    let items = reader.list(list);
    let parse = |item: &String| {
        let (path, alias) = item.split_once(':').unzip();
        let path = path.unwrap_or(item).trim();
        let (parent, field) = path.split_once('.').unzip();
        if field.is_some_and(|field| field.contains('.')) || alias == Some("") {
            reader.reject(list, format!("has {item:?}, which is not [struct.]field[:name]"));
        }
        let name = alias.map_or_else(|| path.replace('.', "_"), |alias| alias.trim().to_owned());
        AddedField {
            parent: parent.map(str::to_owned),
            field: field.unwrap_or(path).to_owned(),
            name: format!("{prefix}{name}"),
        }
    };
    items.iter().map(parse).collect()
}

/// `ByLogicalTableRouter`.
#[derive(Clone, Debug)]
pub(crate) struct MergeTables {
    pub topic: Rewrite,
    /// The field that is added to keys.
    pub key_field: Option<String>,
    /// Makes that field's value from the old topic.
    pub key_value: Option<Rewrite>,
    pub schema_names: NameAdjustment,
}

impl MergeTables {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let pattern = read_pattern(reader, declared::KEY_REGEX);
        let replacement = reader.optional(declared::KEY_REPLACEMENT);
        let key_value = pattern.and_then(|pattern| {
            let text = replacement.ok_or_else(|| "is required with key.field.regex".to_owned());
            reader.accept(declared::KEY_REPLACEMENT, text.and_then(|it| Rewrite::new(pattern, &it)))
        });
        let key_field = reader.text(declared::KEY_FIELD);
        Some(Self {
            key_field: reader.boolean(declared::UNIQUE_KEYS).then_some(key_field),
            key_value,
            schema_names: reader.choice(declared::SCHEMA_NAMES),
            topic: read_rewrite(reader, declared::TOPIC_REGEX, declared::TOPIC_REPLACEMENT)?,
        })
    }
}

/// `EventRouter`. The texts are names of columns.
#[derive(Clone, Debug)]
pub(crate) struct Outbox {
    pub id: String,
    pub key: String,
    pub payload: String,
    pub version: Option<String>,
    pub timestamp: Option<String>,
    pub route: String,
    pub topic: Rewrite,
    pub placements: Vec<Placement>,
    pub ignores_missing: bool,
    pub on_update: InvalidOperation,
    pub expansion: Option<Expansion>,
    pub empty_is_tombstone: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub column: String,
    pub place: Place,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Header,
    /// In the value, beside the payload.
    Envelope,
    Partition,
}

/// What a JSON payload's struct keeps of members that have no type to tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expansion {
    pub keeps_nulls: bool,
    pub keeps_empty_arrays: bool,
}

impl Outbox {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let expansion = Expansion {
            keeps_nulls: reader.choice::<Nulls>(declared::NULLS) == Nulls::OptionalBytes,
            keeps_empty_arrays: reader.choice::<EmptyArrays>(declared::EMPTY_ARRAYS)
                == EmptyArrays::OptionalString,
        };
        let items = reader.list(declared::PLACEMENT);
        let placements = items.iter().filter_map(|item| {
            let placement = Placement::parse(item);
            if placement.is_none() {
                let fault = format!(
                    "has {item:?}, which is not column:header[:name], column:envelope[:name] or column:partition"
                );
                reader.reject(declared::PLACEMENT, fault);
            }
            placement
        });
        Some(Self {
            placements: placements.collect(),
            id: reader.text(declared::EVENT_ID),
            key: reader.text(declared::EVENT_KEY),
            payload: reader.text(declared::EVENT_PAYLOAD),
            version: reader.optional(declared::EVENT_VERSION),
            timestamp: reader.optional(declared::EVENT_TIMESTAMP),
            route: reader.text(declared::ROUTE_COLUMN),
            ignores_missing: reader.choice::<MissingField>(declared::MISSING)
                == MissingField::Ignore,
            on_update: reader.choice(declared::INVALID_OPERATION),
            expansion: reader.boolean(declared::EXPAND).then_some(expansion),
            empty_is_tombstone: reader.boolean(declared::EMPTY_IS_TOMBSTONE),
            topic: read_rewrite(reader, declared::ROUTE_REGEX, declared::ROUTE_REPLACEMENT)?,
        })
    }
}

impl Placement {
    fn parse(item: &str) -> Option<Self> {
        let (column, place, name) = match item.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [column, place] => (column, place, column),
            [column, place, name] => (column, place, name),
            _ => return None,
        };
        let place = match place.to_ascii_lowercase().as_str() {
            "header" => Place::Header,
            "envelope" => Place::Envelope,
            "partition" => Place::Partition,
            _ => return None,
        };
        (!name.is_empty()).then(|| Self { column: column.to_owned(), place, name: name.to_owned() })
    }
}
