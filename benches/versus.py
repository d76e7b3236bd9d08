"""Rates: rowferry with its defaults beside a tuned, exactly-once Debezium, on the same rows."""

from contextlib import closing

from benches import backlogs
from benches.arena import Arena, Feed, Trial
from benches.backlogs import Recipe
from benches.relay import Relay
from benches.results import OURS, PLAIN, TENTH, THEIRS, Figures, Measured
from benches.tool import Connector, Settings, Tool
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import Failure

ROWS = 1_000_000
MYSQL_ROWS = 600_000
# Debezium needs some 8 s for these, as for each of the further cases.
FEWER_ROWS = 300_000
ROUND_TRIP_SECONDS = 0.02

JSON = {
    f"{side}.converter{key}": value
    for side in ("key", "value")
    for key, value in [
        ("", "org.apache.kafka.connect.json.JsonConverter"),
        (".schemas.enable", "false"),
        (".schema.registry.url", ""),
    ]
}
FLATTEN = {
    "transforms": "unwrap",
    "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
}
CONNECT, DEBEZIUM = "org.apache.kafka.connect.transforms", "io.debezium.transforms"
CHAIN = FLATTEN | {
    "transforms": "zone,partition,unwrap,cast,rename,header",
    "transforms.zone.type": f"{DEBEZIUM}.TimezoneConverter",
    "transforms.zone.converted.timezone": "Europe/Paris",
    "transforms.partition.type": f"{DEBEZIUM}.partitions.PartitionRouting",
    "transforms.partition.partition.payload.fields": "change.account",
    "transforms.partition.partition.topic.num": "1",
    "transforms.unwrap.add.fields": "op,source.ts_ms",
    "transforms.cast.type": f"{CONNECT}.Cast$Value",
    "transforms.cast.spec": "version:string",
    "transforms.rename.type": f"{CONNECT}.ReplaceField$Value",
    "transforms.rename.renames": "name:customer",
    "transforms.header.type": f"{CONNECT}.InsertHeader",
    "transforms.header.header": "origin",
    "transforms.header.value.literal": "bench",
}
# Every row takes each test, and passes to the topic that it had.
SCRIPTS = {
    "transforms": "filter,route",
    "transforms.filter.type": f"{DEBEZIUM}.Filter",
    "transforms.filter.language": "jsr223.groovy",
    "transforms.filter.condition": "value.op != 'd' && value.after.note != null"
    " && value.after.name.startsWith('customer') && value.after.amount >= 0",
    "transforms.route.type": f"{DEBEZIUM}.ContentBasedRouter",
    "transforms.route.language": "jsr223.groovy",
    "transforms.route.topic.expression": "value.after.version > 0 ? topic + '.later' : null",
}


def batches_of(rows: int) -> dict[str, Settings]:
    """Debezium's queue counts rows, so its usual size would fill the heap with large ones."""
    return {THEIRS: {"max.batch.size": str(rows), "max.queue.size": str(4 * rows)}}


def drain_of(
    arena: Arena, recipe: Recipe, only: dict[str, Settings] | None = None, limit: bool = False
) -> Measured:
    tools, (backlog,) = arena.tools(), arena.backlogs(recipe)
    limits: dict[str, Trial] = {"pg_recvlogical": backlog.receive_to_nowhere} if limit else {}
    runs = arena.compare(tools, lambda tool: arena.drain(tool, backlog, only=only), limits)
    return Measured(recipe.rows, runs)


def drain(arena: Arena) -> Measured:
    """a backlog of inserts, 1,000 to a transaction"""
    return drain_of(arena, backlogs.inserts(arena.scaled(ROWS)), limit=True)


def small(arena: Arena) -> Measured:
    """a backlog of one-row transactions"""
    return drain_of(arena, backlogs.single_inserts(arena.scaled(200_000)), limit=True)


def backfill(arena: Arena) -> Measured:
    """the existing rows of one table"""
    return backfill_of(arena, backlogs.inserts(arena.scaled(ROWS)))


def random_keys(arena: Arena) -> Measured:
    """the existing rows of a table whose keys are random UUIDs"""
    return backfill_of(arena, backlogs.random_keys(arena.scaled(ROWS)))


