//! Connect's transforms that pick, add, rename or remove fields.

use super::values;
use crate::config::{Edit, FieldPath, Inserted, Insertion};
use crate::model::Halt;
use crate::transform::record::template::{as_struct, inapplicable, no_field};
use crate::transform::{
    Evaluator, Expression, Group, Kind, NEW_KEY_HEADER, Node, OLD_KEY_HEADER, Schema, TIMESTAMP,
    Template,
};

pub(crate) fn value_to_key(
    paths: &[FieldPath],
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    // Connect fails on a tombstone. Its key may have the same fields, and then it can go on.
    let is_tombstone = evaluator.is_null(template.value.as_ref())?;
    let source = if is_tombstone { &template.key } else { &template.value };
    let mut key = Group { name: None, version: None, optional: false, fields: Vec::new() };
    for path in paths {
        let name = path.join(".");
        let found = source.as_ref().and_then(|source| follow(source, path));
        let node = found.ok_or_else(|| match is_tombstone {
            true => inapplicable(format!("it has no value to take the field {name} from")),
            false => no_field(&name),
        })?;
        key.add(&name, node.into_key())?;
    }
    template.key = Some(Node::Struct(key));
    Ok(())
}

fn follow(node: &Node, path: &[String]) -> Option<Node> {
    path.iter().try_fold(node.clone(), |node, name| node.field(name))
}

pub(crate) fn edit_key(
    edit: &Edit,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let Some(key) = template.key.take() else { return Ok(()) };
    template.key = Some(apply(edit, key, "key", template, evaluator)?);
    // What is hidden in the key must not show in the headers of a change of key.
    let hiding = match edit {
        Edit::Mask { .. } => edit.clone(),
        Edit::Replace { include, exclude, .. } => {
            Edit::Replace { include: include.clone(), exclude: exclude.clone(), renames: vec![] }
        }
        _ => return Ok(()),
    };
    for (name, mut node) in std::mem::take(&mut template.headers) {
        if name == NEW_KEY_HEADER || name == OLD_KEY_HEADER {
            node = apply(&hiding, node, "key", template, evaluator)?;
        }
        template.headers.push((name, node));
    }
    Ok(())
}

pub(crate) fn edit_value(
    edit: &Edit,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    if let (
        Some(Node::Struct(value)),
        Edit::Mask { fields, .. } | Edit::Replace { exclude: fields, .. },
    ) = (&template.value, edit)
    {
        check_reach(value, &template.unflattened, fields)?;
    } else if let Edit::Flatten(_) = edit {
        template.unflattened.extend(template.value.as_ref().map(Node::schema));
    }
    // A failure is the delete's to report, if it comes this far.
    let delete = template.follows.take().map(Node::Struct);
    let delete = delete.and_then(|delete| apply(edit, delete, "value", template, evaluator).ok());
    (template.follows, template.has_own_headers) = (delete.and_then(Node::into_struct), true);
    if let Some(value) = template.value.take() {
        template.value = Some(apply(edit, value, "value", template, evaluator)?);
    }
    Ok(())
}

/// Connect passes over a name that is not at the top, and so sends what was meant to be hidden.
fn check_reach(value: &Group, unflattened: &[Schema], hidden: &[String]) -> Result<(), Halt> {
    let schema = Node::Struct(value.clone()).schema();
    let is_missed = |name: &&String| {
        value.field(name).is_none()
            && unflattened.iter().chain([&schema]).any(|schema| is_nested(schema, name))
    };
    hidden.iter().find(is_missed).map_or(Ok(()), |name| {
        Err(Halt::bad_config(
            format!("it cannot hide the field {name}, which is inside the envelope's rows or another struct"),
            "put it right after ExtractNewRecordState, or use column.exclude.list or a column mask",
        ))
    })
}

/// Whether a struct within `schema`, at any depth, has a field of this name or dotted path.
fn is_nested(schema: &Schema, name: &str) -> bool {
    fields_of(schema).iter().any(|(own_name, inner)| {
        let own_type = inner.name.as_deref().unwrap_or_default();
        let has = |name| fields_of(inner).iter().any(|it| it.0 == name) || is_nested(inner, name);
        let rest = name.strip_prefix(own_name).and_then(|rest| rest.strip_prefix('.'));
        // The fields of a block such as `source`, or of a type such as a point, are not columns.
        let is_block = own_type.starts_with("io.debezium.connector.") || own_type == "event.block";
        let is_type = own_type.starts_with("io.debezium.data.");
        !is_block && (rest.is_some_and(has) || (!is_type && has(name)))
    })
}

fn fields_of(schema: &Schema) -> &[(String, Schema)] {
    if let Kind::Struct(fields) = &schema.kind { fields } else { &[] }
}

