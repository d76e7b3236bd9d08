//! The input is a byte that picks a kind of record, and the record.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::format::{self, StoredRequest, parse_debezium_signal, parse_signal_row};
use crate::model::fuzz::{CANARY, Script, Target, reopen, words};
use crate::model::{
    AcceptedTable, Amendment, Audit, Checkpoint, ColumnHistory, DeliveredKeys, LastError, Signal,
    SignalAction, Snapshot, State, Status, TableName, Value,
};
use crate::{kafka, source, worker};

pub(super) const TARGET: Target = Target {
    name: "state",
    run: |input| {
        let mut script = Script(input);
        script.choose(READERS)(script.0).is_some()
    },
    seeds,
    words: || {
        words(
            r#"null true false [] {} "" -1 255 65536 4294967296 18446744073709551615 1e999 \u0000
               \ud83d "version":2 (?i) (?<=a) \\d{2,} \\Q [^.]+"#,
        )
    },
};

type Reader = fn(&[u8]) -> Option<()>;

const READERS: &[Reader] = &[
    checkpoint,
    state,
    table,
    |bytes| reopen::<Status>(bytes).map(drop),
    |bytes| reopen::<Amendment<State>>(bytes).map(drop),
    |bytes| reopen::<Amendment<Status>>(bytes).map(drop),
    |bytes| reopen::<Audit>(bytes).map(drop),
    |bytes| reopen::<LastError>(bytes).map(drop),
    |bytes| reopen::<ColumnHistory>(bytes).map(drop),
    |bytes| reopen::<DeliveredKeys>(bytes).map(drop),
    |bytes| source::fuzz::recall(reopen(bytes)?),
    |bytes| signal(reopen::<StoredRequest>(bytes)?.into()),
    |bytes| signal(parse_debezium_signal(bytes, String::new())?),
    |bytes| signal(parse_signal_row(&Script(bytes).parts().map(Value::Text).collect())?),
    kafka::fuzz::reopen_any,
    worker::fuzz::reopen_any,
];

fn checkpoint(bytes: &[u8]) -> Option<()> {
    let checkpoint: Checkpoint = reopen(bytes)?;
    source::fuzz::resume(&checkpoint)?;
    let mut unseen = checkpoint.unseen;
    // Enough to make it join its ranges.
    (1..=130).for_each(|id| unseen.insert(id * 1000));
    unseen.remove_seen(&Snapshot { upper: 2000, running: vec![1000] });
    assert!(!unseen.is_empty());
    Some(())
}

fn state(bytes: &[u8]) -> Option<()> {
    let state: State = reopen(bytes)?;
    let has_keys = state.tables.values().any(|table| table.keys_to_read().next().is_some());
    assert!(!(has_keys && state.is_done()));
    Some(())
}

fn table(bytes: &[u8]) -> Option<()> {
    let table = Arc::new(reopen::<AcceptedTable>(bytes)?.table);
    assert_eq!(table.key_names().len(), table.key.len());
    format::fuzz::encode_texts(&table, b"1");
    Some(())
}

fn signal(signal: Signal) -> Option<()> {
    match signal.action {
        SignalAction::Backfill(selectors) | SignalAction::Cancel(selectors) => {
            let name = TableName::new("public", "orders");
            selectors.iter().for_each(|selector| _ = (selector.matches)(&name));
            Some(())
        }
        SignalAction::Invalid(_) => None,
        _ => Some(()),
    }
}

/// Each sample, under every reader that takes it.
fn seeds() -> Vec<Vec<u8>> {
    let json = |text| serde_json::from_str::<Json>(text).unwrap();
    let fixtures = [
        include_str!("../model/state/stored/143ede8.txt"),
        include_str!("../model/state/stored/unreleased.txt"),
    ];
    let lines = fixtures.into_iter().flat_map(str::lines);
    let mut records: Vec<_> = lines.map(|line| json(line.split_once('\t').unwrap().1)).collect();
    let (name, position) = (json!(["public", "orders"]), json!({"lsn": 1}));
    for kind in
        json(include_str!("../model/state/stored/version-1-mysql-types.json")).as_array().unwrap()
    {
        let columns = [
            json!({"name": "c", "type": kind, "nullable": false, "default": "0", "is_filled": false}),
        ];
        let table = json!({"name": name, "columns": columns, "key": [0]});
        records.push(json!({"version": 1, "table": table, "as_of": position}));
    }
    for request in [
        json!({"type": "backfill", "tables": [name], "filter": CANARY}),
        json!({"type": "repair", "table": name, "keys": [[CANARY]]}),
    ] {
        records.push(json!({"version": 1, "id": "a", "request": request}));
    }
    let data = json!({
        "data-collections": [r"public\..*", r#""public"."a.b""#],
        "additional-condition": CANARY,
        "additional-conditions": [{"data-collection": ".*orders", "filter": CANARY}],
    });
    records.extend([
        json!({"id": "a", "type": "execute-snapshot", "data": data}),
        json!({"type": "resume-snapshot"}),
    ]);
    let mut samples: Vec<_> =
        records.iter().map(|record| record.to_string().into_bytes()).collect();
    samples.push(Script::write(&[], &["a", "stop-snapshot", &data.to_string()]));
    samples.push(format!("table:{name}").into());
    let seeds = samples.iter().flat_map(|sample| {
        let takers: Vec<_> =
            (0..).zip(READERS).filter(|(_, read)| read(sample).is_some()).collect();
        assert!(!takers.is_empty(), "no reader takes {}", sample.escape_ascii());
        takers.into_iter().map(move |(index, _)| Script::write(&[index], &[sample]))
    });
    seeds.collect()
}
