//! Hypertables, on a server that imitates TimescaleDB: its catalog, its chunks, and what it logs.

use super::inheritance::make_superuser;
use crate::commands::output_of;
use crate::commands::verify::assert_equal;
use crate::harness::*;
use crate::healing::{assert_no_drift, healed_after};

/// A chunk holds a thousand times. Its compressed rows are in a table beneath it, so that a query
/// of the chunk shows them, and one of `ONLY` the chunk does not.
const HYPERTABLE: &str = r#"
    CREATE SCHEMA _timescaledb_catalog; CREATE SCHEMA _timescaledb_internal;
    CREATE TABLE _timescaledb_catalog.hypertable (id int PRIMARY KEY, schema_name name, table_name name,
        associated_schema_name name, associated_table_prefix name, compression_state int2);
    INSERT INTO _timescaledb_catalog.hypertable VALUES (1, 'public', 't', '_timescaledb_internal', '_hyper_1', 1);
    CREATE TABLE t (gone int, time int PRIMARY KEY, v int); ALTER TABLE t DROP gone;
    CREATE FUNCTION chunk(time_ int) RETURNS text LANGUAGE sql
        AS $$ SELECT format('_timescaledb_internal._hyper_1_%s_chunk', time_ / 1000) $$;
    CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF to_regclass(chunk(NEW.time)) IS NULL THEN
            EXECUTE format('CREATE TABLE %s (PRIMARY KEY (time)) INHERITS (t)', chunk(NEW.time));
        END IF;
        EXECUTE format('INSERT INTO %s VALUES ($1, $2)', chunk(NEW.time)) USING NEW.time, NEW.v;
        RETURN NULL;
    END $$;
    CREATE TRIGGER route BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION route();
    CREATE FUNCTION move(step text, origin text, target text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_logical_emit_message(true, format('::timescaledb-%s-start', step), '');
        EXECUTE format('WITH moved AS (DELETE FROM ONLY %s RETURNING *) INSERT INTO %s TABLE moved', origin, target);
        PERFORM pg_logical_emit_message(true, format('::timescaledb-%s-end', step), '');
    END $$;
    CREATE FUNCTION compress(time_ int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE format('CREATE TABLE IF NOT EXISTS %1$s_compressed () INHERITS (%1$s)', chunk(time_));
        PERFORM move('compression', chunk(time_), chunk(time_) || '_compressed');
    END $$;
    CREATE FUNCTION decompress(time_ int) RETURNS void LANGUAGE sql
        AS $$ SELECT move('decompression', chunk(time_) || '_compressed', chunk(time_)) $$;
    INSERT INTO t SELECT g, g FROM generate_series(900, 2100) g; SELECT compress(0)"#;

fn hypertable() -> Scenario {
    let mut s = Scenario::new(HYPERTABLE);
    s.set("table.discovery.interval.ms", 200).set("incremental.snapshot.chunk.size", 300);
    s
}

fn mark_compression(s: &Scenario) {
    let set =
        format!("ALTER DATABASE {} SET timescaledb.enable_compression_wal_markers = on", s.name);
    s.cluster.connect("postgres").sql(&set);
}

#[test]
fn chunks_have_one_topic_which_compression_and_retention_leave_as_it_is() {
    let s = hypertable();
    make_superuser(&s);
    assert!(output_of(&s, "check", &[], 1).contains("enable_compression_wal_markers = on"));
    mark_compression(&s);
    let run = s.start_and_backfill();
    assert_ledger(&s.records("t"), &s.rows("t"));
    // It would keep TimescaleDB from making hypertables.
    assert!(s.db.holds("SELECT NOT bool_or(puballtables) FROM pg_publication"));

    s.sql("SELECT compress(1000); INSERT INTO t VALUES (2200, 0)");
    s.sql("SELECT decompress(0); UPDATE t SET v = 0 WHERE time = 900");
    s.sql("VACUUM FULL _timescaledb_internal._hyper_1_1_chunk");
    s.sql("INSERT INTO t VALUES (3000, 0)");
    run.wait_until("the new chunk's row", || s.records("t").len() >= 1204);
    assert_eq!(ops(&s.records("t")[1201..]), "cur");
    assert_equal(&s);
    assert!(!run.log().contains("healing"), "{}", run.log());

    let kept = s.rows("t");
    let drop = || s.sql("DROP TABLE _timescaledb_internal._hyper_1_1_chunk CASCADE");
    assert!(healed_after(&s, &run, "t", drop).is_empty());
    assert_folds_to(&s.records("t"), &kept);
    assert_no_drift(&s, &run);
    assert_eq!(kafka::topics(&format!("{}._timescaledb", s.name)).len(), 0);
}

#[test]
fn without_a_key_even_a_chunk_that_came_and_went_unseen_is_sent_once() {
    let mut s = hypertable();
    mark_compression(&s);
    s.sql("ALTER TABLE t DROP CONSTRAINT t_pkey");
    let report = output_of(&s, "check", &[], 0);
    let (_, remedy) = report.split_once("all hypertables exist, have a superuser run: ").unwrap();
    s.cluster.connect(&s.name).sql(remedy.lines().next().unwrap());
    s.set("table.include.list", "public.t").start_and_backfill().stop();
    s.sql("INSERT INTO t VALUES (3000, 0), (4000, 0), (4001, 0)");
    let written = s.rows("t");
    s.sql(
        "DROP TABLE _timescaledb_internal._hyper_1_3_chunk, _timescaledb_internal._hyper_1_2_chunk",
    );
    let run = s.start();
    s.catch_up(&run);
    assert_ledger(&s.records("t"), &written);
    assert_no_drift(&s, &run);
}
