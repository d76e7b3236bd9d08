"""The two databases, each behind its own command-line client."""

import json
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from typing import ClassVar

from scripts.mysql_sandbox import MysqlSandbox, mysql_command
from scripts.sandbox import Sandbox, psql_command

from .history import CANARY, Row
from .servers import Server

PASSWORD = f"{CANARY}-password"
DONE = "done"


class SessionLost(Exception):
    """The client has ended, as it does at any error. Its last transaction may have committed."""


class Session:
    def __init__(self, command: list[str]) -> None:
        pipe = subprocess.PIPE
        self._client = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)

    def run(self, *statements: str) -> list[str]:
        """Gives the lines that the statements print."""
        stdin, stdout, stderr = self._client.stdin, self._client.stdout, self._client.stderr
        assert stdin and stdout and stderr
        with suppress(BrokenPipeError):
            stdin.write("".join(f"{sql};\n" for sql in (*statements, f"SELECT '{DONE}'")).encode())
        output = bytearray()
        while not output.endswith(f"{DONE}\n".encode()):
            if not (part := stdout.read(1 << 16)):
                raise SessionLost(stderr.read().decode().strip())
            output += part
        return output.decode().splitlines()[:-1]

    def close(self) -> None:
        self._client.kill()
        with suppress(BrokenPipeError), self._client:
            pass


class Database(Server):
    """Has one database, `bank`, and a user `rowferry`."""

    template: ClassVar[Path]
    schema: ClassVar[str]
    json_object: ClassVar[str]
    # Keeps a schema change from holding up the transfers for as long as a reader is frozen.
    impatience: ClassVar[str]
    short_sleep: ClassVar[str]
    long_text: ClassVar[str]
    # After these, the tables that a session creates are ones that the connector can capture.
    as_owner: ClassVar[tuple[str, ...]] = ()

    def __init__(self, folder: Path, is_superuser: bool) -> None:
        super().__init__(folder)
        self._is_superuser = is_superuser

    def sees_early_rows(self) -> bool:
        return True

    def is_published(self, session: Session, table: str) -> bool:
        """Whether the log carries a table's changes from now on, whatever the user's rights."""
        return True

    def client(self, database: str | None) -> list[str]:
        raise NotImplementedError

    def create(self, tables: list[str]) -> None:
        raise NotImplementedError

    def settings(self) -> dict[str, str]:
        return {"database.user": "rowferry", "database.password": PASSWORD}

    def connect(self, database: str | None = "bank") -> Session:
        return Session(self.client(database))

    def run(self, *statements: str, database: str | None = "bank") -> list[str]:
        with closing(self.connect(database)) as session:
            return session.run(*statements)

    def is_serving(self) -> bool:
        try:
            self.run(database=None)
        except SessionLost:
            return False
        return True

    def columns_query(self, table: str) -> str:
        return f"""SELECT column_name FROM information_schema.columns
                   WHERE table_schema = '{self.schema}' AND table_name = '{table}'
                   ORDER BY ordinal_position"""

    def tables(self) -> list[str]:
        names = self.run(
            f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{self.schema}'"
        )
        # An online migration's working copies are not captured.
        return [name for name in names if not name.startswith("_")]

    def rows(self, table: str) -> dict[int, Row]:
        pairs = ", ".join(
            f"'{name}', {'md5(memo)' if name == 'memo' else name}"
            for name in self.run(self.columns_query(table))
        )
        rows = map(json.loads, self.run(f"SELECT {self.json_object}({pairs}) FROM {table}"))
        return {row["id"]: row for row in rows}


class Postgres(Database):
    template = Sandbox.template
    schema = "public"
    json_object = "json_build_object"
    impatience = "SET lock_timeout = '1s'"
    short_sleep = "SELECT pg_sleep(0.5)"
    long_text = "text"
    as_owner = ("SET ROLE rowferry",)

    def sees_early_rows(self) -> bool:
        return self._is_superuser

    def is_published(self, session: Session, table: str) -> bool:
        query = f"SELECT 1 FROM pg_publication_rel WHERE prrelid = '{table}'::regclass"
        return bool(session.run(query))

    def client(self, database: str | None) -> list[str]:
        return psql_command(database or "postgres", port=str(self.port))

    def create(self, tables: list[str]) -> None:
        rights = "SUPERUSER" if self._is_superuser else "REPLICATION"
        self.run(
            "ALTER SYSTEM SET logical_decoding_work_mem = '64kB'",
            "SELECT pg_reload_conf()",
            f"CREATE ROLE rowferry LOGIN {rights} PASSWORD '{PASSWORD}'",
            "CREATE DATABASE bank OWNER rowferry",
            database=None,
        )
        self.run(*self.as_owner, *tables)

    def settings(self) -> dict[str, str]:
        return super().settings() | {"database.dbname": "bank"}

    def start(self) -> None:
        # The server would take a dead process that no one has reaped for a living one.
        (self.folder / "data/postmaster.pid").unlink()
        super().start()


class Mysql(Database):
    template = MysqlSandbox.template
    schema = "bank"
    json_object = "json_object"
    impatience = "SET lock_wait_timeout = 1"
    short_sleep = "DO sleep(0.5)"
    long_text = "longtext"

    def client(self, database: str | None) -> list[str]:
        options = ["--skip-column-names", "--raw", "--unbuffered", "--skip-reconnect"]
        return [*mysql_command(database or "mysql", port=str(self.port)), *options]

    def create(self, tables: list[str]) -> None:
        self.run(
            "CREATE DATABASE bank",
            f"CREATE USER rowferry IDENTIFIED BY '{PASSWORD}'",
            "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO rowferry",
            "GRANT SELECT ON bank.* TO rowferry",
            database=None,
        )
        self.run(*tables)

    def settings(self) -> dict[str, str]:
        return super().settings() | {"database.include.list": "bank"}

    def start(self) -> None:
        # The server would take a dead process that no one has reaped for a living one.
        (self.folder / "data/mysql.sock.lock").unlink(missing_ok=True)
        super().start()
