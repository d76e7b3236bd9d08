"""What a comparison asks of a tool, and rowferry as one."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen

from benches.results import OURS
from scripts.sandbox import Run

Settings = dict[str, str]


@dataclass(frozen=True)
class Connector:
    """`config` is for both tools, and `only` has more settings by a tool's name."""

    name: str
    config: Settings
    only: dict[str, Settings] = field(default_factory=dict)


class Tool(ABC):
    """It runs one connector at a time."""

    name: str
    process: Popen[bytes]

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Outside its turn, a tool leaves the CPU to the others."""
        yield

    @abstractmethod
    def start(self, connector: Connector) -> None:
        """Goes on from the connector's stored position, if it has one."""

    @abstractmethod
    def park(self) -> None:
        """Stops a new connector once it has stored a position."""

    @abstractmethod
    def check_alive(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Stops the connector cleanly, and for good."""

    @abstractmethod
    def kill(self) -> None:
        """Sends SIGKILL to the process, if there is one."""

    @abstractmethod
    def revive(self) -> None:
        """Starts the killed process again, and does not wait for it."""


class Rowferry(Tool):
    name = OURS

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._file = folder / "versus.json"
        self._settings = settings
        self._run: Run | None = None

    @property
    def run(self) -> Run:
        assert self._run, "it has not been started"
        return self._run

    def start(self, connector: Connector) -> None:
        config = connector.config | connector.only.get(self.name, {}) | self._settings
        self._file.write_text(json.dumps({"name": connector.name, "config": config}, indent=2))
        self.revive()

    def park(self) -> None:
        self.run.wait_for_log("streaming")
        self.stop()

    def check_alive(self) -> None:
        self.run.check_alive()

    def stop(self) -> None:
        self.run.stop()

    def kill(self) -> None:
        if self._run:
            self._run.kill()

    def revive(self) -> None:
        self._run = Run(self._file)
        self.process = self._run.process
