"""One very large transaction, which has to arrive whole and in little memory."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from benches.measure import TimedRun
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import Failure, Sandbox, consumer, read_topic

if TYPE_CHECKING:
    from benches.cases import Bench

ROWS = 10_000_000
PEAK_MIB_MAX = 200
ARRIVAL_SECONDS_MAX = 1800


def huge(bench: "Bench") -> None:
    rows = bench.scaled(ROWS)
    bench.report.case("huge", f"one transaction of {rows:,} inserts, in PostgreSQL")
    bench.reset()
    settings = bench.settings_for("backlog", "no_data")
    measure(bench, bench.sandbox, settings, rows, f"CALL fill_backlog({rows}, {rows})")
    bench.reset()

    bench.report.case("huge", f"one transaction of {rows:,} inserts, in MySQL")
    mysql = MysqlSandbox("huge", bench.sandbox.connector.parent)
    try:
        mysql.sql(Path("benches/mysql-schema.sql").read_text())
        settings = {"table.include.list": "huge.backlog", "snapshot.mode": "no_data"}
        fill = f"BEGIN; CALL fill_backlog({rows}, 1000); COMMIT"
        measure(bench, mysql, settings | bench.settings, rows, fill)
    finally:
        mysql.remove()


def measure(
    bench: "Bench", sandbox: Sandbox, settings: dict[str, str], rows: int, transaction: str
) -> None:
    topic = sandbox.topic("backlog")
    sandbox.create_topic("backlog")
    timed = TimedRun(sandbox, settings)
    sandbox.sql(transaction)
    committed = time.monotonic()
    with closing(consumer(topic)) as records:
        while (first := records.poll(1)) is None or first.error():
            timed.run.check_alive()
            if time.monotonic() > committed + ARRIVAL_SECONDS_MAX:
                raise Failure("gave up waiting for the transaction")
        seconds = time.monotonic() - committed
    sandbox.catch_up(timed.run)
    usage = timed.usage()
    timed.run.stop()

    bench.report.rate("from its commit to Kafka's", rows, seconds)
    is_small = usage.peak_mib < PEAK_MIB_MAX
    bench.report.bar("peak resident", f"{usage.peak_mib:.0f} MiB", f"< {PEAK_MIB_MAX}", is_small)
    count = count_kafka_transactions(topic, rows)
    bench.report.bar("Kafka transactions", str(count), "= 1", count == 1)


def count_kafka_transactions(topic: str, rows: int) -> int:
    """Each ends with a marker, which takes an offset. Fails unless every row is there once."""
    records, keys, transactions, following = 0, set(), 0, None
    for message in read_topic(topic):
        offset = message.offset() or 0
        records += 1
        keys.add(message.key())
        transactions += offset != following
        following = offset + 1
    if not records == len(keys) == rows:
        raise Failure(f"{topic} has {records:,} records with {len(keys):,} keys, for {rows:,} rows")
    return transactions
