//! The query connections. A request is executed at one step and answered at a later one.

use std::ops::Bound;

use fastrand::Rng;

use super::coverage::Coverage;
use super::database::{Database, PARTITIONS, Relation, Tuple};
use super::setup::chance;
use super::signals::EVEN_KEYS;
use super::wire::{self, Catalog};
use crate::engine::{Input, Request};
use crate::model::{
    Chunk, ChunkRows, DiscoveredTable, Discovery, KeyRange, Lineage, Partition, Plan, Position,
    Probe, ReadOutcome, ReadReply, ReadRequest, Scope, Snapshot, TableName,
};

enum Task {
    Asked(Request),
    /// A standby has said how far it has replayed, and goes on replaying.
    Bounded(ReadRequest, Snapshot),
    Answered(Input),
    /// A reply that is so slow that a whole pass may begin before it.
    Stalled(Input),
}

#[derive(Default)]
pub(super) struct Readers {
    tasks: Vec<Task>,
    /// What the last discovery found.
    lineages: Option<Vec<(TableName, Lineage)>>,
}

pub(super) struct Server<'a> {
    pub database: &'a Database,
    pub catalog: &'a Catalog,
    pub standby: bool,
    /// How many in a hundred replies stall, and whether those arrive now.
    pub stall_percent: u8,
    pub ends_stalls: bool,
}

impl Readers {
    pub fn ask(&mut self, request: Request) {
        self.tasks.push(Task::Asked(request));
    }

