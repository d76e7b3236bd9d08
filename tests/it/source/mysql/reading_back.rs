//! `tail`, `replay` and repairs on records of MySQL's types.

use serde_json::{Value, json};

use crate::harness::*;

const TABLE: &str = "
    SET time_zone = '+00:00';
    CREATE TABLE t (n tinyint, u bigint unsigned, d decimal(6,2), b binary(3), e enum('b', 'a'), s set('x', 'y'),
        bits bit(10), flag bit(1), y year, day date, span time(2), at datetime(4), stamp timestamp(3),
        word varchar(9) CHARSET latin1, v text,
        PRIMARY KEY (word, n, u, d, b, e, s, bits, flag, y, day, span, at, stamp));
    INSERT INTO t SELECT n, 18446744073709551615, -1.5, x'ff', 'a', 'x,y', 257, 1, 2024, '2024-02-29', '-100:00:00.5',
        '2024-02-29 10:00:00.25', '2024-02-29 10:00:00.5', 'it''s é', 'old'
    FROM (SELECT 1 AS n UNION SELECT 2 UNION SELECT 3) AS numbers";

fn scenario() -> Scenario<Mysql> {
    let mut s = Scenario::mysql(TABLE);
    s.set("bigint.unsigned.handling.mode", "precise");
    s
}

#[track_caller]
fn lines(process: &Process) -> Vec<Value> {
    process.expect_exit(0);
    process.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn tail_and_replay_show_the_values_and_their_place() {
    let s = scenario();
    let run = s.start_and_backfill();
    s.sql("DELETE FROM t WHERE n > 1");
    s.catch_up(&run);
    let (topic, broker, registry) =
        (s.topic("t"), variable("TEST_KAFKA"), variable("TEST_REGISTRY"));
    let read = |command: &[&str]| {
        let place = [&*topic, "--bootstrap-servers", &broker, "--schema-registry", &registry];
        lines(&Process::rowferry(&[command, &place].concat()))
    };
    let rows = read(&["replay"]);
    let tailed = read(&["tail", "--from-offset", "0", "--exit"]);
    let delete = &tailed.iter().rfind(|line| line["value"]["op"] == "d").unwrap()["value"];
    let expected = json!({
        "n": 1, "u": "18446744073709551615", "d": "-1.50", "b": "/wAA", "e": "a", "s": "x,y", "bits": "AQE=",
        "flag": true, "y": 2024, "day": "2024-02-29", "span": "-100:00:00.5", "at": "2024-02-29T10:00:00.25",
        "stamp": "2024-02-29T10:00:00.500Z", "word": "it's é", "v": "old",
    });
    assert_eq!(rows, [expected]);
    let source = &delete["source"];
    assert_eq!([&source["db"], &source["row"]], [&json!(s.name), &json!(1)]);
    let logged = format!("SHOW BINLOG EVENTS IN {} FROM {} LIMIT 1", source["file"], source["pos"]);
    assert_eq!(s.db.values(&logged), [source["file"].as_str().unwrap()]);
    assert!(s.db.holds(&format!("SELECT GTID_SUBSET({}, @@gtid_executed)", source["gtid"])));
}

#[test]
fn keys_of_every_usual_type_are_repaired_under_every_converter() {
    let json = "org.apache.kafka.connect.json.JsonConverter";
    for (converter, schemas) in
        [("AvroConverter", true), (json, true), (json, false), ("StringConverter", true)]
    {
        let mut s = scenario();
        for side in ["key.converter", "value.converter"] {
            s.set(side, converter).set(&format!("{side}.schemas.enable"), schemas);
        }
        let _run = s.start_and_backfill();
        s.sql("SET sql_log_bin = 0; DELETE FROM t WHERE n = 1; UPDATE t SET v = 'new' WHERE n = 2; SET sql_log_bin = 1");
        let summary = lines(&s.command("verify", &["--json", "--repair"])).pop().unwrap();
        let counts =
            ["missing", "stale", "extra", "repaired"].map(|name| &summary["topics"][0][name]);
        assert_eq!(counts, [0, 1, 1, 2], "{converter}");
    }
}
