"""Debezium on a Kafka Connect worker of its own: exactly-once, and tuned for speed."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benches.results import THEIRS
from benches.tool import Connector, Settings, Tool
from scripts.sandbox import KAFKA, Failure, wait_until
from scripts.workers import Api

JAVA = ["java", "-XX:+UseParallelGC", "-Xmx2g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
# JSON without schemas is its fastest converter.
WORKER = {
    "bootstrap.servers": KAFKA,
    "exactly.once.source.support": "enabled",
    "plugin.discovery": "service_load",
    "key.converter": "org.apache.kafka.connect.json.JsonConverter",
    "key.converter.schemas.enable": "false",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.schemas.enable": "false",
    "topic.tracking.enable": "false",
    "scheduled.rebalance.max.delay.ms": "0",
    "offset.storage.partitions": "1",
    "status.storage.partitions": "1",
}
# It must not take the time between its turns for a failure.
PATIENT = dict.fromkeys(
    ["session.timeout.ms", "rebalance.timeout.ms", "worker.sync.timeout.ms"], "1800000"
) | {"connections.max.idle.ms": "1800000"}
# A killed worker holds up its successor for a session. Brokers allow none shorter than this.
QUICK_TO_RESTART = {"session.timeout.ms": "6000", "heartbeat.interval.ms": "2000"}

TUNING = {
    "exactly.once.support": "required",
    "max.batch.size": "16384",
    "max.queue.size": "65536",
    "poll.interval.ms": "5",
    "snapshot.fetch.size": "20000",
    "extended.headers.enabled": "false",
    "producer.override.batch.size": "524288",
    "producer.override.linger.ms": "5",
    "producer.override.compression.type": "lz4",
}
POSTGRES = {"publication.autocreate.mode": "disabled"}
MYSQL = {
    "database.connectionTimeZone": "UTC",
    "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
    "schema.history.internal.store.only.captured.tables.ddl": "true",
    # For its topic of schema changes.
    "topic.creation.default.partitions": "1",
    "topic.creation.default.replication.factor": "1",
}
REBALANCING = 409


class Debezium(Tool):
    """The worker's own topics start with `prefix`. Between its turns the JVM is suspended."""

    name = THEIRS

    def __init__(self, prefix: str, folder: Path, settings: Settings) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._api = Api(f"http://127.0.0.1:{free.getsockname()[1]}")
        group = f"{prefix}.{os.urandom(4).hex()}"
        settings = WORKER | settings | {"listeners": self._api.url, "group.id": group}
        for store in ("config", "offset", "status"):
            settings[f"{store}.storage.topic"] = f"{group}.{store}"
            settings[f"{store}.storage.replication.factor"] = "1"
        self._file = folder / f"{group}.properties"
        self._file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        self._log = self._file.with_suffix(".log")
        self._parked: set[str] = set()
        self._connector = ""
        self.revive()
        self._suspend()

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGCONT)
        yield
        self._suspend()

    def start(self, connector: Connector) -> None:
        self._connector = connector.name
        # The peak of resident memory starts again from what the JVM holds now.
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        if connector.name in self._parked:
            self._call("PUT", "/resume")
            return
        config = {key: value for key, value in connector.config.items() if "converter" not in key}
        if "Postgres" not in config["connector.class"]:
            history = self._file.with_suffix(f".{connector.name}.history")
            config |= MYSQL | {"schema.history.internal.file.filename": str(history)}
        else:
            config |= POSTGRES
        self._call("PUT", "/config", config | TUNING | connector.only.get(self.name, {}))

    def park(self) -> None:
        def has_one() -> bool:
            self.check_alive()
            offsets = self._api.call("GET", f"/connectors/{self._connector}/offsets")["offsets"]
            return any(entry["offset"].get("snapshot_completed", True) for entry in offsets)

        self._api.await_state(self._connector, "RUNNING")
        wait_until("Debezium to store an offset", has_one)
        self._stop_task()
        self._parked.add(self._connector)

    def check_alive(self) -> None:
        log = self._log.read_text()
        if self.process.poll() is not None or "unrecoverable" in log or "OutOfMemory" in log:
            causes = [line for line in log.splitlines() if not line.startswith("\t")]
            raise Failure("\n".join(["Debezium has failed:", *causes[-20:]]))

    def stop(self) -> None:
        self._stop_task()
        # A connector that is only stopped keeps clients and threads.
        self._call("DELETE", "")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def revive(self) -> None:
        command = [
            # Else a suspended JVM would outlive a benchmark that is killed.
            *["setpriv", "--pdeathsig", "KILL", *JAVA],
            *["-cp", os.environ["CONNECT_CLASSPATH"]],
            *["org.apache.kafka.connect.cli.ConnectDistributed", str(self._file)],
        ]
        with self._log.open("w") as log:
            # Linux may share the CPU out by session, and rowferry has one of its own too.
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def _stop_task(self) -> None:
        self._call("PUT", "/stop")
        self._api.await_state(self._connector, "STOPPED")

    def _suspend(self) -> None:
        wait_until("Connect to be ready", self._is_healthy)
        self.process.send_signal(signal.SIGSTOP)

    def _is_healthy(self) -> bool:
        self.check_alive()
        try:
            if self._api.ask("GET", "/health")[0] == 200:
                return True
        # Until it has started, nothing listens, and then it answers in HTML.
        except (OSError, ValueError):
            pass
        time.sleep(0.2)
        return False

    def _call(self, method: str, resource: str, body: object = None) -> None:
        def is_accepted() -> bool:
            path = f"/connectors/{self._connector}{resource}"
            status, answer = self._api.ask(method, path, body)
            if status >= 300 and status != REBALANCING:
                raise Failure(f"{method} {path} was answered with {answer}")
            return status != REBALANCING

        wait_until("Connect to end its rebalance", is_accepted)
