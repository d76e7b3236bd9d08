//! `reset` is the way out of a lost slot, and `retire` removes what is a connector's and no more.

use super::*;

fn publications(s: &Scenario) -> Vec<String> {
    s.db.values("SELECT pubname FROM pg_publication ORDER BY 1")
}

#[test]
fn a_reset_sends_the_rows_of_the_gap_and_deletes_the_keys_that_went() {
    let damage = |s: &Scenario| kafka::produce(&s.state_topic(), b"checkpoint", b"{");
    let losses = [
        ("slot-missing", Scenario::drop_slot as fn(&Scenario)),
        ("slot-ahead", |s| {
            s.drop_slot();
            s.create_slot();
        }),
        ("publication", |s| s.sql("DROP PUBLICATION dbz_publication")),
        ("state-format", damage),
    ];
    for (code, lose) in losses {
        let s = Scenario::new(TABLE);
        s.start_and_backfill().stop();
        s.sql("DELETE FROM t; INSERT INTO t VALUES (2)");
        lose(&s);
        assert!(s.spawn().expect_halt(code).contains("rowferry reset"));

        assert!(output_of(&s, "reset", &[], 2).contains("send a delete"));
        s.spawn().expect_halt(code);

        output_of(&s, "reset", &["--yes"], 0);
        s.assert_topic_equals_table("t");
        assert_eq!(status(&s)["drift"].to_string(), "[]");
        s.sql("INSERT INTO t VALUES (3)");
        s.catch_up(&s.start());
        assert_eq!(column(&s.records("t"), "id"), [1, 2, 3]);
    }
}

#[test]
fn a_reset_shuts_out_a_running_instance_and_keeps_the_accepted_schema() {
    let s = Scenario::new(TABLE);
    let run = s.start_and_backfill();
    set_compatibility(&format!("{}-value", s.topic("t")), "BACKWARD_TRANSITIVE");
    s.sql("ALTER TABLE t ADD u uuid NOT NULL DEFAULT gen_random_uuid(); INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert!(output_of(&s, "reset", &["--yes", "--json"], 0).contains("shut out"));
    run.expect_halt("fenced");
    s.assert_topic_equals_table("t");
}

#[test]
fn a_reset_finishes_through_an_instance_that_starts_meanwhile() {
    let mut s = Scenario::new(&format!("{TABLE}; INSERT INTO t SELECT generate_series(2, 200)"));
    s.start_and_backfill().stop();
    s.drop_slot();
    s.sql("DELETE FROM t WHERE id = 1");
    s.set("incremental.snapshot.chunk.size", 10).set("snapshot.max.rows.per.second", 50);
    let reset = s.command("reset", &["--yes"]);
    reset.wait_for_log("streaming");

    s.unset("incremental.snapshot.chunk.size").unset("snapshot.max.rows.per.second");
    let run = s.start();
    reset.expect_exit(0);
    s.assert_topic_equals_table("t");
    assert!(run.is_running());
}

#[test]
fn an_interrupted_reset_goes_on_at_the_next_start_and_shows_as_drift() {
    let mut s = Scenario::on(Cluster::private(&[]), TABLE);
    s.set("snapshot.mode", "no_data");
    s.start().stop();
    s.drop_slot();
    // Creating the slot waits for this transaction.
    let blocker = s.connect();
    blocker.sql("BEGIN; INSERT INTO t VALUES (2)");
    let reset = s.command("reset", &["--yes"]);
    reset.wait_for_log("creating slot");
    reset.kill();
    blocker.sql("COMMIT");

    let _run = s.start_and_backfill();
    s.assert_topic_equals_table("t");
    assert!(
        status(&s)["drift"][0]["cause"]
            .as_str()
            .unwrap()
            .contains(&format!("{} --repair`", s.bootstrap))
    );
}

#[test]
fn retiring_waits_for_a_stop_and_a_yes_and_then_leaves_only_the_data() {
    let s = Scenario::new(TABLE);
    let run = s.start_and_backfill();
    assert!(
        s.command("retire", &["--yes", "--wait", "0"])
            .expect_halt("slot-unavailable")
            .contains("is running")
    );
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.stop();
    wait_until("the slot to be free", || s.slot("active").unwrap() == "f");

    assert!(output_of(&s, "retire", &[], 2).contains(&format!("drop slot {}", s.name)));
    assert_eq!((publications(&s).len(), kafka::topics(&s.name).len()), (2, 3));
    output_of(&s, "retire", &["--yes"], 0);
    assert_eq!((s.slot("slot_name"), publications(&s).len()), (None, 0));
    assert_eq!(Vec::from_iter(kafka::topics(&s.name).into_keys()), [s.topic("t")]);
    assert!(output_of(&s, "retire", &[], 0).contains("nothing to do"));
}

#[test]
fn a_kept_slot_starts_after_what_was_delivered_though_no_acknowledgement_arrived() {
    let mut s = Scenario::new(TABLE);
    let database = s.proxy(Server::Postgres);
    let run = s.start_and_backfill();
    database
        .when(Verdict::Drop, |message| message.from_client && message.kind == Kind::Postgres(b'd'));
    s.sql("INSERT INTO t VALUES (2)");
    run.wait_until("the row", || s.records("t").len() == 2);
    run.stop();
    s.sql("INSERT INTO t VALUES (3)");
    output_of(&s, "retire", &["--keep-slot", "--yes"], 0);
    let inserts = format!(
        "SELECT count(*) FROM pg_logical_slot_peek_binary_changes('{}', NULL, NULL,
             'proto_version', '1', 'publication_names', 'dbz_publication')
         WHERE get_byte(data, 0) = ascii('I')",
        s.name
    );
    assert_eq!(s.db.values(&inserts), ["1"]);
}

#[test]
fn retiring_leaves_what_may_be_someone_elses() {
    let s = Scenario::new(TABLE);
    s.sql("CREATE PUBLICATION dbz_publication FOR TABLE t");
    s.create_slot();
    assert!(output_of(&s, "retire", &["--yes"], 0).contains("nothing shows"));
    s.drop_slot();

    s.start_and_backfill().stop();
    s.drop_slot();
    s.sql("INSERT INTO t VALUES (2)");
    s.create_slot();
    output_of(&s, "retire", &["--yes"], 0);
    assert!(s.slot("slot_name").is_some());
    assert_eq!(publications(&s), ["dbz_publication", "dbz_publication_inserts"]);

    // The mark on the second publication now shows whose the slot is.
    output_of(&s, "retire", &["--yes"], 0);
    assert_eq!(publications(&s), ["dbz_publication"]);
}

#[test]
fn an_instance_that_was_cut_off_does_not_undo_a_retirement() {
    let mut s = Scenario::new(TABLE);
    let postgres = s.proxy(Server::Postgres);
    let run = s.start_and_backfill();
    run.signal(libc::SIGSTOP);
    postgres.cut();
    wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    postgres.resume();
    output_of(&s, "retire", &["--yes"], 0);
    run.signal(libc::SIGCONT);
    run.expect_exit(3);
    assert_eq!((s.slot("slot_name"), publications(&s).len()), (None, 0));
}
