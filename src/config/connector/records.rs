//! The settings that decide what records look like.

use super::avro::AvroConfig;
use super::choices::{ConverterClass, DecimalFormat, HeaderConverterClass, Operation};
use super::columns::ColumnRules;
use super::declared;
use super::raw_bytes::RawBytes;
use crate::config::schema::{Reader, SIDES};
use crate::config::source::{FieldRules, TypeModes};
use crate::config::transforms::{Action, Edit, NameAdjustment, Transform, Unwrap, read_transforms};

#[derive(Clone, Debug)]
pub(crate) struct RecordConfig {
    pub key: Converter,
    pub value: Converter,
    /// For keys and for values.
    pub raw_bytes: [RawBytes; 2],
    /// `None` for Connect's `SimpleHeaderConverter`.
    pub header: Option<Converter>,
    pub topic_delimiter: String,
    pub tombstones: bool,
    pub skipped: Vec<Operation>,
    /// Whether an update is left out if its two rows look the same.
    pub skips_unchanged: bool,
    pub types: TypeModes,
    pub fields: FieldRules,
    /// Stands for a value that the log left out.
    pub placeholder: Vec<u8>,
    pub schema_names: NameAdjustment,
    pub field_names: NameAdjustment,
    pub columns: ColumnRules,
    pub transforms: Vec<Transform>,
}

#[derive(Clone, Debug)]
pub(crate) enum Converter {
    Avro(Box<AvroConfig>),
    Json { schemas: bool, decimals: DecimalFormat, replaces_nulls: bool },
    String,
}

impl RecordConfig {
    pub fn writes_truncates(&self) -> bool {
        !self.skipped.contains(&Operation::Truncate)
    }

    /// Whether a zero date makes its field optional, and is sent as null.
    pub fn nulls_zero_dates(&self) -> bool {
        self.types.nulls_zero_dates()
    }

    /// The setting that hides a column whose values `source.query` would show, if there is one.
    pub(super) fn hiding_from_query(&self) -> Option<String> {
        if let Some(setting) = self.columns.hiding_setting() {
            return Some(setting.to_owned());
        }
        // Any other transform could copy the statement before the envelope is taken off.
        let first = self.transforms.iter().find(|it| {
            !matches!(it.action, Action::Route(_) | Action::MergeTables(_) | Action::Filter)
        });
        let is_query_gone = first.is_some_and(|transform| match &transform.action {
            Action::Unwrap(Unwrap { fields, headers, .. }) => {
                let mut added = fields.iter().chain(headers);
                transform.predicate.is_none()
                    && !added.any(|it| matches!(&*it.field, "query" | "source"))
            }
            _ => false,
        });
        let hiding = self.hiding_transform().filter(|_| !is_query_gone)?;
        Some(format!("the transform {}", hiding.alias))
    }

    /// The first that masks or leaves out fields of values.
    pub fn hiding_transform(&self) -> Option<&Transform> {
        let hides = |transform: &&Transform| match &transform.action {
            Action::EditValue(Edit::Mask { .. }) => true,
            Action::EditValue(Edit::Replace { include, exclude, .. }) => {
                !(include.is_empty() && exclude.is_empty())
            }
            _ => false,
        };
        self.transforms.iter().find(hides)
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let [(key, raw_keys), (value, raw_values)] = SIDES.map(|side| {
            reader.side = side;
            RawBytes::read(reader, Converter::read)
        });
        let skipped: Vec<Option<Operation>> = reader.choices(declared::SKIPPED_OPERATIONS);
        let fields = FieldRules::read(reader);
        Self {
            key,
            value,
            raw_bytes: [raw_keys, raw_values],
            header: Converter::read_for_headers(reader),
            topic_delimiter: reader.text(declared::TOPIC_DELIMITER),
            tombstones: reader.boolean(declared::TOMBSTONES),
            skipped: skipped.into_iter().flatten().collect(),
            skips_unchanged: reader.boolean(declared::SKIP_UNCHANGED),
            types: TypeModes::read(reader, &fields),
            fields,
            placeholder: read_placeholder(reader),
            schema_names: reader.choice(declared::SCHEMA_NAMES),
            field_names: read_field_names(reader),
            columns: ColumnRules::read(reader),
            transforms: read_transforms(reader, declared::TRANSFORMS, declared::PREDICATES),
        }
    }
}

fn read_field_names(reader: &mut Reader) -> NameAdjustment {
    match (reader.choice(declared::FIELD_NAMES), reader.boolean(declared::SANITIZE_FIELD_NAMES)) {
        (NameAdjustment::None, true) => NameAdjustment::Avro,
        (mode, _) => mode,
    }
}

fn read_placeholder(reader: &mut Reader) -> Vec<u8> {
    let text = reader.text(declared::PLACEHOLDER);
    let Some(digits) = text.strip_prefix("hex:") else { return text.into_bytes() };
    let byte = |start| u8::from_str_radix(digits.get(start..start + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..digits.len()).step_by(2).map(byte).collect();
    bytes.unwrap_or_else(|| {
        reader.reject(declared::PLACEHOLDER, "must have pairs of hexadecimal digits after hex:");
        Vec::new()
    })
}

impl Converter {
    pub fn read(reader: &mut Reader) -> Self {
        // Configs often keep another converter's settings, which Connect lets pass too.
        let class = reader.choice(declared::CONVERTER);
        let json = Self::read_json(reader);
        let confluent = AvroConfig::read_confluent(reader, class == ConverterClass::Avro);
        let apicurio = confluent.read_apicurio(reader, class == ConverterClass::Apicurio);
        match class {
            ConverterClass::Json => json,
            ConverterClass::String => Self::String,
            // These encode nothing, which `RawBytes` sees to.
            ConverterClass::ByteArray | ConverterClass::BinaryData => Self::String,
            ConverterClass::Avro => Self::Avro(Box::new(confluent)),
            ConverterClass::Apicurio => Self::Avro(Box::new(apicurio)),
        }
    }

    /// `None` for Connect's `SimpleHeaderConverter`.
    pub fn read_for_headers(reader: &mut Reader) -> Option<Self> {
        reader.side = "header";
        let json = Self::read_json(reader);
        match reader.choice(declared::HEADER_CONVERTER) {
            HeaderConverterClass::Simple => None,
            HeaderConverterClass::Json => Some(json),
            HeaderConverterClass::String => Some(Self::String),
        }
    }

    fn read_json(reader: &mut Reader) -> Self {
        Self::Json {
            schemas: reader.boolean(declared::SCHEMAS_ENABLE),
            decimals: reader.choice(declared::DECIMAL_FORMAT),
            replaces_nulls: reader.boolean(declared::REPLACE_NULL),
        }
    }

    pub fn avro(&self) -> Option<&AvroConfig> {
        if let Self::Avro(avro) = self { Some(avro) } else { None }
    }

    /// Whether a null is written as its field's default.
    pub fn replaces_nulls(&self) -> bool {
        matches!(self, Self::Json { replaces_nulls: true, .. })
            || self.avro().is_some_and(|avro| avro.replaces_nulls)
    }

    /// Whether the bytes start with their schema's id.
    pub fn has_id_in_payload(&self) -> bool {
        self.avro().is_some_and(|avro| avro.placement.is_in_payload())
    }

    pub fn has_id_in_header(&self) -> bool {
        self.avro().is_some_and(|avro| !avro.placement.is_in_payload())
    }
}
