//! One seed's run: a storm of writes and faults, then steady writes alone, then quiet.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::Violation;
use super::broker::{Batch, Broker, Record};
use super::checker::Checker;
use super::coverage::Coverage;
use super::database::{Database, Sign};
use super::readers::{Server, discover};
use super::setup::{Setup, TIMEOUT, chance, pick};
use super::signals::{Ask, Signals, next_offset};
use super::stream::Stream;
use super::wire::{self, Catalog};
use crate::engine::{Commit, Engine, Group, Input, Pace, Recovered, Selection, first_state};
use crate::model::{
    Amendable, Checkpoint, Fault, Opaque, Position, ReadOutcome, ReadReply, Reason, State, Stored,
    Suspicion,
};
use crate::source::gtid::BinlogPosition;

const SIGNALS_MAX: usize = 8;
/// Far more than any calm phase needs.
const CALM_STEPS_MAX: usize = 200_000;

#[derive(Clone, Copy, Debug)]
enum Action {
    Write,
    WriteMany,
    Finish,
    Reveal,
    FlushLog,
    OtherTraffic,
    Truncate,
    WriteUnlogged,
    Heal,
    Wait,
    AddColumn,
    Publish,
    Ask,
    Stream,
    Read,
    ReadSignal,
    Land,
    Poll,
    Tick,
    Crash,
    Disconnect,
    BreakOutput,
}

#[derive(Clone, Copy)]
enum Phase {
    Storm,
    SteadyWrites,
    Rest,
    /// Unlogged writes and no crash, so that passes run to their end among the writes.
    Migrations,
}

/// How often each action is picked on average, by [`Phase`].
const WEIGHTS: &[(Action, [u32; 4])] = &[
    (Action::Write, [90, 3, 0, 30]),
    (Action::WriteMany, [6, 0, 0, 0]),
    (Action::Finish, [50, 4, 4, 60]),
    (Action::Reveal, [60, 6, 4, 80]),
    (Action::FlushLog, [40, 4, 4, 40]),
    (Action::OtherTraffic, [10, 1, 0, 2]),
    (Action::Truncate, [2, 0, 0, 1]),
    (Action::WriteUnlogged, [12, 0, 0, 6]),
    (Action::Heal, [160, 12, 12, 160]),
    (Action::Wait, [12, 1, 1, 20]),
    (Action::AddColumn, [10, 0, 0, 0]),
    (Action::Publish, [6, 0, 0, 0]),
    (Action::Ask, [6, 0, 0, 0]),
    (Action::Stream, [260, 24, 12, 260]),
    (Action::Read, [220, 24, 12, 120]),
    (Action::ReadSignal, [20, 2, 2, 0]),
    (Action::Land, [70, 6, 6, 120]),
    (Action::Poll, [90, 8, 8, 120]),
    (Action::Tick, [40, 4, 4, 10]),
    (Action::Crash, [3, 0, 0, 0]),
    (Action::Disconnect, [2, 0, 0, 0]),
    (Action::BreakOutput, [2, 0, 0, 0]),
];

/// All that a restart throws away.
struct Process {
    engine: Engine,
    stream: Stream,
    broker: Broker,
    signal_offset: usize,
    unannounced_commits: usize,
    /// The engine is polled only after an input, or when it asked to be.
    poll_at: Option<Duration>,
    now: Duration,
}

pub(super) struct World {
    random: Rng,
    trace: bool,
    setup: Setup,
    catalog: Catalog,
    database: Database,
    signals: Signals,
    signals_read: usize,
    stored: Recovered,
    process: Process,
    checker: Checker,
    /// How many tries a slow commit takes to become visible.
    patience: u8,
    stall_percent: u8,
    coverage: Coverage,
}

