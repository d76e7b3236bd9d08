//! The requests that an operator makes, by topic or by signal table.

use std::sync::Arc;

use fastrand::Rng;

use super::setup::{TableSetup, chance, pick};
use super::wire;
use crate::engine::Input;
use crate::model::{Checkpoint, Selector, Signal, SignalAction};

const TOPIC: &str = "signals";
/// The one filter that readers understand.
pub(super) const EVEN_KEYS: &str = "key % 2 = 0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ask {
    Backfill {
        table: usize,
        filter: Option<&'static str>,
    },
    Cancel {
        table: usize,
    },
    /// Each bit stands for a key.
    Repair {
        table: usize,
        keys: u32,
    },
    Pause,
    Resume,
}

impl Ask {
    pub fn new(tables: &[TableSetup], random: &mut Rng) -> Self {
        let table = random.usize(..tables.len());
        let filter = chance(random, 30).then(|| pick(random, &[EVEN_KEYS, EVEN_KEYS, "nonsense"]));
        match random.u8(..14) {
            0 => Self::Cancel { table },
            1 => Self::Pause,
            2 | 3 => Self::Resume,
            4..8 if tables[table].is_keyed() => {
                Self::Repair { table, keys: random.u32(..) >> pick(random, &[8, 26, 29, 29]) }
            }
            _ => Self::Backfill { table, filter },
        }
    }
}

#[derive(Default)]
pub(super) struct Signals {
    /// A signal's id is its place here.
    pub asked: Vec<Ask>,
    /// The ids on the topic, by offset.
    pub topic: Vec<usize>,
}

impl Signals {
    pub fn publish(&mut self, ask: Ask) {
        self.topic.push(self.asked.len());
        self.asked.push(ask);
    }

    pub fn signal(&self, id: usize) -> Signal {
        let select = |table: usize, filter: Option<&str>| {
            vec![Selector {
                only: None,
                text: wire::name(table).to_string(),
                matches: Arc::new(move |name| wire::index(name) == table),
                filter: filter.map(String::from),
            }]
        };
        let action = match self.asked[id] {
            Ask::Backfill { table, filter } => SignalAction::Backfill(select(table, filter)),
            Ask::Cancel { table } => SignalAction::Cancel(select(table, None)),
            Ask::Repair { table, keys } => SignalAction::Repair {
                table: wire::name(table),
                keys: keys_in(keys).map(wire::key).collect(),
            },
            Ask::Pause => SignalAction::Pause,
            Ask::Resume => SignalAction::Resume,
        };
        Signal { id: id.to_string(), action }
    }

    pub fn record(&self, offset: usize) -> Option<Input> {
        let signal = Some(self.signal(*self.topic.get(offset)?));
        Some(Input::Signal { signal, topic: TOPIC.into(), partition: 0, offset: offset as i64 })
    }
}

pub(super) fn keys_in(bits: u32) -> impl Iterator<Item = u64> {
    (0..u32::BITS).filter(move |bit| bits >> bit & 1 == 1).map(u64::from)
}

pub(super) fn next_offset(checkpoint: &Checkpoint) -> usize {
    checkpoint.signal_offsets.get(TOPIC).map_or(0, |partitions| partitions[&0] as usize)
}
