"""Where the tools take turns: the data, the topics, and the one way in which all are timed."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from confluent_kafka.cimpl import NewTopic

from benches import backlogs
from benches.backlogs import Backlog, Recipe
from benches.debezium import PATIENT, Debezium
from benches.measure import Report, cpu_seconds_of, cpu_seconds_of_server, peak_mib_of
from benches.results import Figures, Runs, describe
from benches.tally import Tally
from benches.tool import Connector, Rowferry, Settings, Tool
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import Failure, Sandbox

# A connector starts, and a JVM compiles, during these.
UNTIMED_SHARE = 0.2
WARM_UP_ROWS = 200_000
Trial = Callable[[], Figures]


@dataclass(frozen=True)
class Options:
    folder: Path
    scale: float
    runs: int
    settings: Settings
    alone: bool
    keep: bool


class Feed:
    """The topics of some tables under one prefix. They are there before any clock starts."""

    def __init__(self, sandbox: Sandbox, prefix: str, tables: Sequence[str]) -> None:
        self.prefix = prefix
        database = "mysql" if isinstance(sandbox, MysqlSandbox) else "postgres"
        self._servers = [sandbox.folder.parent / server for server in (database, "kafka")]
        self.topics = [prefix + sandbox.topic(table).removeprefix(sandbox.name) for table in tables]
        for created in sandbox.admin.create_topics([NewTopic(t, 1) for t in self.topics]).values():
            created.result()
        self.all = Tally(self.topics)
        # Of many tables, it is enough to follow the last one of each transaction.
        self._watched_topics = self.topics[:: -backlogs.TABLES_PER_TRANSACTION]
        self._watched = Tally(self._watched_topics) if len(tables) > 1 else self.all

    def close(self) -> None:
        self.all.close()
        self._watched.close()

    def check(self, records: int, tool: Tool) -> None:
        self.all.settle()
        if self.all.records != records:
            raise Failure(f"{tool.name} committed {self.all.records:,} records, not {records:,}")

    def time(self, tool: Tool, connector: Connector, rows: int) -> Figures:
        """From the commit that completes the first fifth of the rows to the last commit."""
        watched, earlier = self._watched, self.all.records
        rows_per_record = len(self.topics) / len(self._watched_topics)
        first, count = watched.records, round(rows / rows_per_record)

        def mark() -> list[float]:
            servers = map(cpu_seconds_of_server, self._servers)
            return [time.monotonic(), watched.records, cpu_seconds_of(tool), *servers]

        with tool.turn():
            tool.start(connector)
            start = mark()
            watched.reach(first + math.ceil(UNTIMED_SHARE * count), tool.check_alive)
            # At a small scale one commit can hold most rows, which are then timed from the start.
            if watched.records <= first + count / 2:
                start = mark()
            watched.reach(first + count, tool.check_alive)
            seconds, records, *cpu_seconds = (b - a for a, b in zip(start, mark(), strict=True))
            peak_mib = peak_mib_of(tool)
            tool.stop()
        watched.settle()
        self.check(earlier + rows, tool)
        timed_rows = records * rows_per_record
        own, database, broker = (spent / timed_rows * 1e6 for spent in cpu_seconds)
        return {
            "rate": timed_rows / seconds,
            "cpu": own,
            "database": database,
            "broker": broker,
            "peak": peak_mib,
            "timed": 100 * records / count,
        }


class Arena:
    """It keeps the last case's data, as the next one may read the same."""

    def __init__(self, options: Options, report: Report) -> None:
        self.options, self.report = options, report
        self.rowferry = Rowferry(options.folder, options.settings)
        self._debezium: Debezium | None = None
        self._is_broker_warm = False
        self._numbers = itertools.count(1)
        self._home = Sandbox("bench_connect", options.folder)
        self._loaded: dict[str, Sandbox] = {}

    def scaled(self, rows: int, least: int = 1) -> int:
        return max(least, round(rows * self.options.scale))

    def new_debezium(self, settings: Settings) -> Debezium:
        return Debezium(self._home.name, self.options.folder, settings)

    def tools(self) -> list[Tool]:
        """They are warm, as is the broker."""
        if not self.options.alone and not self._debezium:
            self._debezium = self.new_debezium(PATIENT)
            self.warm_up(self._debezium)
        self.warm_broker()
        return [self._debezium, self.rowferry] if self._debezium else [self.rowferry]

    def warm_broker(self) -> None:
        if not self._is_broker_warm:
            self.warm_up(self.rowferry)
            self._is_broker_warm = True

    def warm_up(self, tool: Tool) -> None:
        (backlog,) = self.backlogs(backlogs.inserts(self.scaled(WARM_UP_ROWS)))
        self.drain(tool, backlog)

    def backlogs(self, *recipes: Recipe) -> list[Backlog]:
        self.unload(but=[recipe.name for recipe in recipes])
        found = []
        for recipe in recipes:
            backlog = self._loaded.get(recipe.name)
            if not isinstance(backlog, Backlog):
                backlog = Backlog(recipe, self.options.folder, reuse=self.options.keep)
            found.append(backlog)
            self._loaded[recipe.name] = backlog
        return found

    def mysql(self, afresh: bool) -> MysqlSandbox:
        name = "bench_mysql"
        self.unload(but=[] if afresh else [name])
        sandbox = self._loaded.get(name)
        if not isinstance(sandbox, MysqlSandbox):
            sandbox = self._loaded[name] = MysqlSandbox(name, self.options.folder)
            sandbox.sql(Path("benches/mysql-schema.sql").read_text())
        return sandbox

    def new_name(self, sandbox: Sandbox) -> str:
        """For a connector or a prefix whose topics go with the sandbox's."""
        return f"{sandbox.name}.r{next(self._numbers)}"

    @contextmanager
    def connector(
        self,
        backlog: Backlog,
        create_slot: Callable[[str], None] | None,
        feed: Feed | None = None,
        only: dict[str, Settings] | None = None,
    ) -> Iterator[tuple[Connector, Feed]]:
        """It streams from the slot that is created for it, or else it backfills."""
        name, tables = self.new_name(backlog), backlog.recipe.tables
        own = feed or Feed(backlog, name, tables)
        with backlog.slot(name, create_slot) as slot:
            settings = {
                "topic.prefix": own.prefix,
                "slot.name": slot,
                "table.include.list": "public." + tables[0].replace("_1", "_[0-9]+"),
                "snapshot.mode": "no_data" if create_slot else "initial",
            }
            if create_slot:
                settings["slot.adopt"] = "true"
            yield Connector(name, backlog.definition(settings)["config"], only or {}), own
        if not feed:
            own.close()

    def drain(
        self,
        tool: Tool,
        backlog: Backlog,
        feed: Feed | None = None,
        only: dict[str, Settings] | None = None,
    ) -> Figures:
        with self.connector(backlog, backlog.before_the_changes, feed, only) as (connector, own):
            return own.time(tool, connector, backlog.recipe.rows)

    @contextmanager
    def shared_feed(self, backlog: Backlog) -> Iterator[Feed]:
        with closing(Feed(backlog, self.new_name(backlog), backlog.recipe.tables)) as feed:
            yield feed

    def compare(
        self,
        tools: Sequence[Tool],
        trial: Callable[[Tool], Figures],
        limits: Mapping[str, Trial] | None = None,
    ) -> Runs:
        trials: dict[str, Trial] = {tool.name: partial(trial, tool) for tool in tools}
        if limits and not self.options.alone:
            trials |= limits
        return self.interleave(trials)

    def interleave(self, trials: Mapping[str, Trial]) -> Runs:
        """A machine's speed drifts, so each round has one run of each."""
        runs: Runs = {name: [] for name in trials}
        for _ in range(self.options.runs):
            for name, trial in trials.items():
                start = time.monotonic()
                runs[name].append(figures := trial())
                self.report.figure(name, f"{describe(figures)} [{time.monotonic() - start:.0f} s]")
        return runs

    def tidy(self) -> None:
        """Between cases, where no clock runs while the broker deletes."""
        for sandbox in self._loaded.values():
            sandbox.remove_topics()

    def unload(self, but: Sequence[str] = ()) -> None:
        for name in self._loaded.keys() - but:
            sandbox = self._loaded.pop(name)
            if self.options.keep and isinstance(sandbox, Backlog):
                sandbox.remove_topics()
            else:
                sandbox.remove()

    def clear(self) -> None:
        """At the end, and after a failure, which leaves the tools in no known state."""
        self.rowferry.kill()
        if self._debezium:
            self._debezium.kill()
            self._debezium = None
        self.unload()

    def close(self) -> None:
        self.clear()
        self._home.remove()
