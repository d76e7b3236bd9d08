//! Drives the real engine against a model database and a model Kafka, from one seed.
//!
//! ```text
//! database ──▶ stream ───┐              ┌─▶ broker ── commits ──▶ checker
//!     ├──────▶ readers ──┼─▶ Engine ────┤                           ▲
//!     │        signals ──┤              └─▶ readers and healers     │
//!     ├──────▶ healers ──┘                                          │
//!     └────────────────────────── the log ──────────────────────────┘
//! ```
//!
//! Nothing happens by itself: at each step `world` picks the one part that moves.

/// Ends the run with a [`Violation`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

mod binlog;
mod broker;
mod checker;
mod coverage;
mod database;
mod healers;
mod readers;
mod setup;
mod signals;
mod stream;
mod topic;
mod wire;
mod world;

use std::env;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use super::guard::{Guard, REMOVED};
use coverage::Coverage;
use world::World;

const FIXED_SEEDS: Range<u64> = 0..2000;
/// The rarest race comes once in some thousands of runs.
const SEEDS_PER_GUARD: u64 = 20_000;

/// What was wrong with a run.
type Violation = String;

fn run(seed: u64, trace: bool) -> Result<Coverage, Violation> {
    World::new(seed, trace).run()
}

fn assert_seeds_pass(seeds: Range<u64>) -> Coverage {
    let mut total = Coverage::default();
    for seed in seeds {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| run(seed, false)));
        match outcome.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(coverage) => total.add(&coverage),
            Err(violation) => panic!(
                "seed {seed} failed: {violation}\n\
                 replay it with: SIMULATOR_SEED={seed} cargo test --lib simulator::one_seed"
            ),
        }
    }
    total
}

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

#[test]
fn fixed_seeds_keep_the_promises_and_reach_every_path() {
    assert_seeds_pass(FIXED_SEEDS).assert_every_path_was_reached();
}

#[test]
fn removing_any_one_guard_is_noticed() {
    let mut unneeded = Vec::new();
    for &guard in Guard::ALL {
        REMOVED.set(Some(guard));
        let failure = (0..SEEDS_PER_GUARD).find_map(|seed| Some((seed, run(seed, false).err()?)));
        REMOVED.set(None);
        let Some((seed, violation)) = failure else {
            unneeded.push(guard);
            continue;
        };
        println!("without {guard:?}, seed {seed} fails: {violation}");
        assert!(run(seed, false).is_ok(), "seed {seed} fails with {guard:?} too");
    }
    assert!(unneeded.is_empty(), "no seed needs {unneeded:?}");
}

/// If it fails, the test's output has every step.
#[test]
fn one_seed_gives_the_same_run_every_time() {
    let seed = variable("SIMULATOR_SEED").unwrap_or(1);
    assert_eq!(run(seed, true).unwrap(), run(seed, false).unwrap());
}

/// `./dev soak` moves this test to seeds that have not been tried.
#[test]
fn further_seeds_keep_the_promises() {
    let first = variable("SIMULATOR_SEED").unwrap_or(FIXED_SEEDS.end);
    let seeds = first..first + variable("SIMULATOR_SEEDS").unwrap_or(10);
    println!("seeds {seeds:?} pass: {:#?}", assert_seeds_pass(seeds.clone()));
}
