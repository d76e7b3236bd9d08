"""Runs one trial's SQL under Debezium, and then again under rowferry.

Both get a new database of the same name, and rowferry writes to the topics and subjects that
Debezium has filled, as it does after a migration.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.sandbox import Failure, Run
from scripts.workers import Api

from .case import APICURIO_API, APICURIO_AVRO, AVRO, Settings, Trial
from .databases import Mysql, database_for
from .records import Record, Topics

CONNECT = Api(os.environ["TEST_CONNECT"])
DEADLINE_SECONDS = 240
INTERRUPTED = threading.Event()

# Confluent's converter is not on Maven Central. Apicurio's is derived from it.
APICURIO = {
    "": APICURIO_AVRO,
    ".apicurio.registry.url": APICURIO_API,
    ".apicurio.registry.auto-register": "true",
    ".apicurio.registry.as-confluent": "true",
    ".apicurio.registry.use-id": "contentId",
    ".apicurio.registry.headers.enabled": "false",
    ".apicurio.registry.dereference-schema": "true",
}


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not holds():
        if INTERRUPTED.wait(0.3) or time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")


class Runs:
    def __init__(self, trial: Trial, folder: Path) -> None:
        self.case = trial.case
        self.name = f"compat{secrets.token_hex(4)}"
        self.folder = folder / self.name
        self.folder.mkdir()
        self.topics = Topics(self.name)
        self.database = database_for(self.case, self.name)
        common = {
            "connector.class": self.database.connector,
            "database.hostname": "127.0.0.1",
            "topic.prefix": self.name,
            "topic.creation.default.partitions": "3",
            "topic.creation.default.replication.factor": "1",
            "extended.headers.enabled": "false",
            "poll.interval.ms": "100",
        }
        own = {key: value.replace("NAME", self.name) for key, value in trial.settings().items()}
        self.settings = common | self.database.settings() | own

    @contextmanager
    def _database(self) -> Iterator[None]:
        self.database.create()
        try:
            self.database.sql(self.case.before)
            yield
        finally:
            self.database.drop()

    def debezium(self) -> list[Record]:
        with self._database():
            CONNECT.call("PUT", f"/connectors/{self.name}/config", self._debezium_settings())
            try:
                self._await_mark("mark-0")
                for step, script in enumerate(self.case.changes, 1):
                    self.database.sql(script)
                    self._await_mark(f"mark-{step}")
            finally:
                # It returns once the task's producer has sent everything.
                CONNECT.call("DELETE", f"/connectors/{self.name}")
        return self.topics.read_on()

    def _debezium_settings(self) -> Settings:
        settings = dict(self.settings)
        for converter in ("key.converter", "value.converter"):
            if settings.get(converter) == AVRO:
                settings |= {converter + key: value for key, value in APICURIO.items()}
        if "message.prefix.include.list" in settings:
            settings["message.prefix.include.list"] += ",mark-.*"
        return settings | {
            "transforms": ",".join(filter(None, ["mark", settings.get("transforms")])),
            "transforms.mark.type": "Mark",
            "transforms.mark.folder": str(self.folder),
            "transforms.mark.schema.changes": settings.get("include.schema.changes", "false"),
        }

    def _await_mark(self, mark: str) -> None:
        def has_passed() -> bool:
            if (self.folder / mark).exists():
                return True
            status = CONNECT.call("GET", f"/connectors/{self.name}/status")
            for part in [status["connector"], *status["tasks"]]:
                if trace := part.get("trace"):
                    causes = [line for line in trace.splitlines() if not line.startswith("\t")]
                    raise Failure("\n".join(["Debezium failed:", *causes]))
            # Again and again, because one from before the connector began never arrives.
            self.database.log_mark(mark)
            return False

        wait_until(f"Debezium to pass {mark}", has_passed)

    def rowferry(self) -> list[Record]:
        file = self.folder / "connector.json"
        # Debezium heals nothing, and whether a pass ends before the case does is chance.
        settings = self.settings | {"healing.enabled": "false"} | self.case.rowferry
        if isinstance(self.database, Mysql):
            # Mark swallows Debezium's, unless the case asks for them.
            settings.setdefault("include.schema.changes", "false")
        file.write_text(json.dumps({"name": self.name, "config": settings}, indent=2))
        # With no slot to go by, rowferry would take Debezium's records for a sign of lost state.
        if isinstance(self.database, Mysql):
            self.topics.delete()
            wait_until("the topics to go", self.topics.are_gone)
        backfills = settings.get("snapshot.mode") not in ("no_data", "never")
        with self._database():
            run = Run(file)
            try:
                started = "backfill complete" if backfills else "streaming"
                wait_until(started, lambda: _is_alive(run) and run.has_logged(started))
                for script in self.case.changes:
                    self.database.sql(script)
                    self._catch_up(run)
                # A kill could leave a heartbeat's transaction open, which would hold up readers.
                if "heartbeat.interval.ms" in settings:
                    run.stop()
            finally:
                run.kill()
        return self.topics.read_on()

    def _catch_up(self, run: Run) -> None:
        end, has_passed = self.database.position(), self.database.has_rowferry_passed
        wait_until("rowferry to catch up", lambda: _is_alive(run) and has_passed(end))


def _is_alive(run: Run) -> bool:
    if run.process.poll() is not None:
        raise Failure(f"rowferry ended: {run.log.read_text().splitlines()[-1]}")
    return True
