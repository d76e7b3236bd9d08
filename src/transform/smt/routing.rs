//! `ByLogicalTableRouter`: several tables in one topic, under one set of schema names.

use crate::config::MergeTables;
use crate::model::Halt;
use crate::transform::record::template::as_struct;
use crate::transform::{Node, Template, schema_name};

pub(crate) fn merge_tables(options: &MergeTables, template: &mut Template) -> Result<(), Halt> {
    let Some(topic) = options.topic.apply(&template.topic)? else { return Ok(()) };
    let name = |last: &str| schema_name(&format!("{topic}.{last}"), options.schema_names);
    if let Some(key) = template.key.take() {
        let mut key = as_struct(key, "key")?;
        key.name = Some(name("Key"));
        if let Some(field) = &options.key_field {
            let rewritten =
                options.key_value.as_ref().map(|rewrite| rewrite.apply(&template.topic));
            let table = rewritten.transpose()?.flatten().unwrap_or_else(|| template.topic.clone());
            key.add(field, Node::text(&table))?;
        }
        template.key = Some(Node::Struct(key));
    }
    if template.envelope().is_some()
        && let Some(Node::Struct(envelope)) = &mut template.value
    {
        envelope.name = Some(name("Envelope"));
        for (field, row) in &mut envelope.fields {
            if field == "before" || field == "after" {
                row.rename_schema(name("Value"));
            }
        }
    }
    template.topic = topic;
    Ok(())
}
