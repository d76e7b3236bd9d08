//! The forms that signals come in: our own records, and Debezium's records and table rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::config::Pattern;
use crate::model::{
    Drift, HealAction, Key, Row, Selector, Signal, SignalAction, Stored, TableName, Value,
};

/// More than a Kafka record of the usual size has room for.
const SELECTORS_MAX: usize = 50_000;
/// Each table gets its own copy of a filter.
const FILTERS_BYTES_MAX: usize = 64 << 20;

/// A record of our own signal topic.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRequest {
    pub id: String,
    pub request: Request<TableName>,
}

impl Stored for StoredRequest {
    const NAME: &'static str = "request";
}

/// What an operator can ask of a pipeline, with tables as typed or by their exact names.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Request<Table = String> {
    Backfill {
        tables: Vec<Table>,
        filter: Option<String>,
    },
    /// With no table, cancels every backfill.
    Cancel {
        tables: Vec<Table>,
    },
    Pause,
    Resume,
    /// With no change, accepts the one that has halted the pipeline.
    Accept {
        table: Table,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        change: Option<String>,
    },
    Heal {
        tables: Vec<Table>,
        action: HealAction,
    },
    Repair {
        table: TableName,
        keys: Vec<Key>,
    },
    Verified {
        table: TableName,
        drift: Drift,
    },
}

impl From<StoredRequest> for Signal {
    fn from(StoredRequest { id, request }: StoredRequest) -> Self {
        let exactly = |tables: Vec<TableName>, filter: Option<String>| {
            tables.into_iter().map(|name| Selector::exactly(name, filter.clone())).collect()
        };
        let action = match request {
            Request::Backfill { tables, filter } => {
                match check_size(tables.len(), filter.as_deref()) {
                    Ok(()) => SignalAction::Backfill(exactly(tables, filter)),
                    Err(cause) => SignalAction::Invalid(cause),
                }
            }
            Request::Cancel { tables } => SignalAction::Cancel(exactly(tables, None)),
            Request::Pause => SignalAction::Pause,
            Request::Resume => SignalAction::Resume,
            Request::Accept { table, change } => SignalAction::Accept { table, change },
            Request::Heal { tables, action } => SignalAction::Heal { tables, action },
            Request::Repair { table, keys } => SignalAction::Repair { table, keys },
            Request::Verified { table, drift } => SignalAction::Verified { table, drift },
        };
        Self { id, action }
    }
}

/// Why a backfill of so many tables would be refused, if it would.
pub(crate) fn check_size(selectors: usize, filter: Option<&str>) -> Result<(), String> {
    if selectors > SELECTORS_MAX {
        return Err(format!(
            "it lists over {SELECTORS_MAX} tables and conditions; send several signals"
        ));
    }
    if selectors * filter.map_or(0, str::len) > FILTERS_BYTES_MAX {
        return Err(
            "its filter, taken once for each table, is over 64 MiB; send several signals".into()
        );
    }
    Ok(())
}

/// A record of Debezium's signal topic. `fallback_id` names it if it has no id of its own.
pub(crate) fn parse_debezium_signal(value: &[u8], fallback_id: String) -> Option<Signal> {
    let Ok(signal) = serde_json::from_slice::<Json>(value) else {
        let action = SignalAction::Invalid("it is not JSON".to_owned());
        return Some(Signal { id: fallback_id, action });
    };
    let id = signal["id"].as_str().map_or(fallback_id, str::to_owned);
    let kind = signal["type"].as_str().unwrap_or_default();
    Some(Signal { id, action: action(kind, Some(&signal["data"]))? })
}

/// A row of Debezium's signal table, whose columns are an id, a type and JSON data.
pub(crate) fn parse_signal_row(row: &Row) -> Option<Signal> {
    let text = |column| match row.value(column) {
        Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
        Value::Null | Value::Unchanged => String::new(),
    };
    let data = text(2);
    let data =
        if data.trim().is_empty() { Some(Json::Null) } else { serde_json::from_str(&data).ok() };
    Some(Signal { id: text(0), action: action(&text(1), data.as_ref())? })
}

/// `None` for the signals that Debezium sends to itself. `data` is `None` if it is not JSON.
fn action(kind: &str, data: Option<&Json>) -> Option<SignalAction> {
    let selectors = || selectors(data.ok_or("its data is not JSON")?);
    let action = match kind {
        "execute-snapshot" => selectors().and_then(|selectors| match selectors.is_empty() {
            true => Err("it lists no data-collections".to_owned()),
            false => Ok(SignalAction::Backfill(selectors)),
        }),
        "stop-snapshot" => selectors().map(SignalAction::Cancel),
        "pause-snapshot" => Ok(SignalAction::Pause),
        "resume-snapshot" => Ok(SignalAction::Resume),
        "snapshot-window-open" | "snapshot-window-close" | "log" => return None,
        _ => Err("its type is none of execute-snapshot, stop-snapshot, pause-snapshot and resume-snapshot".to_owned()),
    };
    Some(action.unwrap_or_else(SignalAction::Invalid))
}

