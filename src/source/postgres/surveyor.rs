//! Keeps the publications in step with the tables, and says which tables are captured.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::client::{Client, QueryResult};
use super::inventory::{Entry, Inventory, Membership};
use super::publications::{self, Publication};
use super::watermarks::Watermarks;
use super::{published, sql};
use crate::config::{Autocreate, ConnectorConfig};
use crate::model::{Fault, Finding, Sighting, SourceIdentity, Subject, Survey, TableName};

pub(super) struct Surveyor {
    config: Arc<ConnectorConfig>,
    autocreate: Autocreate,
    /// Has the publications that the stream reads.
    source: SourceIdentity,
    standby: bool,
    /// The tables that have been examined, each with its membership.
    examined: HashSet<(u32, u64)>,
    /// The warnings that have been given.
    warned: HashSet<String>,
    /// If set, warnings are kept here instead.
    withheld: Option<Vec<Finding>>,
}

/// What it takes to publish one table in the right way.
pub(super) struct Step<'a> {
    pub table: &'a Entry,
    pub statements: Vec<String>,
}

impl Surveyor {
    pub fn new(config: Arc<ConnectorConfig>, autocreate: Autocreate, standby: bool) -> Self {
        Self {
            config,
            autocreate,
            source: SourceIdentity::default(),
            standby,
            examined: HashSet::new(),
            warned: HashSet::new(),
            withheld: None,
        }
    }

    /// A surveyor for looking ahead, which leaves the warnings to the real one.
    pub fn quiet(config: Arc<ConnectorConfig>, autocreate: Autocreate, standby: bool) -> Self {
        Self { withheld: Some(Vec::new()), ..Self::new(config, autocreate, standby) }
    }

    pub fn follow(&mut self, source: &SourceIdentity) {
        self.source = source.clone();
    }

    pub async fn survey(
        &mut self,
        client: &mut Client,
        watermarks: &Watermarks,
    ) -> QueryResult<Survey> {
        let (mut publications, mut inventory) = self.look(client).await?;
        let mut has_changed = false;
        for Step { table, statements } in self.steps(&publications, &inventory) {
            match publications::change(client, &statements, "COMMIT").await {
                Ok(()) => has_changed = true,
                Err(error) if matches!(error.fault, Fault::Unreachable(_)) => return Err(error),
                Err(error) => self.warn(warning(
                    format!(
                        "the publications cannot be brought in step with table {}: {}",
                        table.name,
                        error.answer.unwrap_or_default().1
                    ),
                    format!("have its owner run: {}", statements.join("; ")),
                )),
            }
        }
        if has_changed {
            (publications, inventory) = self.look(client).await?;
        }
        let tables = self.captured(&publications, &inventory);
        if tables.is_empty() {
            self.warn(nothing_captured());
        }
        let sightings = inventory.sight(client, &self.config, &tables).await?;
        self.examine_new(client, &publications, &sightings).await?;
        Ok(Survey { tables: sightings, head: watermarks.probe(client).await?.head })
    }

    async fn look(&self, client: &mut Client) -> QueryResult<(Vec<Publication>, Inventory)> {
        let publications = publications::load_all(client, &self.source).await?;
        let generated = publications.first().is_some_and(|main| main.publishes_generated);
        Ok((publications, Inventory::take(client, generated).await?))
    }

