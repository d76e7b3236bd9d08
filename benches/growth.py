"""What ten times the tables or partitions cost: at most twelve times as much, or the same where
the work is the same."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benches.measure import Report, cpu_seconds_of, peak_mib_of
from scripts.sandbox import BINARY, KAFKA, Run, Sandbox

TENFOLD_MAX = 12
SAME_MAX = 1.5
# The clock ticks in hundredths, so smaller costs cannot be compared.
CPU_SECONDS_MIN = 0.05
IDLE_SECONDS = 30
TRANSACTIONS = 1500
TRANSACTIONS_PER_SECOND = 100
DISCOVERY_SECONDS = 5
TABLES_PER_FILLED = 10

# By kind of work: the CPU seconds of rowferry, and of its connections to the database.
Costs = dict[str, tuple[float, float]]


def for_each(count: int, *statements: str) -> str:
    """A transaction for each number, as one for all would fill the lock table."""
    run = " ".join(f"EXECUTE format('{statement}', n);" for statement in statements)
    return f"DO $$ BEGIN FOR n IN 1..{count} LOOP {run} COMMIT; END LOOP; END $$"


class Watch:
    """Charges each piece of work with the CPU that is spent until rowferry has dealt with it."""

    def __init__(self, sandbox: Sandbox, settings: dict[str, str]) -> None:
        self.sandbox = sandbox
        self.costs: Costs = {}
        self._backends: dict[str, float] = {}
        self.run: Run = sandbox.start(settings | {"schema.include.list": "growth"})
        self.run.wait_for_log("backfill complete")
        self.costs["a first start"] = self._spent()

    def _spent(self) -> tuple[float, float]:
        """A connection that has ended counts with what it was last seen to have used."""
        ours = "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'rowferry%'"
        for pid in self.sandbox.sql(ours).split():
            if (stat := Path(f"/proc/{pid}/stat")).exists():
                ticks = sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13]))
                self._backends[pid] = ticks / os.sysconf("SC_CLK_TCK")
        return cpu_seconds_of(self.run), sum(self._backends.values())

    def await_healing(self) -> None:
        command = [BINARY, "status", str(self.sandbox.connector), "--bootstrap-servers", KAFKA]
        command.append("--json")
        is_healing = True
        while is_healing:
            time.sleep(DISCOVERY_SECONDS)
            self.run.check_alive()
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            is_healing = any(it["state"] == "healing" for it in json.loads(output)["healing"])

    def charge(self, name: str, work: Callable[[], object]) -> None:
        before = self._spent()
        work()
        self.sandbox.catch_up(self.run)
        after = self._spent()
        self.costs[name] = (after[0] - before[0], after[1] - before[1])


def measure_tables(sandbox: Sandbox, count: int, settings: dict[str, str]) -> tuple[Costs, float]:
    columns = "id serial PRIMARY KEY, name text, amount numeric(12,2), created timestamptz"
    sandbox.sql(for_each(count, f"CREATE TABLE growth.t%s ({columns})"), "ANALYZE")
    sandbox.sql(for_each(count // TABLES_PER_FILLED, "INSERT INTO growth.t%s DEFAULT VALUES"))
    watch = Watch(sandbox, settings)

    def write() -> None:
        with sandbox.load(
            "growth", "INSERT INTO growth.t1 DEFAULT VALUES", TRANSACTIONS_PER_SECOND
        ):
            time.sleep(TRANSACTIONS / TRANSACTIONS_PER_SECOND)

    def migrate() -> None:
        sandbox.sql(for_each(count, "ALTER TABLE growth.t%s ADD extra int"))
        time.sleep(DISCOVERY_SECONDS)
        watch.await_healing()

    time.sleep(2 * DISCOVERY_SECONDS)
    watch.charge("idling", lambda: time.sleep(IDLE_SECONDS))
    watch.charge("writes to one", write)
    watch.charge("a new column on each", migrate)
    peak = peak_mib_of(watch.run)
    watch.run.stop()
    sandbox.sql(for_each(count, "DROP TABLE growth.t%s"))
    return watch.costs, peak


def measure_partitions(
    sandbox: Sandbox, count: int, settings: dict[str, str]
) -> tuple[Costs, float]:
    sandbox.sql(
        "CREATE TABLE growth.t (id int PRIMARY KEY, n int DEFAULT 0) PARTITION BY LIST (id)",
        for_each(count, "CREATE TABLE growth.p%1$s PARTITION OF growth.t FOR VALUES IN (%1$s)"),
        for_each(count, "INSERT INTO growth.p%1$s VALUES (%1$s)"),
        # Then only a look at them all tells whether the table's old rows are whole.
        "ALTER TABLE growth.t REPLICA IDENTITY FULL",
        for_each(count, "ALTER TABLE growth.p%s REPLICA IDENTITY FULL"),
    )
    watch = Watch(sandbox, settings)
    update = for_each(count, "UPDATE growth.p%s SET n = n + 1")
    watch.charge("an update in each", lambda: sandbox.sql(update))
    sandbox.sql(for_each(count, "ANALYZE growth.p%s"))
    watch.charge("again after ANALYZE", lambda: sandbox.sql(update))
    peak = peak_mib_of(watch.run)
    watch.run.stop()
    sandbox.sql(for_each(count, "DROP TABLE growth.p%s"))
    return watch.costs, peak


def compare(
    sandbox: Sandbox,
    report: Report,
    measure: Callable[[Sandbox, int, dict[str, str]], tuple[Costs, float]],
    count: int,
    settings: dict[str, str],
) -> None:
    measured = []
    for each in (count, 10 * count):
        sandbox.remove_connector()
        sandbox.sql("DROP SCHEMA IF EXISTS growth CASCADE", "CREATE SCHEMA growth", "VACUUM")
        measured.append(measure(sandbox, each, settings))
    (few, _), (many, peak) = measured
    for name in few:
        for who, less, more in zip(("rowferry", "database"), few[name], many[name], strict=True):
            # The database has to look through its catalog for changes, whatever is written.
            is_same = who == "rowferry" and name in ("idling", "writes to one")
            most = SAME_MAX if is_same else TENFOLD_MAX
            is_met = more <= most * max(less, CPU_SECONDS_MIN)
            report.bar(f"{name}, {who}", f"{less:.2f} s, {more:.2f} s", f"<= {most} x", is_met)
    report.figure("peak resident", f"{peak:.0f} MiB")