    /// Moves one request on, and gives its answer if that has arrived.
    pub fn step(
        &mut self,
        server: &Server,
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> Option<Input> {
        let index = random.choice(0..self.tasks.len())?;
        let (database, stalls) = (server.database, chance(random, server.stall_percent));
        let mut answer = |request: ReadRequest, snapshot: Snapshot| {
            let outcome = server.read(&request, snapshot, random, coverage);
            let ReadRequest { table, read_id, .. } = request;
            Task::Answered(Input::Reply(ReadReply { table, read_id, outcome }))
        };
        let task = match self.tasks.swap_remove(index) {
            Task::Answered(reply @ Input::Reply(_)) if stalls => Task::Stalled(reply),
            Task::Stalled(reply) if !server.ends_stalls => Task::Stalled(reply),
            Task::Answered(input) | Task::Stalled(input) => return Some(input),
            Task::Asked(Request::Discovery { may_repeat }) => {
                let mut discovery = discover(database);
                let lineages =
                    discovery.tables.iter().map(|it| (it.name.clone(), it.lineage.clone()));
                if self.lineages.replace(lineages.collect()) == self.lineages && may_repeat {
                    discovery = Discovery::repeat(discovery.uncaptured, discovery.head);
                }
                Task::Answered(Input::Discovery(discovery))
            }
            Task::Asked(Request::Heal(..)) => unreachable!("the healers take it"),
            Task::Asked(Request::Probe) => {
                let head = Position::new(database.head);
                Task::Answered(Input::Probe(Probe { snapshot: database.snapshot(), head }))
            }
            Task::Asked(Request::Read(request)) => {
                if server.standby && !matches!(request.scope, Scope::Whole) {
                    Task::Bounded(request, database.snapshot())
                } else {
                    answer(request, database.snapshot())
                }
            }
            Task::Bounded(request, snapshot) => answer(request, snapshot),
        };
        self.tasks.push(task);
        None
    }
}

pub(super) fn discover(database: &Database) -> Discovery {
    let published = database.tables.iter().enumerate().filter(|(_, table)| table.published);
    let tables = published.map(|(index, table)| DiscoveredTable {
        skips_existing_rows: false,
        late: None,
        name: wire::name(index),
        lineage: Lineage {
            table: u32::from(table.setup.late),
            filled_columns: table.versions.filled_columns,
            partitions: (table.versions.dropped_partitions..PARTITIONS)
                .map(|id| Partition { id, ..Partition::default() })
                .collect(),
            ..Lineage::default()
        },
        rows_estimate: table.visible.len() as u64,
    });
    Discovery {
        tables: tables.collect(),
        head: Position::new(database.head),
        ..Discovery::default()
    }
}

impl Server<'_> {
    fn read(
        &self,
        request: &ReadRequest,
        snapshot: Snapshot,
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> ReadOutcome {
        let index = wire::index(&request.table);
        let table = &self.database.tables[index];
        if table.locked_by.is_some() || chance(random, 3) {
            return ReadOutcome::Busy;
        }
        let even_only = match request.filter.as_deref() {
            None | Some(EVEN_KEYS) => request.filter.is_some(),
            Some(_) => return ReadOutcome::BadFilter("it is no condition".into()),
        };
        let wanted = |tuple: &&Tuple| !even_only || tuple.key.is_multiple_of(2);
        let mut last_page = None;
        let (mut tuples, mut has_more): (Vec<&Tuple>, _) = match &request.scope {
            Scope::Plan { await_writers: true, .. } if self.database.has_early_writers(index) => {
                coverage.count("waited for writers");
                return ReadOutcome::Busy;
            }
            Scope::Plan { .. } if !table.setup.is_keyed() => return ReadOutcome::Keyless,
            Scope::Plan { ranges_max, may_be_by_page, .. } => {
                let file = (*may_be_by_page && random.bool()).then_some(1);
                return ReadOutcome::Planned(plan(table, *ranges_max, file, random));
            }
            Scope::Range { range: range @ KeyRange { file: Some(_), .. }, .. } => {
                coverage.count("read by page");
                let first = range.after.as_ref().map_or(0, |after| wire::key_number(after) + 1);
                let through = wire::key_number(&range.through);
                let last = through.min(first + random.u64(..3));
                last_page = (last < through).then(|| wire::key(last));
                let is_there = |tuple: &&Tuple| (first..=last).contains(&page(tuple));
                (table.visible.values().filter(is_there).filter(wanted).collect(), false)
            }
            Scope::Range { range, rows_max, .. } => {
                let after = range.after.as_ref().map(wire::key_number);
                let after = after.map_or(Bound::Unbounded, Bound::Excluded);
                let rows =
                    table.visible.range((after, Bound::Included(wire::key_number(&range.through))));
                let tuples: Vec<_> =
                    rows.map(|(_, tuple)| tuple).filter(wanted).take(*rows_max).collect();
                let is_full = tuples.len() == *rows_max;
                (tuples, is_full)
            }
            Scope::Keys(keys) => {
                coverage.count("keys read");
                let found = keys.iter().filter_map(|key| table.visible.get(&wire::key_number(key)));
                (found.collect(), false)
            }
            Scope::Whole => (table.visible.values().filter(wanted).collect(), false),
        };
        let is_whole = matches!(request.scope, Scope::Whole);
        let is_by_page =
            matches!(request.scope, Scope::Range { range: KeyRange { file: Some(_), .. }, .. });
        if !is_whole && !is_by_page && !tuples.is_empty() && chance(random, 15) {
            tuples.truncate(random.usize(1..=tuples.len()));
            has_more = true;
            let of_keys = matches!(request.scope, Scope::Keys(_));
            coverage.count(if of_keys { "keys cut short" } else { "chunk cut short" });
        }
        coverage
            .count_if(self.standby && snapshot != self.database.snapshot(), "lower-bound snapshot");
        let rows: Vec<_> = tuples.iter().map(|&&tuple| wire::row(tuple, table.wide)).collect();
        let rows = if is_whole && random.bool() {
            coverage.count("spilled table");
            ChunkRows::Spilled { rows: Box::new(rows.into_iter().map(Ok)), oversized: false }
        } else {
            ChunkRows::Memory(rows)
        };
        ReadOutcome::Chunk(Chunk {
            table_id: 0,
            table: self.catalog.shape(index, table.wide),
            rows,
            resume_after: last_page
                .or(tuples.last().filter(|_| has_more).map(|last| wire::key(last.key))),
            snapshot,
            high_watermark: Position::new(self.database.head),
            read_at_micros: 0,
        })
    }
}

/// Each version of a row is stored anew, on any page.
fn page(tuple: &Tuple) -> u64 {
    tuple.version * 7 % 11
}

fn plan(table: &Relation, ranges_max: usize, file: Option<u32>, random: &mut Rng) -> Plan {
    let mut ends = Vec::new();
    let place = |tuple: &Tuple| if file.is_some() { page(tuple) } else { tuple.key };
    if let Some(largest) = table.visible.values().map(place).max() {
        ends.extend((1..ranges_max).map(|_| random.u64(..=largest)).chain([largest]));
    }
    ends.sort_unstable();
    ends.dedup();
    let ranges = KeyRange::ending_at(ends.into_iter().map(wire::key).collect(), None);
    Plan { key_shape: "key".into(), ranges: ranges.map(|it| KeyRange { file, ..it }).collect() }
}