fn selectors(data: &Json) -> Result<Vec<Selector>, String> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    struct Data {
        data_collections: Option<Vec<String>>,
        additional_condition: Option<String>,
        additional_conditions: Option<Vec<Condition>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Condition {
        data_collection: String,
        filter: String,
    }
    // The parser's message could quote a filter, and so a row value.
    let data = Option::<Data>::deserialize(data)
        .map_err(|_| "its data-collections or additional-conditions are not in Debezium's form")?
        .unwrap_or_default();
    let listed = data.data_collections.unwrap_or_default();
    let conditions = data.additional_conditions.unwrap_or_default();
    check_size(listed.len() + conditions.len(), data.additional_condition.as_deref())?;
    let selector = |text: &String| table_selector(text, data.additional_condition.clone());
    let collections: Arc<[_]> = listed.iter().map(selector).collect::<Result<_, _>>()?;
    let mut selectors = Vec::new();
    for condition in conditions {
        // A condition narrows the tables that were listed, and adds none.
        let named = table_selector(&condition.data_collection, Some(condition.filter))?;
        let (listed, is_named) = (collections.clone(), named.matches.clone());
        let matches = move |table: &TableName| {
            is_named(table) && listed.iter().any(|listed| (listed.matches)(table))
        };
        selectors.push(Selector { matches: Arc::new(matches), ..named });
    }
    selectors.extend_from_slice(&collections);
    Ok(selectors)
}

/// Selects by a pattern, or by a name with either part in double quotes.
pub(crate) fn table_selector(text: &str, filter: Option<String>) -> Result<Selector, String> {
    let matches: Arc<dyn Fn(&TableName) -> bool + Send + Sync> = if text.contains('"') {
        let spellings =
            |part: &str| [part.to_owned(), format!("\"{}\"", part.replace('"', "\"\""))];
        let text = text.to_owned();
        Arc::new(move |name| {
            let tables = spellings(&name.table);
            spellings(&name.schema)
                .iter()
                .any(|schema| tables.iter().any(|table| text == format!("{schema}.{table}")))
        })
    } else {
        let pattern =
            Pattern::new(text).map_err(|error| format!("{text} is not a pattern: {error}"))?;
        Arc::new(move |name| pattern.matches(name))
    };
    let filter = filter.filter(|filter| !filter.trim().is_empty());
    Ok(Selector { text: text.to_owned(), matches, only: None, filter })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> SignalAction {
        parse_debezium_signal(json.as_bytes(), "fallback".into()).unwrap().action
    }

    #[test]
    fn the_format_of_requests_is_frozen() {
        crate::model::assert_frozen::<StoredRequest>();
    }

    #[test]
    fn a_condition_applies_to_its_own_table_among_those_listed() {
        let SignalAction::Backfill(selectors) = parse(
            r#"{"type": "execute-snapshot", "data": {"data-collections": ["shop\\..*", "\"a.b\".\"My T\""],
                "additional-conditions": [{"data-collection": ".*orders", "filter": "id > 5"}]}}"#,
        ) else {
            panic!("not a backfill");
        };
        let filter = |schema, table| {
            let name = TableName::new(schema, table);
            selectors
                .iter()
                .find(|selector| (selector.matches)(&name))
                .map(|selector| selector.filter.as_deref())
        };
        assert_eq!(filter("shop", "orders"), Some(Some("id > 5")));
        assert_eq!(filter("shop", "items"), Some(None));
        assert_eq!(filter("a.b", "My T"), Some(None));
        assert_eq!(filter("other", "orders"), None);
    }

    #[test]
    fn a_signal_that_cannot_be_understood_is_refused_without_being_quoted() {
        for json in [
            "canary",
            r#"{"type": "canary"}"#,
            r#"{"type": "execute-snapshot", "data": {}}"#,
            r#"{"type": "stop-snapshot", "data": {"data-collections": "canary"}}"#,
        ] {
            let SignalAction::Invalid(cause) = parse(json) else { panic!("accepted: {json}") };
            assert!(!cause.contains("canary"), "{cause}");
        }
    }

    #[test]
    fn a_signal_with_too_many_tables_or_too_much_filter_is_refused() {
        for (tables, filter_bytes, is_taken) in
            [(SELECTORS_MAX, 9, true), (SELECTORS_MAX + 1, 9, false), (1025, 1 << 16, false)]
        {
            let filter = "x".repeat(filter_bytes);
            let data = serde_json::json!({"data-collections": vec![r#""s".t"#; tables], "additional-condition": filter});
            assert_eq!(selectors(&data).is_ok(), is_taken, "{tables}");
            let request = Request::Backfill {
                tables: vec![TableName::new("s", "t"); tables],
                filter: Some(filter),
            };
            let own = Signal::from(StoredRequest { id: String::new(), request });
            assert_eq!(matches!(own.action, SignalAction::Backfill(_)), is_taken, "{tables}");
        }
    }
}
