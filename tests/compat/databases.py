"""What a trial needs of its database: settings, SQL, and ways to tell that a connector is done."""

import os
import secrets
import subprocess
from abc import ABC, abstractmethod

from scripts.mysql_sandbox import CONNECTOR_CLASS, end_of_binlog, has_passed, mysql_command
from scripts.sandbox import POSTGRES_PORT, Failure, psql_command

from .case import Case, Settings


class Database(ABC):
    connector: str

    def __init__(self, name: str) -> None:
        self.name = name

    def _run(self, command: list[str], script: str) -> str:
        script = script.replace("NAME", self.name)
        done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
        if done.returncode != 0:
            raise Failure(done.stderr)
        return done.stdout.strip()

    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def sql(self, script: str) -> str:
        """Each statement is a transaction, unless it says otherwise."""

    @abstractmethod
    def create(self) -> None: ...

    @abstractmethod
    def drop(self) -> None: ...

    @abstractmethod
    def log_mark(self, mark: str) -> None:
        """Logs something that Mark.java swallows."""

    @abstractmethod
    def position(self) -> str: ...

    @abstractmethod
    def has_rowferry_passed(self, position: str) -> bool: ...


class Postgres(Database):
    connector = "io.debezium.connector.postgresql.PostgresConnector"

    def __init__(self, name: str, extended: bool) -> None:
        super().__init__(name)
        self.port = os.environ["TEST_POSTGRES_EXTENDED_PORT"] if extended else POSTGRES_PORT

    def settings(self) -> Settings:
        return {
            "plugin.name": "pgoutput",
            "database.port": self.port,
            "database.user": "postgres",
            "database.dbname": self.name,
            "slot.name": self.name,
        }

    def sql(self, script: str, database: str | None = None) -> str:
        command = psql_command(database or self.name)
        command.insert(-1, f"--port={self.port}")
        return self._run(command, script)

    def create(self) -> None:
        self.sql("CREATE DATABASE NAME", "postgres")

    def drop(self) -> None:
        self.sql(
            """SELECT pg_terminate_backend(active_pid, 30000)
               FROM pg_replication_slots WHERE database = 'NAME';
               DROP DATABASE NAME WITH (FORCE)""",
            "postgres",
        )

    def log_mark(self, mark: str) -> None:
        self.sql(f"SELECT pg_logical_emit_message(false, '{mark}', '')")

    def position(self) -> str:
        return self.sql("SELECT pg_current_wal_flush_lsn()")

    def has_rowferry_passed(self, position: str) -> bool:
        query = f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots"
        return self.sql(query + " WHERE slot_name = 'NAME'") == "t"


class Mysql(Database):
    connector = CONNECTOR_CLASS

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.port = os.environ["TEST_MYSQL_PORT"]

    def settings(self) -> Settings:
        history = "schema.history.internal"
        return {
            "database.port": self.port,
            "database.user": "root",
            "database.server.id": str(100_000 + secrets.randbelow(1 << 30)),
            "database.include.list": self.name,
            "database.connectionTimeZone": "UTC",
            # Other trials write to the same server.
            "snapshot.locking.mode": "none",
            history: "io.debezium.relational.history.MemorySchemaHistory",
            f"{history}.store.only.captured.databases.ddl": "true",
            f"{history}.skip.unparseable.ddl": "true",
        }

    def sql(self, script: str, database: str | None = None) -> str:
        options = ["--comments", "--skip-column-names", "--raw"]
        session = "--init-command=SET time_zone = '+00:00'"
        return self._run([*mysql_command(database or self.name), *options, session], script)

    def create(self) -> None:
        self.sql("CREATE DATABASE NAME", "mysql")

    def drop(self) -> None:
        self.sql("DROP DATABASE NAME")

    def log_mark(self, mark: str) -> None:
        self.sql(f"ALTER DATABASE NAME /* {mark} */ CHARACTER SET utf8mb4")

    def position(self) -> str:
        return end_of_binlog()

    def has_rowferry_passed(self, position: str) -> bool:
        return has_passed(self.name, position)


def database_for(case: Case, name: str) -> Database:
    return Mysql(name) if case.subject.startswith("mysql") else Postgres(name, case.extensions)
