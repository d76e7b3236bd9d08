//! What rowferry creates on the source, and what it does with a publication or slot it finds.

use crate::harness::*;

const TWO_TABLES: &str = "CREATE TABLE wanted (id int PRIMARY KEY);
                          CREATE TABLE keyless (v int); INSERT INTO keyless VALUES (1)";

fn published(s: &Scenario) -> Vec<String> {
    s.db.values("SELECT pubname || ':' || tablename FROM pg_publication_tables ORDER BY 1")
}

#[test]
fn a_keyless_table_that_is_not_captured_stays_writable() {
    let mut s = Scenario::new(TWO_TABLES);
    s.set("table.include.list", "public.wanted");
    let _run = s.start_and_backfill();
    s.sql("UPDATE keyless SET v = 2");
    assert_eq!(published(&s), ["dbz_publication:wanted"]);
}

#[test]
fn a_captured_keyless_table_stays_writable_and_gives_its_inserts() {
    let s = Scenario::new(TWO_TABLES);
    let run = s.start_and_backfill();
    s.sql("UPDATE keyless SET v = 2; DELETE FROM keyless; INSERT INTO keyless VALUES (3)");
    s.catch_up(&run);

    assert_eq!(published(&s), ["dbz_publication:wanted", "dbz_publication_inserts:keyless"]);
    assert!(run.log().lines().any(|line| line.contains("WARN") && line.contains("keyless")));
    let records = s.records("keyless");
    assert_eq!(column(&records, "v"), [1, 3]);
    assert!(records.iter().all(|record| record.key_bytes.is_none()));
}

#[test]
fn an_existing_publication_and_slot_are_used_from_where_they_stand() {
    let mut s =
        Scenario::new("CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION mine FOR TABLE t");
    s.sql("INSERT INTO t VALUES (1)");
    s.create_slot();
    s.sql("INSERT INTO t VALUES (2)");
    s.set("publication.name", "mine").set("publication.autocreate.mode", "disabled");
    s.set("snapshot.mode", "no_data");
    let run = s.start();
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&run);

    assert_eq!(column(&s.records("t"), "id"), [2, 3]);
    assert_eq!(s.db.values("SELECT pubname FROM pg_publication"), ["mine"]);
}

#[test]
fn a_missing_publication_is_not_created_against_the_users_wish() {
    let mut s = Scenario::new(TWO_TABLES);
    s.set("publication.autocreate.mode", "disabled");
    assert!(s.spawn().expect_refusal("bad-config").contains("dbz_publication"));
    s.assert_nothing_created();
}

#[test]
fn the_slot_and_the_connection_have_recognisable_names() {
    // Slot names are shared by all of a server's databases.
    let mut s = Scenario::on(Cluster::private(&[]), TWO_TABLES);
    s.unset("slot.name");
    let _run = s.start();
    assert_eq!(s.db.values("SELECT slot_name FROM pg_replication_slots"), ["debezium"]);
    let application = s.db.values("SELECT application_name FROM pg_stat_replication");
    assert_eq!(application, [format!("rowferry {}", s.name)]);
}

#[test]
fn no_table_is_taken_out_of_a_publication_that_is_not_ours() {
    let s = Scenario::on(
        Cluster::newest(&[]),
        "CREATE TABLE log (n int, secret text); INSERT INTO log VALUES (1, 's'), (-1, 's');
         CREATE PUBLICATION dbz_publication FOR TABLE log (n) WHERE (n > 0)",
    );
    let run = s.start_and_backfill();
    run.wait_for_log("the server refuses updates");
    assert_ledger(&s.records("log"), &[serde_json::json!({"n": 1})]);
    assert_eq!(s.db.values("SELECT pubname FROM pg_publication_tables"), ["dbz_publication"]);
}

const PARTITIONED: &str = "CREATE TABLE p (id int NOT NULL) PARTITION BY LIST (id);
    CREATE TABLE p1 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES IN (1); INSERT INTO p VALUES (1)";

