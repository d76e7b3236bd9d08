//! What a field's schema says of its column's declaration, if the settings ask for it.

use crate::model::Declaration;
use crate::transform::Schema;

/// In Debezium's order, as a registry tells schemas apart by their text.
pub(super) fn propagate(schema: &mut Schema, column: &str, declaration: Declaration) {
    let Declaration { type_name, length, scale, comment, .. } = declaration;
    let parameters = [
        ("__debezium.source.column.type", Some(type_name.to_uppercase())),
        ("__debezium.source.column.length", length.map(|it| it.to_string())),
        ("__debezium.source.column.scale", scale.map(|it| it.to_string())),
        ("__debezium.source.column.comment", comment),
        ("__debezium.source.column.name", Some(column.to_owned())),
    ];
    schema.parameters.extend(parameters.into_iter().filter_map(|(name, it)| Some((name, it?))));
}
