"""How long each command and REST call takes, on a database and on one of ten times its size."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.request import urlopen

from benches.measure import time_command
from benches.versus import JSON
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import BINARY, KAFKA, Failure, Sandbox
from scripts.workers import Worker, workers

if TYPE_CHECKING:
    from benches.cases import Bench

TABLES = 50
ROWS = 50_000
ROWS_OF_EACH = 20
RATIO_MAX = 12
# Below this, noise decides a ratio.
NEGLIGIBLE_SECONDS = 0.1
REPEATS = 3
STRING = "org.apache.kafka.connect.storage.StringConverter"
CONVERTERS = {
    "Avro": {},
    "JSON": JSON,
    "JSON with schemas": JSON
    | {f"{it}.converter.schemas.enable": "true" for it in ("key", "value")},
    "strings": JSON | {"key.converter": STRING, "value.converter": STRING},
}


def interfaces(bench: "Bench") -> None:
    compare_sizes(bench, "interfaces", Sandbox, "schema.sql")


def mysql_interfaces(bench: "Bench") -> None:
    compare_sizes(bench, "mysql-interfaces", MysqlSandbox, "mysql-schema.sql")


def converters(bench: "Bench") -> None:
    rows = bench.scaled(1_000_000)
    bench.report.case("converters", f"{rows:,} rows in each encoding")
    for name, settings in CONVERTERS.items():
        bench.report.rate(f"{name}: backfill", rows, bench.backfill_quietly(rows, settings).seconds)
        run = bench.sandbox.start(json.loads(bench.sandbox.connector.read_text())["config"])
        run.wait_for_log("streaming")
        usage, _ = time_command(["verify", str(bench.sandbox.connector)], ["cat"])
        run.stop()
        bench.report.rate(f"{name}: verify", rows, usage.seconds)


def compare_sizes(bench: "Bench", case: str, kind: type[Sandbox], schema: str) -> None:
    tables, rows = bench.scaled(TABLES), bench.scaled(ROWS)
    bench.report.case(case, f"seconds with {tables} tables and {rows:,} rows, and with ten times")
    sizes = []
    for factor in (1, 10):
        sandbox = kind("interfaces", bench.sandbox.folder)
        try:
            sandbox.sql(Path("benches", schema).read_text())
            fill(sandbox, factor * tables, factor * rows)
            with workers(sandbox, 1) as (worker,):
                sizes.append(measure(sandbox, worker, bench.settings))
        finally:
            sandbox.remove()
    for name, small in sizes[0].items():
        large = sizes[1][name]
        is_met = large <= RATIO_MAX * max(small, NEGLIGIBLE_SECONDS)
        bench.report.bar(name, f"{small:.3f} and {large:.3f}", f"<= {RATIO_MAX} times", is_met)


def fill(sandbox: Sandbox, tables: int, rows: int) -> None:
    sandbox.sql(f"CALL fill_backlog({rows}, 1000)")
    like = "LIKE template" if isinstance(sandbox, MysqlSandbox) else "(LIKE template INCLUDING ALL)"
    for first in range(0, tables, TABLES):
        sandbox.sql(
            *(
                f"CREATE TABLE small_{number} {like};"
                f"INSERT INTO small_{number} SELECT * FROM backlog WHERE id <= {ROWS_OF_EACH}"
                for number in range(first, min(first + TABLES, tables))
            )
        )


def measure(sandbox: Sandbox, worker: Worker, settings: dict[str, str]) -> dict[str, float]:
    """As JSON, because the development registry is slow to take hundreds of schemas."""
    own = {"table.include.list": r".*\.backlog,.*\.small_.*", "snapshot.mode": "initial"}
    definition = sandbox.definition(JSON | own | settings)
    sandbox.connector.write_text(json.dumps(definition))
    api, name, file = worker.api, sandbox.name, str(sandbox.connector)
    path, topic, seconds = f"/connectors/{name}", sandbox.topic("backlog"), {}

    def timed(what: str, work: Callable[[], object], repeats: int = 1) -> None:
        runs = []
        for _ in range(repeats):
            start = time.monotonic()
            work()
            runs.append(time.monotonic() - start)
        seconds[what] = statistics.median(runs)

    def command(what: str, *arguments: str, repeats: int = 1) -> None:
        line = [BINARY, what, *arguments]
        line += [] if what == "preview" else ["--bootstrap-servers", KAFKA]

        def run() -> None:
            done = subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            if done.returncode != 0:
                raise Failure(f"rowferry {what} ended with {done.returncode}: {done.stderr!r}")

        timed(f"rowferry {what}", run, repeats)

    def get(route: str) -> None:
        def read() -> None:
            with urlopen(api.url + route) as answer:
                answer.read()

        timed(f"GET {route.replace(name, 'N')}", read, REPEATS)

    def change(action: str, state: str) -> None:
        api.call("PUT", f"{path}/{action}")
        api.await_state(name, state)

    def verify() -> None:
        api.call("POST", f"{path}/verify", {})
        worker.wait_until(
            "its end", lambda: api.call("GET", f"{path}/verify")["state"] != "running"
        )
        if not (outcome := api.call("GET", f"{path}/verify")).get("summary", {}).get("clean"):
            raise Failure(f"the comparison has ended as {outcome['state']}, and not clean")

    def is_healed() -> bool:
        log = worker.log.read_text()
        return log.count("equals its topic") >= log.count("backfilled ") - 1

    command("check", file)
    command("preview", file)
    validate = f"/connector-plugins/{definition['config']['connector.class']}/config/validate"
    timed("validate", lambda: api.call("PUT", validate, definition["config"] | {"name": name}))
    timed("POST /connectors", lambda: api.call("POST", "/connectors", definition))
    timed("its backfill", lambda: worker.wait_for_log("backfill complete"))
    for route in ("/status", "/topics", "/offsets", "/report"):
        get(path + route)
    for route in ("/ui/overview", "/metrics"):
        get(route)
    command("status", file, repeats=REPEATS)
    command("tail", topic, "--exit")
    command("replay", topic)
    command("verify", file)
    timed("verify, by REST", verify)
    timed("pause", lambda: change("pause", "PAUSED"))
    timed("resume", lambda: change("resume", "RUNNING"))
    command("heal", file, "--table", r".*\.small_.*")
    timed("that healing", lambda: worker.wait_until("each small table's comparison", is_healed))
    command("backfill", file, "--table", r".*\.small_0")
    timed("DELETE /connectors/N", lambda: api.call("DELETE", path))
    return seconds
