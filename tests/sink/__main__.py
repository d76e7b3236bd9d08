"""Feeds Debezium's JDBC sink under live writes, through kills and migrations. Its replica must
come to equal the source."""

import argparse
import os
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

from scripts.sandbox import POSTGRES_PORT, Failure, Run, Sandbox, psql, wait_until
from scripts.workers import Api
from tests.compat.case import CONVERTERS, Settings, for_both_sides

CONNECT = Api(os.environ["TEST_CONNECT_SINK"])
SECONDS_MAX = 300
ACCOUNTS = 3000
TABLES = ["accounts", "orders", "prices"]

SCHEMA = f"""
    CREATE TABLE accounts (id int PRIMARY KEY, balance numeric(12,2) NOT NULL, name text,
        active boolean, opened date, seen timestamptz);
    CREATE TABLE orders (account int, id uuid, amount int, note text, PRIMARY KEY (account, id));
    CREATE TABLE prices (id int PRIMARY KEY, cents bigint);
    INSERT INTO accounts SELECT g, 100, 'Zoë ' || g, g % 2 = 0, date '2024-02-29' - g, now()
        FROM generate_series(1, {ACCOUNTS}) g;
    INSERT INTO prices SELECT g, g FROM generate_series(1, 200) g"""

LOAD = rf"""
\set payer random(1, {ACCOUNTS})
\set buyer random(0, 40)
BEGIN;
UPDATE accounts SET balance = balance - 0.25, seen = now() WHERE id = :payer;
DELETE FROM orders WHERE account = :buyer AND random() < 0.3;
INSERT INTO orders (account, id, amount) VALUES (:buyer, gen_random_uuid(), :payer);
COMMIT;
"""

# The log carries no row of these, so only healing brings them to the replica.
MIGRATIONS = [
    "ALTER TABLE accounts ADD tier text NOT NULL DEFAULT 'basic'",
    "ALTER TABLE orders ALTER note TYPE text USING 'order of ' || amount",
    "TRUNCATE prices; INSERT INTO prices SELECT g, -g FROM generate_series(150, 250) g",
]


class Replication:
    def __init__(self, folder: Path, converters: Settings) -> None:
        self.name = f"sink{secrets.token_hex(4)}"
        self.replica = f"{self.name}_replica"
        self.converters = converters
        self.source = Sandbox(self.name, folder)
        self.source.sql(SCHEMA)
        psql("postgres", f"CREATE DATABASE {self.replica}")
        self.run = self.start()

    def start(self) -> Run:
        slow_backfill = {
            "incremental.snapshot.chunk.size": "100",
            "snapshot.max.rows.per.second": "300",
        }
        partitions = {"topic.creation.default.partitions": "3"}
        return self.source.start(self.converters | slow_backfill | partitions)

    def start_sink(self) -> None:
        settings = self.converters | {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "connection.url": f"jdbc:postgresql://127.0.0.1:{POSTGRES_PORT}/{self.replica}",
            "connection.username": "postgres",
            "connection.password": "unused",
            "topics.regex": rf"{self.name}\.public\..*",
            "collection.name.format": "${topic}",
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
            "schema.evolution": "basic",
            "consumer.override.isolation.level": "read_committed",
            "consumer.override.metadata.max.age.ms": "1000",
        }
        CONNECT.call("PUT", f"/connectors/{self.name}/config", settings)
        CONNECT.await_state(self.name, "RUNNING")

    def kill_and_start(self) -> None:
        self.run.check_alive()
        self.run.kill()
        self.run = self.start()
        self.run.wait_for_log("streaming")

    def copied_rows(self, table: str) -> set[str]:
        """As JSON, which does not depend on the types that the sink chose."""
        copy = f"{self.name}_public_{table}"
        if not psql(self.replica, f"SELECT to_regclass('{copy}')"):
            return set()
        return set(psql(self.replica, f"SELECT to_jsonb(t) FROM {copy} t").splitlines())

    def difference(self) -> str:
        """Empty if there is none."""
        for table in TABLES:
            rows = set(self.source.sql(f"SELECT to_jsonb(t) FROM {table} t").splitlines())
            if rows != (copied := self.copied_rows(table)):
                return (
                    f"{table} lacks {len(rows - copied)} rows and has {len(copied - rows)} others"
                )
        return ""

    def wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        def holds_while_running() -> bool:
            time.sleep(0.3)
            self.run.check_alive()
            CONNECT.await_state(self.name, "RUNNING")
            return holds()

        try:
            wait_until(what, holds_while_running, SECONDS_MAX)
        except Failure as failure:
            raise Failure(f"{failure}; {self.difference()}") from None

    def remove(self) -> None:
        self.run.kill()
        CONNECT.ask("DELETE", f"/connectors/{self.name}")
        self.source.remove()
        psql("postgres", f"DROP DATABASE {self.replica} WITH (FORCE)")


def replicate(it: Replication) -> None:
    with it.source.load(it.name, LOAD, per_second=50):
        it.run.wait_for_log("backfilled public.prices")
        time.sleep(1)
        if it.run.has_logged("backfill complete"):
            raise Failure("the backfill ended before the kill")
        it.kill_and_start()
        it.start_sink()
        it.wait_until("the backfill", lambda: len(it.copied_rows("accounts")) == ACCOUNTS)
        it.wait_until("the rows to be truncated", lambda: len(it.copied_rows("prices")) == 200)
        for migration in MIGRATIONS:
            it.source.sql(migration)
            time.sleep(1)
        it.kill_and_start()
        it.source.sql("UPDATE accounts SET id = -id, tier = 'gold' WHERE id % 100 = 0")
        time.sleep(3)
    it.wait_until("the replica to equal the source", lambda: not it.difference())


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev sink", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    folder = parser.parse_args().folder
    json = {"converter": "org.apache.kafka.connect.json.JsonConverter"}
    # Otherwise the sink's converter asks for a schema's references, which this registry predates.
    whole = {"converter.apicurio.registry.deserializer.dereference-schema": "true"}
    for name, converters in [("JSON", json), ("Apicurio's Avro", CONVERTERS["apicurio"] | whole)]:
        replication = Replication(folder, for_both_sides(converters))
        try:
            replicate(replication)
            rows = sum(len(replication.copied_rows(table)) for table in TABLES)
            print(f"{name}: the replica equals the source, in all {rows} rows")
        finally:
            replication.remove()


try:
    main()
except Failure as failure:
    sys.exit(f"sink: {failure}")
