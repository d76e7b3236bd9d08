//! A backfill beside other tables' writes, and of many tables.

use super::*;

#[test]
fn other_tables_log_does_not_stall_the_pacing() {
    let mut s = Scenario::new(&format!("{}; CREATE TABLE busy (pad text)", wide::<Cluster>()));
    s.set("table.include.list", "public.t").set("incremental.snapshot.chunk.size", 500);
    // Every one of the writer's transactions is more lag than this allows.
    s.set("snapshot.max.lag.bytes", 2000);
    let _writer = Writer::start(s.connect(), |_| {
        "INSERT INTO busy SELECT repeat('x', 500) FROM generate_series(1, 20)".into()
    });
    s.start_and_backfill();
    assert!(ids_read(&s, "t").into_iter().eq(1..=8000));
}

#[test]
fn many_tables_are_all_read_and_the_first_and_last_rows_say_so() {
    let s = Scenario::new(
        "DO $$ BEGIN FOR n IN 1..12 LOOP
            EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY); INSERT INTO t%1$s VALUES (1), (2), (3)', n);
         END LOOP; END $$",
    );
    s.start_and_backfill();

    let marks = |n| {
        let records = s.records(&format!("t{n}"));
        records
            .iter()
            .map(|record| record.value["source"]["snapshot"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut marks: Vec<_> = (1..=12).map(marks).collect();
    marks.sort();
    let usual = vec!["first_in_data_collection true last_in_data_collection"; 10];
    let expected =
        [vec!["first true last_in_data_collection", "first_in_data_collection true last"], usual];
    assert_eq!(marks, expected.concat());
}

#[test]
fn a_commit_stores_only_the_tables_and_partitions_that_moved_and_a_kill_loses_none() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id);
         DO $$ BEGIN FOR n IN 0..399 LOOP
            EXECUTE format('CREATE TABLE empty_%s (id int PRIMARY KEY)', n);
            CONTINUE WHEN n >= 100;
            EXECUTE format('CREATE TABLE p%s PARTITION OF t FOR VALUES WITH (MODULUS 100, REMAINDER %1$s)', n);
         END LOOP; END $$;
         INSERT INTO t SELECT generate_series(1, 1000); ANALYZE t",
    );
    s.set("incremental.snapshot.chunk.size", 4).set("snapshot.max.threads", 2);
    s.set("snapshot.max.rows.per.second", 200);
    let run = s.start();
    run.wait_until("some rows", || s.records("t").len() > 100);
    assert!(!run.log().contains("backfill complete"));
    run.kill();
    s.unset("snapshot.max.rows.per.second").start_and_backfill().stop();
    assert!(ids_read(&s, "t").into_iter().eq(1..=1000));

    let stored = kafka::read_bytes(&s.state_topic());
    let is_state = |key: &Vec<u8>| key.starts_with(b"amendment:") && key.ends_with(b":state");
    let amendments = stored.iter().filter(|it| it.key_bytes.as_ref().is_some_and(is_state));
    let sizes = Vec::from_iter(amendments.filter_map(|it| Some(it.value_bytes.as_ref()?.len())));
    // The partitions alone take 5 kB, and the tables 70.
    assert!(sizes.iter().filter(|&&bytes| bytes < 3000).count() > sizes.len() / 2, "{sizes:?}");
    let tables = crate::commands::status(&s)["tables"].as_array().unwrap().clone();
    assert_eq!(tables.iter().filter(|it| it["backfill"] == "done").count(), 401);
}
