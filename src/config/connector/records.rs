//! The settings that decide what records look like.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use super::choices::{ConverterClass, CredentialsSource, Operation, SubjectStrategy};
use super::columns::ColumnRules;
use super::declared;
use super::raw_bytes::RawBytes;
use crate::config::kafka::read_tls_settings;
use crate::config::schema::{Reader, SIDES, Secret};
use crate::config::source::{FieldRules, TypeModes};
use crate::config::transforms::{Action, Edit, NameAdjustment, Transform, Unwrap, read_transforms};
use crate::net::TlsSettings;

#[derive(Clone, Debug)]
pub(crate) struct RecordConfig {
    pub key: Converter,
    pub value: Converter,
    /// For keys and for values.
    pub raw_bytes: [RawBytes; 2],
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
    Avro { registry: Vec<RegistryAddress>, auto_register: bool, subjects: SubjectStrategy },
    Json { schemas: bool },
    String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RegistryAddress {
    /// Free of credentials, so that it can be shown, and of a final slash.
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: Option<Secret>,
    pub tls: TlsSettings,
}

impl RegistryAddress {
    /// Moves any `user:password@` into the header. `None` unless `url` is an HTTP(S) URL.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://")?;
        let scheme = scheme.to_ascii_lowercase();
        let (user_info, place) = rest.rsplit_once('@').unzip();
        let url = format!("{scheme}://{}", place.unwrap_or(rest).trim_end_matches('/'));
        let uri: ureq::http::Uri = url.parse().ok()?;
        let authority = uri.authority()?;
        let port_is_number = authority.as_str() == authority.host() || uri.port_u16().is_some();
        let usable =
            matches!(&*scheme, "http" | "https") && port_is_number && uri.query().is_none();
        let authorization = user_info.map(|it| basic(&Vec::from_iter(percent_decode_str(it))));
        usable.then_some(Self { url, authorization, tls: TlsSettings::default() })
    }
}

fn basic(user_info: &[u8]) -> Secret {
    Secret::new(format!("Basic {}", BASE64_STANDARD.encode(user_info)))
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
        let schemas = reader.boolean(declared::SCHEMAS_ENABLE);
        let auto_register = reader.boolean(declared::AUTO_REGISTER);
        let subjects = reader.choice(declared::SUBJECT_STRATEGY);
        let urls = reader.list(declared::REGISTRY_URL);
        let authorization = read_authorization(reader);
        let tls = read_registry_tls(reader);
        match class {
            ConverterClass::Json => Self::Json { schemas },
            ConverterClass::String => Self::String,
            // These encode nothing, which `RawBytes` sees to.
            ConverterClass::ByteArray | ConverterClass::BinaryData => Self::String,
            ConverterClass::Avro => {
                let address = |url: &String| {
                    let own = RegistryAddress::parse(url)?;
                    let authorization = authorization.clone().or(own.authorization);
                    Some(RegistryAddress { url: own.url, authorization, tls: tls.clone() })
                };
                let registry: Vec<_> = urls.iter().filter_map(address).collect();
                if urls.is_empty() || registry.len() < urls.len() {
                    let fault = "must be the registry's URL, such as http://localhost:8081";
                    reader.reject(declared::REGISTRY_URL, fault);
                }
                Self::Avro { registry, auto_register, subjects }
            }
        }
    }
}

fn read_registry_tls(reader: &mut Reader) -> TlsSettings {
    let pattern = reader.name(declared::REGISTRY_TLS);
    let family = reader.family(pattern.trim_end_matches('*'));
    let entries = family.into_iter().map(|(name, value)| (format!("ssl.{name}"), value)).collect();
    let prefix = pattern.trim_end_matches("ssl.*");
    read_tls_settings(&entries, prefix, reader)
}

/// The credentials that are given apart from the URL.
fn read_authorization(reader: &mut Reader) -> Option<Secret> {
    let source = reader.choices(declared::CREDENTIALS_SOURCE).pop();
    let user_info = reader.secret(declared::USER_INFO);
    if source == Some(CredentialsSource::UserInfo) && user_info.is_none() {
        reader.reject(declared::USER_INFO, "is required when the credentials' source is USER_INFO");
    }
    let token = reader.secret(declared::BEARER_TOKEN);
    let token = token.as_ref().map(|token| token.expose().trim());
    if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        reader.reject(declared::BEARER_TOKEN, "must be printable ASCII with no spaces");
    }
    let user_info = user_info.filter(|_| source != Some(CredentialsSource::Url));
    let bearer = token.map(|token| Secret::new(format!("Bearer {token}")));
    bearer.or(user_info.map(|user_info| basic(user_info.expose().trim().as_bytes())))
}
