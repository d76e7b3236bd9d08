//! What a seed fixes for its whole run: the settings, the tables and the server.

use std::time::Duration;

use fastrand::Rng;

use crate::engine::{BackfillSettings, DeadlineSettings, HealSettings, Settings};

/// Kafka's, for a transaction.
pub(super) const TIMEOUT: Duration = Duration::from_secs(100);

#[derive(Debug)]
pub(super) struct Setup {
    pub settings: Settings,
    pub tables: Vec<TableSetup>,
    /// Transactions are known by their commit positions, and become visible in that order.
    pub standby: bool,
    /// MySQL's kind of log. It shows its transactions as a standby does.
    pub binlog: bool,
    /// A topic that keeps dropped rows can be checked less, so most runs drop none.
    pub drops_partitions: bool,
    /// Few keys make for many collisions.
    pub keys: u64,
    /// How many in a hundred updates leave the large value out.
    pub partial_percent: u8,
    /// How many in a hundred commits are slow to become visible.
    pub slow_percent: u8,
    /// How long Kafka takes over each part of a source transaction.
    pub part_takes: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TableSetup {
    pub identity: Identity,
    /// Whether it joins the publication after the first start.
    pub late: bool,
    /// The changes that the connector's configuration keeps out of the topic.
    pub left_out: Option<Operation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Identity {
    Key,
    /// A key, and whole old rows in the log.
    KeyAndFull,
    Full,
    InsertOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Insert,
    Update,
    Delete,
}

impl TableSetup {
    pub fn is_keyed(&self) -> bool {
        matches!(self.identity, Identity::Key | Identity::KeyAndFull)
    }

    pub fn is_healable(&self) -> bool {
        self.is_keyed() && self.left_out.is_none()
    }

    fn new(random: &mut Rng) -> Self {
        use {Identity::*, Operation::*};
        let identity = pick(random, &[Key, Key, Key, Key, Key, KeyAndFull, Full, Full, InsertOnly]);
        let mut table = Self { identity, late: chance(random, 20), left_out: None };
        if table.is_keyed() && chance(random, 20) {
            table.left_out = Some(pick(random, &[Insert, Update, Update, Delete]));
        }
        table
    }
}

impl Setup {
    pub fn sweeps(&self) -> bool {
        self.settings.healing.as_ref().is_some_and(|it| it.sweep_interval.is_some())
    }

    pub fn new(random: &mut Rng) -> Self {
        let backfill = BackfillSettings {
            existing_rows: chance(random, 90),
            whole_rows: chance(random, 30),
            filters_by_values: false,
            reads_by_page: chance(random, 25),
            chunk_rows: pick(random, &[1, 1, 2, 3, 8]),
            chunk_bytes: pick(random, &[100, 1 << 20]),
            readers: random.usize(1..=3),
            pending_per_reader: random.usize(1..=3),
            lag_bytes_max: pick(random, &[400, 1 << 20, 1 << 20]),
            rows_per_second_max: chance(random, 15).then(|| random.u64(10..50)),
            tracked_bytes_max: pick(random, &[1200, 2500, 1 << 20]),
            reread_keys_max: pick(random, &[2, 5, 1000, 1000]),
        };
        let binlog = chance(random, 25);
        Self {
            settings: Settings {
                backfill,
                batch_bytes: pick(random, &[1, 600, 2000, 1 << 20]),
                deadline: DeadlineSettings::of(TIMEOUT),
                discovery_interval: Duration::from_millis(pick(random, &[100, 1000, 30_000])),
                healing: chance(random, 50).then(|| HealSettings {
                    sweep_interval: chance(random, 30).then_some(Duration::from_secs(1)),
                    fingerprint: 0,
                    keeps_truncated: false,
                    watch_bytes: 1024,
                }),
                type_rules: &crate::source::PostgresDialect,
                nulls_zero_dates: false,
            },
            tables: (0..random.usize(1..=3)).map(|_| TableSetup::new(random)).collect(),
            standby: binlog || chance(random, 20),
            binlog,
            drops_partitions: chance(random, 40),
            keys: pick(random, &[3, 6, 12, 24]),
            partial_percent: pick(random, &[0, 50, 95]),
            slow_percent: pick(random, &[0, 10, 40]),
            part_takes: Duration::from_secs(pick(random, &[0, 10, 25, 25])),
        }
    }
}

pub(super) fn chance(random: &mut Rng, percent: u8) -> bool {
    random.u8(..100) < percent
}

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
