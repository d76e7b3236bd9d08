//! Runs the configured transforms over a record's template.

use super::smt::{conversions, envelope, fields, headers, outbox, routing, script, unwrap};
use super::{Evaluator, Template};
use crate::config::{Action, Predicate, TooCostly, Transform};
use crate::model::{Halt, HaltCode};

/// `None` if a transform removes the record. Errors call the records those of `origin`.
pub(crate) fn apply_chain(
    chain: &[Transform],
    mut template: Template,
    origin: &str,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Template>, Halt> {
    for transform in chain {
        match apply(transform, template, origin, evaluator) {
            Ok(Some(next)) => template = next,
            Err(halt) if halt.code() == HaltCode::BadConfig => {
                let (alias, cause) = (&transform.alias, halt.cause());
                let cause = format!("transform {alias} fails on a record of {origin}: {cause}");
                return Err(Halt::new(halt.code(), cause, halt.remedy()));
            }
            end => return end,
        }
    }
    Ok(Some(template))
}

fn apply(
    transform: &Transform,
    mut template: Template,
    origin: &str,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Template>, Halt> {
    if let Some(predicate) = &transform.predicate {
        let holds = match predicate {
            Predicate::Topic(pattern) => pattern.matches(&template.topic)?,
            Predicate::Header(name) => template.headers.iter().any(|(other, _)| other == name),
            Predicate::Tombstone => evaluator.is_null(template.value.as_ref())?,
        };
        if holds == transform.negate {
            return Ok(Some(template));
        }
    }
    match &transform.action {
        Action::Filter => return Ok(None),
        Action::Unwrap(options) => return unwrap::apply(options, template, evaluator),
        Action::Outbox(options) => return outbox::apply(options, template, origin, evaluator),
        Action::Route(rewrite) => {
            template.topic = rewrite.apply(&template.topic)?.unwrap_or(template.topic)
        }
        Action::MergeTables(options) => routing::merge_tables(options, &mut template)?,
        Action::ValueToKey(paths) => fields::value_to_key(paths, &mut template, evaluator)?,
        Action::EditKey(edit) => fields::edit_key(edit, &mut template, evaluator)?,
        Action::EditValue(edit) => fields::edit_value(edit, &mut template, evaluator)?,
        Action::RouteByTime { topic, format } => {
            routing::by_time((topic, format), &mut template, evaluator)?
        }
        Action::Partition(options) => routing::partition(options, &mut template, evaluator)?,
        Action::FilterByScript(options) => return script::filter(options, template, evaluator),
        Action::RouteByScript(options) => return script::route(options, template, evaluator),
        Action::InsertHeader(header) => headers::insert(header, &mut template),
        Action::DropHeaders(names) => template.headers.retain(|(name, _)| !names.contains(name)),
        Action::KeyToHeaders(transfer) => headers::from_fields(
            transfer,
            (&mut template.key, "key"),
            &mut template.headers,
            evaluator,
        )?,
        Action::ValueToHeaders(transfer) => headers::from_fields(
            transfer,
            (&mut template.value, "value"),
            &mut template.headers,
            evaluator,
        )?,
        Action::HeadersToValue(transfer) => headers::to_fields(transfer, &mut template, evaluator)?,
        Action::ListChanges(names) => headers::list_changes(names, &mut template),
        Action::ConvertZone(change) => conversions::convert_zone(change, &mut template, evaluator)?,
        Action::EditGeometries(edit) => conversions::edit_geometries(edit, &mut template),
        Action::VectorsToJson => conversions::vectors_to_json(&mut template),
        Action::DescribeColumns => envelope::describe_columns(&mut template, evaluator)?,
        Action::DecodeMessage(expansion) => {
            envelope::decode_message(*expansion, &mut template, evaluator)?
        }
        Action::ReadsToInserts => envelope::read_to_insert(&mut template, evaluator)?,
        Action::FilterSchemaChanges(kinds) => {
            return Ok(
                (!envelope::is_schema_change_of(kinds, &template, evaluator)?).then_some(template)
            );
        }
        Action::Nothing => {}
    }
    Ok(Some(template))
}

impl From<TooCostly> for Halt {
    fn from(_: TooCostly) -> Self {
        Self::new(
            HaltCode::BadConfig,
            "a pattern takes too long to match, or its replacement gives over 1 MiB",
            "simplify it",
        )
    }
}
