"""What ten times the tables or partitions cost: at most twelve times as much, or the same where
the work is the same."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from benches.measure import Report, cpu_seconds_of, peak_mib_of
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import BINARY, KAFKA, Failure, Run, Sandbox, read_topic

TENFOLD_MAX = 12
SAME_MAX = 1.5
# The clock ticks in hundredths, so smaller costs cannot be compared.
CPU_SECONDS_MIN = 0.05
DISCOVERY_SECONDS = 5
IDLE_SECONDS = 3 * DISCOVERY_SECONDS
TRANSACTIONS_PER_SECOND = 100
SAMPLE_SECONDS = 0.2
TABLES_PER_FILLED = 10
STATE_BYTES_PER_TABLE_MAX = 4000

# By kind of work: the CPU seconds of rowferry, and of the database on its behalf.
Costs = dict[str, tuple[float, float]]
Measure = Callable[[Sandbox, int, dict[str, str]], "Watch"]


def for_each(sandbox: Sandbox, count: int, *statements: str) -> None:
    """Puts each number in the place of `#`, in a transaction of its own to spare the lock table."""
    if isinstance(sandbox, MysqlSandbox):
        sandbox.sql(*(it.replace("#", str(n + 1)) for n in range(count) for it in statements))
        return
    run = " ".join(f"EXECUTE replace('{it}', '#', n::text);" for it in statements)
    sandbox.sql(f"DO $$ BEGIN FOR n IN 1..{count} LOOP {run} COMMIT; END LOOP; END $$")


def cpu_seconds_of_process(pid: str) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")


class Watch:
    """Charges each piece of work with the CPU that is spent until rowferry has dealt with it."""

    run: Run

    def __init__(self, sandbox: Sandbox, settings: dict[str, str]) -> None:
        self.sandbox = sandbox
        self.settings = settings
        self.costs: Costs = {}
        self.peak_mib = 0.0
        self._processes: dict[str, float] = {}

    def _database_seconds(self) -> float:
        """Of all of MySQL, or of rowferry's connections to PostgreSQL. One that has ended counts
        with what it was last seen to have used."""
        if isinstance(self.sandbox, MysqlSandbox):
            pids = Path(self.sandbox.sql("SELECT @@pid_file")).read_text()
        else:
            ours = "datname = current_database() AND application_name LIKE 'rowferry%'"
            pids = self.sandbox.sql(f"SELECT pid FROM pg_stat_activity WHERE {ours}")
        for pid in pids.split():
            with suppress(OSError):
                self._processes[pid] = cpu_seconds_of_process(pid)
        return sum(self._processes.values())

    def _wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        def holds_after_a_sample() -> bool:
            time.sleep(SAMPLE_SECONDS)
            self._database_seconds()
            return holds()

        self.run.wait_until(what, holds_after_a_sample)

    def _has_advised(self) -> bool:
        with suppress(OSError):
            threads = Path(f"/proc/{self.run.process.pid}/task").glob("*/comm")
            return all(name.read_text() != "advice\n" for name in threads)
        return False

    def start(self, name: str, logged: str) -> None:
        """A start's cost includes the checks that go on beside the stream."""
        before = self._database_seconds()
        self.run = self.sandbox.start(self.settings)
        self._wait_until(repr(logged), lambda: self.run.has_logged(logged))
        self._wait_until("the checks to end", self._has_advised)
        self.costs[name] = (cpu_seconds_of(self.run), self._database_seconds() - before)

    def stop(self) -> None:
        self.peak_mib = max(self.peak_mib, peak_mib_of(self.run))
        self.run.stop()

    def status(self) -> Any:
        command = [BINARY, "status", str(self.sandbox.connector), "--bootstrap-servers", KAFKA]
        return json.loads(subprocess.check_output([*command, "--json"]))

    def await_healing(self) -> None:
        time.sleep(DISCOVERY_SECONDS)
        while True:
            time.sleep(DISCOVERY_SECONDS)
            self.run.check_alive()
            if all(it["state"] != "healing" for it in self.status()["healing"]):
                return

    @contextmanager
    def charge(self, name: str, backlog: Callable[[], object] | None = None) -> Iterator[None]:
        """The backlog is made while rowferry is suspended, so that the time and the CPU that this
        takes the database do not count."""
        if backlog:
            self.run.process.send_signal(signal.SIGSTOP)
            try:
                backlog()
            finally:
                before = cpu_seconds_of(self.run), self._database_seconds()
                self.run.process.send_signal(signal.SIGCONT)
        else:
            before = cpu_seconds_of(self.run), self._database_seconds()
        yield
        self.sandbox.catch_up(self.run)
        after = cpu_seconds_of(self.run), self._database_seconds()
        self.costs[name] = (after[0] - before[0], after[1] - before[1])


