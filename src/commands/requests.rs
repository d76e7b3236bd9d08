//! Stores an operator's request for a pipeline, which may be running elsewhere or not at all.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::connections::{Connections, cluster};
use super::session::Supervisor;
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::format::{Request, StoredRequest, check_size, table_selector};
use crate::kafka::{Cluster, StoredState};
use crate::model::{Checkpoint, Fault, Halt, HealAction, Job, Reason, State, Stored, TableName};
use crate::pipeline::advice::evolutions;
use crate::runtime::{StopHandle, lock};

const REQUESTS_PER_TABLE_MAX: usize = 16;
const POLL: Duration = Duration::from_millis(100);
const IDLE_POLLS_MAX: usize = 100;

/// A request that has been stored.
#[derive(Serialize)]
pub(crate) struct Receipt {
    pub request: &'static str,
    /// Those that it is for.
    pub tables: Vec<String>,
}

/// Checks the request and stores it, unless `withdrawal` has been stopped by then.
pub(crate) fn send_request(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    request: Request,
    supervisor: Option<&dyn Supervisor>,
    withdrawal: &StopHandle,
) -> Result<Receipt, Halt> {
    let name = match &request {
        Request::Backfill { .. } => "backfill",
        Request::Cancel { .. } => "cancel",
        Request::Pause => "pause",
        Request::Resume => "resume",
        Request::Accept { .. } => "accept",
        Request::Heal { action: HealAction::Compare, .. } => "heal",
        Request::Heal { action: HealAction::DeleteKept, .. } => "delete-kept",
        Request::Heal { action: HealAction::Dismiss, .. } => "dismiss",
        Request::Repair { .. } | Request::Verified { .. } => {
            return Err(Halt::bad_config("only verify makes that request", "run verify"));
        }
    };
    let (accepts, heals) =
        (matches!(request, Request::Accept { .. }), matches!(request, Request::Heal { .. }));
    let tables = store(config, kafka, request, withdrawal).map_err(Fault::into_halt)?;
    let tables = Vec::from_iter(tables.iter().map(TableName::to_string));
    match supervisor {
        Some(supervisor) if accepts => supervisor.restart_if_running()?,
        Some(supervisor) if heals => supervisor.forget_differences(&tables)?,
        _ => {}
    }
    Ok(Receipt { request: name, tables })
}

fn store(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    request: Request,
    withdrawal: &StopHandle,
) -> Result<Vec<TableName>, Fault> {
    let cluster = cluster(config, kafka)?;
    let stored = cluster.read_state()?;
    let state = &state_of(config, &stored)?;
    let backfilling = state.tables.iter().filter(|(_, table)| !table.jobs.is_empty());
    let busy = || backfilling.map(|(name, _)| name.clone()).collect();
    let (known, mut _turn) = (state.tables.keys().cloned().collect(), None);
    let (tables, request) = match request {
        Request::Backfill { tables, filter } => {
            let tables = captured(&known, &tables)?;
            check_size(tables.len(), filter.as_deref())
                .map_err(|cause| refusal(cause, "name fewer tables"))?;
            filter.iter().try_for_each(|filter| check_filter(config, &tables, filter))?;
            // Or concurrent calls to a worker could all pass the limit on waiting backfills.
            static TURN: Mutex<()> = Mutex::new(());
            _turn = Some(lock(&TURN));
            let checkpoint = stored.checkpoint.clone().unwrap_or_default();
            let expected = with_unread_requests(config, &cluster, state.clone(), &checkpoint)?;
            check_room(expected, &tables, filter.as_deref())?;
            (tables.clone(), Request::Backfill { tables, filter })
        }
        Request::Cancel { tables } => {
            let tables = captured(&known, &tables)?;
            (if tables.is_empty() { busy() } else { tables.clone() }, Request::Cancel { tables })
        }
        Request::Pause => (busy(), Request::Pause),
        Request::Resume => (busy(), Request::Resume),
        Request::Accept { table, change } => {
            let (name, change) = acceptance(config, &stored, &known, &table, change)?;
            (vec![name.clone()], Request::Accept { table: name, change: Some(change) })
        }
        Request::Heal { tables, action } => {
            if !config.healing.is_enabled && action != HealAction::Dismiss {
                let remedy = "set healing.enabled=true, or run `rowferry verify FILE --repair`";
                return Err(refusal("healing is turned off".to_owned(), remedy));
            }
            let gone = stored.audits.iter().filter(|it| it.absence.is_some()).map(|it| &it.table);
            let named = known
                .iter()
                .chain(stored.status.drift.keys())
                .chain(stored.status.marks.keys())
                .chain(gone);
            let tables = captured(&named.cloned().collect(), &tables)?;
            (tables.clone(), Request::Heal { tables, action })
        }
        Request::Repair { table, keys } => (vec![table.clone()], Request::Repair { table, keys }),
        Request::Verified { table, drift } => {
            (vec![table.clone()], Request::Verified { table, drift })
        }
    };
    withdrawal.sleep(Duration::ZERO)?;
    let id = uuid::Uuid::new_v4().to_string();
    cluster.send_signal(&config.name, &StoredRequest { id, request }.encode())?;
    Ok(tables)
}

