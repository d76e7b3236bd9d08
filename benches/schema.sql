-- Ten mixed columns, about 220 bytes a row as text.
CREATE TABLE template (
    id bigint PRIMARY KEY,
    version int NOT NULL,
    account uuid NOT NULL,
    name text NOT NULL,
    note text,
    amount numeric(12,2) NOT NULL,
    score float8,
    active boolean NOT NULL,
    created timestamptz NOT NULL,
    details jsonb
);

CREATE FUNCTION sample_rows(low bigint, high bigint) RETURNS SETOF template LANGUAGE sql STABLE AS $$
    SELECT g, 0, md5(g::text)::uuid, 'customer number ' || g, md5((-g)::text) || ' left with the front desk of the annex',
           (g % 1000000 / 100.0)::numeric(12,2), (g % 9973 / 8.0)::float8, g % 2 = 0,
           timestamptz '2024-01-01 00:00+00' + g * interval '1.000123 s',
           jsonb_build_object('tier', g % 5, 'region', 'north-' || g % 10)
    FROM generate_series(low, high) g
$$;

CREATE TABLE backlog (LIKE template INCLUDING ALL) WITH (autovacuum_enabled = false);

CREATE PROCEDURE fill_backlog(total bigint, per_transaction bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR low IN 1..total BY per_transaction LOOP
        INSERT INTO backlog SELECT * FROM sample_rows(low, least(low + per_transaction - 1, total));
        COMMIT;
    END LOOP;
END
$$;

CREATE PROCEDURE create_tables(count int) LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN 1..count LOOP
        EXECUTE format('CREATE TABLE many_%s (id int PRIMARY KEY)', n);
        COMMIT;
    END LOOP;
END
$$;

-- Rows whose arrival is timed. They share the stream with the others but have a topic of their
-- own, so that watching for them costs next to nothing.
CREATE TABLE probe (
    id serial PRIMARY KEY,
    written float8 NOT NULL DEFAULT extract(epoch FROM clock_timestamp())
);

-- The usual row, with the time of its insert.
CREATE TABLE ticks (
    LIKE template INCLUDING ALL,
    written float8 NOT NULL DEFAULT extract(epoch FROM clock_timestamp())
) WITH (autovacuum_enabled = false);
CREATE SEQUENCE tick_ids;

CREATE PROCEDURE update_backlog(total bigint, per_transaction bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR low IN 1..total BY per_transaction LOOP
        UPDATE backlog SET version = version + 1, amount = amount + 1
        WHERE id BETWEEN low AND low + per_transaction - 1;
        COMMIT;
    END LOOP;
END
$$;

-- The template's columns, ten times over.
CREATE PROCEDURE create_wide() LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (
        SELECT format('CREATE TABLE wide (%s, PRIMARY KEY (id_0)) WITH (autovacuum_enabled = false, toast_tuple_target = 8160)',
                      string_agg(format('%s_%s %s', attname, n, format_type(atttypid, atttypmod)), ', ' ORDER BY n, attnum))
        FROM pg_attribute, generate_series(0, 9) n
        WHERE attrelid = 'template'::regclass AND attnum > 0
    );
END
$$;

CREATE PROCEDURE fill_wide(total bigint, per_transaction bigint) LANGUAGE plpgsql AS $$
DECLARE
    ten_samples text := (
        SELECT string_agg(format('sample_rows(g + %1$s, g + %1$s) s%2$s', n * total, n), ', ' ORDER BY n)
        FROM generate_series(0, 9) n
    );
BEGIN
    FOR low IN 1..total BY per_transaction LOOP
        -- The planner takes each sample for many rows, and would spend a second compiling this.
        SET LOCAL jit = off;
        EXECUTE format('INSERT INTO wide SELECT s.* FROM generate_series($1, $2) g, LATERAL (SELECT * FROM %s) s', ten_samples)
        USING low, least(low + per_transaction - 1, total);
        COMMIT;
    END LOOP;
END
$$;

-- Each note has 100 kB of hexadecimal digits. They repeat from row to row, but further apart
-- than lz4 looks.
CREATE PROCEDURE fill_heavy(total bigint, per_transaction bigint) LANGUAGE plpgsql AS $$
DECLARE
    digits text := (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 3125) n);
BEGIN
    FOR low IN 1..total BY per_transaction LOOP
        INSERT INTO backlog
        SELECT id, version, account, name, digits, amount, score, active, created, details
        FROM sample_rows(low, least(low + per_transaction - 1, total));
        COMMIT;
    END LOOP;
END
$$;

CREATE PROCEDURE create_spread(count int) LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN 1..count LOOP
        EXECUTE format('CREATE TABLE spread_%s (LIKE template INCLUDING ALL) WITH (autovacuum_enabled = false)', n);
        COMMIT;
    END LOOP;
END
$$;

CREATE PROCEDURE fill_spread(count int, visits int, per_visit int, tables_per_transaction int) LANGUAGE plpgsql AS $$
DECLARE
    low bigint := 1;
BEGIN
    FOR visit IN 1..visits LOOP
        FOR n IN 1..count LOOP
            EXECUTE format('INSERT INTO spread_%s SELECT * FROM sample_rows($1, $2)', n) USING low, low + per_visit - 1;
            low := low + per_visit;
            IF n % tables_per_transaction = 0 OR n = count THEN
                COMMIT;
            END IF;
        END LOOP;
    END LOOP;
END
$$;

-- Each note has 3 kB, which is stored apart from its row.
CREATE PROCEDURE fill_toasted(total bigint) LANGUAGE plpgsql AS $$
DECLARE
    digits text := (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 94) n);
BEGIN
    ALTER TABLE backlog ALTER note SET STORAGE EXTERNAL;
    INSERT INTO backlog
    SELECT id, version, account, name, id || digits, amount, score, active, created, details FROM sample_rows(1, total);
END
$$;

CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL, type text NOT NULL, payload jsonb)
WITH (autovacuum_enabled = false);

CREATE PROCEDURE fill_outbox(total bigint, per_transaction bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR low IN 1..total BY per_transaction LOOP
        INSERT INTO outbox
        SELECT account, 'order', id, 'created', to_jsonb(sample) - 'score'
        FROM sample_rows(low, least(low + per_transaction - 1, total)) sample;
        COMMIT;
    END LOOP;
END
$$;
