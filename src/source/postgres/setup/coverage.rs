//! Compares the selected tables with the publications: what it takes to publish each, and why one
//! cannot be captured whole.

use std::collections::{BTreeMap, HashSet};

use super::{inheritance, slot};
use crate::config::ConnectorConfig;
use crate::model::{Blocker, Finding, Subject, TableName};
use crate::source::postgres::catalog::{Entry, Inventory, Membership, Publication, publications};
use crate::source::postgres::conn::{Client, QueryResult, Service, sql};

const OR_EXCLUDE: &str = "or leave it out with table.exclude.list or table.include.list";

/// The tables among `$1` that have every column of one among `$2`.
const COPIES: &str = "
    SELECT array(SELECT copy FROM unnest($1::oid[]) copy WHERE EXISTS (
        SELECT FROM unnest($2::oid[]) original WHERE NOT EXISTS (
            SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = original AND attnum > 0 AND NOT attisdropped
            EXCEPT SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = copy)))";

pub(crate) struct Coverage<'a> {
    config: &'a ConnectorConfig,
    inventory: &'a Inventory,
    role: String,
    service: Service,
    /// The tables under whose names changes are sent.
    sent: HashSet<u32>,
    /// A table that is merely no longer selected stays: another connector may be reading it.
    pub steps: Vec<Step<'a>>,
    /// The statements that the user lacks the right to run.
    pub denied: Vec<String>,
    pub blockers: BTreeMap<TableName, Blocker>,
    pub warnings: Vec<Finding>,
}

/// What it takes to publish one table in the right way.
pub(crate) struct Step<'a> {
    pub table: &'a Entry,
    pub statements: Vec<String>,
}

impl<'a> Coverage<'a> {
    /// `may_change` says whether the settings let tables be added to the publications.
    pub async fn assess(
        client: &mut Client,
        config: &'a ConnectorConfig,
        inventory: &'a Inventory,
        may_change: bool,
    ) -> QueryResult<Self> {
        let publications = &inventory.publications;
        let mut coverage = Self {
            config,
            inventory,
            role: sql::identifier(&client.target.config.user),
            service: client.target.service(),
            sent: publications.iter().flat_map(|it| &it.tables).copied().collect(),
            steps: Vec::new(),
            denied: Vec::new(),
            blockers: BTreeMap::new(),
            warnings: Vec::new(),
        };
        let Some(main) = publications.first() else { return Ok(coverage) };
        let inserts =
            publications.iter().find(|it| it.name == publications::inserts_name(&main.name));
        let manages = may_change && !main.all_tables;
        let selected = coverage.selected();
        for &table in &selected {
            for table in [table].into_iter().chain(inventory.children(table)) {
                let home = if inventory.has_identity(table) { Some(main) } else { inserts };
                coverage.publish(table, home, manages);
            }
            if manages && !main.via_root {
                coverage.publish_identified_partitions(table, main);
            }
        }
        coverage.block_copies(client).await?;
        let planned = coverage.steps.iter().flat_map(|step| sent_as(inventory, step.table));
        let flowing = planned.chain(coverage.sent.iter().filter_map(|&id| inventory.get(id)));
        let is_captured =
            |it: &&Entry| inventory.root(it).is_none() && config.tables.matches(&it.name);
        let flowing: HashSet<_> = flowing.filter(is_captured).map(|it| it.id).collect();
        for table in inventory.selected(config).into_iter().chain(selected.clone()) {
            coverage.find_stray_rows(table, &flowing);
        }
        let memberships = inventory.memberships();
        for (table, membership) in captured(config, inventory) {
            coverage.find_unpublished_changes(table, membership);
            for child in inventory.children(table) {
                let Some(&membership) = memberships.get(&child.id) else { continue };
                coverage.find_unpublished_changes(child, membership);
                // One that we manage is moved to the publication of inserts.
                if membership.publishes_all
                    && child.has_identity
                    && !inventory.has_identity(child)
                    && !(manages && main.is_ours())
                {
                    let what = "has a replica identity that lacks the key";
                    let remedy = format!(
                        "run: ALTER TABLE {} REPLICA IDENTITY FULL",
                        sql::table(&child.name)
                    );
                    coverage.block(child, what, remedy);
                }
            }
        }
        for table in selected {
            let advice = inheritance::advise(client, inventory, table).await?;
            coverage.warnings.extend(advice.warnings);
            advice.blocker.into_iter().for_each(|it| coverage.block(table, &it.cause, it.remedy));
        }
        coverage.find_overruled_setting(main, client.target.config.via_partition_root);
        for name in inventory.names() {
            coverage.blockers.extend(config.tables.undecided(name).map(|it| (name.clone(), it)));
        }
        if let Some(inserts) = inserts.filter(|_| manages) {
            coverage.plan_moves(main, inserts, false);
            coverage.plan_moves(inserts, main, true);
        }
        Ok(coverage)
    }

