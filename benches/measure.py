"""Clocks and counters. They sleep or block while a clock runs, and count records afterwards."""

import os
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from benches.tool import Tool
from scripts.sandbox import BINARY, KAFKA, POLL_SECONDS, Failure, Run, Sandbox, read_topic


@dataclass
class Usage:
    """What one run of rowferry took. `seconds` starts where `start_up_seconds` ends."""

    start_up_seconds: float
    seconds: float
    cpu_seconds: float
    peak_mib: float


class TimedRun:
    """Starts rowferry, and the clock once it streams."""

    def __init__(self, sandbox: Sandbox, settings: dict[str, str]) -> None:
        self._spawned = time.monotonic()
        self.run: Run = sandbox.start(settings)
        self.run.wait_for_log("streaming")
        self._streaming = time.monotonic()

    def usage(self) -> Usage:
        now = time.monotonic()
        return Usage(
            start_up_seconds=self._streaming - self._spawned,
            seconds=now - self._streaming,
            cpu_seconds=cpu_seconds_of(self.run),
            peak_mib=peak_mib_of(self.run),
        )


def cpu_seconds_of(run: Run | Tool) -> float:
    return _cpu_seconds_of_family(run.process.pid)


def cpu_seconds_of_server(folder: Path) -> float:
    """`folder` is one that ./dev keeps for a server."""
    return _cpu_seconds_of_family(int((folder / "pid").read_text()))


def _cpu_seconds_of_family(pid: int) -> float:
    """With that of its children, running or ended, as PostgreSQL has one for each connection."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        stat = Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(map(int, stat.rpartition(")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(_cpu_seconds_of_family(int(child)) for child in children)


def peak_mib_of(run: Run | Tool) -> float:
    status = Path(f"/proc/{run.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def time_command(arguments: list[str], sink: list[str]) -> tuple[Usage, str]:
    """Runs a rowferry command to its end, and gives what `sink` makes of its output."""
    before, start, peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0
    command = [BINARY, *arguments, "--bootstrap-servers", KAFKA, "--log", "warn"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        subprocess.Popen(sink, stdin=process.stdout, stdout=subprocess.PIPE, text=True) as reader,
    ):
        while process.poll() is None:
            # A process that has just ended has no such line.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = int(next(iter(status.partition("VmHWM:")[2].split()), peak_kib))
            time.sleep(POLL_SECONDS)
        seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        output = reader.communicate()[0]
    if process.returncode != 0:
        raise Failure(f"rowferry {arguments[0]} ended with {process.returncode}:\n{output}")
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Usage(0, seconds, cpu_seconds, peak_kib / 1024), output


def seconds_to_nowhere(command: list[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def check_records(topic: str, rows: int, updates: int = 0) -> None:
    """Every row is there, and no record too many. An update may stand in for a row's `r`."""
    records, keys = 0, set()
    for message in read_topic(topic):
        records += 1
        keys.add(message.key())
    if len(keys) != rows or not updates <= records <= rows + updates:
        raise Failure(
            f"{topic} has {records:,} records with {len(keys):,} keys,"
            f" for {rows:,} rows and {updates:,} updates"
        )


class Report:
    """Prints figures as they come, and remembers the bars that were missed."""

    def __init__(self) -> None:
        self.missed: list[str] = []
        self._case = ""

    def case(self, name: str, title: str) -> None:
        self._case = name
        print(f"\n{name}: {title}")

    def figure(self, name: str, text: str) -> None:
        print(f"  {name:<36} {text}")

    def bar(self, name: str, text: str, bar: str, is_met: bool) -> None:
        self.figure(name, f"{text:<19} {'ok' if is_met else 'MISSED'} ({bar})")
        if not is_met:
            self.missed.append(f"{self._case}: {name}")

    def rate(self, name: str, rows: int, seconds: float) -> None:
        self.figure(name, f"{rows / seconds:,.0f} rows/s in {seconds:.2f} s")
