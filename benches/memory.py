"""One connector's memory, where records are far larger than their rows, or very large."""

from pathlib import Path
from typing import TYPE_CHECKING

from confluent_kafka.cimpl import NewTopic

from benches.measure import TimedRun
from benches.tally import Tally
from benches.versus import JSON
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import Sandbox

if TYPE_CHECKING:
    from benches.cases import Bench

BASE_MIB_MAX = 128
COPIES_MAX = 3
MIB = 1 << 20
WITH_SCHEMAS = JSON | {f"{side}.converter.schemas.enable": "true" for side in ("key", "value")}
ANY_SIZE = {"producer.override.max.request.size": "1000000000"}


def memory(bench: "Bench") -> None:
    rows, value_bytes = bench.scaled(300_000), 32 * bench.scaled(200_000_000 // 32)
    sandbox, streaming = bench.sandbox, bench.settings_for("backlog", "no_data")
    bench.report.case("memory", f"{rows:,} rows as JSON with schemas, and values of 200 MB")
    report(bench, "schemas, backfill", bench.backfill_quietly(rows, WITH_SCHEMAS).peak_mib, 0)
    bench.reset()
    fill = f"CALL fill_backlog({rows}, 1000)"
    report(bench, "schemas, stream", peak_mib(sandbox, streaming | WITH_SCHEMAS, fill, rows), 0)

    bench.reset()
    large = f"repeat(md5('a'), {value_bytes // 32})"
    inserts = f"""INSERT INTO backlog SELECT id, 0, account, name, {large}, 0, 0, true, created
                  FROM sample_rows(1, 2)"""
    peak = peak_mib(sandbox, streaming | ANY_SIZE, inserts, 2)
    report(bench, "two inserts, PostgreSQL", peak, value_bytes)
    sandbox.remove_connector()
    peak = peak_mib(sandbox, bench.settings_for("backlog", "initial") | ANY_SIZE, "SELECT", 2)
    report(bench, "their backfill", peak, value_bytes)
    bench.reset()

    mysql = MysqlSandbox("memory", sandbox.folder)
    packet_bytes = mysql.sql("SELECT @@GLOBAL.max_allowed_packet")
    try:
        mysql.sql(Path("benches/mysql-schema.sql").read_text())
        mysql.sql(f"SET GLOBAL max_allowed_packet = {1 << 30}", "CALL fill_backlog(1, 1)")
        mysql.sql("ALTER TABLE backlog MODIFY note longtext", f"UPDATE backlog SET note = {large}")
        settings = {"table.include.list": "memory.backlog", "snapshot.mode": "no_data"} | ANY_SIZE
        peak = peak_mib(mysql, settings | bench.settings, "UPDATE backlog SET version = 1", 1)
        # Its record has the value both before and after.
        report(bench, "an update, MySQL", peak, 2 * value_bytes)
    finally:
        mysql.sql(f"SET GLOBAL max_allowed_packet = {packet_bytes}")
        mysql.remove()


def peak_mib(sandbox: Sandbox, settings: dict[str, str], statement: str, records: int) -> float:
    topic = NewTopic(sandbox.topic("backlog"), 1, config={"max.message.bytes": str(40 * MIB)})
    for created in sandbox.admin.create_topics([topic]).values():
        created.result()
    timed, tally = TimedRun(sandbox, settings), Tally([sandbox.topic("backlog")])
    sandbox.sql(statement)
    tally.reach(records, timed.run.check_alive)
    peak = timed.usage().peak_mib
    timed.run.stop()
    tally.close()
    return peak


def report(bench: "Bench", name: str, peak: float, record_bytes: int) -> None:
    most = BASE_MIB_MAX + COPIES_MAX * record_bytes / MIB
    bench.report.bar(name, f"{peak:,.0f} MiB", f"<= {most:,.0f}", peak <= most)
