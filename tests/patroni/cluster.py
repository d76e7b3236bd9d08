"""Three PostgreSQL servers under Patroni, on loopback."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

from scripts.sandbox import POSTGRES_BIN, Failure, psql_command, wait_until

WAIT_SECONDS = 180
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# PostgreSQL refuses to run as root.
OWNER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

CLUSTER_SETTINGS = {
    "ttl": 10,
    "loop_wait": 1,
    "retry_timeout": 4,
    "synchronous_mode": True,
    "postgresql": {
        "use_slots": True,
        "use_pg_rewind": True,
        "parameters": {"wal_level": "logical", "hot_standby_feedback": "on", "fsync": "off"},
    },
}
ACCESS = [
    "host all postgres 127.0.0.1/32 trust",
    "host replication postgres 127.0.0.1/32 trust",
    "host all all 127.0.0.1/32 scram-sha-256",
]


class Node:
    def __init__(self, folder: Path, ports: list[int], raft_ports: list[int]) -> None:
        self.folder, self.name = folder, folder.name
        self.port, self.api_port, raft_port = ports
        self.process: subprocess.Popen[bytes] | None = None
        address = f"127.0.0.1:{self.port}"
        api = f"127.0.0.1:{self.api_port}"
        settings = {
            "scope": "shop",
            "name": self.name,
            "restapi": {"listen": api, "connect_address": api},
            "raft": {
                "data_dir": str(folder / "raft"),
                "self_addr": f"127.0.0.1:{raft_port}",
                "partner_addrs": [f"127.0.0.1:{port}" for port in raft_ports if port != raft_port],
            },
            "watchdog": {"mode": "off"},
            "bootstrap": {
                "dcs": CLUSTER_SETTINGS,
                "initdb": [{"encoding": "UTF8"}, {"locale": "C"}, "no-sync"],
            },
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "bin_dir": str(POSTGRES_BIN),
                "data_dir": str(folder / "data"),
                "pgpass": str(folder / "pgpass"),
                "pg_hba": ACCESS,
                "basebackup": [{"checkpoint": "fast"}, "no-sync"],
                "parameters": {"unix_socket_directories": ""},
                "authentication": {
                    role: {"username": "postgres"} for role in ("superuser", "replication")
                },
            },
        }
        folder.mkdir()
        # JSON is YAML too.
        (folder / "patroni.yml").write_text(json.dumps(settings))
        if OWNER:
            shutil.chown(folder, OWNER.pw_uid, OWNER.pw_gid)

    def start(self) -> None:
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["patroni", str(self.folder / "patroni.yml")],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | {"HOME": str(self.folder)},
                user=OWNER and OWNER.pw_uid,
                group=OWNER and OWNER.pw_gid,
                extra_groups=[] if OWNER else None,
                start_new_session=True,
            )
        (self.folder / "pid").write_text(str(self.process.pid))

    def kill_patroni(self) -> None:
        """Its server runs on, as whatever it was."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def crash(self) -> None:
        self.kill_patroni()
        file = self.folder / "data/postmaster.pid"
        with suppress(FileNotFoundError, ProcessLookupError):
            pid = abs(int(file.read_text().split()[0]))
            if str(self.folder) in Path(f"/proc/{pid}/cmdline").read_text():
                os.kill(pid, signal.SIGQUIT)

    def api(self, path: str, body: object = None, method: str = "GET") -> Any:
        """`None` if it does not answer, or answers with an error."""
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.api_port}{path}"
        try:
            with HTTP.open(urllib.request.Request(url, data, method=method), timeout=60) as answer:
                text = answer.read().decode()
        except OSError:
            return None
        return json.loads(text) if text.startswith("{") else text

    def sql(self, database: str, *statements: str) -> str:
        command = psql_command(database, *statements, port=str(self.port))
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(f"{self.name}: {done.stderr}")
        return done.stdout.strip()

    def holds(self, query: str) -> bool:
        try:
            return self.sql("postgres", query) == "t"
        except Failure:
            return False


class Cluster:
    def __init__(self, folder: Path, ports: list[int]) -> None:
        self.nodes = [
            Node(folder / f"node{index}", ports[index::3], ports[6:]) for index in range(3)
        ]

    def find_leader(self) -> Node | None:
        return next((node for node in self.nodes if node.api("/primary")), None)

    def leader(self, other_than: Node | None = None) -> Node:
        found: list[Node | None] = []

        def is_elected() -> bool:
            found[:] = [self.find_leader()]
            return found[0] not in (None, other_than)

        wait_until("a leader", is_elected, WAIT_SECONDS)
        assert found[0]
        return found[0]

    def await_health(self, slot: str | None) -> None:
        """Until both standbys stream, one of them synchronously, and each has `slot`."""
        streaming = """SELECT count(*) = 2 AND bool_or(sync_state = 'sync') FROM pg_stat_replication
                       WHERE application_name LIKE 'node%' AND state = 'streaming'"""
        has_copy = f"SELECT count(*) = 1 FROM pg_replication_slots WHERE slot_name = '{slot}'"

        def is_healthy() -> bool:
            leader = self.find_leader()
            return (
                leader is not None
                and leader.holds(streaming)
                and any(node.api("/sync") for node in self.nodes)
                and all(not slot or node.holds(has_copy) for node in self.nodes)
            )

        wait_until("the cluster to be healthy", is_healthy, WAIT_SECONDS)
