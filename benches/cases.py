"""The benchmarks of what only rowferry does, each with the bars that it has to meet."""

import json
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing

from confluent_kafka import Message

from benches import cluster, growth, healing, huge, interfaces, memory, startup
from benches.measure import Report, TimedRun, Usage, check_records, seconds_to_nowhere, time_command
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import (
    REGISTRY,
    Failure,
    Run,
    Sandbox,
    consumer,
    decode,
    psql_command,
)

VERIFY_RATIO_MIN = 0.6
REPLAY_RATIO_MIN = 0.25
PEAK_MIB_MAX = 128
AUDIT_PEAK_MIB_MAX = 256
DELAY_P99_MS_MAX = 500
TENFOLD_RATIO_MAX = 11
UPDATES_PER_SECOND = 2000
PROBES_PER_SECOND = 50


class Bench:
    def __init__(
        self, sandbox: Sandbox, scale: float, runs: int, settings: dict[str, str], report: Report
    ) -> None:
        self.sandbox = sandbox
        self.scale = scale
        self.runs = runs
        self.settings = settings
        self.report = report

    def scaled(self, rows: int) -> int:
        return max(1, round(rows * self.scale))

    def settings_for(self, table: str, mode: str) -> dict[str, str]:
        tables = f"public.{table},public.probe"
        return {"table.include.list": tables, "snapshot.mode": mode} | self.settings

    def reset(self) -> None:
        """No connector, and no work left over for the server to do while a clock runs."""
        self.sandbox.remove_connector()
        self.sandbox.sql("TRUNCATE backlog, probe", "CHECKPOINT")
        self.sandbox.create_topic("probe")

    def table_with(self, rows: int) -> str:
        """Cases share a table of a given size, as loading takes longer than copying."""
        table = f"rows_{rows}"
        if not self.sandbox.sql(f"SELECT to_regclass('{table}')"):
            self.sandbox.sql(
                f"CREATE TABLE {table} (LIKE template) WITH (autovacuum_enabled = false)",
                f"INSERT INTO {table} SELECT * FROM sample_rows(1, {rows})",
                f"ALTER TABLE {table} ADD PRIMARY KEY (id)",
                f"VACUUM ANALYZE {table}",
            )
        return table

    def report_usage(self, rows: int, usage: Usage, mib_max: int = PEAK_MIB_MAX) -> None:
        self.report.rate("rowferry", rows, usage.seconds)
        if usage.start_up_seconds:
            self.report.figure("start-up", f"{usage.start_up_seconds:.2f} s")
        self.report.figure("CPU", f"{usage.cpu_seconds / rows * 1e6:.1f} s per million rows")
        is_small = usage.peak_mib < mib_max
        self.report.bar("peak resident", f"{usage.peak_mib:.0f} MiB", f"< {mib_max}", is_small)

    def report_ratio(self, reference: str, ratio: float, least: float | None) -> None:
        name, text = f"rowferry / {reference}", f"{ratio:.2f}"
        if least is None:
            self.report.figure(name, text)
        else:
            self.report.bar(name, text, f">= {least}", ratio >= least)

    def backfill_quietly(self, rows: int, more: dict[str, str] | None = None) -> Usage:
        table = self.table_with(rows)
        self.reset()
        timed = TimedRun(self.sandbox, self.settings_for(table, "initial") | (more or {}))
        timed.run.wait_for_log("backfill complete")
        usage = timed.usage()
        timed.run.stop()
        check_records(self.sandbox.topic(table), rows)
        return usage

    def warm_up(self) -> None:
        """Lets the broker's and the registry's JVMs compile their hot code."""
        self.backfill_quietly(self.scaled(500_000))

    def linear(self) -> None:
        rows = self.scaled(500_000)
        self.report.case("linear", f"backfills of {rows:,} and {10 * rows:,} rows")
        small, large = self.backfill_quietly(rows), self.backfill_quietly(10 * rows)
        self.report.rate("rowferry, a tenth", rows, small.seconds)
        self.report_usage(10 * rows, large)
        ratio = large.seconds / small.seconds
        is_linear = ratio <= TENFOLD_RATIO_MAX
        self.report.bar("time for ten times", f"{ratio:.1f}", f"<= {TENFOLD_RATIO_MAX}", is_linear)

    def fill_topic(self, table: str) -> Run:
        self.reset()
        run = self.sandbox.start(self.settings_for(table, "initial"))
        run.wait_for_log("backfill complete")
        return run

    def report_audit(self, rows: int, rows_found: int, usage: Usage, ratio_min: float) -> None:
        if rows_found != rows:
            raise Failure(f"{rows_found:,} rows were found, of {rows:,}")
        copy = psql_command(self.sandbox.name, f"COPY {self.table_with(rows)} TO STDOUT")
        reference = seconds_to_nowhere(copy)
        self.report.rate("COPY", rows, reference)
        self.report_usage(rows, usage, AUDIT_PEAK_MIB_MAX)
        self.report_ratio("COPY", reference / usage.seconds, ratio_min)

    def verify(self) -> None:
        rows = self.scaled(10_000_000)
        self.report.case("verify", f"a table of {rows:,} rows against its topic")
        run = self.fill_topic(self.table_with(rows))
        usage, output = time_command(["verify", str(self.sandbox.connector), "--json"], ["cat"])
        run.stop()
        rows_found = sum(topic["rows"] for topic in json.loads(output)["topics"])
        self.report_audit(rows, rows_found, usage, VERIFY_RATIO_MIN)

    def replay(self) -> None:
        rows = self.scaled(10_000_000)
        self.report.case("replay", f"a topic of {rows:,} rows, to JSON Lines")
        table = self.table_with(rows)
        self.fill_topic(table).stop()
        arguments = ["replay", self.sandbox.topic(table), "--schema-registry", REGISTRY]
        usage, lines = time_command(arguments, ["wc", "--lines"])
        self.report_audit(rows, int(lines), usage, REPLAY_RATIO_MIN)

    def live(self) -> None:
        sandbox, rows = self.sandbox, self.scaled(5_000_000)
        title = f"{rows:,} existing rows, under {UPDATES_PER_SECOND:,} random updates a second"
        self.report.case("live", title)
        table = self.table_with(rows)
        self.reset()
        updates_so_far = f"SELECT sum(version) FROM {table}"
        earlier_updates = int(sandbox.sql(updates_so_far))
        update = (
            f"\\set id random(1, {rows})\nUPDATE {table} SET version = version + 1 WHERE id = :id;"
        )
        updating = sandbox.load("updates", update, UPDATES_PER_SECOND, clients=4)
        usage, delays = self.backfill_with_probes(self.settings_for(table, "initial"), updating)

        updates = int(sandbox.sql(updates_so_far)) - earlier_updates
        check_records(sandbox.topic(table), rows, updates)
        self.report_usage(rows, usage)
        update_rate = updates / usage.seconds
        # A load that fell behind would make the other bars easier.
        least = 0.9 * UPDATES_PER_SECOND
        self.report.bar(
            "updates", f"{update_rate:,.0f} /s", f">= {least:,.0f}", update_rate >= least
        )
        self.report_delays(delays)

    def tables(self) -> None:
        """The State lists every table, and is written with each batch of chunks."""
        rows, count = self.scaled(1_000_000), 1000
        self.report.case("tables", f"{rows:,} existing rows, with {count:,} more tables captured")
        self.sandbox.sql(f"CALL create_tables({count})")
        table = self.table_with(rows)
        crowd = {"table.include.list": f"public.{table},public.many_.*"}
        alone = self.backfill_quietly(rows)
        usage = self.backfill_quietly(
            rows, crowd | {"snapshot.include.collection.list": f"public.{table}"}
        )
        self.report.rate("rowferry, one table", rows, alone.seconds)
        self.report_usage(rows, usage)
        self.report_ratio("one table", alone.seconds / usage.seconds, None)

    def grow(self, case: str, kind: type[Sandbox], measure: growth.Measure, count: int) -> None:
        count, what = self.scaled(count), measure.__name__.removeprefix("measure_")
        self.report.case(case, f"CPU with {count:,} and {10 * count:,} {what}")
        folder = self.sandbox.connector.parent
        growth.compare(kind, folder, self.report, measure, count, self.settings)

    def catalog(self) -> None:
        self.grow("catalog", Sandbox, growth.measure_tables, 500)

    def mysql_catalog(self) -> None:
        self.grow("mysql-catalog", MysqlSandbox, growth.measure_tables, 200)

    def partitions(self) -> None:
        self.grow("partitions", Sandbox, growth.measure_partitions, 200)

    def vast(self) -> None:
        count = self.scaled(20_000)
        self.report.case("vast", f"{count:,} tables")
        growth.check_vast(self.sandbox.connector.parent, self.report, count, self.settings)

    def idle(self) -> None:
        self.reset()
        cluster.idle(self.sandbox, self.report, self.scaled(50), self.settings)

    def failover(self) -> None:
        self.reset()
        cluster.failover(self.sandbox, self.report, self.settings_for("probe", "no_data"))

    def crowd(self) -> None:
        self.reset()
        cluster.crowd(self.sandbox, self.report, self.scaled(200), self.settings)

    def comeback(self) -> None:
        self.reset()
        cluster.comeback(self.sandbox, self.report, self.settings_for("probe", "no_data"))

    def startup(self) -> None:
        self.reset()
        settings = self.settings_for("probe", "no_data")
        startup.startup(self.sandbox, self.report, self.scaled(1_000_000), settings)

    def backfill_with_probes(
        self, settings: dict[str, str], load: AbstractContextManager[None]
    ) -> tuple[Usage, list[float]]:
        """Backfills under `load`, and gives the stream's delays meanwhile, in milliseconds."""
        sandbox = self.sandbox
        arrivals: list[tuple[float, Message]] = []

        with closing(consumer(sandbox.topic("probe"))) as probes:

            def note_arrivals_until(is_done: Callable[[], bool]) -> None:
                while not is_done():
                    timed.run.check_alive()
                    if (probe := probes.poll(0.02)) is not None and not probe.error():
                        arrivals.append((time.time(), probe))

            timed = TimedRun(sandbox, settings)
            insert = "INSERT INTO probe DEFAULT VALUES"
            with load, sandbox.load("probes", insert, PROBES_PER_SECOND):
                note_arrivals_until(lambda: timed.run.has_logged("backfill complete"))
                usage = timed.usage()
            # The probes that are still on their way are the slowest, so they have to count.
            written = int(sandbox.sql("SELECT count(*) FROM probe"))
            note_arrivals_until(lambda: len(arrivals) >= written)
        sandbox.catch_up(timed.run)
        timed.run.stop()
        return usage, [1000 * (at - decode(probe)[1]["after"]["written"]) for at, probe in arrivals]

    def report_delays(self, delays: list[float]) -> None:
        percentiles = statistics.quantiles(delays, n=100, method="inclusive")
        self.report.figure("delay, p50", f"{percentiles[49]:.0f} ms, of {len(delays):,} probes")
        p99 = percentiles[98]
        self.report.bar(
            "delay, p99", f"{p99:.0f} ms", f"< {DELAY_P99_MS_MAX}", p99 < DELAY_P99_MS_MAX
        )


# `live` follows `linear`, as its updates leave dead rows in the table that they share.
CASES = {
    case.__name__.replace("_", "-"): case
    for case in [
        Bench.linear,
        Bench.verify,
        Bench.replay,
        Bench.live,
        healing.healing,
        Bench.idle,
        Bench.crowd,
        Bench.failover,
        Bench.comeback,
        Bench.startup,
        Bench.tables,
        Bench.catalog,
        Bench.mysql_catalog,
        Bench.partitions,
        Bench.vast,
        interfaces.interfaces,
        interfaces.mysql_interfaces,
        interfaces.converters,
        huge.huge,
        memory.memory,
    ]
}
