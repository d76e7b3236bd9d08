//! Trees of expressions over an event.

use crate::transform::{Constant, Conversion, Function, Kind, Schema, Unit, ZeroDate};

#[derive(Clone)]
pub(crate) enum Node {
    Leaf(Schema, Expression),
    Struct(Group),
}

/// A struct whose fields each have their own expression. It is never null: that is a leaf.
#[derive(Clone)]
pub(crate) struct Group {
    pub name: Option<String>,
    pub version: Option<u32>,
    pub optional: bool,
    pub fields: Vec<(String, Node)>,
}

#[derive(Clone)]
pub(crate) enum Expression {
    Constant(Constant),
    Metadata(Metadata),
    Column(Box<ColumnValue>),
    Derived(Box<Derived>),
    Changes(Box<Changes>),
}

/// The list of the names of the fields that an update changed, or of those that it did not.
#[derive(Clone)]
pub(crate) struct Changes {
    /// Each with its old and its new value.
    pub fields: Vec<(String, [Node; 2])>,
    pub lists_equal: bool,
}

/// A value of an event that is not a column's, as in the `source` and `transaction` blocks.
#[derive(Clone, Copy)]
pub(crate) enum Metadata {
    Snapshot,
    Sequence,
    Xid,
    TransactionId,
    /// The event's number within its transaction, and among those of its table there.
    TotalOrder,
    TableOrder,
    LogOffset,
    /// This and the next six come from the event's `FilePlace`.
    ServerId,
    GlobalId,
    File,
    FileOffset,
    RowInEvent,
    Thread,
    Query,
    SourceTime(Unit),
    WrittenTime(Unit),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Image {
    Before,
    After,
}

#[derive(Clone)]
pub(crate) struct ColumnValue {
    pub image: Image,
    pub index: usize,
    pub conversion: Conversion,
    /// For an old row that has only its identity. `None` halts instead.
    pub when_absent: Option<Constant>,
    /// For a value that the log left out as unchanged. `None` halts instead.
    pub when_unchanged: Option<Constant>,
    /// What takes the place of that in a field that has become a string.
    pub placeholder_text: String,
}

/// A function of another node's value.
#[derive(Clone)]
pub(crate) struct Derived {
    pub source: Node,
    /// For a function of two values.
    pub other: Option<Node>,
    pub function: Function,
    /// What an error calls the field.
    pub field: String,
}

impl Node {
    pub fn constant(schema: Schema, value: impl Into<Constant>) -> Self {
        Self::Leaf(schema, Expression::Constant(value.into()))
    }

    /// A required string.
    pub fn text(text: &str) -> Self {
        Self::constant(Kind::String.required(), text)
    }

    pub fn metadata(schema: Schema, field: Metadata) -> Self {
        Self::Leaf(schema, Expression::Metadata(field))
    }

    pub fn null(schema: Schema) -> Self {
        Self::constant(schema.optional(), Constant::Null)
    }

    pub fn group<N: Into<String>>(
        name: impl Into<String>,
        version: Option<u32>,
        fields: impl IntoIterator<Item = (N, Node)>,
    ) -> Self {
        let fields = fields.into_iter().map(|(name, node)| (name.into(), node)).collect();
        Self::Struct(Group { name: Some(name.into()), version, optional: false, fields })
    }

    pub fn schema(&self) -> Schema {
        match self {
            Self::Leaf(schema, _) => schema.clone(),
            Self::Struct(group) => Schema {
                optional: group.optional,
                name: group.name.clone(),
                version: group.version,
                ..Kind::fields(group.fields.iter().map(|(name, node)| (name, node.schema())))
                    .required()
            },
        }
    }

    pub fn optional(self) -> Self {
        match self {
            Self::Leaf(schema, expression) => Self::Leaf(schema.optional(), expression),
            Self::Struct(group) => Self::Struct(Group { optional: true, ..group }),
        }
    }

    /// Has each field that is null written as its default, if it has one.
    pub fn with_defaults_for_nulls(self) -> Self {
        let Self::Struct(group) = self else { return self };
        let replace = |(name, node)| match node {
            Self::Leaf(schema, expression) => {
                (name, Self::Leaf(Schema { default_replaces_null: true, ..schema }, expression))
            }
            group => (name, Self::with_defaults_for_nulls(group)),
        };
        Self::Struct(Group { fields: group.fields.into_iter().map(replace).collect(), ..group })
    }

    pub fn rename_schema(&mut self, name: String) {
        match self {
            Self::Leaf(schema, _) => schema.name = Some(name),
            Self::Struct(group) => group.name = Some(name),
        }
    }

