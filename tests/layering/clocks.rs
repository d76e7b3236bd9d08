//! One file reads the time of day. The engine reads no clock at all, so a seed can replay it.

use std::collections::BTreeSet;

use crate::assert_none;
use crate::sources::{Sources, is_within};

const CLOCK: &str = "crate::runtime::clock";
const TIME_OF_DAY: &[&str] =
    &["std::time::SystemTime", "std::time::UNIX_EPOCH", "jiff::Timestamp::now", "jiff::Zoned::now"];
const INSTANT: &str = "std::time::Instant";

fn violations(sources: &Sources) -> Vec<String> {
    let is_time_of_day = |path: &str| TIME_OF_DAY.iter().any(|clock| is_within(path, clock));
    let is_any_clock = |path: &str| {
        is_time_of_day(path)
            || is_within(path, INSTANT)
            || sources.home_of(path).is_some_and(|home| is_within(home, CLOCK))
    };
    let mut found = BTreeSet::new();
    for (module, file) in sources.0.iter().filter(|(module, _)| *module != CLOCK) {
        let paths = if is_within(module, "crate::engine") {
            Vec::from_iter(file.with_tests.paths.iter().filter(|path| is_any_clock(path)))
        } else {
            Vec::from_iter(file.product.paths.iter().filter(|path| is_time_of_day(path)))
        };
        found.extend(paths.iter().map(|path| format!("{}: {path}", file.name)));
    }
    Vec::from_iter(found)
}

#[test]
fn only_the_clock_reads_the_time_of_day_and_the_engine_reads_none() {
    let sources = Sources::of_this_crate();
    assert!(sources.0.contains_key(CLOCK));
    assert_none("these read a clock that is not theirs to read", &violations(&sources));
}

fn violations_beside_the_runtime(file: &str, code: &str) -> Vec<String> {
    violations(&Sources::of(&[
        ("runtime/mod.rs", "pub use clock::now; pub use stop::Stop;"),
        ("runtime/clock.rs", "use std::time::SystemTime; pub fn now() {}"),
        ("runtime/stop.rs", "use std::time::Instant; pub struct Stop;"),
        (file, code),
    ]))
}

#[test]
fn every_way_of_reading_a_clock_is_found() {
    for (file, code, expected) in [
        ("engine/window.rs", "use std::time::{Duration, Instant};", "std::time::Instant"),
        ("engine/window.rs", "use crate::runtime::{Stop, now};", "crate::runtime::now"),
        (
            "engine/window.rs",
            "use crate::runtime; fn f() { runtime::now() }",
            "crate::runtime::now",
        ),
        ("engine/window.rs", "#[test] fn f() { std::time::Instant }", "std::time::Instant"),
        ("kafka/sink.rs", "use std::time::SystemTime as Wall;", "std::time::SystemTime"),
        ("kafka/sink.rs", "use std::time; fn f() { time::UNIX_EPOCH }", "std::time::UNIX_EPOCH"),
        ("cli/log.rs", "use jiff::Timestamp; fn f() { Timestamp::now() }", "jiff::Timestamp::now"),
    ] {
        assert_eq!(violations_beside_the_runtime(file, code), [format!("{file}: {expected}")]);
    }
}

#[test]
fn other_layers_may_ask_the_runtime_and_measure_durations() {
    let code = "use {crate::runtime::now, std::time::Instant};";
    assert_none("allowed", &violations_beside_the_runtime("kafka/sink.rs", code));
}
