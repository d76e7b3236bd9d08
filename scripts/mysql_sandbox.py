"""A sandbox whose database is on the MySQL of ./dev."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from scripts.sandbox import Failure, Run, Sandbox, read_topic

IS_MARIADB = os.environ.get("MYSQL_VERSION") == "mariadb"
HAS_GTID_SETS = os.environ.get("MYSQL_VERSION") not in ("mariadb", "stock")
CONNECTOR_CLASS = "io.debezium.connector." + (
    "mariadb.MariaDbConnector" if IS_MARIADB else "mysql.MySqlConnector"
)


def mysql_command(database: str, port: str = "") -> list[str]:
    """The command line of a client that connects as root."""
    client = Path(os.environ["TEST_MYSQL_BIN"]) / "mysql"
    port = port or os.environ["TEST_MYSQL_PORT"]
    address = ["--host=127.0.0.1", f"--port={port}", "--user=root"]
    return [str(client), "--no-defaults", *address, "--default-character-set=utf8mb4", database]


def mysql(database: str, *statements: str) -> str:
    command = [*mysql_command(database), "--skip-column-names", "--raw"]
    script = ";\n".join(statement.rstrip("; \n") for statement in statements)
    done = subprocess.run(command, input=script, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip()


def end_of_binlog() -> str:
    """A GTID set, or else a file and an offset."""
    if HAS_GTID_SETS:
        return mysql("mysql", "SELECT @@gtid_executed")
    return mysql("mysql", "SHOW MASTER STATUS" if IS_MARIADB else "SHOW BINARY LOG STATUS")


def has_passed(connector: str, end: str) -> bool:
    """Whether the connector's stored checkpoint has all transactions before this end."""
    stored = read_topic(f"rowferry.{connector}.state")
    checkpoints = [record.value() for record in stored if record.key() == b"checkpoint"]
    passed = json.loads(checkpoints[-1] or "")["binlog"]
    if HAS_GTID_SETS:
        return mysql("mysql", f"SELECT gtid_subset('{end}', '{passed['gtids']}')") == "1"
    file, offset, *_ = end.split()
    return (passed["at"]["file"], passed["at"]["offset"]) >= (file, int(offset))


class MysqlSandbox(Sandbox):
    template = Path("connectors/mysql-avro.json")

    def create(self) -> None:
        mysql("mysql", f"CREATE DATABASE {self.name}")

    def sql(self, *statements: str) -> str:
        return mysql(self.name, *statements)

    def json_rows(self, table: str) -> str:
        pairs = self.sql(
            f"""SELECT group_concat(quote(column_name), ', ', column_name)
                FROM information_schema.columns
                WHERE table_schema = DATABASE() AND table_name = '{table}'"""
        )
        return self.sql(f"SELECT json_object({pairs}) FROM {table}")

    def shell(self, statement: str) -> str:
        return f"{' '.join(mysql_command(self.name))} -e '{statement}'"

    def topic(self, table: str) -> str:
        return f"{self.name}.{self.name}.{table}"

    def database_settings(self) -> dict[str, str]:
        return {
            "connector.class": CONNECTOR_CLASS,
            "database.port": os.environ["TEST_MYSQL_PORT"],
            "database.user": "root",
            "database.password": "",
            "database.include.list": self.name,
        }

    def catch_up(self, run: Run) -> None:
        end = end_of_binlog()
        run.wait_until("the checkpoint to catch up", lambda: has_passed(self.name, end))

    @contextmanager
    def load(self, name: str, script: str, per_second: int, clients: int = 1) -> Iterator[None]:
        """Runs statements at no more than this rate for as long as the block lasts."""
        stop = Event()
        writers = [
            subprocess.Popen(mysql_command(self.name), stdin=subprocess.PIPE, bufsize=0)
            for _ in range(clients)
        ]

        def feed() -> None:
            while not stop.wait(clients / per_second):
                for writer in writers:
                    if writer.stdin and writer.poll() is None:
                        writer.stdin.write(script.encode())

        feeder = Thread(target=feed)
        feeder.start()
        try:
            yield
        finally:
            stop.set()
            feeder.join()
            for writer in writers:
                writer.communicate()
        if any(writer.returncode for writer in writers):
            raise Failure(f"the load of {name} ended early")

    def remove_connector(self) -> None:
        self.remove_topics()

    def remove(self) -> None:
        self.remove_connector()
        mysql("mysql", f"DROP DATABASE IF EXISTS {self.name}")
