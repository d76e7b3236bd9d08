"""The benchmarks of `rowferry worker`."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer

from benches.measure import Report, check_records, cpu_seconds_of, peak_mib_of
from scripts.sandbox import (
    POSTGRES_BIN,
    Failure,
    Sandbox,
    client_command,
    consumer,
    decode,
    psql_command,
    wait_until,
)
from scripts.workers import Worker, workers

IDLE_MIB_MAX = 500
IDLE_CORES_MAX = 0.1
IDLE_SECONDS = 60
SESSION_SECONDS = 10
FAILOVER_SECONDS_MAX = SESSION_SECONDS + 3
COMEBACK_SECONDS_MAX = 2
KILLS = 3
# With one broker. Each further one adds a thread and up to three descriptors.
EACH_MAX = {"threads": 8.5, "descriptors": 13.5, "database connections": 2.1}
# Until idle connections have been closed.
SETTLING_SECONDS = 15
CROWD_ROWS = 3000
BUSY_MIB_MAX = 1024


def idle(sandbox: Sandbox, report: Report, count: int, settings: dict[str, str]) -> None:
    """They share a server, so each write moves every connector's position."""
    report.case("idle", f"{count} connectors on one worker, and one insert a second among them")
    tables = [f"idle_{number}" for number in range(count)]
    sandbox.sql(*(f"CREATE TABLE {table} (id serial PRIMARY KEY)" for table in tables))
    with workers(sandbox, 1) as (worker,):
        api = worker.api
        for table in tables:
            own = {"slot.name": f"{sandbox.name}_{table}", "publication.name": table}
            own |= {"table.include.list": f"public.{table}"}
            config = sandbox.definition(own | settings)["config"]
            api.call("PUT", f"/connectors/{sandbox.name}.{table}/config", config)
        for table in tables:
            api.await_state(f"{sandbox.name}.{table}", "RUNNING")

        def insert_for(seconds: int) -> None:
            start = time.monotonic()
            for second in range(seconds):
                sandbox.sql(f"INSERT INTO {tables[second % count]} DEFAULT VALUES")
                time.sleep(max(0, start + second + 1 - time.monotonic()))

        # A first row also registers schemas and creates a topic.
        sandbox.sql(*(f"INSERT INTO {table} DEFAULT VALUES" for table in tables))
        insert_for(IDLE_SECONDS // 4)
        start, cpu_before = time.monotonic(), cpu_seconds_of(worker)
        insert_for(IDLE_SECONDS)
        cores = (cpu_seconds_of(worker) - cpu_before) / (time.monotonic() - start)
        peak_mib, threads = peak_mib_of(worker), count_of(worker, "task")
        ours = "datname = current_database() AND pid <> pg_backend_pid()"
        connections = sandbox.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}")
        end = sandbox.sql("SELECT pg_current_wal_flush_lsn()")
        behind = f"""SELECT 1 FROM pg_replication_slots WHERE database = current_database()
                     AND confirmed_flush_lsn < '{end}'"""
        worker.wait_until("every slot to catch up", lambda: not sandbox.sql(behind))
    for table in tables:
        check_records(sandbox.topic(table), int(sandbox.sql(f"SELECT count(*) FROM {table}")))
    sandbox.sql(f"DROP PUBLICATION {', '.join(f'{name}, {name}_inserts' for name in tables)}")
    sandbox.sql(f"DROP TABLE {', '.join(tables)}")
    report.figure("threads", str(threads))
    report.figure("database connections", connections)
    report.bar("CPU", f"{cores:.3f} cores", f"< {IDLE_CORES_MAX}", cores < IDLE_CORES_MAX)
    report.bar("peak resident", f"{peak_mib:.0f} MiB", f"< {IDLE_MIB_MAX}", peak_mib < IDLE_MIB_MAX)