    /// Whether it is the same for every event.
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Leaf(_, Expression::Constant(_)) => true,
            Self::Leaf(
                _,
                Expression::Metadata(_) | Expression::Column(_) | Expression::Changes(_),
            ) => false,
            Self::Leaf(_, Expression::Derived(derived)) => {
                derived.source.is_constant() && derived.other.iter().all(Self::is_constant)
            }
            Self::Struct(group) => group.fields.iter().all(|(_, node)| node.is_constant()),
        }
    }

    /// Whether it is null for every event.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Leaf(_, Expression::Constant(Constant::Null)))
    }

    /// A boolean that says whether this is null.
    pub fn nullness(&self) -> Self {
        let boolean = Kind::Boolean.required();
        match self {
            Self::Leaf(schema, _) if schema.optional => {
                self.clone().unconverted().derive("", boolean, Function::IsNull)
            }
            _ => Self::constant(boolean, false),
        }
    }

    /// For a function that only asks whether there is a value, which then need not be readable.
    pub(crate) fn unconverted(mut self) -> Self {
        if let Self::Leaf(_, Expression::Column(column)) = &mut self
            // A zero date may count as null.
            && column.conversion.calendar().is_none()
        {
            column.conversion = Conversion::Text;
        }
        self
    }

    pub fn derive(self, field: &str, schema: Schema, function: Function) -> Self {
        self.derive_with(None, field, schema, function)
    }

    pub fn derive_with(
        self,
        other: impl Into<Option<Self>>,
        field: &str,
        schema: Schema,
        function: Function,
    ) -> Self {
        let derived =
            Derived { source: self, other: other.into(), function, field: field.to_owned() };
        Self::Leaf(schema, Expression::Derived(Box::new(derived)))
    }

    /// The value as a JSON text, which is how a function can look into one that has parts.
    pub fn into_json(self) -> Self {
        self.derive("", Kind::String.optional(), Function::Json)
    }

    /// This node as part of a key. A key gets no fallback value, so a column that the log lacks halts.
    pub fn into_key(mut self) -> Self {
        self.forbid_fallbacks();
        self
    }

    fn forbid_fallbacks(&mut self) {
        match self {
            Self::Leaf(_, Expression::Column(column)) => {
                (column.when_absent, column.when_unchanged) = (None, None);
                if let Conversion::Flag { is_in_key, .. } = &mut column.conversion {
                    *is_in_key = true;
                }
                if let Some(calendar) =
                    column.conversion.calendar().filter(|it| !it.may_replace_in_key)
                {
                    calendar.zero_date = ZeroDate::HaltsInKey;
                }
            }
            Self::Leaf(_, Expression::Derived(derived)) => derived.source.forbid_fallbacks(),
            Self::Leaf(..) => {}
            Self::Struct(group) => {
                group.fields.iter_mut().for_each(|(_, node)| node.forbid_fallbacks());
            }
        }
    }

    /// A field of this struct, which is null if the struct is.
    pub fn field(&self, name: &str) -> Option<Self> {
        let (fields, is_optional, expression) = match self {
            Self::Struct(group) => return group.field(name).cloned(),
            Self::Leaf(Schema { kind: Kind::Struct(fields), optional, .. }, expression) => {
                (fields, *optional, expression)
            }
            Self::Leaf(..) => return None,
        };
        let mut schema = fields.iter().find(|(other, _)| other == name)?.1.clone();
        schema.optional |= is_optional && !matches!(expression, Expression::Constant(_));
        match expression {
            Expression::Constant(value) if value[name].is_null() => Some(Self::null(schema)),
            Expression::Constant(value) => Some(Self::constant(schema, value[name].clone())),
            Expression::Derived(derived) if matches!(derived.function, Function::JsonMember(_)) => {
                let Function::JsonMember(path) = &derived.function else { return None };
                let member = Function::JsonMember([path.as_slice(), &[name.to_owned()]].concat());
                Some(derived.source.clone().derive(&derived.field, schema, member))
            }
            _ => {
                let member = Function::JsonMember(vec![name.to_owned()]);
                Some(self.clone().into_json().derive(name, schema, member))
            }
        }
    }

    /// As [`into_group`](Self::into_group), but a null struct's fields keep their schemas, and
    /// `None` for one that is null for some events only.
    pub(crate) fn into_struct(self) -> Option<Group> {
        let schema = self.schema();
        match (self.is_null(), schema.kind) {
            (true, Kind::Struct(fields)) => {
                let fields = fields.into_iter().map(|(name, it)| (name, Self::constant(it, ())));
                let Schema { name, version, optional, .. } = schema;
                Some(Group { name, version, optional, fields: fields.collect() })
            }
            _ if schema.optional && !self.is_constant() && matches!(self, Self::Leaf(..)) => None,
            _ => self.into_group(),
        }
    }

    /// `None` unless this is a struct whose fields can be told apart.
    pub(crate) fn into_group(self) -> Option<Group> {
        let (schema, fields) = match self {
            Self::Struct(group) => return Some(group),
            Self::Leaf(ref schema @ Schema { kind: Kind::Struct(ref fields), .. }, _) => {
                (schema, fields)
            }
            Self::Leaf(..) => return None,
        };
        let fields = fields.iter().map(|(name, _)| Some((name.clone(), self.field(name)?)));
        Some(Group {
            name: schema.name.clone(),
            version: schema.version,
            optional: schema.optional,
            fields: fields.collect::<Option<_>>()?,
        })
    }
}

impl Group {
    pub fn field(&self, name: &str) -> Option<&Node> {
        self.fields.iter().find(|(other, _)| other == name).map(|(_, node)| node)
    }
}
