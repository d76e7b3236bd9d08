"""A database that Debezium captures, and the checks on its topics once rowferry has taken over."""

import json
import secrets
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scripts.sandbox import BINARY, KAFKA, POSTGRES_PORT, REGISTRY, Failure, Run, Sandbox
from tests.compat.case import AVRO
from tests.compat.records import Topics, decode
from tests.compat.runs import APICURIO, CONNECT, wait_until

SCHEMA = """
    CREATE TABLE ledger (id int PRIMARY KEY);
    CREATE TABLE hot (id int PRIMARY KEY, n int);
    CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id);
    CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE slow (id int PRIMARY KEY);
    CREATE TABLE slow_keyless (id int);
    CREATE TABLE wiped (id int PRIMARY KEY);
    INSERT INTO ledger VALUES (0);
    INSERT INTO hot SELECT generate_series(0, 9), 0"""

# Each key of `hot` is deleted and inserted again, so its records must alternate.
WRITE = """
    INSERT INTO ledger VALUES ({n}); INSERT INTO parts VALUES ({n});
    DELETE FROM hot WHERE id = {n} % 10; INSERT INTO hot VALUES ({n} % 10, {n})"""
OTHER_WRITES = [
    "TRUNCATE wiped",
    "SELECT pg_logical_emit_message(true, 'inside {n}', '')",
    "SELECT pg_logical_emit_message(false, 'outside {n}', '')",
]
TREES = ["partition", "inheritance"]


def expect(holds: object, what: str) -> None:
    if not holds:
        raise Failure(f"expected {what}")


