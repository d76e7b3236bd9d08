//! Which tables a start would capture, and what the publications would need for that.

use std::collections::HashSet;
use std::sync::Arc;

use super::coverage::{self, Coverage};
use crate::config::{Autocreate, ConnectorConfig};
use crate::model::{ColumnListing, Finding, Halt, Subject, Table, TableName};
use crate::source::driver::selection;
use crate::source::postgres::backfill::filter;
use crate::source::postgres::catalog::{
    Inventory, Publication, Published, TreeRules, publications, published,
};
use crate::source::postgres::conn::{Client, QueryResult, sql};

pub(crate) struct CapturePlan {
    pub published: Vec<Published>,
    /// The tables that are in a publication already.
    pub streamed: HashSet<TableName>,
    pub listings: Vec<ColumnListing>,
    pub findings: Vec<Finding>,
    /// The halt for a missing publication that we may not create, or for a mistyped exclusion.
    pub blocker: Option<Halt>,
    pub setup: SetupPlan,
    /// The statements that put the tables in the publications.
    pub alters: Vec<String>,
    /// Those that only another user may run.
    pub denied: Vec<String>,
}

/// What a first start has to create, and what it finds there already.
#[derive(Default)]
pub(crate) struct SetupPlan {
    pub has_slot: bool,
    /// Whether a publication says that a connector, this or another, has streamed from this slot.
    pub has_run_before: bool,
    pub newest_table: u32,
    /// The publications to stream from, and the statements that create those that are missing.
    pub publications: Vec<String>,
    pub creates: Vec<String>,
}

impl SetupPlan {
    pub fn creates_publication(&self) -> bool {
        !self.creates.is_empty()
    }
}

impl CapturePlan {
    pub fn tables(&self) -> Vec<Arc<Table>> {
        self.published.iter().map(|published| published.table.clone()).collect()
    }
}

