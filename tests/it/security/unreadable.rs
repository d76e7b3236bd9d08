//! MySQL's binlog has every table's rows. Those that the user may not SELECT are not sent.

use super::secrets::{assert_no_secret, await_row, await_uncaptured};
use crate::commands::output_of;
use crate::harness::*;

/// The user may read `t`, and nothing of `private`.
fn scenario() -> Scenario<Mysql> {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, '');
         CREATE TABLE private (id int PRIMARY KEY, v text)",
    );
    let name = &s.name;
    s.sql(&format!("REVOKE SELECT ON {name}.* FROM {name}; GRANT SELECT ON t TO {name}"));
    s.set("table.discovery.interval.ms", 200);
    s
}

fn write_to_both(s: &Scenario<Mysql>, id: i64) {
    s.db.transaction(&format!(
        "INSERT INTO private VALUES ({id}, '{CANARY}'); INSERT INTO t VALUES ({id}, '')"
    ));
}

#[test]
fn a_table_that_may_not_be_read_is_named_and_sent_only_once_it_may() {
    for privilege in [None, Some("INSERT"), Some("SELECT (id)")] {
        let s = scenario();
        let grant = |privilege| s.sql(&format!("GRANT {privilege} ON private TO {}", s.name));
        privilege.into_iter().for_each(grant);
        let run = s.start();
        await_row(&s, &run, "t", 1);
        write_to_both(&s, 2);
        await_row(&s, &run, "t", 2);
        assert!(await_uncaptured(&s, &run, "private").contains("GRANT SELECT ON"));
        assert!(output_of(&s, "verify", &[], 1).contains("private: uncaptured"));
        run.kill();

        write_to_both(&s, 3);
        let run = s.start();
        await_row(&s, &run, "t", 3);
        await_uncaptured(&s, &run, "private");
        assert_eq!(s.records("private"), []);
        assert_no_secret(&s);

        grant("SELECT");
        await_row(&s, &run, "private", 3);
        s.assert_topic_equals_table("private");
        run.wait_until("the table to be named no more", || {
            crate::commands::status(&s)["uncaptured"].as_array().is_none_or(Vec::is_empty)
        });
    }
}

#[test]
fn a_table_that_has_been_sent_and_may_no_longer_be_read_halts_with_nothing_sent_or_lost() {
    let s = scenario();
    let run = s.start();
    await_row(&s, &run, "t", 1);
    s.sql("INSERT INTO t VALUES (2, '')");
    await_row(&s, &run, "t", 2);
    s.sql(&format!("REVOKE SELECT ON t FROM {}; INSERT INTO t VALUES (3, '{CANARY}')", s.name));
    assert!(run.expect_refusal("permission-denied").contains(&s.qualified("t")));
    assert_no_secret(&s);

    s.sql(&format!("GRANT SELECT ON t TO {}", s.name));
    let run = s.start();
    await_row(&s, &run, "t", 3);
    assert_ledger(&s.records("t"), &s.rows("t"));
}
