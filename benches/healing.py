"""How soon a topic equals its table again, and what that costs the stream."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING

from confluent_kafka import Message

from benches.measure import peak_mib_of
from benches.tally import Tally
from scripts.sandbox import Failure, Run, consumer, decode

if TYPE_CHECKING:
    from benches.cases import Bench

SMALL_ROWS = 1000
SMALL_SECONDS_MAX = 15
BACKFILL_RATIO_MIN = 0.5
PEAK_MIB_MAX = 256
TENFOLD_RATIO_MAX = 11
FEW = 100
PROBES_PER_SECOND = 50


class Subject:
    """A table that has been backfilled by a connector that still runs."""

    def __init__(self, bench: "Bench", rows: int) -> None:
        self.sandbox, self.table = bench.sandbox, bench.table_with(rows)
        self.sandbox.sql(
            "CREATE TYPE mood AS ENUM ('calm')",
            f"ALTER TABLE {self.table} ADD mood mood",
            f"UPDATE {self.table} SET mood = 'calm' WHERE id <= {FEW}",
        )
        bench.reset()
        self.run: Run = self.sandbox.start(bench.settings_for(self.table, "initial"))
        self.run.wait_for_log("streaming")
        began = time.monotonic()
        self.run.wait_for_log("backfill complete")
        self.backfill_seconds = time.monotonic() - began
        self._tally = Tally([self.sandbox.topic(self.table)])
        self._healings = 0

    def heal(self, statement: str, records: int) -> float:
        """The seconds from the statement to the last record that it calls for."""
        expected = self._tally.records + records
        self.sandbox.sql(statement)
        began = time.monotonic()
        self._tally.reach(expected, self.run.check_alive)
        seconds = time.monotonic() - began
        self._healings += 1
        self.run.wait_until(
            "the proof", lambda: self.run.log.read_text().count("equals its") >= self._healings
        )
        self._tally.settle()
        if self._tally.records != expected:
            raise Failure(f"{statement} gave {self._tally.records - expected:,} records too many")
        return seconds

    def close(self) -> None:
        self._tally.close()
        self.run.stop()
        self.sandbox.sql(f"DROP TABLE {self.table}", "DROP TYPE mood")

    def heal_all(self, rows: int) -> dict[str, float]:
        return {
            "a few rows": self.heal("ALTER TYPE mood RENAME VALUE 'calm' TO 'still'", FEW),
            "a new column": self.heal(f"ALTER TABLE {self.table} ADD size int DEFAULT 5", rows),
            "a truncate": self.heal(f"TRUNCATE {self.table}", 2 * rows),
        }


def healing(bench: "Bench") -> None:
    report, sandbox, rows = bench.report, bench.sandbox, bench.scaled(10_000_000)
    report.case("healing", f"three statements, on {SMALL_ROWS:,}, {rows // 10:,} and {rows:,} rows")
    with closing(Subject(bench, SMALL_ROWS)) as subject:
        slowest = max(subject.heal_all(SMALL_ROWS).values())
    is_quick = slowest < SMALL_SECONDS_MAX
    report.bar("a small table, at worst", f"{slowest:.1f} s", f"< {SMALL_SECONDS_MAX}", is_quick)
    with closing(Subject(bench, rows // 10)) as subject:
        tenth = subject.heal_all(rows // 10)

    arrivals: list[tuple[float, Message]] = []
    with (
        closing(Subject(bench, rows)) as subject,
        closing(consumer(sandbox.topic("probe"))) as probes,
        ThreadPoolExecutor(1) as thread,
        sandbox.load("probes", "INSERT INTO probe DEFAULT VALUES", PROBES_PER_SECOND),
    ):
        healed = thread.submit(subject.heal_all, rows)
        while not healed.done():
            if (probe := probes.poll(0.02)) is not None and not probe.error():
                arrivals.append((time.time(), probe))
        whole, peak_mib = healed.result(), peak_mib_of(subject.run)
    report.rate("backfill", rows, subject.backfill_seconds)
    for name, seconds in whole.items():
        report.rate(name, rows, seconds)
        bench.report_ratio("backfill", subject.backfill_seconds / seconds, BACKFILL_RATIO_MIN)
        ratio = seconds / tenth[name]
        is_linear = ratio <= TENFOLD_RATIO_MAX
        report.bar("time for ten times", f"{ratio:.1f}", f"<= {TENFOLD_RATIO_MAX}", is_linear)
    report.bar("peak resident", f"{peak_mib:.0f} MiB", f"< {PEAK_MIB_MAX}", peak_mib < PEAK_MIB_MAX)
    bench.report_delays([1000 * (at - decode(it)[1]["after"]["written"]) for at, it in arrivals])