def backfill_of(arena: Arena, recipe: Recipe) -> Measured:
    rows, tools, (backlog,) = recipe.rows, arena.tools(), arena.backlogs(recipe)

    def trial(tool: Tool) -> Figures:
        with arena.connector(backlog, create_slot=None) as (connector, feed):
            return feed.time(tool, connector, rows)

    return Measured(rows, arena.compare(tools, trial, {"COPY": backlog.copy_to_nowhere}))


def json(arena: Arena) -> Measured:
    """a backlog, which both tools write as JSON"""
    return drain_of(arena, backlogs.inserts(arena.scaled(FEWER_ROWS)), {OURS: JSON})


def flatten(arena: Arena) -> Measured:
    """a backlog, through ExtractNewRecordState"""
    recipe = backlogs.inserts(arena.scaled(FEWER_ROWS))
    return drain_of(arena, recipe, {OURS: FLATTEN, THEIRS: FLATTEN})


def cost_of(arena: Arena, transforms: Settings) -> Measured:
    rows = arena.scaled(ROWS)
    arena.warm_broker()
    (backlog,) = arena.backlogs(backlogs.inserts(rows))
    trials: dict[str, Trial] = {
        PLAIN: lambda: arena.drain(arena.rowferry, backlog),
        OURS: lambda: arena.drain(arena.rowferry, backlog, only={OURS: transforms}),
    }
    return Measured(rows, arena.interleave(trials))


def transformed(arena: Arena) -> Measured:
    """rowferry alone, with a chain of transforms and without"""
    return cost_of(arena, CHAIN)


def scripted(arena: Arena) -> Measured:
    """rowferry alone, with a scripted filter and router and without"""
    return cost_of(arena, SCRIPTS)


def distant(arena: Arena) -> Measured:
    """a backlog, with 20 ms of round trip to Kafka"""
    rows = arena.scaled(2 * FEWER_ROWS)
    tools, (backlog,) = arena.tools(), arena.backlogs(backlogs.inserts(rows))
    with closing(Relay(ROUND_TRIP_SECONDS)) as relay:
        clients = {OURS: ["producer"], THEIRS: ["producer", "consumer", "admin"]}
        only = {
            name: {f"{kind}.override.bootstrap.servers": relay.address for kind in kinds}
            for name, kinds in clients.items()
        }

        def trial(tool: Tool) -> Figures:
            relayed_before = relay.request_bytes
            with arena.shared_feed(backlog) as feed:
                figures = arena.drain(tool, backlog, feed, only)
            if relay.request_bytes - relayed_before < feed.all.bytes:
                raise Failure(f"{tool.name}'s records went round the relay")
            return figures

        return Measured(rows, arena.compare(tools, trial))


def updates(arena: Arena) -> Measured:
    """a backlog of updates under REPLICA IDENTITY FULL"""
    return drain_of(arena, backlogs.updates(arena.scaled(200_000)))


def toast(arena: Arena) -> Measured:
    """a backlog of one-row updates that leave a value of 3 kB alone"""
    # Without this Debezium sends a placeholder, where rowferry sends the value.
    processor = "io.debezium.processors.reselect.ReselectColumnsPostProcessor"
    reselect = {
        "post.processors": "reselect",
        "post.processors.reselect.type": processor,
        "post.processors.reselect.reselect.null.values": "false",
    }
    return drain_of(arena, backlogs.toasted_updates(arena.scaled(50_000)), {THEIRS: reselect})


def metadata(arena: Arena) -> Measured:
    """a backlog of two-row transactions, with their BEGIN and END records"""
    settings = {
        "provide.transaction.metadata": "true",
        "topic.creation.default.partitions": "1",
        "topic.creation.default.replication.factor": "1",
    }
    recipe = backlogs.pairs(arena.scaled(200_000))
    return drain_of(arena, recipe, {OURS: settings, THEIRS: settings})


def outbox(arena: Arena) -> Measured:
    """a backlog of outbox events, with their JSON payloads expanded"""
    recipe = backlogs.events(arena.scaled(FEWER_ROWS))
    tools, (backlog,) = arena.tools(), arena.backlogs(recipe)
    with arena.shared_feed(backlog) as feed:
        router = {
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            "transforms.outbox.table.expand.json.payload": "true",
            "transforms.outbox.route.topic.replacement": feed.topics[0],
        }
        only = {OURS: router | JSON, THEIRS: router}
        runs = arena.compare(tools, lambda tool: arena.drain(tool, backlog, feed, only))
    return Measured(recipe.rows, runs)


