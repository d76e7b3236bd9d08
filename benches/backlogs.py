"""Changes that wait in PostgreSQL's log. They are loaded once, and read any number of times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benches.measure import seconds_to_nowhere
from benches.results import Figures
from scripts.sandbox import Sandbox, client_command, psql, psql_command

TABLES_PER_TRANSACTION = 100
ROWS_PER_VISIT = 10


@dataclass(frozen=True)
class Recipe:
    """`before` runs before the slot is created, and `changes` after."""

    kind: str
    rows: int
    tables: tuple[str, ...]
    before: tuple[str, ...]
    changes: str

    @property
    def name(self) -> str:
        return f"bench_{self.kind}{self.rows}"


def inserts(rows: int) -> Recipe:
    return Recipe("inserts", rows, ("backlog",), (), f"CALL fill_backlog({rows}, 1000)")


def single_inserts(rows: int) -> Recipe:
    return Recipe("singles", rows, ("backlog",), (), f"CALL fill_backlog({rows}, 1)")


def updates(rows: int) -> Recipe:
    before = (f"CALL fill_backlog({rows}, {rows})", "ALTER TABLE backlog REPLICA IDENTITY FULL")
    return Recipe("updates", rows, ("backlog",), before, f"CALL update_backlog({rows}, 1000)")


def toasted_updates(rows: int) -> Recipe:
    return Recipe(
        "toast",
        rows,
        ("backlog",),
        (f"CALL fill_toasted({rows})",),
        f"CALL update_backlog({rows}, 1)",
    )


def pairs(rows: int) -> Recipe:
    return Recipe("pairs", rows, ("backlog",), (), f"CALL fill_backlog({rows}, 2)")


def events(rows: int) -> Recipe:
    return Recipe("outbox", rows, ("outbox",), (), f"CALL fill_outbox({rows}, 1000)")


def random_keys(rows: int) -> Recipe:
    """The order of the keys is unrelated to that of the rows on disk."""
    rekey = "ALTER TABLE backlog DROP CONSTRAINT backlog_pkey, ADD PRIMARY KEY (account)"
    return Recipe(
        "random", rows, ("backlog",), (f"CALL fill_backlog({rows}, {rows})", rekey), "SELECT"
    )


def wide_rows(rows: int) -> Recipe:
    return Recipe("wide", rows, ("wide",), ("CALL create_wide()",), f"CALL fill_wide({rows}, 100)")


def heavy_rows(rows: int) -> Recipe:
    before = ("ALTER TABLE backlog ALTER note SET STORAGE EXTERNAL",)
    return Recipe("heavy", rows, ("backlog",), before, f"CALL fill_heavy({rows}, 10)")


def many_tables(count: int, visits: int) -> Recipe:
    """The tables take turns, so that each has rows throughout the backlog."""
    return Recipe(
        "spread",
        count * visits * ROWS_PER_VISIT,
        tuple(f"spread_{number}" for number in range(1, count + 1)),
        (f"CALL create_spread({count})",),
        f"CALL fill_spread({count}, {visits}, {ROWS_PER_VISIT}, {TABLES_PER_TRANSACTION})",
    )


def no_rows() -> Recipe:
    return Recipe("ticks", 0, ("ticks",), (), "SELECT")


class Backlog(Sandbox):
    """Its own slot stays before the changes. Readers get copies of it."""

    def __init__(self, recipe: Recipe, folder: Path, reuse: bool) -> None:
        self.recipe = recipe
        # The comment is written last, so that an interrupted load is not taken for a whole one.
        end = f"""SELECT shobj_description(oid, 'pg_database') FROM pg_database
                  WHERE datname = '{recipe.name}'"""
        self._end = psql("postgres", end) if reuse else ""
        super().__init__(recipe.name, folder, afresh=not self._end)
        if self._end:
            self.remove_topics()
            self._drop_slots(f"slot_name <> '{self.name}'")
            # A backfill has created it, too late for the changes.
            self.sql(f"DROP PUBLICATION IF EXISTS {self.name}_inserts")
        else:
            self._load()

    def _load(self) -> None:
        tables = ", ".join(self.recipe.tables)
        self.sql(
            Path("benches/schema.sql").read_text(),
            *self.recipe.before,
            f"CREATE PUBLICATION {self.name} FOR TABLE {tables}",
            f"SELECT pg_create_logical_replication_slot('{self.name}', 'pgoutput')",
            self.recipe.changes,
        )
        self._end = self.sql("SELECT pg_current_wal_flush_lsn()")
        # This leaves the server no work to do while a clock runs.
        self.sql(
            f"VACUUM (FREEZE, ANALYZE, PROCESS_TOAST false) {tables}",
            "CHECKPOINT",
            f"COMMENT ON DATABASE {self.name} IS '{self._end}'",
        )

    @contextmanager
    def slot(self, name: str, create: Callable[[str], None] | None) -> Iterator[str]:
        """A slot that lasts for the block. Without `create`, its reader has to create it."""
        slot = name.replace(".", "_")
        if create:
            create(slot)
        yield slot
        self._drop_slots(f"slot_name = '{slot}'")

    def before_the_changes(self, slot: str) -> None:
        self.sql(f"SELECT pg_copy_logical_replication_slot('{self.name}', '{slot}')")

    def at_the_end(self, slot: str) -> None:
        self.sql(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")

    def _drop_slots(self, condition: str) -> None:
        slots = f"FROM pg_replication_slots WHERE database = '{self.name}' AND {condition}"
        self.sql(
            f"SELECT pg_terminate_backend(active_pid, 30000) {slots}",
            f"SELECT pg_drop_replication_slot(slot_name) {slots}",
        )

    def receive_to_nowhere(self) -> Figures:
        with self.slot(f"{self.name}.limit", self.before_the_changes) as slot:
            command = client_command(
                "pg_recvlogical",
                *[f"--dbname={self.name}", f"--slot={slot}", f"--endpos={self._end}"],
                *["--start", "--no-loop", "--file=-", "--fsync-interval=0"],
                *["--option=proto_version=1", f"--option=publication_names={self.name}"],
            )
            return {"rate": self.recipe.rows / seconds_to_nowhere(command)}

    def copy_to_nowhere(self) -> Figures:
        copies = [f"COPY {table} TO STDOUT" for table in self.recipe.tables]
        return {"rate": self.recipe.rows / seconds_to_nowhere(psql_command(self.name, *copies))}