impl World {
    pub fn new(seed: u64, trace: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let setup = Setup::new(&mut random);
        let database = Database::new(&setup, &mut random);
        let p0 = Position::new(database.head);
        let (state, notice) =
            first_state(&discover(&database), p0, setup.settings.backfill.existing_rows);
        let binlog = database.gtids.as_ref().map(|gtids| BinlogPosition::new(gtids.purged.clone()));
        let resume_token = binlog.as_ref().map(Opaque::new);
        let checkpoint = Checkpoint { position: Some(p0), resume_token, ..Checkpoint::default() };
        let stored = Recovered { checkpoint, state, ..Recovered::default() };
        let (mut checker, signals) = (Checker::new(&setup, &database), Signals::default());
        let records = Vec::from_iter(notice.map(|notice| (p0.offset, Record::Notice(notice))));
        checker.commit(&records, &stored, &[], &signals).unwrap();
        Self {
            process: Process::start(&setup, &stored, &database, &mut random),
            catalog: Catalog::new(&setup.tables),
            patience: 1,
            stall_percent: 0,
            signals_read: 0,
            coverage: Coverage::default(),
            random,
            trace,
            setup,
            database,
            signals,
            stored,
            checker,
        }
    }

    pub fn run(mut self) -> Result<Coverage, Violation> {
        self.log(format_args!("{:#?}", self.setup));
        self.handle(Input::Discovery(discover(&self.database)))?;
        self.storm(Phase::Storm, 2..10)?;
        // Only a table that has been loaded is healed.
        if self.setup.settings.healing.is_some() {
            self.storm(Phase::Migrations, 10..40)?;
            self.storm(Phase::Storm, 2..10)?;
        }
        self.calm(Phase::Rest, "the pipeline does not come to rest", |world| {
            world.stored.state.is_done()
                && world.database.is_quiet()
                && world.stored.checkpoint.position == Some(Position::new(world.database.head))
                && world.process.engine.is_backfilled()
        })?;
        if self.setup.settings.healing.is_some() {
            self.await_healing()?;
        }
        self.coverage.add(&self.process.broker.coverage);
        self.coverage.add(&self.checker.coverage);
        Ok(self.coverage)
    }

    fn storm(&mut self, phase: Phase, stretches: Range<usize>) -> Result<(), Violation> {
        self.patience = pick(&mut self.random, &[4, 20]);
        if let Phase::Migrations = phase {
            self.stall_percent = pick(&mut self.random, &[0, 50]);
        }
        // Each stretch starves some parts and hurries others, which opens the longer races.
        for _ in 0..self.random.usize(stretches) {
            let skew = |(_, weights): &(_, [u32; 4])| {
                weights[phase as usize] * pick(&mut self.random, &[0, 1, 4, 4, 4, 4, 4, 12])
            };
            let weights: Vec<_> = WEIGHTS.iter().map(skew).collect();
            for _ in 0..self.random.usize(20..200) {
                self.step(&weights)?;
            }
        }
        (self.patience, self.stall_percent) = (1, 0);
        self.database.tables.iter_mut().for_each(|table| table.published = true);
        self.calm(Phase::SteadyWrites, "the backfill does not end under writes", |world| {
            // New writes may call for a repair at any time.
            let mut jobs = world.stored.state.tables.values().flat_map(|table| &table.jobs);
            jobs.all(|job| job.reason == Reason::Repair)
        })
    }

    /// Every topic must come to equal its table, unless its drift says that it does not.
    fn await_healing(&mut self) -> Result<(), Violation> {
        let quiet_since = self.process.broker.wall_millis;
        let is_excused =
            |world: &Self, table| world.stored.status.drift.contains_key(&wire::name(table));
        self.calm(Phase::Rest, "healing does not end", |world| {
            world.checker.topics.iter().enumerate().all(|(table, topic)| {
                let audit = world.stored.audits.iter().find(|it| it.table == wire::name(table));
                let is_swept = audit.is_some_and(|it| it.equal_at_millis > Some(quiet_since));
                is_excused(world, table)
                    || if topic.has_silent_changes { is_swept } else { !topic.is_dirty }
            })
        })?;
        let judged =
            Vec::from_iter((0..self.setup.tables.len()).filter(|&table| !is_excused(self, table)));
        judged.into_iter().try_for_each(|table| self.checker.topics[table].check_equal())
    }

