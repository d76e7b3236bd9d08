"""Start-up after a million commits, on a broker of its own that compacts nothing.

So many real commits take most of an hour. Instead the broker is stopped, and the bytes of one real
commit (a checkpoint and its transaction marker) are repeated in the state topic's log. Real commits
then follow. With STARTUP_REAL_COMMITS=1000000, all of them are real.
"""

import os
import shutil
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer

from benches.measure import Report, TimedRun
from scripts.sandbox import Failure, Run, Sandbox, end_offset, wait_until

SECONDS_MAX = 2
REAL_COMMITS = 3000
KILLS = 5
SEGMENT_BYTES = 8 << 20
JAVA_OPTIONS = ["-Xmx512m", "-XX:+UseSerialGC"]
# A batch's first offset and its length, which its checksum does not cover.
BATCH_START = struct.Struct(">qi")
ATTRIBUTES_LOW_BYTE, CONTROL_FLAG, RECORD_COUNT = 22, 0x20, slice(57, 61)


class Broker:
    """Its files may be changed while it is stopped."""

    def __init__(self, folder: Path) -> None:
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            second.bind(("127.0.0.1", 0))
            port, controller = (str(it.getsockname()[1]) for it in (first, second))
        self.folder, self.address = folder, f"127.0.0.1:{port}"
        folder.mkdir()
        self._launch("init-kafka", "1", port, controller, "log.cleaner.enable=false").wait()
        self._process = self._launch("run-kafka", *JAVA_OPTIONS)

    def _launch(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("w") as log:
            command = ["scripts/launch.sh", name, str(self.folder), *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log)

    def await_start(self) -> None:
        def has_started() -> bool:
            log = (self.folder / "log").read_text()
            if self._process.poll() is not None:
                raise Failure(f"the broker ended:\n{log[-2000:]}")
            return "Kafka Server started" in log

        wait_until("the broker to start", has_started)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def start(self) -> None:
        self._process = self._launch("run-kafka", *JAVA_OPTIONS)
        self.await_start()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)


def batches(segment: bytes) -> Iterator[bytes]:
    while segment:
        size = BATCH_START.size + BATCH_START.unpack_from(segment)[1]
        yield segment[:size]
        segment = segment[size:]


def repeat_last_commit(partition: Path, commits: int) -> None:
    """Adds segments, whose indexes the broker builds when it starts."""
    *_, before, record, marker = batches(max(partition.glob("*.log")).read_bytes())
    markers = [bool(it[ATTRIBUTES_LOW_BYTE] & CONTROL_FLAG) for it in (before, record, marker)]
    checkpoints = int.from_bytes(record[RECORD_COUNT], "big")
    if markers != [True, False, True] or checkpoints > 2:
        raise Failure("the last commit has more than its checkpoints")
    first, stride = BATCH_START.unpack_from(marker)[0] + 1, checkpoints + 1
    end, step = first + stride * commits, SEGMENT_BYTES // len(record + marker) * stride
    for base in range(first, end, step):
        copies = (
            (offset + shift).to_bytes(8, "big") + batch[8:]
            for offset in range(base, min(base + step, end), stride)
            for shift, batch in [(0, record), (checkpoints, marker)]
        )
        (partition / f"{base:020}.log").write_bytes(b"".join(copies))


def commit(sandbox: Sandbox, run: Run, broker: Broker, commits: int) -> None:
    """Keeps the connector busy until it has committed about that often."""
    topic = f"rowferry.{sandbox.name}.state"
    with closing(Consumer({"bootstrap.servers": broker.address, "group.id": "dev"})) as client:
        goal = end_offset(client, topic) + 2 * commits
        with sandbox.load("startup", "INSERT INTO probe DEFAULT VALUES", 1000):
            while end_offset(client, topic) < goal:
                run.check_alive()
                time.sleep(0.1)
    sandbox.catch_up(run)


def startup(sandbox: Sandbox, report: Report, commits: int, settings: dict[str, str]) -> None:
    real = int(os.environ.get("STARTUP_REAL_COMMITS", REAL_COMMITS))
    copied = max(0, commits - real)
    report.case("startup", f"after {copied:,} copied and {real:,} real commits, none compacted")
    with closing(Broker(sandbox.connector.with_name("broker"))) as broker:
        broker.await_start()
        settings = settings | {"producer.override.bootstrap.servers": broker.address}
        partition = broker.folder / f"data/rowferry.{sandbox.name}.state-0"
        run = TimedRun(sandbox, settings).run
        commit(sandbox, run, broker, 10)
        run.stop()
        new = TimedRun(sandbox, settings)
        report.figure("with a new topic", f"{new.usage().start_up_seconds:.2f} s")
        commit(sandbox, new.run, broker, 10)
        new.run.stop()

        broker.stop()
        repeat_last_commit(partition, copied)
        broker.start()
        with closing(Consumer({"bootstrap.servers": broker.address, "group.id": "dev"})) as client:
            if end_offset(client, partition.name.removesuffix("-0")) < 2 * copied:
                raise Failure("the broker has thrown the copied commits away")
        # No index follows the copies, so this start reads them all.
        timed = TimedRun(sandbox, settings)
        report.figure("once, with no recent index", f"{timed.usage().start_up_seconds:.2f} s")

        seconds = []
        for _ in range(KILLS):
            commit(sandbox, timed.run, broker, real // KILLS)
            timed.run.kill()
            timed = TimedRun(sandbox, settings)
            seconds.append(timed.usage().start_up_seconds)
        timed.run.stop()
        size = sum(segment.stat().st_size for segment in partition.glob("*.log"))
    report.figure("the state topic", f"{size / (1 << 20):,.0f} MiB")
    report.figure("after SIGKILL, median", f"{statistics.median(seconds):.2f} s")
    worst = max(seconds)
    report.bar("after SIGKILL, worst", f"{worst:.2f} s", f"< {SECONDS_MAX}", worst < SECONDS_MAX)
