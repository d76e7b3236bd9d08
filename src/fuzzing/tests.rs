use std::panic::catch_unwind;

use fastrand::Rng;

use super::*;

fn mutate(input: &mut Vec<u8>, seeds: &[Vec<u8>], words: &[String], random: &mut Rng) {
    let start = random.usize(..=input.len());
    let end = random.usize(start..=input.len().min(start + 8));
    let (range, new) = match random.u8(..8) {
        0 => (start..input.len(), Vec::new()),
        1 => (start..end, Vec::new()),
        2 => (start..start, input[start..end].repeat(random.usize(1..20))),
        3 => (start..end, random.choice(words).unwrap().clone().into()),
        4 => {
            let other = random.choice(seeds).unwrap();
            (start..input.len(), other[random.usize(..=other.len())..].to_vec())
        }
        // Small and large numbers are what make lengths go wrong.
        kind => {
            let byte = [random.u8(..16), random.u8(240..), random.u8(..)][usize::from(kind - 5)];
            (start..input.len().min(start + 1), vec![byte])
        }
    };
    input.splice(range, new);
}

/// Mutations that were all taken, or all refused, would show that they get nowhere.
fn check(target: &Target, rounds: usize) {
    let run = |input: &[u8]| {
        catch_unwind(|| (target.run)(input))
            .unwrap_or_else(|_| panic!("{} fails on b\"{}\"", target.name, input.escape_ascii()))
    };
    let (seeds, words) = ((target.seeds)(), (target.words)());
    for seed in &seeds {
        assert!(run(seed), "{} refuses the seed b\"{}\"", target.name, seed.escape_ascii());
    }
    let (mut random, mut taken) = (Rng::with_seed(1), 0);
    for seed in seeds.iter().cycle().take(rounds) {
        let mut input = seed.clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &seeds, &words, &mut random));
        taken += usize::from(run(&input));
    }
    assert!(taken > rounds / 200 && taken < rounds * 19 / 20, "{taken} of {rounds} were taken");
}

#[test]
fn mutated_gtid_sets_are_read_or_refused() {
    check(&GTIDS, 10_000);
}

#[test]
fn mutated_stored_records_are_read_or_refused() {
    check(&STATE, 10_000);
}

#[test]
fn mutated_values_are_converted_or_refused() {
    check(&VALUES, 10_000);
}

#[test]
fn mutated_binlog_events_are_read_or_refused() {
    check(&BINLOG, 5_000);
}

#[test]
fn mutated_binlog_transactions_are_sent_whole_or_refused() {
    check(&TRANSACTIONS, 2_000);
}

#[test]
fn mutated_table_definitions_are_followed_or_unknown() {
    check(&DEFINITIONS, 2_000);
}

#[test]
fn mutated_configurations_are_read_or_refused() {
    check(&CONFIG, 500);
}

#[test]
fn mutated_pgoutput_messages_are_read_or_refused() {
    check(&PGOUTPUT, 10_000);
}

#[test]
fn mutated_spills_are_read_or_refused() {
    check(&SPILL, 3_000);
}
