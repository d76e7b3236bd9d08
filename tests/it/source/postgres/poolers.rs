//! What a connection pooler can do to the settings that values and rows depend on.

use memchr::memmem;
use serde_json::json;

use crate::harness::*;

fn with_odd_defaults() -> Scenario {
    let s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, ratio float8);
         INSERT INTO t VALUES (1, 0.123456789)",
    );
    let name = &s.name;
    s.sql(&format!("RESET ROLE; ALTER DATABASE {name} SET extra_float_digits = -12"));
    s
}

#[test]
fn values_are_exact_though_the_options_of_the_start_up_message_are_dropped() {
    let mut s = with_odd_defaults();
    let pooler = s.proxy(Server::Postgres);
    pooler.intercept(|message| {
        if let Some(at) = memmem::find(&message.bytes, b"\0options\0") {
            let value = message.bytes[at + 9..].iter_mut();
            value.take_while(|byte| **byte != 0).for_each(|byte| *byte = b' ');
        }
        Verdict::Forward
    });
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (2, 0.987654321)");
    s.catch_up(&run);
    let ratios: Vec<_> = s.records("t").iter().map(|it| it.after()["ratio"].clone()).collect();
    assert_eq!(ratios, [json!(0.123456789), json!(0.987654321)]);
}

#[test]
fn a_connection_that_forgets_its_settings_is_refused() {
    let mut s = with_odd_defaults();
    let pooler = s.proxy(Server::Postgres);
    pooler.intercept(|message| {
        // They then last for one transaction, as under transaction pooling.
        if let Some(at) = memmem::find(&message.bytes, b"wanted, false)") {
            message.bytes[at + 8..at + 13].copy_from_slice(b"true ");
        }
        Verdict::Forward
    });
    let refusal = s.spawn().expect_refusal("source-settings");
    assert!(refusal.contains("extra_float_digits") && refusal.contains("pooler"), "{refusal}");
    s.assert_nothing_created();
}