@contextmanager
def roomy_postgres(folder: Path, connectors: int) -> Iterator[str]:
    """A server with a slot and connections for each. Gives its port."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    room = [f"max_{it} = {2 * connectors}" for it in ("replication_slots", "wal_senders")]
    room.append(f"max_connections = {8 * connectors + 20}")
    folder.mkdir()
    with (folder / "log").open("w") as log:

        def launch(name: str, *arguments: str) -> subprocess.Popen[bytes]:
            command = ["scripts/launch.sh", name, str(folder), str(POSTGRES_BIN), *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log)

        launch("init-postgres", *room).wait()
        server = launch("run-postgres", port)
    try:
        probe = client_command("pg_isready", "--quiet", port=port)
        wait_until("the server to start", lambda: subprocess.call(probe) == 0, 60)
        yield port
    finally:
        server.send_signal(signal.SIGQUIT)
        server.wait()
        shutil.rmtree(folder)


def count_of(worker: Worker, entries: str) -> int:
    return len(os.listdir(f"/proc/{worker.process.pid}/{entries}"))


def crowd(sandbox: Sandbox, report: Report, count: int, settings: dict[str, str]) -> None:
    """All capture one table. Each start backfills it, so the second has that and a backlog."""
    report.case("crowd", f"{count} connectors on one worker: idle, and then all busy at once")
    names = [f"{sandbox.name}.crowd{number}" for number in range(count)]
    with roomy_postgres(sandbox.connector.with_name("roomy"), count) as port:

        def sql(statement: str) -> str:
            return subprocess.check_output(
                psql_command("postgres", statement, port=port), text=True
            )

        def await_backfills(worker: Worker) -> None:
            def are_complete() -> bool:
                time.sleep(0.5)
                log = worker.log.read_text()
                if " ERROR " in log:
                    raise Failure(f"a connector has halted:\n{log[log.index(' ERROR ') :][:2000]}")
                return log.count("backfill complete") >= count

            worker.wait_until("every backfill", are_complete)

        def footprint(worker: Worker) -> list[int]:
            ours = "application_name LIKE 'rowferry%'"
            connections = int(sql(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}"))
            return [count_of(worker, "task"), count_of(worker, "fd"), connections]

        sql("CREATE TABLE crowd (id int PRIMARY KEY, text text)")
        with workers(sandbox, 1) as (worker,):
            api, empty = worker.api, footprint(worker)
            for number, name in enumerate(names):
                own = {"database.port": port, "database.dbname": "postgres", "topic.prefix": name}
                own |= {"slot.name": f"crowd{number}", "publication.name": f"crowd{number}"}
                config = sandbox.definition(own | {"snapshot.mode": "always"} | settings)["config"]
                api.call("PUT", f"/connectors/{name}/config", config)
            await_backfills(worker)
            time.sleep(SETTLING_SECONDS)
            each = [
                (now - then) / count for now, then in zip(footprint(worker), empty, strict=True)
            ]
            idle_mib = peak_mib_of(worker)
        for (name, most), found in zip(EACH_MAX.items(), each, strict=True):
            report.bar(f"{name} for each, idle", f"{found:.1f}", f"<= {most}", found <= most)
        report.figure("peak resident, idle", f"{idle_mib:.0f} MiB")

        for first in range(0, CROWD_ROWS, 100):
            rows = f"generate_series({first}, {first + 99}) g"
            sql(f"INSERT INTO crowd SELECT g, repeat(md5(g::text), 32) FROM {rows}")
        start = time.monotonic()
        with workers(sandbox, 1) as (worker,):
            # A chunk leaves only after the changes that it has seen.
            await_backfills(worker)
            seconds, peak_mib = time.monotonic() - start, peak_mib_of(worker)
    for name in names[:: max(1, count // 10)]:
        check_records(f"{name}.public.crowd", CROWD_ROWS, CROWD_ROWS)
    report.rate("backlogs and backfills, rows of 1 kB", 2 * CROWD_ROWS * count, seconds)
    report.bar("peak resident", f"{peak_mib:.0f} MiB", f"< {BUSY_MIB_MAX}", peak_mib < BUSY_MIB_MAX)


def seconds_until_records_flow(probes: Consumer) -> float:
    """Until a row that is written from now on has arrived."""
    start = time.time()
    while time.time() - start < 10 * FAILOVER_SECONDS_MAX:
        probe = probes.poll(0.02)
        if probe and not probe.error() and decode(probe)[1]["after"]["written"] > start:
            return time.time() - start
    raise Failure("records do not flow again")


def comeback(sandbox: Sandbox, report: Report, settings: dict[str, str]) -> None:
    report.case("comeback", "a worker is killed and started again, under live writes")
    seconds = []
    with workers(sandbox, 1) as cluster, closing(consumer(sandbox.topic("probe"))) as probes:
        cluster[0].api.call("POST", "/connectors", sandbox.definition(settings))
        cluster[0].api.await_state(sandbox.name, "RUNNING")
        with sandbox.load("probes", "INSERT INTO probe DEFAULT VALUES", 50):
            seconds_until_records_flow(probes)
            for _ in range(KILLS):
                address = cluster[0].id
                cluster[0].kill()
                cluster[0] = Worker(sandbox, 0, address)
                seconds.append(seconds_until_records_flow(probes))
        sandbox.catch_up(cluster[0])
    check_records(sandbox.topic("probe"), int(sandbox.sql("SELECT count(*) FROM probe")))
    worst, most = max(seconds), COMEBACK_SECONDS_MAX
    report.bar(f"until records flow, worst of {KILLS}", f"{worst:.2f} s", f"< {most}", worst < most)


def failover(sandbox: Sandbox, report: Report, settings: dict[str, str]) -> None:
    report.case(
        "failover", f"three workers with sessions of {SESSION_SECONDS} s, under live writes"
    )
    with workers(sandbox, 3) as cluster, closing(consumer(sandbox.topic("probe"))) as probes:

        def owner() -> Worker:
            id = cluster[0].api.await_state(sandbox.name, "RUNNING")["worker_id"]
            return next(worker for worker in cluster if worker.id == id)

        cluster[0].api.call("POST", "/connectors", sandbox.definition(settings))
        owner()
        with sandbox.load("probes", "INSERT INTO probe DEFAULT VALUES", 50):
            for blow in [signal.SIGSTOP, signal.SIGKILL]:
                seconds_until_records_flow(probes)
                victim = owner()
                victim.process.send_signal(blow)
                seconds = seconds_until_records_flow(probes)
                is_quick = seconds < FAILOVER_SECONDS_MAX
                report.bar(blow.name, f"{seconds:.1f} s", f"< {FAILOVER_SECONDS_MAX}", is_quick)
                if blow == signal.SIGSTOP:
                    victim.process.send_signal(signal.SIGCONT)
                    victim.wait_for_log("has left this worker")
                    wait_until(
                        "it to rejoin", lambda: len(owner().api.call("GET", "/workers")) == 3
                    )
        sandbox.catch_up(next(worker for worker in cluster if worker is not victim))
    check_records(sandbox.topic("probe"), int(sandbox.sql("SELECT count(*) FROM probe")))
