//! A time in which the publication did not carry a table's changes is always noticed.

use super::*;

#[test]
fn a_publication_that_was_dropped_and_created_again_halts() {
    // From version 18 on, the server itself goes on without the changes in between.
    for cluster in [Cluster::shared(), Cluster::newest(&[])] {
        let create = "CREATE PUBLICATION dbz_publication FOR TABLE t";
        let mut s = Scenario::on(cluster, &format!("{TABLE}; {create}"));
        s.set("table.discovery.interval.ms", 200);
        let lose = |id| {
            s.sql("DROP PUBLICATION dbz_publication");
            s.sql(&format!("DELETE FROM t; INSERT INTO t VALUES ({id})"));
            s.sql(create);
        };
        let run = s.start_and_backfill();
        s.sql("INSERT INTO t VALUES (1)");
        s.catch_up(&run);
        run.signal(libc::SIGSTOP);
        lose(2);
        run.signal(libc::SIGCONT);
        run.expect_halt("publication");
        reset(&s);

        lose(3);
        s.spawn().expect_halt("publication");
        if hides_gaps(&s) {
            assert!(output_of(&s, "check", &[], 1).contains("created again"));
        }
    }
}

fn hides_gaps(s: &Scenario) -> bool {
    s.db.value("SELECT current_setting('server_version_num')::int >= 180000") == "t"
}

#[test]
fn a_publication_that_is_replaced_in_one_transaction_halts_only_where_a_gap_would_not_show() {
    let create = "CREATE PUBLICATION dbz_publication FOR TABLE t";
    let s = Scenario::new(&format!("{TABLE}; {create}"));
    s.start_and_backfill().stop();
    s.sql(&format!("BEGIN; DROP PUBLICATION dbz_publication; {create}; COMMIT"));
    s.sql("INSERT INTO t VALUES (1)");
    let run = s.spawn();
    if hides_gaps(&s) {
        assert!(run.expect_halt("publication").contains("created again"));
    } else {
        run.wait_for_log("streaming from");
        s.catch_up(&run);
        s.assert_topic_equals_table("t");
    }
}

#[test]
fn a_publication_that_is_dropped_under_an_idle_stream_halts() {
    let mut s = Scenario::new(TABLE);
    let run = s.set("table.discovery.interval.ms", 200).start_and_backfill();
    s.sql("DROP PUBLICATION dbz_publication");
    assert!(run.expect_halt("publication").contains("has been dropped"));
}

#[test]
fn a_table_that_left_the_publication_unseen_is_drift_and_is_read_again() {
    let mut s = Scenario::new(&format!("{TABLE}; CREATE PUBLICATION dbz_publication FOR TABLE t"))
        .without_healing();
    s.set("publication.autocreate.mode", "disabled").set("table.discovery.interval.ms", 200);
    let leave = "ALTER PUBLICATION dbz_publication DROP TABLE t";
    let miss = |id| {
        s.sql(leave);
        s.sql(&format!("INSERT INTO t VALUES ({id})"));
        s.sql("ALTER PUBLICATION dbz_publication ADD TABLE t");
    };
    let assert_mended = |run: &Process, id| {
        run.wait_for_log("drift in table public.t: its place in the publication changed");
        run.wait_until("the missed row", || ids(&s).contains(&id));
    };
    let run = s.start_and_backfill();
    run.signal(libc::SIGSTOP);
    miss(1);
    run.signal(libc::SIGCONT);
    assert_mended(&run, 1);
    run.stop();

    miss(2);
    let run = s.start();
    assert_mended(&run, 2);

    s.sql(leave);
    run.wait_for_log("taken out of the publication");
    run.wait_until("the drift", || status(&s)["drift"].to_string().contains("taken out"));
}