    fn is_published(&self, table: &Entry) -> bool {
        self.sent.contains(&table.id)
            || self.inventory.publications.iter().any(|it| it.listed.contains_key(&table.id))
    }

    /// A table whose key only its partitions have is captured as those, since a delete that is sent
    /// under the table's name does not say which of them it was in.
    fn selected(&self) -> Vec<&'a Entry> {
        let (config, inventory) = (self.config, self.inventory);
        let is_selected = |leaf: &&Entry| config.tables.matches(&leaf.name);
        let expand = |table: &'a Entry| {
            let leaves = inventory.leaves(table);
            let goes_by_partitions = !self.is_published(table)
                && (leaves.iter().any(|leaf| self.sent.contains(&leaf.id))
                    || (inventory.is_keyed_by_partitions(table) && leaves.iter().all(is_selected)));
            if goes_by_partitions {
                leaves.into_iter().filter(is_selected).collect()
            } else {
                vec![table]
            }
        };
        inventory.selected(config).into_iter().flat_map(expand).collect()
    }

    fn publish(&mut self, table: &'a Entry, home: Option<&Publication>, manages: bool) {
        if self.is_published(table) {
            return;
        }
        let (quoted, role) = (sql::table(&table.name), &self.role);
        let (reason, remedy) = match home {
            _ if !table.is_logged => {
                ("it is unlogged".to_owned(), format!("run: ALTER TABLE {quoted} SET LOGGED; {OR_EXCLUDE}"))
            }
            _ if self.inventory.ancestors(table).any(|it| self.sent.contains(&it.id)) => (
                "it is a partition, and is published as part of its parent".to_owned(),
                "capture the parent".to_owned(),
            ),
            Some(home) => {
                let add = publications::add(&home.name, &table.name);
                if !manages {
                    ("it is not in the publication".to_owned(), format!("run: {add}; {OR_EXCLUDE}"))
                } else if table.is_owned && home.is_owned {
                    return self.steps.push(Step { table, statements: vec![add] });
                } else {
                    let what = if table.is_owned { "the publication" } else { "it" };
                    // A service's administrator is no superuser, and needs the owner's rights too.
                    let who = match self.service {
                        Service::SelfHosted => "a superuser",
                        _ => "a role that owns both the table and the publication",
                    };
                    let remedy =
                        format!("have {who} run: {add}; GRANT SELECT ON {quoted} TO {role}; {OR_EXCLUDE}");
                    self.denied.push(add);
                    (format!("user {role} does not own {what}, and so may not publish it"), remedy)
                }
            }
            None => (
                "it has no replica identity, so publishing it would make the application's updates fail".to_owned(),
                give_identity(&table.name),
            ),
        };
        self.block(table, &format!("is not captured: {reason}"), remedy);
    }

    /// Where each partition has a topic, one that has an identity need not be insert-only for the
    /// sake of those that lack one.
    fn publish_identified_partitions(&mut self, table: &'a Entry, main: &Publication) {
        let inventory = self.inventory;
        if inventory.has_identity(table) || (main.listed.contains_key(&table.id) && !main.is_ours())
        {
            return;
        }
        for leaf in inventory.leaves(table) {
            let may_add = leaf.is_logged && leaf.is_owned && main.is_owned;
            let is_wanted = inventory.has_identity(leaf) && self.config.tables.matches(&leaf.name);
            if may_add && is_wanted && !main.listed.contains_key(&leaf.id) {
                let statements = vec![publications::add(&main.name, &leaf.name)];
                self.steps.push(Step { table: leaf, statements });
            }
        }
    }

    /// As in Debezium, the setting is only for a publication that has to be created.
    fn find_overruled_setting(&mut self, main: &Publication, wanted: Option<bool>) {
        let Some(wanted) = wanted.filter(|&wanted| wanted != main.via_root) else { return };
        let name = &main.name;
        self.warnings.push(warning(
            format!("publish.via.partition.root={wanted} has no effect, as publication {name} exists and says otherwise"),
            format!("remove it, or to change the topics, run: {}", set_via_root(&self.inventory.publications, wanted)),
        ));
    }

    /// A column list or a row filter goes with neither a detached partition nor a copy. Before the
    /// slot exists, tables that are alike are just the user's selection.
    async fn block_copies(&mut self, client: &mut Client) -> QueryResult<()> {
        let restricted: Vec<_> =
            self.inventory.publications.iter().flat_map(|it| &it.restricted).collect();
        if self.steps.is_empty() || restricted.is_empty() || !slot::exists(client).await? {
            return Ok(());
        }
        let new: Vec<_> = self.steps.iter().map(|step| step.table.id).collect();
        let copies: Vec<u32> = client.value(COPIES, &[&new, &restricted]).await?;
        let held: Vec<_> =
            self.steps.extract_if(.., |step| copies.contains(&step.table.id)).collect();
        for Step { table, statements } in held {
            self.block(
                table,
                "is not captured: it has the columns of a table that is published only in part",
                format!(
                    "run this, with any column list or row filter: {}; {OR_EXCLUDE}",
                    statements.join("; ")
                ),
            );
        }
        Ok(())
    }

    /// Finds the rows that a query of the table shows, and that are not in the log under its name.
    fn find_stray_rows(&mut self, table: &Entry, flowing: &HashSet<u32>) {
        let inventory = self.inventory;
        let (leaves, inheritors) = (inventory.leaves(table), inventory.inheritors(table));
        let (children, config) = (inventory.children(table), self.config);
        let is_stray = |it: &&&Entry| {
            !flowing.contains(&it.id) && inventory.root(it).is_none_or(|root| root.id != table.id)
        };
        let is_overlooked = |leaf: &&Entry| {
            !config.tables.matches(&leaf.name) && !config.records.columns.excludes_table(&leaf.name)
        };
        let by_partitions = inventory.publications.first().is_some_and(|main| !main.via_root);
        let (reason, remedy) = if let Some(place) =
            leaves.iter().chain([&table]).chain(&children).find_map(|it| it.stored_by)
        {
            (
                format!("its rows are in {place}, whose changes are not published"),
                format!("make it a plain table, {OR_EXCLUDE}"),
            )
        } else if let Some(leaf) = leaves.iter().find(|it| !it.is_logged && it.id != table.id) {
            let remedy = format!("run: ALTER TABLE {} SET LOGGED", sql::table(&leaf.name));
            (format!("its partition {} is unlogged", leaf.name), remedy)
        } else if let Some(leaf) = inventory.foreign_partition(table) {
            let remedy =
                format!("detach that partition and capture it on its own server, {OR_EXCLUDE}");
            (format!("its partition {} is a foreign table", leaf.name), remedy)
        } else if let Some(inheritor) = inheritors.iter().find(is_stray) {
            let name = &inheritor.name;
            let (fate, remedy) = match inventory.root(inheritor) {
                Some(root) => (
                    format!("goes to the topic of {}", root.name),
                    format!(
                        "set publish.via.inheritance.root=false and select the tables that inherit, {OR_EXCLUDE}"
                    ),
                ),
                None if inheritor.is_foreign => (
                    "is a foreign table".to_owned(),
                    format!("detach that table and capture it on its own server, {OR_EXCLUDE}"),
                ),
                None => (
                    "is not captured".to_owned(),
                    "select the tables that inherit from it too".to_owned(),
                ),
            };
            (format!("it shows the rows of {name}, which inherits from it and {fate}"), remedy)
        } else if !flowing.contains(&table.id)
            && (by_partitions || leaves.iter().any(|leaf| self.sent.contains(&leaf.id)))
            && leaves.iter().any(|leaf| leaf.id != table.id && is_overlooked(leaf))
        {
            (
                "its publication sends changes under its partitions' names".to_owned(),
                format!("select those, or run: {}", set_via_root(&inventory.publications, true)),
            )
        } else if flowing.contains(&table.id) && inventory.is_keyed_by_partitions(table) {
            let listing =
                self.inventory.publications.iter().find(|it| it.listed.contains_key(&table.id));
            let remove = listing
                .map(|it| format!(", and run: {}", publications::remove(&it.name, &table.name)));
            (
                "only its partitions have a key, and a change that is sent under its own name does not say which it is in".to_owned(),
                format!("give it a primary key; or, for a topic for each partition, select those too{}", remove.unwrap_or_default()),
            )
        } else {
            return;
        };
        self.block(table, &format!("is not captured whole: {reason}"), remedy);
    }

    fn find_unpublished_changes(&mut self, table: &Entry, membership: Membership) {
        let homes = self.inventory.publications.iter().filter(|it| it.tables.contains(&table.id));
        let remedy = || {
            let set = homes.clone().map(|it| {
                let changes = if it.publishes_no_changes { "" } else { "update, delete, " };
                let name = sql::identifier(&it.name);
                format!("ALTER PUBLICATION {name} SET (publish = 'insert, {changes}truncate')")
            });
            format!("run: {}", Vec::from_iter(set).join("; "))
        };
        if !membership.publishes_inserts {
            let what = "is not captured whole: its publication leaves out inserts";
            self.block(table, what, remedy());
        } else if !membership.publishes_truncates && self.config.records.writes_truncates() {
            let what = "is not captured whole: its publication leaves out truncates";
            self.block(table, what, remedy());
        } else if !membership.publishes_truncates {
            let names = sql::list(homes.clone().map(|it| it.name.clone()));
            let detail = format!(
                "publication {names} leaves out truncates, so one is noticed only after a delay"
            );
            let warning = warning(detail, remedy());
            self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
        }
    }

    /// Moves the tables that have gained, or lost, their replica identity. Others may depend on a
    /// publication that is not ours, and a move would drop a column list or a row filter.
    fn plan_moves(&mut self, from: &Publication, to: &Publication, has_identity: bool) {
        let inventory = self.inventory;
        for table in from.listed.keys().filter_map(|&id| inventory.get(id)) {
            if inventory.has_identity(table) != has_identity || to.listed.contains_key(&table.id) {
                continue;
            }
            // The server asks only its partitions for an identity.
            if inventory.is_keyed_by_partitions(table) {
                continue;
            }
            if from.is_ours() && !from.restricted.contains(&table.id) {
                let statements = vec![
                    publications::remove(&from.name, &table.name),
                    publications::add(&to.name, &table.name),
                ];
                self.steps.push(Step { table, statements });
            } else if from.publishes_changes
                && !(table.has_identity && inventory.root(table).is_some())
                && self.config.tables.matches(&table.name)
            {
                self.warnings.push(warning(
                    format!("table {} has no replica identity, so while it is in publication {} the server refuses updates and deletes on it", table.name, from.name),
                    give_identity(&table.name),
                ));
            }
        }
    }

    /// `what` follows the table's name in the message. Only a table's first blocker is kept.
    pub fn block(&mut self, table: &Entry, what: &str, remedy: String) {
        if let Some(root) = self.inventory.root(table) {
            let what =
                format!("is not captured whole: {}, which inherits from it, {what}", table.name);
            return self.block(root, &what, remedy);
        }
        let cause = format!("table {} {what}", table.name);
        if self.config.tables.matches(&table.name) {
            self.blockers.entry(table.name.clone()).or_insert(Blocker { cause, remedy });
        } else {
            // It is the signal table.
            self.warnings.push(warning(cause, remedy));
        }
    }
}

