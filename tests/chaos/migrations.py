"""The load of a table whose rows also change without being logged, and whose topic must heal."""

from collections.abc import Callable
from random import Random

from .databases import Database, Mysql, Session
from .history import CANARY, MIGRATED

KEYS = 60
PARENT = f"{MIGRATED}_parents"
COPY = f"_{MIGRATED}_gho"
EXTRA = "extra_"
EXTRA_COLUMNS_MAX = 2


class Migrations:
    """A row's version rises with every write that gives it a value, so none may go back."""

    def __init__(self, database: Database, next_id: Callable[[], int]) -> None:
        self._database = database
        self._next_id = next_id
        self._is_mysql = isinstance(database, Mysql)

    def opening_statements(self) -> list[str]:
        parents = ", ".join(f"({key})" for key in range(KEYS))
        return [
            f"CREATE TABLE {PARENT} (id bigint PRIMARY KEY)",
            f"INSERT INTO {PARENT} VALUES {parents}",
            self._definition(MIGRATED),
            f"INSERT INTO {MIGRATED} SELECT id, 0, id, '{CANARY}' FROM {PARENT}",
        ]

    def write(self, session: Session, random: Random) -> None:
        """Puts some rows back, and changes others."""
        keys = f"id % 7 = {random.randrange(7)}"
        version = self._next_id()
        session.run(
            "BEGIN",
            f"UPDATE {MIGRATED} SET version = {version} WHERE {keys}",
            f"""INSERT INTO {MIGRATED} (id, version, parent, note)
                SELECT id, {version}, id, '{CANARY}' FROM {PARENT}
                WHERE {keys} AND id NOT IN (SELECT id FROM (SELECT id FROM {MIGRATED}) AS taken)""",
            "COMMIT",
        )

    def migrate(self, session: Session, random: Random, is_first: bool) -> None:
        columns = session.run(
            *self._database.as_owner,
            self._database.impatience,
            self._database.columns_query(MIGRATED),
        )
        extras = [name for name in columns if name.startswith(EXTRA)]
        number = self._next_id()
        truncate = [f"TRUNCATE {MIGRATED}"]
        choices = [truncate, *(self._of_mysql if self._is_mysql else self._of_postgres)(number)]
        if len(extras) < EXTRA_COLUMNS_MAX:
            choices.append([f"ALTER TABLE {MIGRATED} ADD {EXTRA}{number} int DEFAULT 5"])
        for old in extras[:1]:
            choices.append([f"ALTER TABLE {MIGRATED} RENAME COLUMN {old} TO {EXTRA}{number}"])
            choices.append([f"ALTER TABLE {MIGRATED} DROP COLUMN {old}"])
        session.run(*(truncate if is_first else random.choice(choices)))

    def _of_postgres(self, number: int) -> list[list[str]]:
        rewrite = f"CASE WHEN id % 3 = 0 THEN {number} ELSE version END"
        return [
            [f"ALTER TABLE {MIGRATED} ALTER version TYPE bigint USING {rewrite}"],
            [
                "BEGIN",
                f"DROP TABLE {MIGRATED}",
                self._definition(MIGRATED),
                f"INSERT INTO {MIGRATED} SELECT id, {number}, id, '' FROM {PARENT} WHERE id < 9",
                "COMMIT",
            ],
        ]

    def _of_mysql(self, number: int) -> list[list[str]]:
        parents = f"id % 5 = {number % 5}"
        restored = ", ".join(f"({key})" for key in range(number % 5, KEYS, 5))
        return [
            [
                "BEGIN",
                f"DELETE FROM {PARENT} WHERE {parents}",
                f"INSERT INTO {PARENT} VALUES {restored}",
                "COMMIT",
            ],
            [
                f"DROP TABLE IF EXISTS {COPY}, _{MIGRATED}_del",
                self._definition(COPY, f"key_{number}"),
                f"INSERT INTO {COPY} SELECT id, {number}, id, '' FROM {PARENT} WHERE id < 40",
                f"RENAME TABLE {MIGRATED} TO _{MIGRATED}_del, {COPY} TO {MIGRATED}",
            ],
            [
                "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                "SET SESSION binlog_format = STATEMENT",
                f"UPDATE {MIGRATED} SET version = {number} WHERE {parents}",
                "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
                "SET SESSION binlog_format = ROW",
            ],
        ]

    @staticmethod
    def _definition(table: str, constraint: str = "key_0") -> str:
        return f"""CREATE TABLE {table} (id bigint PRIMARY KEY, version bigint NOT NULL,
                       parent bigint, note text, CONSTRAINT {constraint}
                       FOREIGN KEY (parent) REFERENCES {PARENT} (id) ON DELETE CASCADE)"""
