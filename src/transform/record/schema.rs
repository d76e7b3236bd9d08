//! Kafka Connect's schemas.

/// A value known when planning, in the form that Connect's JSON converter gives it: bytes in
/// base64, a struct as an object, a map as an object or, unless its keys are strings, as pairs.
pub(crate) type Constant = serde_json::Value;

pub(crate) const DATE: &str = "org.apache.kafka.connect.data.Date";
pub(crate) const TIME: &str = "org.apache.kafka.connect.data.Time";
pub(crate) const TIMESTAMP: &str = "org.apache.kafka.connect.data.Timestamp";
pub(crate) const VARIABLE_SCALE_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";
pub(crate) const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
pub(crate) const DECIMAL_SCALE: &str = "scale";
pub(crate) const DECIMAL_PRECISION: &str = "connect.decimal.precision";

/// It has no `Debug`, as a default is a row value.
#[derive(Clone, PartialEq)]
pub(crate) struct Schema {
    pub kind: Kind,
    pub optional: bool,
    pub name: Option<String>,
    pub version: Option<u32>,
    pub doc: Option<String>,
    pub parameters: Vec<(&'static str, String)>,
    /// Never null.
    pub default: Option<Constant>,
    /// Set only once the transforms have run, if the converter asks for it.
    pub default_replaces_null: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    Bytes,
    Array(Box<Schema>),
    Map(Box<Schema>, Box<Schema>),
    Struct(Vec<(String, Schema)>),
}

impl Kind {
    pub fn array(item: Schema) -> Self {
        Self::Array(Box::new(item))
    }

    pub fn map(key: Schema, value: Schema) -> Self {
        Self::Map(Box::new(key), Box::new(value))
    }

    pub fn fields<N: Into<String>>(fields: impl IntoIterator<Item = (N, Schema)>) -> Self {
        Self::Struct(fields.into_iter().map(|(name, schema)| (name.into(), schema)).collect())
    }

    pub fn required(self) -> Schema {
        Schema {
            kind: self,
            optional: false,
            name: None,
            version: None,
            doc: None,
            parameters: Vec::new(),
            default: None,
            default_replaces_null: false,
        }
    }

    pub fn optional(self) -> Schema {
        self.required().optional()
    }

    /// A required logical type, at version 1.
    pub fn named(self, name: &str) -> Schema {
        Schema { name: Some(name.to_owned()), version: Some(1), ..self.required() }
    }
}

impl Schema {
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub fn with_doc(self, doc: &str) -> Self {
        Self { doc: Some(doc.to_owned()), ..self }
    }

    pub fn with_parameter(mut self, name: &'static str, value: impl ToString) -> Self {
        self.parameters.push((name, value.to_string()));
        self
    }

    /// What is written in place of a null.
    pub fn null_replacement(&self) -> Option<&Constant> {
        self.default.as_ref().filter(|_| self.default_replaces_null)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(other, _)| *other == name).map(|(_, value)| value.as_str())
    }

    pub fn number_parameter(&self, name: &str) -> Option<u16> {
        self.parameter(name)?.parse().ok()
    }

    /// Whether a map with keys of this schema is written as a map, rather than as pairs.
    pub fn is_plain_key(&self) -> bool {
        matches!(self.kind, Kind::String) && !self.optional
    }
}
