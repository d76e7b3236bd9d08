//! The options of Connect's transforms that work on fields.

use super::declared::{self, CastType, FieldSyntax, TimeTarget, UnixPrecision};
use super::{DateFormat, read_possibly_empty};
use crate::config::schema::{Choice, Reader, Setting};

/// Names that lead from a struct to a field within it. Never empty.
pub(crate) type FieldPath = Vec<String>;

/// A change to a key or to a value.
#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Extract(FieldPath),
    Replace {
        include: Vec<String>,
        exclude: Vec<String>,
        renames: Vec<(String, String)>,
    },
    Insert(Vec<Insertion>),
    Mask {
        fields: Vec<String>,
        replacement: Option<String>,
    },
    /// No name stands for the whole key or value.
    Cast(Vec<(Option<String>, CastType)>),
    Time(TimeEdit),
    /// With the delimiter.
    Flatten(String),
    Hoist(String),
    Label {
        name: Option<String>,
        version: Option<u32>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Insertion {
    pub name: String,
    pub required: bool,
    pub content: Inserted,
}

#[derive(Clone, Debug)]
pub(crate) enum Inserted {
    Topic,
    Partition,
    Timestamp,
    Text(String),
}

#[derive(Clone, Debug)]
pub(crate) struct TimeEdit {
    pub field: Option<String>,
    pub target: TimeTarget,
    pub format: Option<DateFormat>,
    pub precision: UnixPrecision,
}

impl Edit {
    /// `None` if there is no such class.
    pub(super) fn read(class: &str, reader: &mut Reader) -> Option<Self> {
        Some(match class {
            "ExtractField" => {
                let syntax = reader.choice(declared::EXTRACT_SYNTAX);
                let text = reader.text(declared::EXTRACTED);
                Self::Extract(read_path(reader, declared::EXTRACTED, &text, syntax))
            }
            "ReplaceField" => Self::Replace {
                include: reader.list(declared::INCLUDE),
                exclude: reader.list(declared::EXCLUDE),
                renames: read_items(reader, declared::RENAMES, "old:new", |item| {
                    let (old, new) = item.split_once(':').filter(|(_, new)| !new.is_empty())?;
                    Some((old.trim().to_owned(), new.trim().to_owned()))
                }),
            },
            "InsertField" => Self::Insert(read_insertions(reader)),
            "MaskField" => Self::Mask {
                fields: reader.list(declared::MASKED),
                replacement: reader.optional(declared::MASK),
            },
            "Cast" => Self::Cast(read_casts(reader)),
            "TimestampConverter" => Self::Time(TimeEdit::read(reader)),
            "Flatten" => {
                Self::Flatten(read_possibly_empty(reader, declared::DELIMITER).unwrap_or_default())
            }
            "HoistField" => Self::Hoist(reader.text(declared::HOISTED)),
            "SetSchemaMetadata" => {
                let name = reader.optional(declared::SCHEMA_NAME);
                let version = reader.optional(declared::SCHEMA_VERSION);
                if name.is_none() && version.is_none() && reader.errors.is_empty() {
                    reader.reject(declared::SCHEMA_NAME, "or schema.version is required");
                }
                Self::Label { name, version: version.and_then(|text| text.parse().ok()) }
            }
            _ => return None,
        })
    }
}

pub(super) fn read_key_fields(reader: &mut Reader) -> Vec<FieldPath> {
    let syntax = reader.choice(declared::KEY_SYNTAX);
    let fields = reader.list(declared::KEY_FIELDS);
    fields.iter().map(|text| read_path(reader, declared::KEY_FIELDS, text, syntax)).collect()
}

fn read_path(reader: &mut Reader, setting: &Setting, text: &str, syntax: FieldSyntax) -> FieldPath {
    if syntax == FieldSyntax::Plain {
        return vec![text.to_owned()];
    }
    let (mut path, mut rest) = (Vec::new(), Some(text));
    while let Some(text) = rest {
        let (name, after) = match text.strip_prefix('`') {
            None => text.split_once('.').map_or((text, None), |(name, rest)| (name, Some(rest))),
            Some(quoted) => match (quoted.split_once("`."), quoted.strip_suffix('`')) {
                (Some((name, rest)), _) => (name, Some(rest)),
                (None, Some(name)) => (name, None),
                (None, None) => {
                    reader.reject(setting, "has a backtick that is not closed");
                    (quoted, None)
                }
            },
        };
        path.push(name.to_owned());
        rest = after;
    }
    path
}

fn read_items<T>(
    reader: &mut Reader,
    setting: &Setting,
    form: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Vec<T> {
    let mut parsed = Vec::new();
    for item in reader.list(setting) {
        match parse(&item) {
            Some(item) => parsed.push(item),
            None => reader.reject(setting, format!("has {item:?}, which is not {form}")),
        }
    }
    parsed
}

fn read_casts(reader: &mut Reader) -> Vec<(Option<String>, CastType)> {
    let names: Vec<_> = CastType::SPELLINGS.iter().map(|names| names[0]).collect();
    let form = format!("[field:]type, with {}", names.join(" or "));
    let casts = read_items(reader, declared::SPEC, &form, |item| {
        let (field, name) = item.split_once(':').unzip();
        let name = name.unwrap_or(item).trim();
        let index = names.iter().position(|other| other.eq_ignore_ascii_case(name))?;
        Some((field.map(|field| field.trim().to_owned()), CastType::VALUES[index]))
    });
    if casts.len() > 1 && casts.iter().any(|(field, _)| field.is_none()) {
        reader.reject(declared::SPEC, "must have fields with their types, or one type alone");
    }
    casts
}

fn read_insertions(reader: &mut Reader) -> Vec<Insertion> {
    // Connect's task fails on it too, in any source connector.
    if reader.family("offset.field").values().any(|name| !name.is_empty()) {
        let fault = "offset.field cannot be set, as a record has no offset until it is written";
        reader.errors.push(format!("{fault}; remove it"));
    }
    let text = read_possibly_empty(reader, declared::STATIC_VALUE);
    let mut insertions = Vec::new();
    for (setting, content) in [
        (declared::TOPIC_FIELD, Some(Inserted::Topic)),
        (declared::PARTITION_FIELD, Some(Inserted::Partition)),
        (declared::TIMESTAMP_FIELD, Some(Inserted::Timestamp)),
        (declared::STATIC_FIELD, text.map(Inserted::Text)),
    ] {
        match (reader.optional(setting), content) {
            (None, _) => {}
            (Some(_), None) => {
                reader.reject(declared::STATIC_VALUE, "is required with static.field")
            }
            (Some(spec), Some(content)) => {
                let name = spec.strip_suffix(['!', '?']).unwrap_or(&spec).to_owned();
                insertions.push(Insertion { name, required: spec.ends_with('!'), content });
            }
        }
    }
    if insertions.is_empty() && reader.errors.is_empty() {
        reader.reject(declared::STATIC_FIELD, "or another field to insert is required");
    }
    insertions
}

impl TimeEdit {
    fn read(reader: &mut Reader) -> Self {
        let target = reader.choice(declared::TIME_TARGET);
        let format = match reader.optional(declared::TIME_FORMAT) {
            Some(text) => DateFormat::parse(&text).map(Some),
            None if target == TimeTarget::String => Err("is required for a string".into()),
            None => Ok(None),
        };
        Self {
            field: reader.optional(declared::TIME_FIELD),
            target,
            format: reader.accept(declared::TIME_FORMAT, format).flatten(),
            precision: reader.choice(declared::UNIX_PRECISION),
        }
    }
}
