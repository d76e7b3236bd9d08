"""One database with its load, its proxies and its connector."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import Any

from scripts.proxy import HOST, Link
from scripts.sandbox import REGISTRY, Failure, wait_until

from .bank import TABLES, Bank
from .checker import PROGRESS_SECONDS, differences
from .connector import Connector
from .databases import Database, Mysql, Postgres
from .follower import Follower
from .history import ENTRIES_MAX, FLEETING, MIGRATED, History
from .kafka_traps import TrappingKafkaLink
from .migrations import PARENT
from .plan import STEADY
from .servers import START_SECONDS, Broker, Registry
from .tasks import Task
from .variety import ROW_BYTES_MAX, setup_of

BACKFILLED_AGAIN = ("accounts", "cards")
BACKFILL_ROWS_PER_TRANSFER = 20
# A wait goes on past what the checker allows, to tell a slow recovery from none.
GIVE_UP_SECONDS = 5 * PROGRESS_SECONDS


class Stuck(Exception):
    """The history has the wait that did not end."""


class Lane:
    def __init__(
        self,
        folder: Path,
        logs: Path,
        brokers: list[Broker],
        registry: Registry,
        seed: int,
        rate: float,
    ) -> None:
        self.name = folder.name
        self.history = History(footprints=[] if self.name.endswith(STEADY) else None)
        kind = self.name.removesuffix(STEADY)
        self.setup = setup_of(seed, self.name)
        server = {"postgres": Postgres, "mysql": Mysql}[kind]
        self.database: Database = server(folder / kind, self.setup.is_superuser)
        self.topic_prefix = f"{self.name}.{self.database.schema}."
        self.kafka = TrappingKafkaLink([broker.port for broker in brokers], self.topic_prefix)
        self.links = {
            "database link": Link([self.database.port]),
            "Kafka link": self.kafka,
            "registry link": Link([registry.port]),
        }
        logs.mkdir()
        self.database.await_service()
        self.bank = Bank(self.database, f"{seed} {self.name}", rate, logs / "bank.log")
        self._backfill_rate = round(rate * BACKFILL_ROWS_PER_TRANSFER)
        proxied = REGISTRY.replace(f":{registry.port}/", f":{self.links['registry link'].port}/")
        self.connector = Connector(
            folder,
            logs,
            direct=self._definition(self.database.port, REGISTRY),
            proxied=self._definition(self.links["database link"].port, proxied),
            kafka=",".join(f"{HOST}:{port}" for port in self.kafka.ports.values()),
        )
        self._lock = Lock()
        self._outages = 0
        self._calm_since = time.monotonic()
        self._closing = Event()
        self._backfills_awaited = 1

    def ready_topics(self) -> dict[str, int]:
        """Those that exist before the connector does, with their numbers of partitions."""
        ready = zip(TABLES, self.setup.ready_partitions, strict=False)
        counts = {self.topic_prefix + table: count for table, count in ready}
        return counts | {f"{self.name}.notifications": 1}

    def _definition(self, database_port: int, registry: str) -> dict[str, Any]:
        definition: dict[str, Any] = json.loads(self.database.template.read_text())
        definition["name"] = self.name
        setup, config = self.setup, definition["config"]
        config |= self.database.settings() | {
            "database.hostname": HOST,
            "database.port": database_port,
            "topic.prefix": self.name,
            "topic.creation.default.partitions": setup.partitions,
            "topic.creation.default.max.message.bytes": 2 * ROW_BYTES_MAX,
            "producer.override.compression.type": setup.compression,
            "table.discovery.interval.ms": setup.discovery_ms,
            "incremental.snapshot.chunk.size": setup.chunk_rows,
            "snapshot.max.threads": 2,
            "snapshot.max.rows.per.second": self._backfill_rate,
            "notification.enabled.channels": "sink",
            "notification.sink.topic.name": f"{self.name}.notifications",
        }
        if setup.batch_bytes:
            config["producer.override.batch.size"] = setup.batch_bytes
        for side, converter in {"key": setup.key_converter, "value": setup.value_converter}.items():
            if converter == "avro":
                config[f"{side}.converter.schema.registry.url"] = registry
            else:
                del config[f"{side}.converter.schema.registry.url"]
                config[f"{side}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
                config[f"{side}.converter.schemas.enable"] = str(converter == "json").lower()
        return definition

    def start(self) -> None:
        """Returns once every later write must reach Kafka as a change."""
        instance = self.connector.start()

        def is_streaming() -> bool:
            if instance.process.poll() is not None:
                raise Failure(instance.last_words())
            return instance.has_streamed()

        wait_until(f"{self.name} to stream", is_streaming, START_SECONDS)

    def open(self, follower: Follower) -> None:
        self._follower = follower
        self._feed = follower.feeds[self.name]
        self._requester = Task(self._request_backfills)
        self.bank.open()

    def _backfills_completed(self) -> int:
        """Of the bank's tables. The first backfill alone has the ledger."""
        scans = self._feed.scans
        return min(scans[table] for table in BACKFILLED_AGAIN) if scans["ledger"] else 0

    def _request_backfills(self) -> None:
        """Asks for the next as soon as the last has completed."""
        tables = rf"{self.database.schema}\.({'|'.join(BACKFILLED_AGAIN)})"
        while not self._closing.wait(1):
            completed = self._backfills_completed()
            if completed >= self._backfills_awaited and not self.bank.is_idle():
                for table in BACKFILLED_AGAIN:
                    self.history.requests[table] = self.history.requests.get(table, 0) + 1
                if self.connector.request_backfill(tables):
                    self._backfills_awaited = completed + 1

    @contextmanager
    def outage(self) -> Iterator[None]:
        """While this lasts, rowferry is not expected to get anywhere."""
        with self._lock:
            self._outages += 1
        try:
            yield
        finally:
            with self._lock:
                self._outages -= 1
                self._calm_since = time.monotonic()

    def expect(self, what: str, holds: Callable[[], bool]) -> float:
        """Waits for something, and notes for how long it did so without a fault to excuse it."""
        began = time.monotonic()
        longest, records = 0.0, len(self._feed.records)
        while not holds() and longest < GIVE_UP_SECONDS:
            time.sleep(0.05)
            self._follower.task.check()
            self.connector.supervise()
            with self._lock:
                if not self._outages:
                    longest = max(longest, time.monotonic() - max(began, self._calm_since))
        # A stall delivers nothing, where a starved machine delivers slowly.
        evidence = (
            f"until {time.strftime('%T', time.gmtime())}, at load {os.getloadavg()[0]:.1f}, "
            f"while {len(self._feed.records) - records} records arrived"
        )
        self.history.waits.append((f"{what}, {evidence}", longest))
        if longest >= GIVE_UP_SECONDS:
            raise Stuck
        return longest

    def recover(self) -> float:
        """Waits until a consumer has a transaction that begins after this call."""
        newest = self.bank.next_id()
        seconds = self.expect("a new transfer", lambda: self._feed.newest_transaction > newest)
        if self.history.footprints is not None:
            self.history.footprints.append(self.connector.supervise()[0].footprint())
        return seconds

    def close(self) -> None:
        """Ends the load, and lets the stream finish, and the backfills, one of them on request."""
        try:
            self.bank.close()
            last = self.bank.last_transfer()
            self.expect("the last transfer", lambda: self._feed.newest_transaction >= last)
            self._await_backfills(2)
        finally:
            self._closing.set()
            self._requester.join()
            self.history.tables = {
                name: self.database.rows(name) for name in self.database.tables()
            }
        self._await_backfills(self._backfills_awaited)
        for table, rows in self.history.tables.items():
            if early := {key for key, row in rows.items() if row.get("early")}:
                self.expect(f"the backfill of {table}", partial(self._has_loaded, table, early))
        self.expect("healing", self._has_healed)
        if not self.database.sees_early_rows():
            # A miss shows in the server's counts, which are whole now that the sessions have ended.
            time.sleep(2 * self.setup.discovery_ms / 1000)

    def _has_healed(self) -> bool:
        records = [record for record in self._feed.records if record.table == MIGRATED]
        return not any(differences(records, {MIGRATED: self.history.tables[MIGRATED]}))

    def _has_loaded(self, table: str, keys: set[int]) -> bool:
        """Rows that are missing once the backfill has ended are for the checker to find."""
        feed = self._feed
        fold = {record.key: record.row for record in feed.records if record.table == table}
        awaits_lookup = any(
            row and row["early"] and key % ENTRIES_MAX == FLEETING for key, row in fold.items()
        )
        return not awaits_lookup and (feed.scans[table] > 0 or keys <= fold.keys())

    def _await_backfills(self, count: int) -> None:
        feed = self._feed

        def has_moved(records: int) -> bool:
            return len(feed.records) > records or self._backfills_completed() >= count

        while self._backfills_completed() < count:
            self.expect("the backfill to move", partial(has_moved, len(feed.records)))

    def complete_history(self) -> History:
        """Once the connector has stopped, and the follower has finished."""
        history = self.history
        history.records = self._feed.records
        history.commits = [
            {
                (topic.removeprefix(self.topic_prefix), index)
                for topic, index in commit
                if topic.startswith(self.topic_prefix)
            }
            for commit in self._follower.coordinator.commits(f"rowferry.{self.name}.state")
        ]
        opening_tables = {*TABLES, *self.bank.archive.opening_tables, MIGRATED, PARENT}
        history.new_tables = history.tables.keys() - opening_tables
        history.sees_early_rows = self.database.sees_early_rows()
        history.looks_up_new_rows = isinstance(self.database, Postgres) and self.setup.is_superuser
        history.logs = self.connector.logs()
        history.exits = self.connector.exits
        return history