    /// The changes that the publications need. A table that is merely no longer selected stays:
    /// another connector may be reading the same publication.
    pub fn steps<'a>(
        &mut self,
        publications: &[Publication],
        inventory: &'a Inventory,
    ) -> Vec<Step<'a>> {
        let Some(main) = publications.first() else { return Vec::new() };
        let inserts =
            publications.iter().find(|other| other.name == publications::inserts_name(&main.name));
        let manages = self.autocreate == Autocreate::Filtered && !self.standby && !main.all_tables;
        let sent: HashSet<_> =
            publications.iter().flat_map(|publication| &publication.tables).collect();
        let mut steps = Vec::new();
        let selected = inventory.selected(&self.config);
        for table in &selected {
            let name = &table.name;
            let is_sent = |entry: &Entry| sent.contains(&entry.id);
            let is_listed =
                publications.iter().any(|publication| publication.listed.contains_key(&table.id));
            if is_listed || is_sent(table) || inventory.leaves(table).into_iter().any(is_sent) {
                continue;
            }
            let home = if inventory.has_identity(table) { Some(main) } else { inserts };
            let (reason, remedy) = match home {
                _ if !table.is_logged => {
                    ("it is unlogged", format!("run: ALTER TABLE {} SET LOGGED", sql::table(name)))
                }
                _ if inventory.ancestors(table).any(is_sent) => (
                    "it is a partition, and is published as part of its parent",
                    "capture the parent".to_owned(),
                ),
                Some(home) if manages => {
                    steps.push(Step {
                        table,
                        statements: vec![publications::add(&home.name, table)],
                    });
                    continue;
                }
                Some(home) => (
                    "it is not in the publication",
                    format!("run: {}", publications::add(&home.name, table)),
                ),
                None => (
                    "it has no replica identity, so publishing it would make the application's updates fail",
                    give_identity(name),
                ),
            };
            self.warn(warning(format!("table {name} is not captured: {reason}"), remedy));
        }
        for table in &selected {
            self.warn_of_partitions(table, &sent, inventory);
        }
        if let Some(inserts) = inserts.filter(|_| manages) {
            steps.extend(self.moves(main, inserts, false, inventory));
            steps.extend(self.moves(inserts, main, true, inventory));
        }
        steps
    }

    /// Moves the tables that have gained, or lost, their replica identity. Others may depend on a
    /// publication that is not ours, and a move would drop a column list or a row filter.
    fn moves<'a>(
        &mut self,
        from: &Publication,
        to: &Publication,
        has_identity: bool,
        inventory: &'a Inventory,
    ) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for table in from.listed.keys().filter_map(|&id| inventory.get(id)) {
            if inventory.has_identity(table) != has_identity || to.listed.contains_key(&table.id) {
                continue;
            }
            if from.is_ours() && !from.restricted.contains(&table.id) {
                let statements = vec![
                    publications::remove(&from.name, table),
                    publications::add(&to.name, table),
                ];
                steps.push(Step { table, statements });
            } else if from.publishes_changes && self.config.tables.matches(&table.name) {
                self.warn(warning(
                    format!("table {} has no replica identity, so while it is in publication {} the server refuses updates and deletes on it", table.name, from.name),
                    give_identity(&table.name),
                ));
            }
        }
        steps
    }

    fn warn_of_partitions(&mut self, table: &Entry, sent: &HashSet<&u32>, inventory: &Inventory) {
        let name = &table.name;
        for leaf in inventory.leaves(table).into_iter().filter(|leaf| leaf.id != table.id) {
            if !leaf.is_logged {
                self.warn(warning(
                    format!(
                        "partition {} of {name} is unlogged, so its changes are not captured",
                        leaf.name
                    ),
                    format!("run: ALTER TABLE {} SET LOGGED", sql::table(&leaf.name)),
                ));
            } else if !sent.contains(&table.id)
                && sent.contains(&leaf.id)
                && !self.config.tables.matches(&leaf.name)
            {
                self.warn(warning(
                    format!("table {name} is not captured, as its publication sends changes under its partitions' names"),
                    "select those, or run: ALTER PUBLICATION ... SET (publish_via_partition_root = true)",
                ));
            }
        }
    }

    /// Each captured table, with its membership and whether all its writes are published.
    pub fn captured<'a>(
        &self,
        publications: &[Publication],
        inventory: &'a Inventory,
    ) -> Vec<(&'a Entry, Membership)> {
        let mut tables = BTreeMap::new();
        for publication in publications {
            for table in publication.tables.iter().filter_map(|&id| inventory.get(id)) {
                let (_, membership) =
                    tables.entry(&table.name).or_insert((table, Membership::default()));
                let mut family = [table].into_iter().chain(inventory.ancestors(table));
                let listing = family.find_map(|entry| publication.listed.get(&entry.id));
                membership.id += listing
                    .or(publication.schemas.get(&table.name.schema))
                    .map_or(0, |&id| u64::from(id));
                membership.options += publication.options;
                membership.is_listed |= listing.is_some();
                membership.publishes_all |=
                    publication.publishes_inserts && publication.publishes_changes;
            }
        }
        tables.into_values().filter(|(table, ..)| self.config.tables.matches(&table.name)).collect()
    }

    /// Says once what the user should know of each table, and halts on publications that disagree.
    async fn examine_new(
        &mut self,
        client: &mut Client,
        publications: &[Publication],
        sightings: &[Sighting],
    ) -> QueryResult<()> {
        let generated =
            "SELECT array(SELECT attrelid FROM pg_catalog.pg_attribute WHERE attgenerated <> '')";
        let mut unusual: Vec<u32> = Vec::new();
        let is_new = |sighting: &&Sighting| {
            self.examined.insert((sighting.lineage.table, sighting.lineage.membership))
        };
        let new: Vec<_> = sightings.iter().filter(is_new).collect();
        if !new.is_empty() {
            unusual = client.value(generated, &[]).await?;
            let mut seen = HashSet::new();
            let sent = publications.iter().flat_map(|publication| &publication.tables);
            unusual.extend(sent.filter(|&id| !seen.insert(id)));
        }
        for Sighting { name, lineage, .. } in new {
            if lineage.unpublished_writes.is_some() {
                self.warn(insert_only(name));
            }
            if !unusual.contains(&lineage.table) {
                continue;
            }
            let published =
                published::describe(client, &self.source.publications, name, lineage.table).await?;
            for column in published.into_iter().flat_map(|published| published.left_out) {
                self.warn(left_out(name, &column));
            }
        }
        Ok(())
    }

    fn warn(&mut self, finding: Finding) {
        match &mut self.withheld {
            _ if !self.warned.insert(finding.detail.clone()) => {}
            Some(withheld) => withheld.push(finding),
            None => tracing::warn!("{finding}"),
        }
    }

    /// The warnings that a quiet surveyor has kept to itself.
    pub fn into_findings(self) -> Vec<Finding> {
        self.withheld.unwrap_or_default()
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

pub(super) fn left_out(name: &TableName, column: &str) -> Finding {
    warning(
        format!(
            "generated column {column} of {name} is left out, as the server does not publish it"
        ),
        "compute it in the consumers, or make it a stored column on PostgreSQL 18",
    )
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