class Shop:
    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        self.name = f"takeover{secrets.token_hex(4)}"
        self.writes = 0
        self.converters = {key: value for key, value in settings.items() if "converter" in key}
        self.settings = {
            **self.create(folder),
            "database.hostname": "127.0.0.1",
            "topic.prefix": self.name,
            "topic.creation.default.partitions": "3",
            "topic.creation.default.replication.factor": "1",
            "skipped.operations": "none",
            "max.batch.size": "10",
            "poll.interval.ms": "100",
            "transforms": "throttle",
            "transforms.throttle.type": "Throttle",
        } | settings
        self.options = ["--unset=transforms", "--unset=transforms.throttle.type"]
        for side in ("key.converter", "value.converter"):
            if settings.get(side) == AVRO:
                # Without a class, `import` has to tell the format as it does for a worker's.
                self.settings |= {side + key: value for key, value in APICURIO.items()}
                self.options += [f"--unset={side}{key}" for key in APICURIO]
        self.options.append(f"--schema-registry={REGISTRY}")

    def create(self, folder: Path) -> dict[str, str]:
        """Makes the database, and gives the settings that depend on it."""
        self.box = Sandbox(self.name, folder)
        self.box.sql(SCHEMA)
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.port": POSTGRES_PORT,
            "database.user": "postgres",
            "database.dbname": self.name,
            "slot.name": self.name,
        }

    def is_streaming(self) -> bool:
        slot = f"SELECT active FROM pg_replication_slots WHERE slot_name = '{self.name}'"
        return self.box.sql(slot) == "t"

    def connect(self, method: str, resource: str, body: object = None) -> Any:
        return CONNECT.call(method, f"/connectors/{self.name}{resource}", body)

    def start_debezium(self) -> None:
        self.connect("PUT", "/config", self.settings)
        self.await_rows("hot", 10)
        wait_until("Debezium to stream", self.is_streaming)

    def stop_debezium(self) -> Any:
        """Gives its offsets."""
        self.connect("PUT", "/stop")
        wait_until("Debezium to stop", lambda: not self.connect("GET", "/status")["tasks"])
        return self.connect("GET", "/offsets")

    def write(self) -> None:
        self.writes += 1
        self.box.sql(*(statement.format(n=self.writes) for statement in [*OTHER_WRITES, WRITE]))

    @contextmanager
    def live_writes(self) -> Iterator[None]:
        done = threading.Event()

        def write_on() -> None:
            while not done.wait(0.05):
                self.write()

        writer = threading.Thread(target=write_on)
        writer.start()
        try:
            yield
            expect(writer.is_alive(), "the writes to go on")
        finally:
            done.set()
            writer.join()

    def rowferry(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [BINARY, *arguments, "--bootstrap-servers", KAFKA]
        return subprocess.run(command, capture_output=True, text=True)

    def try_import(self, *options: str) -> subprocess.CompletedProcess[str]:
        return self.rowferry("import", self.name, "--from", CONNECT.url, *self.options, *options)

    def take_over(self, *options: str) -> str:
        """Gives the log of `import`."""
        done = self.try_import(*options)
        expect(done.returncode == 0, f"import to pass:\n{done.stderr}")
        self.box.connector.write_text(done.stdout)
        if "slot.name" in self.settings:
            kept = [self.settings_printed()[f"publish.via.{it}.root"] for it in TREES]
            expect(kept == ["false", "false"], f"a topic for each partition and child: {kept}")
        return done.stderr

    def run_for_a_while(self) -> None:
        run = Run(self.box.connector)
        try:
            for _ in range(2):
                self.box.catch_up(run)
            run.stop()
        finally:
            run.kill()
        expect(not run.has_logged("backfilling"), "no new snapshot")

    def records(self, table: str) -> list[tuple[int, Any, Any]]:
        """Each record's partition, key and value."""
        is_table = table not in ("message", "transaction")
        topic = self.box.topic(table) if is_table else f"{self.name}.{table}"
        records = [record for record in Topics(topic).read_on() if record.topic == topic]
        decoded = [(record.partition, decode(record, self.converters)) for record in records]
        return [(partition, parts["key"], parts["value"]) for partition, parts in decoded]

    def await_rows(self, table: str, count: int) -> None:
        wait_until(f"{count} records of {table}", lambda: len(self.records(table)) >= count)

    def check(self) -> None:
        """Each change is there once, in order, and each key is in one partition."""
        self.check_rows("ledger", "parts_0", "slow", "slow_keyless")
        self.check_hot_keys()
        expect(len(self.records("wiped")) == self.writes, "each truncate once")
        prefixes = Counter(key["prefix"] for _, key, _ in self.records("message"))
        expect(list(prefixes.values()) == [1] * 2 * self.writes, f"each message once: {prefixes}")
        edges = Counter(
            (key["id"].split(":")[0], value["status"])
            for _, key, value in self.records("transaction")
        )
        for xid, _ in edges:
            expect(edges[xid, "BEGIN"] == 1, f"one BEGIN of {xid}: {edges}")

    def check_rows(self, *tables: str) -> None:
        for table in tables:
            rows = [value.get("after", value) for _, _, value in self.records(table)]
            sent = Counter(row["id"] for row in rows)
            kept = Counter(map(int, self.box.sql(f"SELECT id FROM {table}").split()))
            expect(sent == kept, f"{table} once: {sent - kept} extra, {kept - sent} missing")

    def check_hot_keys(self) -> None:
        histories: dict[int, list[tuple[int, Any]]] = {}
        for partition, key, value in self.records("hot"):
            step = value and (value.get("after", value) or {"n": "deleted"})["n"]
            histories.setdefault(key["id"], []).append((partition, step))
        for key, history in histories.items():
            steps: list[Any] = [0]
            for n in range(key or 10, self.writes + 1, 10):
                steps += ["deleted", None, n]
            expected = [(history[0][0], step) for step in steps]
            expect(history == expected, f"key {key} to have {expected}, not {history}")

    def settings_printed(self) -> Any:
        return json.loads(self.box.connector.read_text())["config"]

    def remove(self) -> None:
        self.connect("DELETE", "")
        self.box.remove()
