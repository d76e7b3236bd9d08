"""A connector follows a Patroni cluster through its failovers, under live writes."""

import argparse
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scripts.sandbox import (
    BINARY,
    KAFKA,
    Failure,
    Run,
    Sandbox,
    client_command,
    decode,
    read_topic,
    wait_until,
)

from .cluster import WAIT_SECONDS, Cluster, Node

SCHEMA = """
    CREATE TABLE accounts (id int PRIMARY KEY, version int);
    CREATE TABLE ledger (id bigserial PRIMARY KEY, account int, version int);
    INSERT INTO accounts SELECT generate_series(1, 20), 0"""

TRANSFER = r"""\set account random(1, 20)
WITH moved AS (UPDATE accounts SET version = version + 1 WHERE id = :account RETURNING *)
INSERT INTO ledger (account, version) TABLE moved;
"""


def expect(holds: object, what: str) -> None:
    if not holds:
        raise Failure(f"expected {what}")


@contextmanager
def frozen(pids: list[int]) -> Iterator[None]:
    """The processes never run again."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class Shop:
    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self.cluster, self.name = cluster, f"patroni{secrets.token_hex(4)}"
        self.box = Sandbox(self.name, folder, afresh=False)
        self.logs: list[str] = []
        self.run: Run | None = None

    def set_up(self) -> None:
        """The steps of docs/failover.md."""
        name, leader = self.name, self.cluster.leader()
        role = f"CREATE ROLE {name} LOGIN REPLICATION PASSWORD 'secret'"
        leader.sql("postgres", role, f"CREATE DATABASE {name} OWNER {name}")
        leader.sql(name, f"SET ROLE {name}", SCHEMA)
        slot = {"type": "logical", "database": name, "plugin": "pgoutput"}
        expect(leader.api("/config", {"slots": {name: slot}}, "PATCH"), "the slot to be declared")
        self.cluster.await_health(name)

    def start(self, first: Node) -> None:
        nodes = sorted(self.cluster.nodes, key=lambda node: node is not first)
        self.run = self.box.start(
            {
                "database.hostname": ",".join(f"127.0.0.1:{node.port}" for node in nodes),
                "database.port": "5432",
                "database.user": self.name,
                "database.password": "secret",
                "slot.failover": "true",
            }
        )

    def kill(self) -> None:
        if self.run:
            self.run.kill()
            self.logs.append(self.run.log.read_text())
            self.run = None

    @contextmanager
    def live_writes(self) -> Iterator[None]:
        """As an application does, it writes to whichever node Patroni calls the leader."""
        script, done = self.box.connector.with_name("transfer.sql"), threading.Event()
        script.write_text(TRANSFER)
        options = ["--no-vacuum", f"--file={script}", "--rate=100", "--client=2", "--time=900"]

        def write_on() -> None:
            while not done.wait(0.2):
                if leader := self.cluster.find_leader():
                    command = client_command("pgbench", *options, self.name, port=str(leader.port))
                    quiet = subprocess.DEVNULL
                    load = subprocess.Popen(command, stdout=quiet, stderr=quiet)
                    while load.poll() is None and not done.wait(0.5):
                        if self.cluster.find_leader() not in (None, leader):
                            break
                    load.kill()
                    load.wait()

        writer = threading.Thread(target=write_on)
        writer.start()
        try:
            yield
        finally:
            done.set()
            writer.join()

    def transfers(self, node: Node) -> int:
        return int(node.sql(self.name, "SELECT count(*) FROM ledger"))

    def write_more(self, leader: Node) -> None:
        wanted = self.transfers(leader) + 100
        wait_until("more transfers", lambda: self.transfers(leader) >= wanted, WAIT_SECONDS)

    def write_astray(self, old: Node) -> None:
        """Commits a transfer that the next leader will lack, and gives it time to get to Kafka."""
        astray = "INSERT INTO ledger VALUES (-1, 0, 0)"
        old.sql(self.name, "SET synchronous_commit = local", astray)
        time.sleep(1)

    def catch_up(self, leader: Node) -> None:
        run, end = self.run, leader.sql("postgres", "SELECT pg_current_wal_flush_lsn()")
        assert run
        has_passed = f"""SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots
                         WHERE slot_name = '{self.name}'"""

        def has_caught_up() -> bool:
            run.check_alive()
            return leader.holds(has_passed)

        wait_until(f"the connector to catch up on {leader.name}", has_caught_up, WAIT_SECONDS)

    def follow(self, leader: Node) -> None:
        self.write_more(leader)
        self.catch_up(leader)

    def check(self) -> int:
        """Gives the number of transfers, each of which is in both topics once, in order."""
        leader = self.cluster.leader()
        self.catch_up(leader)
        rows = Counter(leader.sql(self.name, "SELECT id, account, version FROM ledger").split())
        sent = Counter("{id}|{account}|{version}".format(**row) for row in self._images("ledger"))
        expect(sent == rows, f"each transfer once: {sent - rows} extra, {rows - sent} missing")
        versions: dict[int, list[int]] = {}
        for row in self._images("accounts"):
            versions.setdefault(row["id"], []).append(row["version"])
        for line in leader.sql(self.name, "SELECT id, version FROM accounts").split():
            account, last = map(int, line.split("|"))
            history = versions[account]
            expect(history == list(range(last + 1)), f"account {account} to count up: {history}")
        verify = [BINARY, "verify", str(self.box.connector), "--bootstrap-servers", KAFKA, "--json"]
        verdict = subprocess.run(verify, capture_output=True, text=True)
        expect(verdict.returncode == 0, f"verify to pass:\n{verdict.stdout}{verdict.stderr}")
        expect(json.loads(verdict.stdout.splitlines()[-1])["clean"], "a clean summary")
        self.kill()
        for word in ("auth-failed", "healing", "drift"):
            expect(all(word not in log for log in self.logs), f"no {word!r} in the logs")
        return rows.total()

    def _images(self, table: str) -> Iterator[dict[str, int]]:
        return (decode(message)[1]["after"] for message in read_topic(self.box.topic(table)))


def switchover(shop: Shop, old: Node) -> None:
    standby = next(node for node in shop.cluster.nodes if node.api("/sync"))
    old.api("/switchover", {"leader": old.name, "candidate": standby.name}, "POST")
    shop.follow(shop.cluster.leader(other_than=old))


def crash(shop: Shop, old: Node) -> None:
    """The last commits reach the connector, and no standby."""
    senders = "SELECT pid FROM pg_stat_replication WHERE application_name LIKE 'node%'"
    with frozen([int(pid) for pid in old.sql("postgres", senders).split()]):
        shop.write_astray(old)
        old.crash()
    shop.follow(shop.cluster.leader(other_than=old))
    old.start()


def stale_primary(shop: Shop, old: Node) -> None:
    """Without its Patroni, the old leader stays writable, and is the first host in the list."""
    old.kill_patroni()
    new = shop.cluster.leader(other_than=old)
    wait_until("the promotion", lambda: new.holds("SELECT NOT pg_is_in_recovery()"), WAIT_SECONDS)
    shop.write_astray(old)
    shop.follow(new)
    shop.kill()
    shop.start(first=old)
    shop.follow(new)
    old.start()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev patroni")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--ports", type=int, nargs=9, required=True)
    arguments = parser.parse_args()
    cluster = Cluster(arguments.folder, arguments.ports)
    shop = Shop(cluster, arguments.folder)
    try:
        for node in cluster.nodes:
            node.start()
        cluster.await_health(None)
        shop.set_up()
        shop.start(first=cluster.leader())
        assert shop.run
        shop.run.wait_for_log("backfill complete")
        with shop.live_writes():
            for failover in (switchover, crash, stale_primary, switchover):
                cluster.await_health(shop.name)
                old = cluster.leader()
                shop.follow(old)
                failover(shop, old)
                print(f"{failover.__name__}: {old.name} to {cluster.leader().name}")
        print(f"ok: {shop.check()} transfers, each once and in order")
    except Failure as failure:
        shop.kill()
        for node in cluster.nodes:
            lines = (node.folder / "log").read_text().splitlines()
            print(f"---- {node.name} ----", *lines[-30:], sep="\n")
        print("---- rowferry ----", *shop.logs, f"FAILED: {failure}", sep="\n")
        return 1
    finally:
        shop.kill()
        for node in cluster.nodes:
            node.crash()
        shop.box.remove_topics()
    return 0


sys.exit(main())