def measure_tables(sandbox: Sandbox, count: int, settings: dict[str, str]) -> Watch:
    is_mysql, filled = isinstance(sandbox, MysqlSandbox), max(1, count // TABLES_PER_FILLED)
    columns = "id serial PRIMARY KEY, name text, amount numeric(12,2), created date"
    for_each(sandbox, count, f"CREATE TABLE t# ({columns})")
    for_each(sandbox, filled, "INSERT INTO t# (amount) VALUES (1)")
    if not is_mysql:
        sandbox.sql("ANALYZE")
    watch = Watch(sandbox, settings)
    watch.start("a first start", "backfill complete")
    # The first discovery that follows lists every table once more.
    time.sleep(DISCOVERY_SECONDS + 1)
    with watch.charge("idling"):
        time.sleep(IDLE_SECONDS)
    insert = "INSERT INTO t1 (amount) VALUES (1);\n"
    with watch.charge("writes to one"), sandbox.load("growth", insert, TRANSACTIONS_PER_SECOND):
        time.sleep(2 * DISCOVERY_SECONDS)
    update, alter = "UPDATE t# SET amount = 2", "ALTER TABLE t# ADD extra int"
    with watch.charge("updates in a tenth", lambda: for_each(sandbox, filled, update)):
        pass
    with watch.charge("a new column on each", lambda: for_each(sandbox, count, alter)):
        watch.await_healing()
    watch.stop()
    watch.start("a restart", "streaming")
    watch.stop()
    return watch


def measure_partitions(sandbox: Sandbox, count: int, settings: dict[str, str]) -> Watch:
    sandbox.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0) PARTITION BY LIST (id)",
        # Then only a look at them all tells whether the table's old rows are whole.
        "ALTER TABLE t REPLICA IDENTITY FULL",
    )
    for_each(sandbox, count, "CREATE TABLE p# PARTITION OF t FOR VALUES IN (#)")
    for_each(sandbox, count, "INSERT INTO p# VALUES (#)", "ALTER TABLE p# REPLICA IDENTITY FULL")
    watch = Watch(sandbox, settings)
    watch.start("a first start", "backfill complete")
    time.sleep(DISCOVERY_SECONDS + 1)
    with watch.charge("an update in each"):
        for_each(sandbox, count, "UPDATE p# SET n = n + 1")
    for_each(sandbox, count, "ANALYZE p#")
    with watch.charge("again after ANALYZE"):
        for_each(sandbox, count, "UPDATE p# SET n = n + 1")
    watch.stop()
    return watch


@contextmanager
def own_sandbox(kind: type[Sandbox], folder: Path) -> Iterator[Sandbox]:
    """To drop a database is quicker than to drop its tables, and leaves no bloated catalog."""
    sandbox = kind("growth", folder)
    try:
        yield sandbox
    finally:
        sandbox.remove()


def compare(
    kind: type[Sandbox],
    folder: Path,
    report: Report,
    measure: Measure,
    count: int,
    settings: dict[str, str],
) -> None:
    watches = []
    for each in (count, 10 * count):
        with own_sandbox(kind, folder) as sandbox:
            watches.append(measure(sandbox, each, settings))
    few, many = (watch.costs for watch in watches)
    for name in few:
        for who, less, more in zip(("rowferry", "database"), few[name], many[name], strict=True):
            # The database has to look through its catalog for changes, whatever is written.
            is_same = who == "rowferry" and name in ("idling", "writes to one")
            most = SAME_MAX if is_same else TENFOLD_MAX
            is_met = more <= most * max(less, CPU_SECONDS_MIN)
            report.bar(f"{name}, {who}", f"{less:.2f} s, {more:.2f} s", f"<= {most} x", is_met)
    report.figure("peak resident", f"{watches[1].peak_mib:.0f} MiB")


def is_state(key: bytes) -> bool:
    """Whether a key of the state topic is the State's, or that of an amendment or a part of it."""
    return key.rpartition(b":")[2] == b"state"


def check_vast(folder: Path, report: Report, count: int, settings: dict[str, str]) -> None:
    with own_sandbox(Sandbox, folder) as sandbox:
        for_each(sandbox, count, "CREATE TABLE t# (id int PRIMARY KEY, n int)")
        for_each(sandbox, min(count, 100), "INSERT INTO t# VALUES (1)")
        watch = Watch(sandbox, settings)
        for name, logged in (("a first start", "backfill complete"), ("a restart", "streaming")):
            start = time.monotonic()
            watch.start(name, logged)
            seconds, cpu_seconds = time.monotonic() - start, watch.costs[name][0]
            report.figure(name, f"{seconds:.1f} s, with {cpu_seconds:.1f} s of CPU")
            watch.stop()
        start, tables = time.monotonic(), watch.status()["tables"]
        report.figure("status", f"{time.monotonic() - start:.1f} s")
        if sum(it["backfill"] == "done" for it in tables) != count:
            raise Failure(f"status does not show {count:,} backfilled tables")
        stored = read_topic(f"rowferry.{sandbox.name}.state")
        written = sum(len(it.value() or b"") for it in stored if is_state(it.key() or b""))
        is_small = written / count < STATE_BYTES_PER_TABLE_MAX
        bar = f"< {STATE_BYTES_PER_TABLE_MAX:,}"
        report.bar("State written for each table", f"{written / count:,.0f} bytes", bar, is_small)
        report.figure("peak resident", f"{watch.peak_mib:.0f} MiB")