/// A program that keeps its State in a store of its own still has its tables' columns here.
fn state_of(config: &ConnectorConfig, stored: &StoredState) -> Result<State, Fault> {
    let is_elsewhere = stored.checkpoint.is_none() && !stored.tables.is_empty();
    let tables = stored.tables.iter().map(|it| (it.table.name.clone(), Default::default()));
    let stand_in = is_elsewhere.then(|| State { tables: tables.collect(), ..State::default() });
    stored.state.clone().or(stand_in).ok_or_else(|| never_started(config))
}

/// The captured tables whose rows go to `topic`.
pub(super) fn tables_of(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    topic: &str,
) -> Result<Vec<String>, Fault> {
    let tables = state_of(config, &cluster(config, kafka)?.read_state()?)?.tables.into_keys();
    let tables = tables.filter(|table| config.topic_of(table) == topic);
    let names = Vec::from_iter(tables.map(|table| table.to_string()));
    if names.is_empty() {
        let cause = format!("no captured table has topic {topic} for its own");
        return Err(refusal(
            cause,
            "if rows are routed there by their content, name their --table",
        ));
    }
    Ok(names)
}

/// Accepts every schema change that has halted the connector, or that the catalog shows will.
pub(crate) fn accept_all(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    supervisor: Option<&dyn Supervisor>,
) -> Result<Vec<(TableName, String)>, Halt> {
    let accept = || {
        let cluster = cluster(config, kafka)?;
        let stored = cluster.read_state()?;
        state_of(config, &stored)?;
        let mut changes = halted_changes(&stored);
        changes.extend(coming_changes(config, &stored)?);
        changes.sort();
        changes.dedup();
        for (table, change) in changes.clone() {
            let (id, request) =
                (uuid::Uuid::new_v4().to_string(), Request::Accept { table, change: Some(change) });
            cluster.send_signal(&config.name, &StoredRequest { id, request }.encode())?;
        }
        supervisor.iter().try_for_each(|it| it.restart_if_running())?;
        Ok(changes)
    };
    accept().map_err(Fault::into_halt)
}

pub(crate) fn accepted_json(changes: &[(TableName, String)]) -> Value {
    let (tables, changes): (Vec<_>, Vec<_>) =
        changes.iter().map(|(table, change)| (table.to_string(), change)).unzip();
    json!({"request": "accept", "tables": tables, "changes": changes})
}

/// The table and the change that an acceptance is for. It names the change, so that it cannot let
/// another through if it is read late.
fn acceptance(
    config: &ConnectorConfig,
    stored: &StoredState,
    known: &BTreeSet<TableName>,
    table: &str,
    change: Option<String>,
) -> Result<(TableName, String), Fault> {
    let of_table = |mut changes: Vec<(TableName, String)>| {
        let name = select(changes.iter().map(|(name, _)| name), table)?.pop();
        changes.retain(|(own, _)| Some(own) == name.as_ref());
        Ok::<_, Fault>(changes.pop())
    };
    let found = match (change, of_table(halted_changes(stored))?) {
        (Some(change), _) => match &captured(known, &[table.to_owned()])?[..] {
            [only] => Some((only.clone(), change.trim().to_owned())),
            _ => return Err(refusal(format!("{table} matches several tables"), "name one")),
        },
        (None, None) => of_table(coming_changes(config, stored)?)?,
        (None, halted) => halted,
    };
    found.ok_or_else(|| {
        let cause = format!("no schema change of {table} is waiting to be accepted");
        refusal(
            cause,
            "name the table that the schema-change halt names, or the change with --change",
        )
    })
}

fn halted_changes(stored: &StoredState) -> Vec<(TableName, String)> {
    let waiting = stored.status.blocked.iter().filter(|it| !it.accepted);
    waiting.map(|it| (it.table.clone(), it.description.clone())).collect()
}