fn apply(
    edit: &Edit,
    node: Node,
    what: &str,
    template: &Template,
    evaluator: &mut dyn Evaluator,
) -> Result<Node, Halt> {
    let as_required = |node| Ok::<_, Halt>(Group { optional: false, ..as_struct(node, what)? });
    match edit {
        Edit::Extract(path) => follow(&node, path).ok_or_else(|| no_field(&path.join("."))),
        Edit::Time(time) => within(node, time.field.as_deref(), what, |name, node| {
            values::convert_time(time, name, node)
        }),
        Edit::Mask { fields, replacement } => fields.iter().try_fold(node, |node, field| {
            within(node, Some(field), what, |name, node| {
                values::mask(replacement.as_deref(), name, node)
            })
        }),
        Edit::Hoist(name) => {
            let fields = vec![(name.clone(), node)];
            Ok(Node::Struct(Group { name: None, version: None, optional: false, fields }))
        }
        Edit::Label { name, version } => {
            let mut node = node;
            let (own_name, own_version) = match &mut node {
                Node::Leaf(schema, _) => (&mut schema.name, &mut schema.version),
                Node::Struct(group) => (&mut group.name, &mut group.version),
            };
            (*own_name, *own_version) =
                (name.clone().or(own_name.take()), version.or(*own_version));
            Ok(node)
        }
        Edit::Replace { include, exclude, .. } if node.is_null() => {
            Ok(without_defaults(node, |name| !is_kept(name, include, exclude)))
        }
        _ if evaluator.is_null(Some(&node))? && !is_whole_cast(edit) => Ok(node),
        Edit::Cast(casts) => casts.iter().try_fold(node, |node, (field, target)| {
            let node = if field.is_some() { Node::Struct(as_required(node)?) } else { node };
            within(node, field.as_deref(), what, |name, node| {
                values::cast(*target, name, node, evaluator)
            })
        }),
        Edit::Replace { include, exclude, renames } => {
            let mut group = as_required(node)?;
            for (name, node) in std::mem::take(&mut group.fields) {
                if is_kept(&name, include, exclude) {
                    let renamed = renames.iter().rfind(|(old, _)| *old == name);
                    group.add(renamed.map_or(&name, |(_, new)| new), node)?;
                }
            }
            Ok(Node::Struct(group))
        }
        Edit::Flatten(delimiter) => {
            let group = as_struct(node, what)?;
            let mut flat = Group { optional: false, fields: Vec::new(), ..group.clone() };
            flatten(group, "", delimiter, &mut flat)?;
            Ok(Node::Struct(flat))
        }
        Edit::Insert(insertions) => {
            let mut group = as_required(node)?;
            for insertion in insertions {
                group.add(&insertion.name, inserted(insertion, template)?)?;
            }
            Ok(Node::Struct(group))
        }
    }
}

/// Connect fails on a map, which here stays whole, as an array does.
fn flatten(group: Group, prefix: &str, delimiter: &str, flat: &mut Group) -> Result<(), Halt> {
    for (name, node) in group.fields {
        let node = if group.optional { node.optional() } else { node };
        match node.schema().kind {
            Kind::Struct(_) => {
                let prefix = format!("{prefix}{name}{delimiter}");
                flatten(as_struct(node, &name)?, &prefix, delimiter, flat)?;
            }
            _ => flat.add(&format!("{prefix}{name}"), node)?,
        }
    }
    Ok(())
}

fn is_kept(name: &String, include: &[String], exclude: &[String]) -> bool {
    !exclude.contains(name) && (include.is_empty() || include.contains(name))
}

fn is_whole_cast(edit: &Edit) -> bool {
    matches!(edit, Edit::Cast(casts) if matches!(casts[..], [(None, _)]))
}

/// A null keeps its schema, which must not show the default of a field that is hidden.
fn without_defaults(mut null: Node, is_hidden: impl Fn(&String) -> bool) -> Node {
    if let Node::Leaf(schema, _) = &mut null
        && let Kind::Struct(fields) = &mut schema.kind
    {
        let hidden = fields.iter_mut().filter(|(name, _)| is_hidden(name));
        hidden.for_each(|(_, field)| field.default = None);
    }
    null
}

/// Changes one field if the struct has it, or with no `field`, the whole. Of a null struct, only
/// the schema changes.
fn within(
    node: Node,
    field: Option<&str>,
    what: &str,
    change: impl FnOnce(&str, Node) -> Result<Node, Halt>,
) -> Result<Node, Halt> {
    let Some(field) = field else { return change(what, node) };
    if let Node::Leaf(schema, _) = &node
        && node.is_null()
    {
        let mut schema = schema.clone();
        if let Kind::Struct(fields) = &mut schema.kind
            && let Some((_, own)) = fields.iter_mut().find(|(name, _)| name == field)
        {
            *own = change(field, Node::constant(own.clone(), ()))?.schema();
        }
        return Ok(Node::null(schema));
    }
    let mut group = as_struct(node, what)?;
    if let Some((_, own)) = group.fields.iter_mut().find(|(name, _)| name == field) {
        *own = change(field, own.clone())?;
    }
    Ok(Node::Struct(group))
}

fn inserted(insertion: &Insertion, template: &Template) -> Result<Node, Halt> {
    let null = Expression::Constant(().into());
    let text = |text: &str| (Kind::String.required(), Expression::Constant(text.into()));
    let (mut schema, expression) = match (&insertion.content, &template.timestamp) {
        (Inserted::Topic, _) => text(&template.topic),
        (Inserted::Text(value), _) => text(value),
        (Inserted::Partition, _) => match &template.partition {
            Some(Node::Leaf(schema, partition)) => {
                (schema.kind.clone().required(), partition.clone())
            }
            _ => (Kind::Int32.required(), null),
        },
        (Inserted::Timestamp, Some(Node::Leaf(_, millis))) => {
            (Kind::Int64.named(TIMESTAMP), millis.clone())
        }
        (Inserted::Timestamp, _) => (Kind::Int64.named(TIMESTAMP), null),
    };
    schema.optional = !insertion.required;
    let node = Node::Leaf(schema, expression);
    if insertion.required && node.is_null() {
        let name = &insertion.name;
        return Err(inapplicable(format!("it has nothing for the required field {name}")));
    }
    Ok(node)
}