def wide(arena: Arena) -> Measured:
    """a backlog of rows with 100 columns"""
    return drain_of(arena, backlogs.wide_rows(arena.scaled(50_000)), batches_of(2048))


def heavy(arena: Arena) -> Measured:
    """a backlog of rows of 100 kB"""
    return drain_of(arena, backlogs.heavy_rows(arena.scaled(5000)), batches_of(128))


def spread(arena: Arena) -> Measured:
    """a backlog over 1,000 tables"""
    recipe = backlogs.many_tables(min(1000, arena.scaled(1000, 2)), arena.scaled(60, 5))
    tools, (backlog,) = arena.tools(), arena.backlogs(recipe)
    # Java's producer sets a whole batch aside for each partition, and stalls when it cannot.
    room = {"producer.override.batch.size": "32768", "producer.override.buffer.memory": "134217728"}
    # The development registry would need a minute for so many schemas, all before the clock starts.
    only = {OURS: JSON, THEIRS: room}
    # To create the topics for each run would take longer than the runs.
    with arena.shared_feed(backlog) as feed:
        runs = arena.compare(tools, lambda tool: arena.drain(tool, backlog, feed, only))
    return Measured(recipe.rows, runs)


def tenfold(arena: Arena) -> Measured:
    """rowferry alone, with a backlog and with a tenth of it"""
    # Two batches are under way when the clock starts, which would flatter a much smaller tenth.
    rows = arena.scaled(500_000)
    arena.warm_broker()
    tenth, whole = arena.backlogs(backlogs.inserts(rows), backlogs.inserts(10 * rows))

    def trial(backlog: backlogs.Backlog) -> Figures:
        figures = arena.drain(arena.rowferry, backlog)
        return figures | {"seconds": backlog.recipe.rows / figures["rate"]}

    runs = arena.interleave({TENTH: lambda: trial(tenth), OURS: lambda: trial(whole)})
    return Measured(10 * rows, runs)


def mysql_connector(arena: Arena, sandbox: MysqlSandbox, mode: str) -> Connector:
    name = arena.new_name(sandbox)
    settings = {
        "topic.prefix": name,
        "table.include.list": f"{sandbox.name}.backlog",
        "snapshot.mode": mode,
        # The server may still list the last run's connector under its id.
        "database.server.id": str(5400 + int(name.rpartition("r")[2])),
    }
    return Connector(name, sandbox.definition(settings)["config"])


def time_mysql(tool: Tool, sandbox: MysqlSandbox, connector: Connector, rows: int) -> Figures:
    with closing(Feed(sandbox, connector.name, ["backlog"])) as feed:
        return feed.time(tool, connector, rows)


def fill_mysql(sandbox: MysqlSandbox, rows: int) -> None:
    # The export writes the table's dirty pages, which the server would do while a clock runs.
    flush = ["FLUSH TABLES backlog FOR EXPORT", "UNLOCK TABLES"]
    sandbox.sql(f"CALL fill_backlog({rows}, 1000)", "ANALYZE TABLE backlog", *flush)


def mysql_drain(arena: Arena) -> Measured:
    """a backlog of inserts in MySQL, 1,000 to a transaction"""
    rows = arena.scaled(MYSQL_ROWS)
    tools, sandbox = arena.tools(), arena.mysql(afresh=True)
    # MySQL has no slot to copy, so each run's connector stores its position before the load.
    waiting: dict[str, list[Connector]] = {tool.name: [] for tool in tools}
    for tool in tools * arena.options.runs:
        waiting[tool.name].append(connector := mysql_connector(arena, sandbox, "no_data"))
        with tool.turn():
            tool.start(connector)
            tool.park()
    fill_mysql(sandbox, rows)

    def trial(tool: Tool) -> Figures:
        return time_mysql(tool, sandbox, waiting[tool.name].pop(), rows)

    return Measured(rows, arena.compare(tools, trial))


def mysql_backfill(arena: Arena) -> Measured:
    """the existing rows of one table in MySQL"""
    rows = arena.scaled(MYSQL_ROWS)
    tools, sandbox = arena.tools(), arena.mysql(afresh=False)
    if not sandbox.sql("SELECT 1 FROM backlog LIMIT 1"):
        fill_mysql(sandbox, rows)

    def trial(tool: Tool) -> Figures:
        return time_mysql(tool, sandbox, mysql_connector(arena, sandbox, "initial"), rows)

    return Measured(rows, arena.compare(tools, trial))