fn coming_changes(
    config: &ConnectorConfig,
    stored: &StoredState,
) -> Result<Vec<(TableName, String)>, Fault> {
    let connections = Connections::new(config)?;
    let mut source = connections.source()?;
    stored.checkpoint.iter().try_for_each(|checkpoint| source.recall(checkpoint, None))?;
    let plan = source.capture_plan()?;
    let changes =
        evolutions(config, &plan.tables, stored).filter(|(_, halting)| !halting.is_empty());
    Ok(changes.map(|(table, halting)| (table.name.clone(), halting)).collect())
}

/// The State as it will be once the pipeline has read the requests that are stored for it.
fn with_unread_requests(
    config: &ConnectorConfig,
    cluster: &Cluster,
    mut state: State,
    checkpoint: &Checkpoint,
) -> Result<State, Fault> {
    let (mut reader, mut idle_polls) = (cluster.signal_reader(&checkpoint.signal_offsets)?, 0);
    while !reader.is_caught_up() && idle_polls < IDLE_POLLS_MAX {
        let Some(record) = reader.poll(POLL)? else {
            idle_polls += 1;
            continue;
        };
        let ours = StoredRequest::decode(&record.value).ok();
        let Some(StoredRequest { id, request }) =
            ours.filter(|_| record.topic == config.signals.topic)
        else {
            continue;
        };
        for (name, progress) in &mut state.tables {
            match &request {
                Request::Backfill { tables, filter }
                    if tables.contains(name)
                        && progress.waiting_request(filter.as_deref()).is_none() =>
                {
                    progress.jobs.push(Job::new(Reason::Requested(id.clone()), filter.clone(), 0));
                }
                Request::Cancel { tables } if tables.is_empty() || tables.contains(name) => {
                    progress.jobs.clear();
                }
                _ => {}
            }
        }
    }
    Ok(state)
}

fn check_room(mut state: State, tables: &[TableName], filter: Option<&str>) -> Result<(), Fault> {
    for name in tables {
        if let Some(progress) = state.tables.get_mut(name)
            && progress.requests() >= REQUESTS_PER_TABLE_MAX
            && progress.waiting_request(filter).is_none()
        {
            return Err(refusal(
                format!("{name} has {REQUESTS_PER_TABLE_MAX} backfills waiting already"),
                "ask again once one is done, cancel them, or join several filters with OR",
            ));
        }
    }
    Ok(())
}

/// The captured tables that these names or patterns select.
pub(crate) fn captured(
    known: &BTreeSet<TableName>,
    texts: &[String],
) -> Result<Vec<TableName>, Fault> {
    let mut tables = Vec::new();
    for text in texts {
        let selected = select(known.iter(), text)?;
        if selected.is_empty() {
            let names = known.iter().map(TableName::to_string);
            let nearest = names.min_by_key(|name| strsim::levenshtein(name, text));
            let remedy = nearest.map_or(String::new(), |name| format!("; the nearest is {name}"));
            let cause = format!("no captured table matches {text}");
            return Err(refusal(cause, &format!("give it as SCHEMA.TABLE{remedy}")));
        }
        tables.extend(selected);
    }
    tables.sort();
    tables.dedup();
    Ok(tables)
}

/// The table with exactly this name, or else those that it matches as a pattern.
fn select<'a>(
    tables: impl Iterator<Item = &'a TableName> + Clone,
    text: &str,
) -> Result<Vec<TableName>, Fault> {
    if let Some(table) = tables.clone().find(|table| table.to_string() == text) {
        return Ok(vec![table.clone()]);
    }
    let selector = table_selector(text, None)
        .map_err(|cause| refusal(cause, "give the table as SCHEMA.TABLE"))?;
    Ok(tables.filter(|table| (selector.matches)(table)).cloned().collect())
}

fn check_filter(config: &ConnectorConfig, tables: &[TableName], filter: &str) -> Result<(), Fault> {
    let connections = Connections::new(config)?;
    let mut source = connections.source_for_capture()?;
    for table in tables {
        if let Some(objection) = source.filter_objection(table, filter)? {
            let cause = format!("the filter cannot be used on {table}: {objection}");
            let remedy = "give one condition on the table's columns, as it would stand after WHERE";
            return Err(refusal(cause, remedy));
        }
    }
    Ok(())
}

pub(super) fn never_started(config: &ConnectorConfig) -> Fault {
    let cause = format!("connector {} has stored nothing in this Kafka cluster", config.name);
    refusal(cause, "check the bootstrap servers, or start the connector first")
}

fn refusal(cause: String, remedy: &str) -> Fault {
    Halt::bad_config(cause, remedy).into()
}
