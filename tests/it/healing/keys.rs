//! Ghosts go by their bytes, whatever their key and whatever shape their records have.

use super::*;
use crate::commands::Converter;

on_both!(a_widened_key_keeps_its_partition_and_leaves_no_record_under_its_old_bytes);

fn a_widened_key_keeps_its_partition_and_leaves_no_record_under_its_old_bytes<D: Database>() {
    for converter in [Converter::Avro, Converter::JsonWithSchemas] {
        let s = converter.set_on(filled::<D>(40));
        let run = s.start_and_backfill();
        let widen =
            D::dialect("ALTER TABLE t ALTER id TYPE bigint", "ALTER TABLE t MODIFY id bigint");
        let writes = "UPDATE t SET v = 0 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t (id) VALUES (5000000000)";
        healed_after(&s, &run, "t", || s.sql(&format!("{widen}; {writes}")));
        s.sql("UPDATE t SET v = -1 WHERE id < 20");
        s.catch_up(&run);

        let mut records = if converter == Converter::Avro {
            s.records("t")
        } else {
            kafka::read_text(&s.topic("t"))
        };
        for record in records.iter_mut().filter(|_| converter != Converter::Avro) {
            (record.key, record.value) =
                (record.key["payload"].take(), record.value["payload"].clone());
        }
        assert_folds_to(&records, &s.rows("t"));
        assert_eq!(live_keys(&records), 40);
        let mut partitions = BTreeMap::new();
        assert!(records.iter().all(|it| {
            *partitions.entry(it.key.to_string()).or_insert(it.partition) == it.partition
        }));
        assert_eq!(verified(&s, &[])["result"], "equal");
    }
}

#[test]
fn a_ghost_whose_columns_cannot_be_worked_out_is_deleted_with_no_old_row() {
    for converter in Converter::ALL {
        let s = converter.set_on(Scenario::new(
            "CREATE TABLE t (a float8, b interval, c int[], v int, PRIMARY KEY (a, b, c));
             INSERT INTO t SELECT g / 3.0, g * interval '1 hour', ARRAY[g], g FROM generate_series(1, 5) g",
        ));
        let run = s.start_and_backfill();
        assert_eq!(healed_after(&s, &run, "t", || s.sql("TRUNCATE t")).len(), 10, "{converter:?}");
        assert_eq!(live_keys(&kafka::read_bytes(&s.topic("t"))), 0);
        if converter == Converter::Avro {
            let delete = &s.records("t")[5];
            assert_eq!((delete.op(), delete.before()), ("d", &Value::Null));
        }
    }
}

#[test]
fn flat_rows_get_the_delete_that_their_transform_gives() {
    for (mode, key_mask, records) in
        [("tombstone", false, 1), ("rewrite-with-tombstone", false, 2), ("rewrite", true, 1)]
    {
        let mut s = Scenario::new(
            "CREATE TABLE t (id text PRIMARY KEY, v int); INSERT INTO t VALUES ('a', 1), ('b', 2)",
        );
        s.set("transforms", "flat")
            .set("transforms.flat.type", "io.debezium.transforms.ExtractNewRecordState");
        s.set("transforms.flat.delete.tombstone.handling.mode", mode);
        if key_mask {
            s.set("column.mask.hash.v2.SHA-256.with.salt.pepper", "public.t.id");
        }
        let run = s.start_and_backfill();
        let healed =
            healed_after(&s, &run, "t", || s.sql("TRUNCATE t; INSERT INTO t VALUES ('b', 3)"));
        assert_eq!(healed.len(), records, "{mode}");
        if mode.starts_with("rewrite") {
            let deleted = s.records("t").into_iter().rfind(|it| it.value["__deleted"] == "true");
            assert!(deleted.is_some(), "{mode}");
        }
        assert_eq!(healed[0].key_bytes, kafka::read_bytes(&s.topic("t"))[0].key_bytes);
    }
}

#[test]
fn in_a_shared_topic_only_the_ghosts_of_this_connectors_tables_go() {
    let tables = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY);
        INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1), (2); INSERT INTO c VALUES (1)";
    let mut s = Scenario::new(tables);
    let topic = format!("{}.all", s.name);
    s.set("transforms", "merge")
        .set("transforms.merge.type", "io.debezium.transforms.ByLogicalTableRouter");
    s.set("transforms.merge.topic.regex", r".*\.public\..*")
        .set("transforms.merge.topic.replacement", &topic);
    s.start_and_backfill().stop();
    let run = s.set("table.exclude.list", "public.c").start();
    await_state(&s, &run, "c", "gone");
    for (id, name, database) in [(8, "another", &*s.name), (9, &*s.name, "another")] {
        let source = json!({"name": name, "db": database, "schema": "public", "table": "b"});
        let foreign = json!({"op": "c", "after": {"id": id}, "source": source});
        kafka::produce(
            &topic,
            json!({"id": id}).to_string().as_bytes(),
            foreign.to_string().as_bytes(),
        );
    }

    s.sql("TRUNCATE b");
    run.wait_for_log("mending 2 rows");
    await_state(&s, &run, "b", "equal");
    let healed = Vec::from_iter(
        kafka::read_bytes(&topic).into_iter().filter(|it| it.headers.contains_key(HEADER)),
    );
    assert_eq!(healed.len(), 4);
    assert!(healed.iter().all(|it| it.key_bytes.as_ref().unwrap().ends_with(b".public.b")));
}
