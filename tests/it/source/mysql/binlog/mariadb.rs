//! What only MariaDB has.

use serde_json::json;

use super::*;
use crate::commands::{output_of, status};

fn mariadb(options: &[&str], sql: &str) -> Scenario<Mysql> {
    private_of(Build::Mariadb, options, sql)
}

fn insert_in(s: &Scenario<Mysql>, domain: u32, id: i64) {
    s.sql(&format!(
        "SET gtid_domain_id = {domain}; INSERT INTO t VALUES ({id}); SET gtid_domain_id = 0"
    ));
}

#[test]
fn its_own_types_and_compression_read_the_same_from_the_table_and_the_log() {
    let options = [
        "--log-bin-compress",
        "--log-bin-compress-min-len=10",
        "--binlog-alter-two-phase",
        "--binlog-row-metadata=FULL",
    ];
    let insert = |id: &str| {
        format!(
            "INSERT INTO t (id, six, four, doc, short, packed, bytes, long_key) VALUES ('{id}-4455-1677-8899-aabbccddee00', '::1.2.3.0', '1.2.3.0',
             '{{\"a\": 1}}', 'é', REPEAT('é', 200), REPEAT('ab', 40000), '{id}')"
        )
    };
    let mut s = mariadb(
        &options,
        &format!(
            "CREATE TABLE t (id uuid PRIMARY KEY, six inet6, four inet4, doc json, short varchar(9) COMPRESSED CHARSET latin1,
                packed varchar(300) COMPRESSED, bytes mediumblob COMPRESSED, long_key text UNIQUE, size int AS (length(short)) VIRTUAL,
                said varchar(9) DEFAULT 'it''s\\n', ahead int INVISIBLE DEFAULT -1); {}",
            insert("00112233")
        ),
    );
    s.set("connector.class", "io.debezium.connector.mariadb.MariaDbConnector")
        .set("database.ssl.mode", "disable");
    s.start_and_backfill().stop();
    s.sql(&format!(
        "{}; UPDATE t SET id = REPLACE(id, '4455', '4456') WHERE long_key = '00112233'",
        insert("ff112233")
    ));
    assert!(s.db.try_sql("ALTER TABLE t DROP four, ADD UNIQUE (short)").is_err());
    s.sql("ALTER TABLE t ADD later int FIRST, FORCE; DELETE FROM t WHERE long_key = 'ff112233'; ALTER TABLE t DROP later");
    let run = s.start();
    s.catch_up(&run);

    let records = s.records("t");
    assert_eq!(&ops(&records)[..7], "rcd-cd-");
    let mut row = records[0].after().clone();
    assert_eq!(
        (&row["six"], &row["four"], &row["size"], &row["said"]),
        (&json!("::102:300"), &json!("1.2.3.0"), &json!(1), &json!("it's\n"))
    );
    assert_eq!(
        (&row["id"], &row["packed"]),
        (&json!("00112233-4455-1677-8899-aabbccddee00"), &json!("é".repeat(200)))
    );
    assert_eq!(records[2].value["before"], row);
    (row["id"], row["long_key"]) =
        (json!("ff112233-4455-1677-8899-aabbccddee00"), json!("ff112233"));
    assert_eq!(*records[1].after(), row);
    let source = &records[1].value["source"];
    assert!(
        source["connector"] == "mariadb"
            && source["gtid"].as_str().unwrap().starts_with(&format!("0-{}-", s.cluster.port))
    );
    output_of(&s, "verify", &[], 0);
}

#[test]
fn a_sequence_is_no_table_and_a_versioned_table_is_uncaptured() {
    let s = mariadb(
        &[],
        &format!(
            "{TABLE}; CREATE SEQUENCE early NOCACHE; CREATE TABLE past (id int PRIMARY KEY) WITH SYSTEM VERSIONING"
        ),
    );
    assert!(output_of(&s, "check", &[], 1).contains("system-versioned"));
    let run = s.start_and_backfill();
    s.sql(
        "CREATE SEQUENCE late START 7 NOCACHE; INSERT INTO t VALUES (NEXTVAL(early)), (NEXTVAL(late)); DROP SEQUENCE late;
         INSERT INTO past VALUES (1); DELETE FROM past; CREATE OR REPLACE TABLE made (PRIMARY KEY (id)) SELECT 3 AS id",
    );
    s.catch_up(&run);
    let topics = kafka::topics(&s.topic("")).into_keys();
    assert_eq!(
        (ids(&s), Vec::from_iter(topics)),
        (vec![1, 7], vec![s.topic("made"), s.topic("t")])
    );
    assert!(status(&s)["uncaptured"].to_string().contains("past is system-versioned"));
}