    fn calm(
        &mut self,
        phase: Phase,
        failure: &str,
        is_over: impl Fn(&Self) -> bool,
    ) -> Result<(), Violation> {
        let weights: Vec<_> = WEIGHTS.iter().map(|(_, weights)| weights[phase as usize]).collect();
        for _ in 0..CALM_STEPS_MAX / 16 {
            if next_offset(&self.stored.checkpoint) == self.signals.topic.len() {
                if self.stored.state.paused {
                    self.signals.publish(Ask::Resume);
                } else if self.stored.state.tables.len() == self.setup.tables.len() && is_over(self)
                {
                    return Ok(());
                }
            }
            (0..16).try_for_each(|_| self.step(&weights))?;
        }
        Err(failure.into())
    }

    fn step(&mut self, weights: &[u32]) -> Result<(), Violation> {
        let mut draw = self.random.u32(..weights.iter().sum::<u32>().max(1));
        for (&(action, _), &weight) in WEIGHTS.iter().zip(weights) {
            if draw < weight {
                return self.act(action);
            }
            draw -= weight;
        }
        Ok(())
    }

    fn act(&mut self, action: Action) -> Result<(), Violation> {
        let Self { random, database, process, coverage, signals, catalog, .. } = self;
        let table = random.usize(..database.tables.len());
        match action {
            Action::Write => database.write(random.usize(1..3), random),
            Action::WriteMany => database.write(random.usize(10..40), random),
            Action::Finish => database.finish(random, coverage),
            Action::Reveal => database.reveal(self.patience, random, coverage),
            Action::FlushLog => database.flushed = database.head,
            Action::OtherTraffic => database.log_other_traffic(random),
            Action::Truncate => database.truncate(random),
            Action::WriteUnlogged if self.setup.settings.healing.is_none() => {}
            Action::WriteUnlogged => {
                let [deletes, anything] =
                    [Suspicion::Deletes, Suspicion::Anything].map(Sign::InLog);
                let silent = if self.setup.sweeps() { Sign::None } else { anything };
                let sign = match self.setup.drops_partitions && random.bool() {
                    true => Sign::DroppedPartition,
                    false => {
                        pick(random, &[deletes, deletes, anything, Sign::FilledColumn, silent])
                    }
                };
                database.write_unlogged(sign, random)
            }
            Action::Heal => {
                let healers = &mut process.broker.healers;
                healers.check_trusted_rows(&self.checker.topics)?;
                if let Some(step) =
                    healers.step((database, catalog), &self.checker.topics, random, coverage)
                {
                    return self.handle(step);
                }
            }
            Action::Wait => process.advance(pick(random, &[1000, 3000])),
            Action::AddColumn => database.add_column(table, random),
            Action::Publish => database.tables[table].published = true,
            Action::Ask if signals.asked.len() >= SIGNALS_MAX => {}
            Action::Ask if random.bool() => signals.publish(Ask::new(&self.setup.tables, random)),
            Action::Ask => {
                database.signal(signals.asked.len(), random);
                signals.asked.push(Ask::new(&self.setup.tables, random));
            }
            Action::Stream => {
                if let Some(event) =
                    process.stream.next(database, catalog, signals, random, coverage)
                {
                    process.broker.stream_sent = process.stream.sent;
                    return self.handle(Input::Stream(event));
                }
            }
            Action::Read => {
                let stall_percent = self.stall_percent;
                let ends_stalls =
                    stall_percent == 0 || process.broker.healers.is_reading() || chance(random, 1);
                let standby = self.setup.standby;
                let server = Server { database, catalog, standby, stall_percent, ends_stalls };
                if let Some(answer) = process.broker.readers.step(&server, random, coverage) {
                    if let Input::Reply(ReadReply {
                        table,
                        outcome: ReadOutcome::Planned(plan),
                        ..
                    }) = &answer
                        && plan.ranges.is_empty()
                    {
                        self.checker.found_empty_at[wire::index(table)] = database.head;
                    }
                    return self.handle(answer);
                }
            }
            Action::ReadSignal => {
                if let Some(record) = signals.record(process.signal_offset) {
                    coverage
                        .count_if(process.signal_offset < self.signals_read, "signal sent again");
                    process.signal_offset += 1;
                    self.signals_read = self.signals_read.max(process.signal_offset);
                    return self.handle(record);
                }
            }
            Action::Land if process.unannounced_commits > 0 => {
                process.unannounced_commits -= 1;
                return self.handle(Input::Committed);
            }
            Action::Land => {
                self.land(true)?;
                // Few of the storm's crashes would fall inside a split.
                let is_inside = !self.stored.checkpoint.split.is_empty();
                if is_inside && self.patience > 1 && chance(&mut self.random, 10) {
                    return self.restart(false);
                }
            }
            Action::Poll if process.poll_at.is_none_or(|time| time > process.now) => {}
            Action::Poll => match process.engine.poll(process.now, &mut process.broker) {
                Ok(time) => process.poll_at = time,
                Err(fault) => return self.recover(fault),
            },
            Action::Tick => process.advance(pick(random, &[1, 10, 50, 300])),
            Action::Crash => return self.restart(false),
            Action::Disconnect => return self.restart(true),
            Action::BreakOutput => process.broker.fails_after = Some(random.u32(..8)),
        }
        Ok(())
    }

