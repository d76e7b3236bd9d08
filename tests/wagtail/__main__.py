"""Runs the migrations of Django and Wagtail under live writes, beside a connector with default
settings. It must not halt or drift, and every topic must come to equal its table."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from threading import Event
from typing import Any

from django.db import connection

from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import BINARY, KAFKA, Failure, Run, Sandbox

from .project import History, configure
from .writes import Writer

SANDBOXES = {"postgres": Sandbox, "mysql": MysqlSandbox}
LOG = Path("target/wagtail.log")
WRITES_PER_NEW_MODEL = 12
HEALING_SECONDS_MAX = 300
# Some statements show only at the next discovery of tables.
DISCOVERY_SECONDS = 15


def migrate_under_load(run: Run, seed: int, pause: float) -> None:
    history, writer, stop = History(), Writer(seed), Event()
    # The models that the load may write to. An application is down while its own tables change.
    writable: list[Any] = []

    def load() -> None:
        random = Random(seed)
        writer.give_way_to_migrations()
        while not stop.wait(0.01):
            if models := writable:
                writer.write(random.choice(models))
        connection.close()

    migrations, filled = list(history), set()
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(load)
        try:
            for migration in migrations:
                writable = [it for it in writable if it._meta.app_label != migration.app_label]
                history.apply(migration)
                writable = list(history.state.apps.get_models(include_auto_created=True))
                for model in (it for it in writable if it._meta.db_table not in filled):
                    filled.add(model._meta.db_table)
                    for _ in range(WRITES_PER_NEW_MODEL):
                        writer.write(model)
                time.sleep(pause)
                run.check_alive()
        finally:
            stop.set()
        loading.result()
    print(f"{len(migrations)} migrations, under {dict(writer.counts)}")
    if min(writer.counts[kind] for kind in ["inserts", "updates", "deletes"]) == 0:
        raise Failure("the load lacks a kind of write")


def report_of(site: Sandbox, command: str) -> Any:
    options = [str(site.connector), "--bootstrap-servers", KAFKA, "--json"]
    done = subprocess.run([BINARY, command, *options], stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout)


def await_equality(site: Sandbox, run: Run) -> None:
    time.sleep(DISCOVERY_SECONDS)
    deadline = time.monotonic() + HEALING_SECONDS_MAX
    while True:
        site.catch_up(run)
        states = Counter(table["state"] for table in report_of(site, "status")["healing"])
        if states["drifted"] or run.has_logged("drift in table"):
            raise Failure("a table has drifted")
        verified = None if states["healing"] else report_of(site, "verify")
        if verified and all(it["result"] == "equal" for it in verified["topics"]):
            print(f"verify finds {len(verified['topics'])} topics equal; states: {dict(states)}")
            return
        if time.monotonic() > deadline:
            raise Failure(f"the topics do not come to equal the tables: {verified or states}")
        time.sleep(5)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wagtail", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("database", nargs="?", choices=SANDBOXES, default="postgres")
    parser.add_argument("--seed", type=int, default=1, help="picks the writes")
    parser.add_argument("--pause", type=float, default=0.2, help="seconds between migrations")
    arguments = parser.parse_args()

    site = SANDBOXES[arguments.database]("wagtail", arguments.folder)
    configure(arguments.database, site.name)
    run = site.start({})
    run.wait_for_log("streaming")
    try:
        migrate_under_load(run, arguments.seed, arguments.pause)
        await_equality(site, run)
    finally:
        LOG.parent.mkdir(exist_ok=True)
        print(f"rowferry's log is in {shutil.copy(run.log, LOG)}")
    log = run.log.read_text()
    print(f"{log.count('healing table')} suspicions, {log.count('mending ')} repairs, no halt")
    run.stop()
    connection.close()
    site.remove()


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"wagtail: {failure}")
