//! What spares a connector of many tables from looking at each.

use super::*;
use crate::engine::heal_protocol::{Healer, Outcome, Step};

fn names() -> [TableName; 3] {
    ["a", "b", "c"].map(|table| TableName::new("s", table))
}

/// Finds as many tables as there are versions of their columns.
fn discover(script: &mut Script, versions: &[u64]) {
    let discovered = |(name, &columns)| DiscoveredTable {
        name,
        lineage: Lineage { columns, ..Lineage::default() },
        rows_estimate: 0,
        skips_existing_rows: false,
        late: None,
    };
    let tables = names().into_iter().zip(versions).map(discovered).collect();
    let head = Position::new(script.head);
    script.handle(Input::Discovery(Discovery { tables, head, ..Discovery::default() }));
}

fn script() -> Script {
    Script::new(&names(), |settings| {
        settings.backfill.existing_rows = false;
        settings.healing = Some(HealSettings {
            sweep_interval: None,
            fingerprint: 0,
            keeps_truncated: false,
            watch_bytes: 64,
        });
    })
}

#[test]
fn a_pass_clears_the_marks_of_the_topics_it_has_judged_unless_they_were_altered_again() {
    let mut script = script();
    discover(&mut script, &[1, 1, 1]);
    for seconds in [0, 2] {
        script.engine.poll(Duration::from_secs(seconds), &mut script.out).unwrap();
    }
    script.handle(Input::Heal(Healer::Small, Step::Begin(Position::new(START))));
    script.engine.poll(Duration::from_secs(2), &mut script.out).unwrap();
    discover(&mut script, &[1, 1, 1]);
    discover(&mut script, &[1, 2, 1]);
    let verdicts = [1, 2].map(|place| (place, Outcome::Unneeded.into()));
    script.handle(Input::Heal(Healer::Small, Step::End(verdicts.into())));
    assert!(script.engine.status_log.status().marks.keys().eq(&names()[..2]));
}

#[test]
fn a_discovery_may_be_a_repeat_only_once_the_last_has_been_applied_in_full() {
    let mut script = script();
    let mut may_repeat = vec![script.engine.backfill.matches_last_discovery()];
    // A table is gone only once a second discovery has missed it.
    for _ in 0..2 {
        discover(&mut script, &[0, 0]);
        may_repeat.push(script.engine.backfill.matches_last_discovery());
    }
    script.transact([ChangedRows::Insert { new: row("1,a,b") }]);
    may_repeat.push(script.engine.backfill.matches_last_discovery());
    assert_eq!(may_repeat, [true, false, true, false]);
}