    fn handle(&mut self, input: Input) -> Result<(), Violation> {
        self.log(format_args!("{input:?}"));
        let Process { engine, broker, poll_at, .. } = &mut self.process;
        *poll_at = Some(Duration::ZERO);
        engine.handle(input, broker).or_else(|fault| self.recover(fault))
    }

    fn recover(&mut self, fault: Fault) -> Result<(), Violation> {
        ensure!(!matches!(fault, Fault::Halt(_)), "it halted: {fault}");
        self.coverage.count("output fault");
        let flush = chance(&mut self.random, 80);
        self.restart(flush)
    }

    /// Commits the oldest batch in flight, with those that may share its Kafka transaction. Only
    /// a running engine is asked for more.
    fn land(&mut self, is_running: bool) -> Result<(), Violation> {
        let Process { engine, broker, .. } = &mut self.process;
        let Some(first) = broker.in_flight.pop_front() else { return Ok(()) };
        let pace = Pace { last_heavy: Some(Duration::ZERO), ..Pace::new(TIMEOUT) };
        let mut group = Group::new(first.kind(), pace);
        let (mut batches, mut flushed) = (vec![first], Ok(()));
        let partitions = pick(&mut self.random, &[1, 1000]);
        while group
            .wait(Duration::from_millis(200) * (batches.len() as u32 - 1), partitions)
            .is_some()
        {
            if is_running && self.random.bool() {
                let in_flight = broker.in_flight.len();
                if in_flight == 0 {
                    group.asked();
                }
                flushed = engine.flush_records(broker);
                self.coverage.count_if(broker.in_flight.len() > in_flight, "flushed to join");
            }
            if !broker.in_flight.front().is_some_and(|next| group.admit(next.kind())) {
                break;
            }
            self.coverage.count("batches joined");
            batches.extend(broker.in_flight.pop_front());
        }
        let has_parts = batches.iter().any(|batch| batch.has_parts);
        ensure!(!has_parts || batches.len() == 1, "a large transaction shared its timeout");
        batches.into_iter().try_for_each(|batch| self.store(batch))?;
        flushed.or_else(|fault| self.recover(fault))
    }

