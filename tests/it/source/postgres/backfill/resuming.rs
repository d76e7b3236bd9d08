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