#[test]
fn partitions_whose_changes_would_not_arrive_are_named() {
    let mut s = Scenario::new(&format!(
        "{PARTITIONED}; CREATE UNLOGGED TABLE p2 PARTITION OF p FOR VALUES IN (2);
         CREATE PUBLICATION dbz_publication FOR TABLE p"
    ));
    s.set("table.include.list", "public.p").set("table.discovery.interval.ms", 200);
    let run = s.start();
    run.wait_for_log("public.p is not captured whole: its partition public.p2 is unlogged");
    s.sql("ALTER TABLE p2 SET LOGGED");
    run.wait_for_log(r#"ALTER PUBLICATION "dbz_publication" SET (publish_via_partition_root"#);
}

#[test]
fn a_keyless_parent_has_an_identity_only_if_its_partitions_log_whole_rows() {
    let mut s = Scenario::new(&format!("{PARTITIONED}; ALTER TABLE p REPLICA IDENTITY FULL"));
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    run.wait_for_log("public.p is captured insert-only");
    s.sql("ALTER TABLE p1 REPLICA IDENTITY FULL");
    run.wait_for_log("its place in the publication changed");
    run.stop();

    s.sql("DELETE FROM p; CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2)");
    s.catch_up(&s.start());
    assert_eq!(s.records("p")[1].before(), &serde_json::json!({"id": 1}));
}

#[test]
fn publishing_many_tables_does_not_fill_the_lock_table() {
    let cluster = Cluster::private(&[
        "max_locks_per_transaction = 10",
        "max_connections = 12",
        "max_wal_senders = 2",
    ]);
    let mut s = Scenario::on(cluster, "");
    s.set("snapshot.mode", "no_data");
    s.sql("DO $$ BEGIN FOR n IN 1..1500 LOOP EXECUTE format('CREATE TABLE t%s (id int)', n); COMMIT; END LOOP; END $$");
    let run = s.spawn();
    assert!(run.wait_for_log("streaming").contains("1500 tables"));
    assert!(!run.log().contains("retrying"));
}

#[test]
fn a_publications_tables_are_those_that_the_server_lists() {
    const OURS: &str =
        include_str!("../../../../src/source/postgres/catalog/publication_tables.sql");
    const TABLES: &str = "
        CREATE SCHEMA other; CREATE TABLE plain (id int); CREATE TABLE heir () INHERITS (plain);
        CREATE UNLOGGED TABLE fleeting (id int); CREATE VIEW sight AS SELECT 1;
        CREATE TABLE root (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE other.middle PARTITION OF root FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
        CREATE TABLE deep PARTITION OF other.middle FOR VALUES FROM (0) TO (5);
        CREATE UNLOGGED TABLE other.unlogged PARTITION OF other.middle FOR VALUES FROM (5) TO (10);
        CREATE TABLE other.leaf PARTITION OF root FOR VALUES FROM (10) TO (20);
        CREATE TABLE barren (id int) PARTITION BY RANGE (id)";
    let choices = [
        "",
        "FOR ALL TABLES",
        "FOR TABLE ONLY plain, barren",
        "FOR TABLE plain",
        "FOR TABLE root",
        "FOR TABLE root, deep",
        "FOR TABLE other.middle, other.leaf",
        "FOR TABLES IN SCHEMA public",
        "FOR TABLES IN SCHEMA other",
        "FOR TABLES IN SCHEMA other, TABLE root",
    ];
    for cluster in [Cluster::at_least(15, &[]), Cluster::newest(&[])] {
        let s = Scenario::on(cluster, TABLES);
        for (choice, via_root) in choices.iter().flat_map(|it| [(it, true), (it, false)]) {
            s.sql(&format!(
                "RESET ROLE; DROP PUBLICATION IF EXISTS one;
                 CREATE PUBLICATION one {choice} WITH (publish_via_partition_root = {via_root})"
            ));
            let names = |ids: &str| {
                s.db.values(&format!(
                    "SELECT t.id::regclass::text FROM pg_publication p, LATERAL ({ids}) t (id) ORDER BY 1"
                ))
            };
            let servers = names("SELECT DISTINCT relid FROM pg_get_publication_tables('one')");
            assert_eq!(names(OURS), servers, "{choice}, via the root: {via_root}");
        }
    }
}