#[test]
fn a_promoted_replica_continues_in_each_domain_unless_it_lacks_what_was_delivered() {
    let mut s = mariadb(&[], TABLE);
    // Its files are numbered further than its replicas'.
    s.sql(&"FLUSH LOCAL BINARY LOGS;".repeat(3));
    let (replica, behind) = (s.cluster.replica(), s.cluster.replica());
    let run = s.start_and_backfill();
    behind.promote();
    insert_in(&s, 7, 1);
    let prepared = s.connect();
    prepared.sql("XA START 'a'; INSERT INTO t VALUES (5); XA END 'a'; XA PREPARE 'a'");
    insert_in(&s, 0, 2);
    s.catch_up(&run);
    run.kill();
    insert_in(&s, 7, 3);
    replica.await_replication(&s.cluster);
    s.cluster.crash();
    replica.promote();

    s.point_at(Server::Mysql, behind.port);
    assert!(
        s.spawn()
            .expect_halt("gtids-missing")
            .contains(&format!("delivered: 0-{}-", s.cluster.port))
    );

    (s.db, s.cluster) = (replica.connect(&s.name), replica);
    s.point_at(Server::Mysql, s.cluster.port);
    s.sql("INSERT INTO t VALUES (4); XA COMMIT 'a'");
    let run = s.start();
    s.catch_up(&run);
    output_of(&s, "verify", &[], 0);
    run.kill();
    insert_in(&s, 9, 6);
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(ids(&s), [1, 2, 3, 4, 5, 6]);
    assert_eq!(status(&s)["position"], s.cluster.executed());
}

#[test]
fn a_purge_or_a_reuse_of_gtids_halts() {
    let s = mariadb(&[], TABLE);
    let run = s.start_and_backfill();
    let earlier = s.cluster.executed();
    s.sql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.stop();
    s.sql(&format!("RESET MASTER; SET GLOBAL gtid_binlog_state = '{earlier}'; SET timestamp = 1700000000; INSERT INTO t VALUES (3)"));
    assert!(s.spawn().expect_halt("gtids-missing").contains("a restore"));
    s.sql("INSERT INTO t VALUES (4); INSERT INTO t VALUES (5)");
    assert!(s.spawn().expect_halt("gtids-missing").contains("to another transaction"));
    purge(&s);
    assert!(s.spawn().expect_halt("gtids-purged").contains(&s.cluster.executed()));
    assert_eq!(ids(&s), [1, 2]);
}

#[test]
fn its_settings_and_privileges_are_checked_in_its_own_terms() {
    let s = mariadb(&["--binlog-format=MIXED"], TABLE);
    let message = s.spawn().expect_refusal("source-settings");
    s.sql(message.split('`').find(|part| part.starts_with("SET GLOBAL")).unwrap());
    for privilege in ["REPLICATION SLAVE", "BINLOG MONITOR"] {
        s.sql(&format!("REVOKE {privilege} ON *.* FROM {}", s.name));
        assert!(s.spawn().expect_refusal("permission-denied").contains("GRANT REPLICATION SLAVE"));
        s.sql(&format!("GRANT {privilege} ON *.* TO {}", s.name));
    }
    assert!(output_of(&s, "check", &[], 0).contains("unknown whether a replica has"));

    let zombie = s.start_and_backfill();
    assert_eq!(status(&s)["state"], "streaming");
    zombie.signal(libc::SIGSTOP);
    let run = s.start();
    s.connect().sql("INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    assert_eq!((ids(&s), dump_threads(&s).len()), (vec![1], 1));
    run.stop();

    let upstream = Mysql::of(Build::Mariadb, &[]);
    s.sql(&format!("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'root', MASTER_USE_GTID = no; START SLAVE", upstream.port));
    wait_until("the replica to run", || {
        s.db.columns("SHOW STATUS LIKE 'Slaves_running'")[0][1] == "1"
    });
    assert!(s.spawn().expect_refusal("source-settings").contains("log_slave_updates=OFF"));
}

#[test]
fn a_copy_of_a_temporary_table_is_not_given_its_databases_character_set() {
    let s = mariadb(&[], &format!("{TABLE}; ALTER DATABASE CHARACTER SET latin1"));
    let run = s.start_and_backfill();
    s.sql("CREATE TABLE u (id int PRIMARY KEY, v text) CHARSET utf8mb4; INSERT INTO u VALUES (1, 'é')");
    s.catch_up(&run);
    run.stop();
    s.sql(
        "CREATE TEMPORARY TABLE model LIKE u; DROP TABLE u; CREATE TABLE u LIKE model; INSERT INTO u VALUES (2, 'é');
         ALTER TABLE u ADD later int",
    );
    // As a new table, it is backfilled in place of the rows that cannot be decoded.
    let run = s.start();
    run.wait_for_log("equals its topic");
    let texts = s.records("u").into_iter().map(|record| record.value["after"]["v"].clone());
    let texts = Vec::from_iter(texts.filter(|text| !text.is_null()));
    assert!(texts.len() > 1 && texts.iter().all(|text| text == "é"), "{texts:?}");
}

#[test]
fn a_domain_that_the_server_has_been_told_to_forget_is_not_missed() {
    let s = mariadb(&[], TABLE);
    let run = s.start_and_backfill();
    insert_in(&s, 7, 1);
    s.sql("FLUSH BINARY LOGS; INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    let newest = s.cluster.end().0;
    wait_until("the domain to be forgotten", || {
        s.sql(&format!("PURGE BINARY LOGS TO '{newest}'"));
        s.db.try_sql("FLUSH BINARY LOGS DELETE_DOMAIN_ID = (7)").is_ok()
    });
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&run);
    run.stop();
    s.sql("INSERT INTO t VALUES (4)");
    s.catch_up(&s.start());
    assert_eq!(ids(&s), [1, 2, 3, 4]);
}