/// Each captured table, with how it is published.
pub(crate) fn captured<'a>(
    config: &ConnectorConfig,
    inventory: &'a Inventory,
) -> Vec<(&'a Entry, Membership)> {
    let is_selected = |table: &Entry| {
        !table.is_foreign && inventory.root(table).is_none() && config.tables.matches(&table.name)
    };
    let published = inventory.memberships().into_iter();
    let mut tables: Vec<_> =
        published.filter_map(|(id, how)| Some((inventory.get(id)?, how))).collect();
    tables.retain(|(table, _)| is_selected(table));
    tables.sort_by_key(|(table, _)| &table.name);
    tables
}

/// The tables under whose names the changes of `table` are sent, once it is published.
pub(super) fn sent_as<'a>(inventory: &'a Inventory, table: &'a Entry) -> Vec<&'a Entry> {
    match inventory.publications.first() {
        _ if inventory.root(table).is_some() => Vec::new(),
        Some(main) if !main.via_root => inventory.leaves(table),
        _ => vec![table],
    }
}

pub(super) fn nothing_captured() -> Finding {
    warning("no table is captured yet", "check table.include.list and the publication")
}

pub(super) fn insert_only(name: &TableName) -> Finding {
    warning(
        format!(
            "table {name} is captured insert-only, as it has no replica identity or its publication leaves out updates or deletes"
        ),
        give_identity(name),
    )
}

pub(crate) fn left_out(name: &TableName, column: &str) -> Finding {
    warning(
        format!(
            "generated column {column} of {name} is left out, as the server does not publish it"
        ),
        "compute it in the consumers, or make it a stored column on PostgreSQL 18",
    )
}

fn set_via_root(publications: &[Publication], via_root: bool) -> String {
    let alters = publications.iter().map(|it| {
        let name = sql::identifier(&it.name);
        format!("ALTER PUBLICATION {name} SET (publish_via_partition_root = {via_root})")
    });
    Vec::from_iter(alters).join("; ")
}

fn give_identity(name: &TableName) -> String {
    format!(
        "give it a primary key, or run, for it and for any partitions: ALTER TABLE {} REPLICA IDENTITY FULL",
        sql::table(name)
    )
}

fn warning(detail: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding::warn(Subject::Tables, detail, remedy)
}
