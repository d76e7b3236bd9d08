//! Transforms after which a topic need not mirror its table, and those that keep it so.

use super::*;

/// Each of the first four has rows in its topic that a comparison would take for stale or extra.
#[test]
fn only_a_topic_that_mirrors_its_table_is_healed() {
    let tables = ["filtered", "partitioned", "routed", "shared", "converted"];
    let create = |table| {
        format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, v int, at timestamptz DEFAULT now());
             ALTER TABLE {table} REPLICA IDENTITY FULL;
             INSERT INTO {table} SELECT g, g FROM generate_series(1, 9) g;"
        )
    };
    let mut s = Scenario::new(&tables.map(create).concat());
    s.set("topic.creation.default.partitions", 3).set("transforms", "f,p,r,z,c");
    let shared = format!("'{}'", s.topic("shared"));
    for (key, value) in [
        ("transforms.f.type", "io.debezium.transforms.Filter"),
        ("transforms.f.language", "jsr223.groovy"),
        ("transforms.f.topic.regex", ".*filtered"),
        ("transforms.f.condition", "value.after?.v < 5"),
        ("transforms.p.type", "io.debezium.transforms.partitions.PartitionRouting"),
        ("transforms.p.partition.payload.fields", "change.v"),
        ("transforms.p.partition.topic.num", "3"),
        ("transforms.p.predicate", "p"),
        ("predicates", "p"),
        ("predicates.p.type", "org.apache.kafka.connect.transforms.predicates.TopicNameMatches"),
        ("predicates.p.pattern", ".*partitioned"),
        ("transforms.r.type", "io.debezium.transforms.ContentBasedRouter"),
        ("transforms.r.language", "jsr223.graal.js"),
        ("transforms.r.topic.regex", ".*routed"),
        ("transforms.r.topic.expression", &format!("key.id > 9 ? {shared} : null")),
        ("transforms.z.type", "io.debezium.transforms.TimezoneConverter"),
        ("transforms.z.converted.timezone", "Europe/Paris"),
        ("transforms.c.type", "io.debezium.transforms.ExtractChangedRecordState"),
        ("transforms.c.header.changed.name", "changed"),
    ] {
        s.set(key, value);
    }
    let run = s.start_and_backfill();
    s.sql("INSERT INTO routed VALUES (10, 10)");
    s.sql(&tables.map(|table| format!("UPDATE {table} SET v = v + 4 WHERE id < 4;")).concat());
    for table in &tables[..4] {
        s.sql(&format!("TRUNCATE {table}; INSERT INTO {table} VALUES (1, 1)"));
        await_state(&s, &run, table, "drifted");
    }
    let truncate = "DELETE FROM converted WHERE id = 9; TRUNCATE converted; INSERT INTO converted VALUES (1, 1); UPDATE converted SET v = 2";
    assert_eq!(healed_after(&s, &run, "converted", || s.sql(truncate)).len(), 2 * 7);

    let verify = s.command("verify", &["--json", "--repair"]);
    run.wait_until("verify to end", || !verify.is_running());
    s.catch_up(&run);
    let report: Value = serde_json::from_str(&verify.output()).unwrap();
    for table in &tables[..4] {
        let topic = s.topic(table);
        assert!(
            kafka::read_bytes(&topic).iter().all(|it| !it.headers.contains_key(HEADER)),
            "{table}"
        );
        let own = report["topics"].as_array().unwrap().iter().find(|it| it["topic"] == topic);
        assert_eq!(own.unwrap()["result"], "skipped", "{report}");
    }
}