pub(crate) async fn take(
    client: &mut Client,
    config: &Arc<ConnectorConfig>,
    standby: bool,
    has_slot: bool,
    merges_children: bool,
) -> QueryResult<CapturePlan> {
    let settings = &client.target.config.clone();
    let Some((main, others)) = settings.publications.split_first() else {
        return Err(Halt::internal("no publication is configured").into());
    };
    let inserts = publications::inserts_name(main);
    let mut names = settings.publications.clone();
    names.extend((!others.contains(&inserts)).then(|| inserts.clone()));
    let mut found = publications::load(client, &names).await?;
    let exists = |name: &String| found.iter().any(|publication| publication.name == *name);
    let mark = publications::mark(&config.name, &settings.slot);
    let marks_slot = "SELECT EXISTS (SELECT FROM pg_catalog.pg_publication, pg_catalog.obj_description(oid, 'pg_publication') comment
        WHERE starts_with(comment, $1) AND right(comment, length($2)) = $2)";
    let has_run_before = client
        .value(marks_slot, &[&publications::OUR_MARK, &format!(" and slot {}", settings.slot)])
        .await?;
    let may_create = settings.autocreate != Autocreate::Disabled && !standby;
    let is_blocker = |name: &&String| !exists(name) && (*name != main || !may_create);
    let blocker = settings.publications.iter().find(is_blocker).map(|name| {
        let cause = format!("publication {name} does not exist, and we may not create it here");
        let quoted = sql::identifier(name);
        let remedy = format!("on the primary, run: CREATE PUBLICATION {quoted} FOR TABLE ...");
        Halt::bad_config(cause, remedy)
    });
    // Whoever creates it for us will presumably put the selected tables in it.
    let may_change =
        (settings.autocreate == Autocreate::Filtered && !standby) || !(exists(main) || may_create);
    // Before version 18, a publication that is younger than a change breaks the decoding of it.
    // So a slot that already has a publication is given no other.
    let may_add = may_create
        && settings.autocreate == Autocreate::Filtered
        && !has_slot
        && found.first().is_some_and(|main| !main.all_tables)
        && client.value("SELECT has_database_privilege(current_database(), 'CREATE')", &[]).await?;
    let missing =
        [(main, !exists(main)), (&inserts, !exists(&inserts) && (!exists(main) || may_add))];
    let via_root = match found.first().filter(|_| exists(main)) {
        Some(main) => main.via_root,
        None => settings.via_partition_root.unwrap_or(true),
    };
    let mut creates = Vec::new();
    for (name, _) in missing.into_iter().filter(|(_, is_missing)| *is_missing) {
        creates.extend([
            publications::create(name, *name == inserts, via_root, client.version),
            publications::comment(name, &mark),
        ]);
        let place = if name == main { 0 } else { found.len() };
        found.insert(place, Publication::empty(name, *name == inserts, via_root, client.version));
    }
    let names: Vec<_> = found.iter().map(|publication| publication.name.clone()).collect();
    let rules =
        TreeRules { config: config.clone(), publications: names.clone(), merges: merges_children };
    let inventory = Inventory::take(client, found, &rules).await?;
    let Coverage { steps, denied, blockers, warnings, .. } =
        Coverage::assess(client, config, &inventory, may_change).await?;
    let (mut tables, mut insert_only) = (Vec::new(), HashSet::new());
    let to_move: HashSet<_> = steps.iter().map(|step| step.table.id).collect();
    for (table, membership) in coverage::captured(config, &inventory) {
        tables.extend(published::describe(client, &names, &table.name, table.id).await?);
        let is_to_move = to_move.contains(&table.id);
        insert_only.extend((!membership.publishes_all && !is_to_move).then_some(table.id));
    }
    let streamed = tables.iter().map(|published| published.table.name.clone()).collect();
    let planned = steps.iter().flat_map(|step| coverage::sent_as(&inventory, step.table));
    for table in planned.filter(|table| config.tables.matches(&table.name)) {
        tables.extend(published::describe_planned(client, &table.name, table.id).await?);
        insert_only.extend((!inventory.has_identity(table)).then_some(table.id));
    }
    tables.sort_by(|one, other| one.table.name.cmp(&other.table.name));
    tables.dedup_by_key(|table| table.id);

    let mut findings = selection::pattern_findings(config, &inventory.names());
    findings.push(match tables.len() {
        0 => coverage::nothing_captured(),
        count => Finding::pass(Subject::Tables, format!("{count} captured")),
    });
    findings.extend(blockers.values().map(|blocker| blocker.finding(Subject::Tables)));
    findings.extend(warnings);
    for Published { id, table, left_out, .. } in &tables {
        findings.extend(insert_only.contains(id).then(|| coverage::insert_only(&table.name)));
        let has_whole_rows = inventory.get(*id).is_some_and(|entry| entry.logs_whole_rows);
        let is_unlogged_key =
            config.records.columns.key(table).iter().any(|column| !table.key.contains(column));
        if is_unlogged_key && !has_whole_rows && !insert_only.contains(id) {
            findings.push(Finding::warn(
                Subject::Keys,
                format!("message.key.columns gives {} a key that its deletes do not carry, so the first one will halt", table.name),
                format!("run: ALTER TABLE {} REPLICA IDENTITY FULL", sql::table(&table.name)),
            ));
        }
        findings.extend(left_out.iter().map(|column| coverage::left_out(&table.name, column)));
    }
    let protected = tables.iter().filter(|_| config.records.columns.protects_any());
    let protected = Vec::from_iter(protected.filter_map(|table| inventory.get(table.id)));
    let newest_table = inventory.newest_table();
    let setup = SetupPlan { has_slot, has_run_before, newest_table, publications: names, creates };
    Ok(CapturePlan {
        listings: inventory.list(client, protected.into_iter(), |_, _| true).await?,
        denied,
        published: tables,
        streamed,
        findings,
        blocker: blocker.or_else(|| config.tables.check_exclusions(&inventory.names()).err()),
        setup,
        alters: steps.into_iter().flat_map(|step| step.statements).collect(),
    })
}

pub(crate) async fn check_conditions(
    client: &mut Client,
    config: &ConnectorConfig,
    tables: &[Published],
) -> QueryResult<()> {
    let tables: Vec<_> = tables.iter().map(|published| published.table.clone()).collect();
    for (table, condition) in selection::conditions(config, &tables)? {
        if let Some(objection) = filter::check(client, table, condition).await? {
            return Err(selection::unusable_condition(table, &objection).into());
        }
    }
    Ok(())
}
