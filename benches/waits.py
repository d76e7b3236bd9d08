"""How long a row waits: under a steady load, and after a kill. And what waiting costs."""

import statistics
import time
from contextlib import ExitStack, closing

from confluent_kafka import Producer

from benches import backlogs
from benches.arena import Arena, Feed
from benches.backlogs import Backlog
from benches.debezium import QUICK_TO_RESTART
from benches.measure import cpu_seconds_of
from benches.results import OURS, Figures, Measured
from benches.tool import Tool
from scripts.sandbox import KAFKA, Failure

TICK = "INSERT INTO ticks SELECT sample.* FROM nextval('tick_ids') n, sample_rows(n, n) sample"
TICKS_PER_SECOND = 1000
LOAD_SHARE_MIN = 0.85
# Without a pause, the broker is often still ending one transaction when the next begins.
BARE_PAUSE_SECONDS = 0.005
# Two rounds of what an idle connector does every 5 s.
IDLE_SECONDS = 10


def percentiles(delays_seconds: list[float]) -> Figures:
    cuts = statistics.quantiles(delays_seconds, n=100, method="inclusive")
    return {"p50": 1000 * cuts[49], "p99": 1000 * cuts[98]}


def tick(database: Backlog) -> int:
    """Inserts a row, and says how many there are."""
    return int(database.sql(TICK, "SELECT count(*) FROM ticks"))


def empty_table(arena: Arena) -> Backlog:
    (database,) = arena.backlogs(backlogs.no_rows())
    database.sql("TRUNCATE ticks")
    return database


def latency(arena: Arena) -> Measured:
    """commit to consumer, at 1,000 transactions a second"""
    untimed, timed = arena.scaled(3000, 100), arena.scaled(8000, 1000)
    tools = arena.tools()

    def trial(tool: Tool) -> Figures:
        database = empty_table(arena)
        with arena.connector(database, database.at_the_end) as (connector, feed), tool.turn():
            tool.start(connector)
            feed.all.reach(tick(database), tool.check_alive)
            arrivals: list[float] = []
            with database.load("ticks", TICK, TICKS_PER_SECOND):
                while len(arrivals) < untimed + timed:
                    feed.all.reach(len(arrivals) + 1, tool.check_alive)
                    arrivals += [time.time()] * (feed.all.records - len(arrivals))
            # One client wrote them, so the topic has them in this order.
            written = list(
                map(float, database.sql("SELECT written FROM ticks ORDER BY id").split())
            )
            feed.all.reach(len(written), tool.check_alive)
            tool.stop()
            feed.check(len(written), tool)
        rows = range(untimed, untimed + timed)
        rate = timed / (written[rows[-1]] - written[rows[0]])
        # A load that fell behind would make the bars easier.
        if rate < LOAD_SHARE_MIN * TICKS_PER_SECOND:
            raise Failure(f"the load reached only {rate:,.0f} transactions a second")
        return percentiles([arrivals[row] - written[row] for row in rows]) | {"rate": rate}

    limit = {"a bare transaction": lambda: bare_transactions(arena)}
    return Measured(timed, arena.compare(tools, trial, limit))


def bare_transactions(arena: Arena) -> Figures:
    """From the start of a Kafka transaction of one record to the consumer."""
    untimed, timed = 20, arena.scaled(300, 20)
    database = empty_table(arena)
    with closing(Feed(database, arena.new_name(database), ["ticks"])) as feed:
        settings = {"transactional.id": feed.prefix, "linger.ms": "0", "retry.backoff.ms": "5"}
        producer = Producer({"bootstrap.servers": KAFKA, **settings})
        producer.init_transactions()
        delays: list[float] = []
        while len(delays) < untimed + timed:
            start = time.monotonic()
            producer.begin_transaction()
            producer.produce(feed.topics[0], bytes(220))
            producer.commit_transaction()
            feed.all.reach(len(delays) + 1, lambda: None)
            delays.append(time.monotonic() - start)
            time.sleep(BARE_PAUSE_SECONDS)
    return percentiles(delays[untimed:])


def restart(arena: Arena) -> Measured:
    """from the start of the process, straight after a SIGKILL, to the next row"""
    arena.warm_broker()
    database = empty_table(arena)
    tools: list[Tool] = [arena.rowferry]
    feeds: dict[str, Feed] = {}
    with ExitStack() as stack:
        # The worker of the other cases stays warm, and this one has no other connector to load.
        if not arena.options.alone:
            tools.insert(0, debezium := arena.new_debezium(QUICK_TO_RESTART))
            stack.callback(debezium.kill)
        pairs = [stack.enter_context(arena.connector(database, database.at_the_end)) for _ in tools]
        for tool, (connector, feed) in zip(tools, pairs, strict=True):
            feeds[tool.name] = feed
            with tool.turn():
                tool.start(connector)
                feed.all.reach(tick(database), tool.check_alive)

        def trial(tool: Tool) -> Figures:
            feed = feeds[tool.name]
            with tool.turn():
                feed.all.reach(tick(database), tool.check_alive)
                tool.kill()
                rows, start = tick(database), time.monotonic()
                tool.revive()
                feed.all.reach(rows, tool.check_alive)
                return {"seconds": time.monotonic() - start}

        runs = arena.compare(tools, trial)
        rows = tick(database)
        for tool in tools:
            with tool.turn():
                feeds[tool.name].all.reach(rows, tool.check_alive)
                tool.stop()
            feeds[tool.name].check(rows, tool)
    return Measured(0, runs)


def at_rest(arena: Arena) -> Measured:
    """rowferry alone, with nothing to copy"""
    database, tool = empty_table(arena), arena.rowferry

    def trial() -> Figures:
        start, cpu_before = time.monotonic(), cpu_seconds_of(tool)
        time.sleep(arena.scaled(IDLE_SECONDS))
        return {"busy": 100 * (cpu_seconds_of(tool) - cpu_before) / (time.monotonic() - start)}

    with arena.connector(database, database.at_the_end) as (connector, feed):
        tool.start(connector)
        feed.all.reach(tick(database), tool.check_alive)
        runs = arena.interleave({OURS: trial})
        # A pipeline that had died would be idle too.
        feed.all.reach(rows := tick(database), tool.check_alive)
        tool.stop()
        feed.check(rows, tool)
    return Measured(0, runs)
