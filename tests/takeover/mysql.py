"""Takes a connector over from Debezium's MySQL or MariaDB connector."""

import secrets
from collections import Counter
from pathlib import Path

from scripts.mysql_sandbox import MysqlSandbox

from .shop import Shop, expect

SCHEMA = """
    CREATE TABLE ledger (id int PRIMARY KEY);
    CREATE TABLE hot (id int PRIMARY KEY, n int);
    CREATE TABLE slow (id int PRIMARY KEY);
    INSERT INTO ledger VALUES (0);
    INSERT INTO hot WITH RECURSIVE n (id) AS (SELECT 0 UNION SELECT id + 1 FROM n WHERE id < 9)
        SELECT id, 0 FROM n"""
WRITE = """
    BEGIN; INSERT INTO ledger VALUES ({n});
    DELETE FROM hot WHERE id = {n} % 10; INSERT INTO hot VALUES ({n} % 10, {n}); COMMIT"""
FILL = """
    INSERT INTO {{}}
        WITH RECURSIVE n (id) AS (SELECT 1 UNION SELECT id + 1 FROM n WHERE id < {rows})
        SELECT id FROM n"""


class MysqlShop(Shop):
    def create(self, folder: Path) -> dict[str, str]:
        self.box = MysqlSandbox(self.name, folder)
        self.box.sql(SCHEMA)
        return self.box.database_settings() | {
            "database.server.id": str(100_000 + secrets.randbelow(1 << 30)),
            "database.connectionTimeZone": "UTC",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": str(folder / f"{self.name}.history"),
            "schema.history.internal.store.only.captured.databases.ddl": "true",
        }

    def is_streaming(self) -> bool:
        return "Binlog Dump" in self.box.sql("SHOW PROCESSLIST")

    def write(self) -> None:
        self.writes += 1
        self.box.sql(WRITE.format(n=self.writes))

    def marks(self) -> Counter[tuple[str, str]]:
        records = self.records("transaction")
        return Counter((key["id"], value["status"]) for _, key, value in records)

    def take_over(self, *options: str) -> str:
        log = super().take_over(*options)
        # Debezium itself repeats an END when it is resumed.
        self.debeziums_marks = self.marks()
        return log

    def check(self) -> None:
        self.check_rows("ledger", "slow")
        self.check_hot_keys()
        marks = self.marks()
        repeated = [mark for mark in marks - self.debeziums_marks if marks[mark] > 1]
        expect(not repeated, f"no BEGIN or END twice: {repeated}")