    fn store(&mut self, Batch { records, commit, .. }: Batch) -> Result<(), Violation> {
        records.iter().for_each(|record| self.log(format_args!("    {record:?}")));
        self.log(format_args!("    committed at {:?}", commit.checkpoint.position));
        self.process.unannounced_commits += 1;
        let Commit { checkpoint, state, tables, status, audits, .. } = commit;
        let stored = &mut self.stored;
        stored.checkpoint = checkpoint;
        state.iter().for_each(|it| stored.state.amend(it));
        status.iter().for_each(|it| stored.status.amend(it));
        for audit in audits {
            stored.audits.retain(|earlier| earlier.table != audit.table);
            stored.audits.push(audit);
        }
        for accepted in tables {
            stored.tables.retain(|earlier| earlier.table.name != accepted.table.name);
            stored.tables.push(accepted);
        }
        self.checker.commit(&records, stored, &self.database.log, &self.signals)
    }

    fn restart(&mut self, flush: bool) -> Result<(), Violation> {
        self.log(format_args!("restart, flush: {flush}"));
        let Process { engine, broker, .. } = &mut self.process;
        let in_flight = broker.in_flight.len();
        if flush && engine.flush(broker).is_ok() {
            self.coverage.count_if(broker.in_flight.len() > in_flight, "flush after a fault");
        }
        while !self.process.broker.in_flight.is_empty() && chance(&mut self.random, 75) {
            self.coverage.count("commit landed unannounced");
            self.land(false)?;
        }
        let Self { coverage, stored, process, .. } = self;
        let mut jobs = stored.state.tables.values().flat_map(|table| &table.jobs);
        coverage.count_if(jobs.any(|job| job.rows_sent > 0), "restart in mid-table");
        coverage.count_if(!stored.checkpoint.unseen.is_empty(), "restart with unseen transactions");
        coverage.count_if(!stored.checkpoint.split.is_empty(), "restart inside a split");
        coverage.count_if(!process.broker.in_flight.is_empty(), "commit lost");
        coverage.add(&process.broker.coverage);
        if let Some(binlog) = super::stream::binlog_position(&stored.checkpoint) {
            let has_gap = binlog.gtids.sources().any(|(_, ranges)| ranges.len() > 1);
            coverage.count_if(has_gap, "restart with a gap in the GTIDs");
            if self.random.bool() {
                let delivered = binlog.position().offset;
                self.database.fail_over(delivered, &mut self.random, coverage);
                let waiting = self.checker.found_empty_at.iter_mut().filter(|at| **at > delivered);
                waiting.for_each(|at| *at = self.database.head);
            }
        }
        let wall_millis = process.broker.wall_millis;
        *process = Process::start(&self.setup, stored, &self.database, &mut self.random);
        process.broker.wall_millis = wall_millis;
        self.handle(Input::Discovery(discover(&self.database)))
    }

    fn log(&self, line: std::fmt::Arguments<'_>) {
        if self.trace {
            println!("{line}");
        }
    }
}

impl Process {
    fn advance(&mut self, millis: u32) {
        self.now += Duration::from_millis(millis.into());
        self.broker.wall_millis += i64::from(millis);
    }

    fn start(setup: &Setup, stored: &Recovered, database: &Database, random: &mut Rng) -> Self {
        let recovered = Recovered {
            checkpoint: Checkpoint::decode(&stored.checkpoint.encode()).unwrap(),
            state: State::decode(&stored.state.encode()).unwrap(),
            tables: stored.tables.clone(),
            status: stored.status.clone(),
            audits: stored.audits.clone(),
            ..Recovered::default()
        };
        let stream = Stream::new(&recovered.checkpoint, database, random);
        let mut broker = Broker::new(setup);
        broker.stream_sent = stream.sent;
        broker.trail = stream.dump.as_ref().map(|dump| dump.trail.clone());
        Self {
            engine: Engine::new(setup.settings.clone(), recovered, Selection::everything()),
            stream,
            broker,
            signal_offset: next_offset(&stored.checkpoint),
            unannounced_commits: 0,
            poll_at: None,
            now: Duration::ZERO,
        }
    }
}
