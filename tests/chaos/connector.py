"""The rowferry processes of one connector, and the supervisor that production would give them."""

import json
import os
import re
import subprocess
from itertools import count
from pathlib import Path
from threading import RLock
from typing import Any

from scripts.sandbox import BINARY, KAFKA

from .history import Footprint

COMMAND_SECONDS = 300
HALTED = 3


class Instance:
    """Its folder is like a server's, so that ./dev stops it like one."""

    def __init__(self, folder: Path, log: Path, definition: dict[str, Any], kafka: str) -> None:
        self.log = log
        folder.mkdir()
        file = folder / "connector.json"
        file.write_text(json.dumps(definition))
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [BINARY, "run", str(file), "--bootstrap-servers", kafka, "--log", "debug"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"TMPDIR": str(folder.parent)},
                start_new_session=True,
            )
        (folder / "pid").write_text(str(self.process.pid))

    def has_streamed(self) -> bool:
        return "streaming from" in self.log.read_text()

    def was_fenced(self) -> bool:
        return self.process.returncode == HALTED and "[fenced]" in self.log.read_text()

    def last_words(self) -> str:
        last = "".join(self.log.read_text().splitlines()[-1:])
        return f"{self.log.name} ended with {self.process.returncode}: {last}"

    def footprint(self) -> Footprint:
        folder = Path(f"/proc/{self.process.pid}")
        status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
        descriptors = len(os.listdir(folder / "fd"))
        return Footprint(int(status["VmRSS"]) << 10, descriptors, int(status["Threads"]))


class Connector:
    def __init__(
        self, folder: Path, logs: Path, direct: dict[str, Any], proxied: dict[str, Any], kafka: str
    ) -> None:
        self.exits: list[str] = []
        self._folder = folder
        self._logs = logs
        self._proxied = proxied
        self._kafka = kafka
        self._direct = folder / "direct.json"
        self._direct.write_text(json.dumps(direct))
        self._numbers = count(1)
        self._lock = RLock()
        self._instances: list[Instance] = []

    def start(self) -> Instance:
        with self._lock:
            name = f"rowferry-{next(self._numbers):03}"
            log = self._logs / f"{name}.log"
            self._instances.append(Instance(self._folder / name, log, self._proxied, self._kafka))
            return self._instances[-1]

    def supervise(self) -> list[Instance]:
        """Notes each exit that has no excuse, keeps an instance running, and gives all that do."""
        with self._lock:
            for ended in [each for each in self._instances if each.process.poll() is not None]:
                self._instances.remove(ended)
                if not (self._instances and ended.was_fenced()):
                    self.exits.append(ended.last_words())
                if not self._instances:
                    self.start()
            return list(self._instances)

    def kill(self) -> None:
        with self._lock:
            for instance in self.supervise():
                instance.process.kill()
                instance.process.wait()
            self._instances.clear()

    def stop(self) -> None:
        with self._lock:
            for instance in self.supervise():
                instance.process.terminate()
                if instance.process.wait(COMMAND_SECONDS) != 0:
                    self.exits.append(instance.last_words())
            self._instances.clear()

    def request_backfill(self, tables: str) -> bool:
        """Goes around the proxies. A request that fails may have been stored all the same."""
        command = [BINARY, "backfill", str(self._direct), "--bootstrap-servers", KAFKA]
        with (self._logs / "rowferry-backfill.log").open("a") as log:
            done = subprocess.run(
                [*command, "--table", tables],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=COMMAND_SECONDS,
            )
        return done.returncode == 0

    def logs(self) -> dict[str, str]:
        return {log.name: log.read_text() for log in self._logs.glob("rowferry-*.log")}
